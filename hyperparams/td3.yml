# TD3 settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).
# MuJoCo values were chosen on earlier versions of those envs.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000
  gradient_steps: 1
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

# --- Classic control

MountainCarContinuous-v0:
  n_timesteps: 300_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  gradient_steps: 1
  learning_rate: 1e-3
  noise_std: 0.5
  noise_type: ornstein-uhlenbeck
  train_freq: 1

Pendulum-v1:
  n_timesteps: 20_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  buffer_size: 200_000
  gamma: 0.98
  gradient_steps: 1
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  buffer_size: 200_000
  gamma: 0.98
  gradient_steps: 1
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

BipedalWalkerHardcore-v3:
  n_timesteps: 10_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  buffer_size: 1_000_000
  gamma: 0.99
  learning_rate: lin_7e-4
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

LunarLanderContinuous-v3:
  n_timesteps: 300_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  buffer_size: 200_000
  gamma: 0.98
  gradient_steps: 1
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

# --- PyBullet

AntBulletEnv-v0: &ant_bullet
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  buffer_size: 200_000
  gamma: 0.98
  gradient_steps: 1
  learning_rate: 7e-4
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

HalfCheetahBulletEnv-v0: *ant_bullet

HopperBulletEnv-v0: *ant_bullet

HumanoidBulletEnv-v0:
  n_timesteps: 2_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  buffer_size: 200_000
  gamma: 0.98
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

InvertedDoublePendulumBulletEnv-v0: *ant_bullet

InvertedPendulumSwingupBulletEnv-v0: &invertedpendulumswingup_bullet
  n_timesteps: 300_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  buffer_size: 200_000
  gamma: 0.98
  gradient_steps: 1
  learning_rate: 7e-4
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

ReacherBulletEnv-v0: *invertedpendulumswingup_bullet

Walker2DBulletEnv-v0: *ant_bullet

# --- MuJoCo

Ant-v5: &ant
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  gradient_steps: 1
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

HalfCheetah-v5: *ant

Hopper-v5: *ant

Humanoid-v5:
  n_timesteps: 2_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  gradient_steps: 1
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

Swimmer-v5:
  n_timesteps: 1_000_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [400, 300]}
  batch_size: 256
  gamma: 0.9999
  gradient_steps: 1
  learning_rate: 1e-3
  learning_starts: 10_000
  noise_std: 0.1
  noise_type: normal
  train_freq: 1

Walker2d-v5: *ant
