# What --algo auto gives an env with continuous actions. benchmarks/auto_search.py is the search behind SAC's values.

sac:
  n_timesteps: 300_000
  final_episodes: 20
  normalize: true
  n_envs: 2
  policy_kwargs:
    net_arch: {pi: [64, 64], qf: [64, 64]}
  batch_size: 128
  ent_coef: auto_0.02
  learning_rate: 1.6e-3
  learning_starts: 4000
  n_steps: 2
  tau: 0.06

# For a simulator with a large observation. These values were chosen on Ant-v5.
ppo:
  n_timesteps: 1_000_000
  eval_freq: 80_000
  final_episodes: 20
  normalize: true
  n_envs: 16
  policy_kwargs: {log_std_init: -1.5}
  batch_size: 256
  gae_lambda: 0.9
  # As the noise shrinks, the same step changes the policy more, and at a constant rate the gait falls apart.
  learning_rate: lin_2e-4
  n_epochs: 5
  n_steps: 128

# Where a step is slow. These are the values of xqc.yml.
xqc:
  n_timesteps: 100_000
  final_episodes: 10
  normalize: {norm_obs: false}
  batch_size: 128
  learning_rate: 1e-3
  learning_starts: 2000
  tau: 0.01
