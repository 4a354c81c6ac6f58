"""Recorded play: its files, and batches of it for a learner."""
