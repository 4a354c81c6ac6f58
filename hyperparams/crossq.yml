# CrossQ settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT),
# except in the sections marked as retuned. docs/how-it-works/scores.md says how those were chosen.
# MuJoCo values were chosen on earlier versions of those envs.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000

# --- Classic control

# Retuned: a long warm-up with gSDE noise finds the goal. A lower gamma and a rate that decays prevent a late collapse.
MountainCarContinuous-v0:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {use_expln: true, log_std_init: -1.0, net_arch: [64, 64]}
  buffer_size: 50_000
  gamma: 0.99
  gradient_steps: 32
  learning_rate: lin_7e-4
  learning_starts: 10_000
  policy_delay: 2
  train_freq: 32
  use_sde: true
  use_sde_at_warmup: true

Pendulum-v1:
  n_timesteps: 20_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
  policy_delay: 2

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 200_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: {pi: [256, 256], qf: [1024, 1024]}}
  buffer_size: 300_000
  gamma: 0.98
  learning_starts: 10_000

LunarLanderContinuous-v3:
  n_timesteps: 200_000
  policy: MlpPolicy
  buffer_size: 1_000_000
  learning_starts: 10_000

# --- PyBullet

AntBulletEnv-v0: &ant_bullet
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {use_expln: true, log_std_init: -3.0}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 7.3e-4
  learning_starts: 10_000
  train_freq: 8
  use_sde: true

HalfCheetahBulletEnv-v0: *ant_bullet

HopperBulletEnv-v0: &hopper_bullet
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {use_expln: true, log_std_init: -3.0}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  train_freq: 8
  use_sde: true

Walker2DBulletEnv-v0: *hopper_bullet

# --- MuJoCo

Ant-v5: &ant
  n_timesteps: 5_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: {pi: [256, 256], qf: [2048, 2048]}}
  buffer_size: 1_000_000
  learning_rate: 1e-3
  learning_starts: 5000
  policy_delay: 3

HalfCheetah-v5: *ant

Hopper-v5: *ant

Humanoid-v5: *ant

HumanoidStandup-v5: *ant

Swimmer-v5:
  n_timesteps: 5_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: {pi: [256, 256], qf: [2048, 2048]}}
  buffer_size: 1_000_000
  gamma: 0.999
  learning_rate: 1e-3
  learning_starts: 5000
  policy_delay: 3

Walker2d-v5: *ant
