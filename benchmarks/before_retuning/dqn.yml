# The sections that have since been retuned. Some benchmarks were measured with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

CartPole-v1:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
  batch_size: 64
  buffer_size: 100_000
  exploration_final_eps: 0.04
  exploration_fraction: 0.16
  gamma: 0.99
  gradient_steps: 128
  learning_rate: 2.3e-3
  learning_starts: 1000
  target_update_interval: 10
  train_freq: 256

MountainCar-v0:
  n_timesteps: 120_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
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
