"""The final score of a run: common episodes, baselines, and what the logs say of a poor one."""
