"""Collecting experience in chunks of many steps, with programs in place of the Python between two steps."""
