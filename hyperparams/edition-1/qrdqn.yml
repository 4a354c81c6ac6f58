# The sections of edition 1 that have since been retuned. Work that began with them goes on with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

MountainCar-v0:
  n_timesteps: 120_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 25}
  batch_size: 128
  buffer_size: 10_000
  exploration_final_eps: 0.07
  exploration_fraction: 0.2
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 4e-3
  learning_starts: 1000
  target_update_interval: 600
  train_freq: 16

Acrobot-v1:
  n_timesteps: 100_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 25}
  batch_size: 128
  buffer_size: 50_000
  exploration_final_eps: 0.1
  exploration_fraction: 0.12
  gamma: 0.99
  gradient_steps: -1
  learning_rate: 6.3e-4
  learning_starts: 0
  target_update_interval: 250
  train_freq: 4
