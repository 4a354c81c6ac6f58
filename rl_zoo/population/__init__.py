"""Population-based training, and learners that share a replay buffer."""
