"""Resume points: what they hold, and their files."""
