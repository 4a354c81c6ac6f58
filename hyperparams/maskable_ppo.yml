# MaskablePPO settings by env. The env needs an action_masks() method, or an `action_mask` entry in its info.

default:
  n_timesteps: 1_000_000

# Not tuned: a short run that shows masks at work.
Taxi-v4:
  n_timesteps: 300_000
  n_envs: 8
  policy: MlpPolicy
  batch_size: 256
  ent_coef: 0.01
  learning_rate: 1e-3
  n_steps: 128
