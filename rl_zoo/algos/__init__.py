"""Subclasses of SB3's algorithms."""
