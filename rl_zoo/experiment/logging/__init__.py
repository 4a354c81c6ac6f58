"""The episodes and metrics that a run writes as it goes."""
