"""Saving and restoring live objects, and reading pickles."""
