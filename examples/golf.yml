# PPO for golf.py.
Golf:
  algo: ppo
  n_timesteps: 50_000
  n_envs: 16
  n_steps: 64
  batch_size: 256
  n_epochs: 8
  gamma: 0.9
  learning_rate: lin_3e-3
  policy_kwargs: {log_std_init: -0.5}
  eval_freq: 25_000
