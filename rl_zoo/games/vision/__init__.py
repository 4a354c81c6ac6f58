"""Reading numbers and states from a game's frames."""
