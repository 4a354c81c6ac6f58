# TQC settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT),
# except in the sections marked as retuned. docs/how-it-works/scores.md says how those were chosen.
# MuJoCo and panda-gym values were chosen on earlier versions of those envs.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000

# --- Classic control

# Retuned: a lower gamma and a rate that decays prevent a late collapse.
MountainCarContinuous-v0:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.67, net_arch: [64, 64], use_expln: true}
  batch_size: 512
  buffer_size: 50_000
  ent_coef: 0.1
  gamma: 0.99
  gradient_steps: 32
  learning_rate: lin_3e-4
  learning_starts: 0
  tau: 0.01
  train_freq: 32
  use_sde: true

Pendulum-v1:
  n_timesteps: 20_000
  policy: MlpPolicy
  learning_rate: 1e-3

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 500_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 64
  learning_rate: 7.3e-4
  learning_starts: 10_000
  tau: 0.02
  train_freq: 64
  use_sde: true

BipedalWalkerHardcore-v3:
  n_timesteps: 2_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  buffer_size: 1_000_000
  ent_coef: auto
  gamma: 0.99
  gradient_steps: 1
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.01
  train_freq: 1

LunarLanderContinuous-v3:
  n_timesteps: 500_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  buffer_size: 1_000_000
  ent_coef: auto
  gamma: 0.99
  gradient_steps: 1
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.01
  train_freq: 1

# --- PyBullet

AntBulletEnv-v0: &ant_bullet
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 7.3e-4
  learning_starts: 10_000
  tau: 0.02
  train_freq: 8
  use_sde: true

HalfCheetahBulletEnv-v0: *ant_bullet

HopperBulletEnv-v0:
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.02
  top_quantiles_to_drop_per_net: 5
  train_freq: 8
  use_sde: true

HumanoidBulletEnv-v0:
  n_timesteps: 10_000_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.02
  top_quantiles_to_drop_per_net: 5
  train_freq: 8
  use_sde: true

InvertedDoublePendulumBulletEnv-v0:
  n_timesteps: 500_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 7.3e-4
  learning_starts: 10_000
  tau: 0.02
  train_freq: 8
  use_sde: true

InvertedPendulumSwingupBulletEnv-v0: &invertedpendulumswingup_bullet
  n_timesteps: 300_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 7.3e-4
  learning_starts: 10_000
  tau: 0.02
  train_freq: 8
  use_sde: true

ReacherBulletEnv-v0: *invertedpendulumswingup_bullet

Walker2DBulletEnv-v0:
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.0, net_arch: [400, 300], use_expln: true}
  batch_size: 256
  buffer_size: 300_000
  ent_coef: auto
  gamma: 0.98
  gradient_steps: 8
  learning_rate: lin_7.3e-4
  learning_starts: 10_000
  tau: 0.02
  train_freq: 8
  use_sde: true

# --- MuJoCo

Ant-v5: &ant
  n_timesteps: 1_000_000
  policy: MlpPolicy
  learning_starts: 10_000

HalfCheetah-v5: *ant

Hopper-v5:
  n_timesteps: 1_000_000
  policy: MlpPolicy
  learning_starts: 10_000
  top_quantiles_to_drop_per_net: 5

Humanoid-v5:
  n_timesteps: 2_000_000
  policy: MlpPolicy
  learning_starts: 10_000

Swimmer-v5:
  n_timesteps: 1_000_000
  policy: MlpPolicy
  gamma: 0.999
  learning_starts: 10_000

Walker2d-v5: *ant

# --- panda-gym

PandaPickAndPlace-v3: &pandapickandplace
  n_timesteps: 1_000_000
  policy: MultiInputPolicy
  policy_kwargs: {net_arch: [512, 512, 512], n_critics: 2}
  batch_size: 2048
  buffer_size: 1_000_000
  gamma: 0.95
  learning_rate: 1e-3
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: {goal_selection_strategy: future, n_sampled_goal: 4}
  tau: 0.05

PandaPush-v3: *pandapickandplace

PandaReach-v3:
  n_timesteps: 20_000
  normalize: true
  policy: MultiInputPolicy
  policy_kwargs: {net_arch: [64, 64], n_critics: 1}
  batch_size: 256
  buffer_size: 1_000_000
  ent_coef: auto
  gamma: 0.95
  learning_rate: 1e-3
  learning_starts: 1000
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: {goal_selection_strategy: future, n_sampled_goal: 4}

PandaSlide-v3:
  n_timesteps: 3_000_000
  policy: MultiInputPolicy
  policy_kwargs: {net_arch: [512, 512, 512], n_critics: 2}
  batch_size: 2048
  buffer_size: 1_000_000
  gamma: 0.95
  learning_rate: 1e-3
  replay_buffer_class: HerReplayBuffer
  replay_buffer_kwargs: {goal_selection_strategy: future, n_sampled_goal: 4}
  tau: 0.05

PandaStack-v3: *pandapickandplace
