# PPO for harvest.py. Its 24 envs are eight games of three agents.
Harvest:
  algo: ppo
  n_timesteps: 100_000
  n_envs: 24
  n_steps: 64
  batch_size: 256
  gamma: 0.9
  learning_rate: lin_2e-3
