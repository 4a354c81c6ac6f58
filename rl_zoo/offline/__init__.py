"""Learning from a dataset: behaviour cloning and conservative Q-learning."""
