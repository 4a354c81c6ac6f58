# A2C settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).
# MuJoCo values were chosen on earlier versions of those envs.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000

atari:
  n_timesteps: 10_000_000
  n_envs: 16
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs: {optimizer_class: RMSpropTFLike, optimizer_kwargs: {eps: 1e-5}}
  ent_coef: 0.01
  vf_coef: 0.25

# --- Classic control

Acrobot-v1:
  n_timesteps: 500_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  ent_coef: 0.0

CartPole-v1:
  n_timesteps: 500_000
  n_envs: 8
  policy: MlpPolicy
  ent_coef: 0.0

MountainCar-v0:
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  ent_coef: 0.0

MountainCarContinuous-v0:
  n_timesteps: 100_000
  n_envs: 4
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: 0.0, ortho_init: false}
  ent_coef: 0.0
  n_steps: 100
  sde_sample_freq: 16
  use_sde: true

Pendulum-v1:
  n_timesteps: 1_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -2.0, ortho_init: false}
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.9
  learning_rate: lin_7e-4
  max_grad_norm: 0.5
  n_steps: 8
  normalize_advantage: false
  use_rms_prop: true
  use_sde: true
  vf_coef: 0.4

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 5_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -2.0, ortho_init: false}
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: lin_9.6e-4
  max_grad_norm: 0.5
  n_steps: 8
  normalize_advantage: false
  use_rms_prop: true
  use_sde: true
  vf_coef: 0.4

BipedalWalkerHardcore-v3:
  n_timesteps: 200_000_000
  n_envs: 32
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -2.0, ortho_init: false}
  ent_coef: 1e-3
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: lin_8e-4
  max_grad_norm: 0.5
  n_steps: 8
  normalize_advantage: false
  use_rms_prop: true
  use_sde: true
  vf_coef: 0.4

LunarLander-v3:
  n_timesteps: 200_000
  n_envs: 8
  policy: MlpPolicy
  ent_coef: 1e-5
  gamma: 0.995
  learning_rate: lin_8.3e-4
  n_steps: 5

LunarLanderContinuous-v3:
  n_timesteps: 5_000_000
  n_envs: 4
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -2.0, ortho_init: false}
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: lin_7e-4
  max_grad_norm: 0.5
  n_steps: 8
  normalize_advantage: false
  use_rms_prop: true
  use_sde: true
  vf_coef: 0.4

# --- PyBullet

AntBulletEnv-v0: &ant_bullet
  n_timesteps: 2_000_000
  n_envs: 4
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -2.0, ortho_init: false}
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: lin_9.6e-4
  max_grad_norm: 0.5
  n_steps: 8
  normalize_advantage: false
  use_rms_prop: true
  use_sde: true
  vf_coef: 0.4

HalfCheetahBulletEnv-v0: *ant_bullet

HopperBulletEnv-v0: *ant_bullet

ReacherBulletEnv-v0:
  n_timesteps: 2_000_000
  n_envs: 4
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -2.0, ortho_init: false}
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: lin_8e-4
  max_grad_norm: 0.5
  n_steps: 8
  normalize_advantage: false
  use_rms_prop: true
  use_sde: true
  vf_coef: 0.4

Walker2DBulletEnv-v0: *ant_bullet

# --- MuJoCo

Ant-v5: &ant
  n_timesteps: 1_000_000
  normalize: true
  policy: MlpPolicy

HalfCheetah-v5: *ant

Hopper-v5: *ant

Humanoid-v5:
  n_timesteps: 2_000_000
  normalize: true
  policy: MlpPolicy

Swimmer-v5:
  n_timesteps: 1_000_000
  normalize: true
  policy: MlpPolicy
  gamma: 0.9999

Walker2d-v5: *ant
