# TRPO settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT),
# except in the sections marked as retuned. docs/how-it-works/scores.md says how those were chosen.
# The `atari` section is not the peer's either: it is only the usual preprocessing, and is not tuned.
# MuJoCo values were chosen on earlier versions of those envs.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000

atari:
  n_timesteps: 10_000_000
  n_envs: 8
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  n_steps: 128

# --- Classic control

Acrobot-v1:
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  n_steps: 1024

CartPole-v1:
  n_timesteps: 100_000
  n_envs: 2
  policy: MlpPolicy
  batch_size: 512
  cg_damping: 1e-3
  gae_lambda: 0.98
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 512

MountainCar-v0:
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  n_critic_updates: 20
  n_steps: 1024

# Retuned: slower noise.
MountainCarContinuous-v0:
  n_timesteps: 50_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  sde_sample_freq: 32
  use_sde: true

Pendulum-v1:
  n_timesteps: 100_000
  n_envs: 2
  policy: MlpPolicy
  gamma: 0.9
  n_critic_updates: 15
  n_steps: 1024
  sde_sample_freq: 4
  use_sde: true

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

BipedalWalkerHardcore-v3:
  n_timesteps: 10_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

LunarLander-v3:
  n_timesteps: 200_000
  n_envs: 2
  policy: MlpPolicy
  cg_damping: 0.01
  gae_lambda: 0.98
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 15
  n_steps: 512

LunarLanderContinuous-v3:
  n_timesteps: 100_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  n_critic_updates: 20
  n_steps: 1024

# --- PyBullet

AntBulletEnv-v0: &ant_bullet
  n_timesteps: 2_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

HalfCheetahBulletEnv-v0: *ant_bullet

HopperBulletEnv-v0:
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

HumanoidBulletEnv-v0:
  n_timesteps: 10_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_steps: 2048

InvertedDoublePendulumBulletEnv-v0: &inverteddoublependulum_bullet
  n_timesteps: 2_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_steps: 2048

InvertedPendulumSwingupBulletEnv-v0: *inverteddoublependulum_bullet

ReacherBulletEnv-v0:
  n_timesteps: 300_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -1.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

Walker2DBulletEnv-v0: *ant_bullet

# --- MuJoCo

Ant-v5: &ant
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

HalfCheetah-v5:
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1
  target_kl: 0.04

Hopper-v5: *ant

Humanoid-v5:
  n_timesteps: 2_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

Swimmer-v5:
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  policy: MlpPolicy
  batch_size: 128
  cg_damping: 0.1
  cg_max_steps: 25
  gae_lambda: 0.95
  gamma: 0.9999
  learning_rate: 1e-3
  n_critic_updates: 20
  n_steps: 1024
  sub_sampling_factor: 1

Walker2d-v5: *ant
