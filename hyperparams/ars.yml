# ARS settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).
# MuJoCo values were chosen on earlier versions of those envs.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000
  delta_std: 0.02
  n_delta: 2
  n_top: 2

# --- Classic control

Acrobot-v1:
  n_timesteps: 500_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  zero_policy: false

CartPole-v1:
  n_timesteps: 50_000
  n_envs: 1
  policy: LinearPolicy
  n_delta: 2

MountainCar-v0:
  n_timesteps: 500_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 8
  n_top: 1
  zero_policy: false

MountainCarContinuous-v0:
  n_timesteps: 500_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  delta_std: 0.2
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  zero_policy: false

Pendulum-v1:
  n_timesteps: 2_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  zero_policy: false

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 100_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  alive_bonus_offset: -0.1
  delta_std: 7.5e-3
  learning_rate: 0.02
  n_delta: 64
  n_top: 32

BipedalWalkerHardcore-v3:
  n_timesteps: 500_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  alive_bonus_offset: -0.1
  delta_std: 7.5e-3
  learning_rate: 0.02
  n_delta: 64
  n_top: 32

LunarLander-v3:
  n_timesteps: 2_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 6
  n_top: 1
  zero_policy: false

LunarLanderContinuous-v3:
  n_timesteps: 2_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [16]}
  delta_std: 0.1
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  zero_policy: false

# --- PyBullet

AntBulletEnv-v0:
  n_timesteps: 75_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [128, 64]}
  alive_bonus_offset: 0.0
  delta_std: 0.03
  learning_rate: 0.02
  n_delta: 32
  n_top: 32
  zero_policy: false

HalfCheetahBulletEnv-v0:
  n_timesteps: 75_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64, 64]}
  alive_bonus_offset: 0.0
  delta_std: 0.03
  learning_rate: 0.02
  n_delta: 8
  n_top: 8
  zero_policy: false

HopperBulletEnv-v0:
  n_timesteps: 7_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: LinearPolicy
  alive_bonus_offset: -1.0
  delta_std: 0.025
  learning_rate: 0.01
  n_delta: 8
  n_top: 4

ReacherBulletEnv-v0:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64, 64]}
  alive_bonus_offset: 0.0
  delta_std: 0.03
  learning_rate: 0.02
  n_delta: 8
  n_top: 8
  zero_policy: false

Walker2DBulletEnv-v0:
  n_timesteps: 75_000_000
  normalize: {norm_obs: true, norm_reward: false}
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64, 64]}
  alive_bonus_offset: -1.0
  delta_std: 0.025
  learning_rate: 0.03
  n_delta: 40
  n_top: 30
  zero_policy: false

# --- MuJoCo

Ant-v5:
  n_timesteps: 75_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: LinearPolicy
  alive_bonus_offset: -1.0
  delta_std: 0.025
  learning_rate: 0.015
  n_delta: 60
  n_top: 20

HalfCheetah-v5:
  n_timesteps: 12_500_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: LinearPolicy
  alive_bonus_offset: 0.0
  delta_std: 0.03
  learning_rate: 0.02
  n_delta: 32
  n_top: 4

Hopper-v5:
  n_timesteps: 7_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: LinearPolicy
  alive_bonus_offset: -1.0
  delta_std: 0.025
  learning_rate: 0.01
  n_delta: 8
  n_top: 4

Humanoid-v5:
  n_timesteps: 250_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: LinearPolicy
  alive_bonus_offset: -5.0
  delta_std: 7.5e-3
  learning_rate: 0.02
  n_delta: 256
  n_top: 256

Swimmer-v5:
  n_timesteps: 2_000_000
  n_envs: 1
  policy: LinearPolicy
  alive_bonus_offset: 0.0
  delta_std: 0.01
  learning_rate: 0.02
  n_delta: 1
  n_top: 1

Walker2d-v5:
  n_timesteps: 75_000_000
  n_envs: 1
  normalize: {norm_obs: true, norm_reward: false}
  policy: LinearPolicy
  alive_bonus_offset: -1.0
  delta_std: 0.025
  learning_rate: 0.03
  n_delta: 40
  n_top: 30
