# The sections of edition 1 that have since been retuned. Work that began with them goes on with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

MountainCarContinuous-v0:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.67, net_arch: [64, 64], use_expln: true}
  batch_size: 512
  buffer_size: 50_000
  ent_coef: 0.1
  gamma: 0.9999
  gradient_steps: 32
  learning_rate: 3e-4
  learning_starts: 0
  tau: 0.01
  train_freq: 32
  use_sde: true
