"""`rl-zoo check`: looking for mistakes in an env before anything is trained on it."""
