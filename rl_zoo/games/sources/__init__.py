"""Where a game's frames come from, and where its keys go."""
