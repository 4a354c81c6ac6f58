# The sections of edition 1 that have since been retuned. Work that began with them goes on with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

MountainCarContinuous-v0:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {use_expln: true, log_std_init: -1.0, net_arch: [64, 64]}
  buffer_size: 50_000
  gamma: 0.9999
  gradient_steps: 32
  learning_rate: 7e-4
  learning_starts: 100
  policy_delay: 2
  train_freq: 32
  use_sde: true
