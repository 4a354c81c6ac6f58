"""The DQN family's options, on torch."""
