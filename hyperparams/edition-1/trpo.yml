# The sections of edition 1 that have since been retuned. Work that began with them goes on with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

MountainCarContinuous-v0:
  n_timesteps: 50_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  sde_sample_freq: 4
  use_sde: true
