# PPO for inventory.py.
Inventory:
  algo: ppo
  n_timesteps: 3_000_000
  n_envs: 16
  n_steps: 256
  batch_size: 512
  n_epochs: 4
  gamma: 0.95
  learning_rate: lin_2e-3
  normalize: true
  eval_freq: 500_000
  eval_episodes: 50
