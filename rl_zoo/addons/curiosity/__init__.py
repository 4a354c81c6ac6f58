"""Intrinsic rewards: ICM, RND and episodic curiosity."""
