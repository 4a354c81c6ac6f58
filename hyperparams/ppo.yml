# PPO settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT),
# except in the sections marked as retuned. docs/how-it-works/scores.md says how those were chosen.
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
  batch_size: 256
  clip_range: lin_0.1
  ent_coef: 0.01
  learning_rate: lin_2.5e-4
  n_epochs: 4
  n_steps: 128
  vf_coef: 0.5

# --- Classic control

Acrobot-v1:
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  ent_coef: 0.0
  gae_lambda: 0.94
  gamma: 0.99
  n_epochs: 4
  n_steps: 256

CartPole-v1:
  n_timesteps: 100_000
  n_envs: 8
  policy: MlpPolicy
  batch_size: 256
  clip_range: lin_0.2
  ent_coef: 0.0
  gae_lambda: 0.8
  gamma: 0.98
  learning_rate: lin_1e-3
  n_epochs: 20
  n_steps: 32

MountainCar-v0:
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  ent_coef: 0.0
  gae_lambda: 0.98
  gamma: 0.99
  n_epochs: 4
  n_steps: 16

# Retuned: wider and slower noise, long rollouts, and a larger rate that decays.
MountainCarContinuous-v0:
  n_timesteps: 20_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: 0.0, ortho_init: false}
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.98
  gamma: 0.999
  learning_rate: lin_1e-3
  max_grad_norm: 5.0
  n_epochs: 10
  n_steps: 1024
  sde_sample_freq: 32
  use_sde: true
  vf_coef: 0.19

# Retuned: gamma, the decay of the rate, and n_steps.
Pendulum-v1:
  n_timesteps: 100_000
  n_envs: 4
  policy: MlpPolicy
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.95
  learning_rate: lin_1e-3
  n_epochs: 10
  n_steps: 256
  sde_sample_freq: 4
  use_sde: true

# --- Box2D

BipedalWalker-v3:
  n_timesteps: 5_000_000
  n_envs: 32
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.18
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.999
  learning_rate: 3e-4
  n_epochs: 10
  n_steps: 2048

BipedalWalkerHardcore-v3:
  n_timesteps: 100_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: lin_0.2
  ent_coef: 1e-3
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: lin_2.5e-4
  n_epochs: 10
  n_steps: 2048

CarRacing-v3:
  n_timesteps: 4_000_000
  n_envs: 8
  env_wrapper:
    - rl_zoo.wrappers.FrameSkip: {skip: 2}
    - rl_zoo.wrappers.YAMLCompatResizeObservation: {shape: [64, 64]}
    - gymnasium.wrappers.GrayscaleObservation: {keep_dim: true}
  frame_stack: 2
  normalize: {norm_obs: false, norm_reward: true}
  policy: CnnPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.GELU
    net_arch: {pi: [256], vf: [256]}
  batch_size: 128
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: lin_1e-4
  max_grad_norm: 0.5
  n_epochs: 10
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  vf_coef: 0.5

LunarLander-v3: &lunarlander
  n_timesteps: 1_000_000
  n_envs: 16
  policy: MlpPolicy
  batch_size: 64
  ent_coef: 0.01
  gae_lambda: 0.98
  gamma: 0.999
  n_epochs: 4
  n_steps: 1024

LunarLanderContinuous-v3: *lunarlander

# --- PyBullet

AntBulletEnv-v0:
  n_timesteps: 2_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -1.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 128
  clip_range: 0.4
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: 3e-5
  max_grad_norm: 0.5
  n_epochs: 20
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  vf_coef: 0.5

HalfCheetahBulletEnv-v0:
  n_timesteps: 2_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 128
  clip_range: 0.4
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: 3e-5
  max_grad_norm: 0.5
  n_epochs: 20
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  vf_coef: 0.5

HopperBulletEnv-v0: &hopper_bullet
  n_timesteps: 2_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 128
  clip_range: lin_0.4
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: 3e-5
  max_grad_norm: 0.5
  n_epochs: 20
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  vf_coef: 0.5

HumanoidBulletEnv-v0:
  n_timesteps: 10_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 2048

InvertedDoublePendulumBulletEnv-v0: &inverteddoublependulum_bullet
  n_timesteps: 2_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 2048

InvertedPendulumSwingupBulletEnv-v0: *inverteddoublependulum_bullet

ReacherBulletEnv-v0:
  n_timesteps: 1_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.7
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 64
  clip_range: lin_0.4
  ent_coef: 0.0
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: 3e-5
  max_grad_norm: 0.5
  n_epochs: 20
  n_steps: 512
  sde_sample_freq: 4
  use_sde: true
  vf_coef: 0.5

Walker2DBulletEnv-v0: *hopper_bullet

# --- MuJoCo

# Retuned: more envs, narrower noise, and a smaller rate that decays. At a constant rate the gait falls apart.
Ant-v5:
  n_timesteps: 1_000_000
  n_envs: 16
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -1.5}
  batch_size: 256
  gae_lambda: 0.9
  learning_rate: lin_2e-4
  n_epochs: 5
  n_steps: 128

HalfCheetah-v5:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 64
  clip_range: 0.1
  ent_coef: 4.01762e-4
  gae_lambda: 0.92
  gamma: 0.98
  learning_rate: 2.0633e-5
  max_grad_norm: 0.8
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.58096

# Retuned: SB3's defaults on 8 envs, with a rate that decays.
Hopper-v5:
  n_timesteps: 1_000_000
  n_envs: 8
  normalize: true
  policy: MlpPolicy
  learning_rate: lin_3e-4
  n_steps: 256

Humanoid-v5:
  n_timesteps: 10_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 256
  clip_range: 0.3
  ent_coef: 2.38306e-3
  gae_lambda: 0.9
  gamma: 0.95
  learning_rate: 3.56987e-5
  max_grad_norm: 2.0
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.431892

HumanoidStandup-v5:
  n_timesteps: 10_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 32
  clip_range: 0.3
  ent_coef: 3.62109e-6
  gae_lambda: 0.9
  gamma: 0.99
  learning_rate: 2.55673e-5
  max_grad_norm: 0.7
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.430793

InvertedDoublePendulum-v5:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  batch_size: 512
  clip_range: 0.4
  ent_coef: 1.05057e-6
  gae_lambda: 0.8
  gamma: 0.98
  learning_rate: 1.55454e-4
  max_grad_norm: 0.5
  n_epochs: 10
  n_steps: 128
  vf_coef: 0.695929

InvertedPendulum-v5:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.4
  ent_coef: 1.37976e-7
  gae_lambda: 0.9
  gamma: 0.999
  learning_rate: 2.22425e-4
  max_grad_norm: 0.3
  n_epochs: 5
  n_steps: 32
  vf_coef: 0.19816

Reacher-v5:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  batch_size: 32
  clip_range: 0.3
  ent_coef: 7.52585e-8
  gae_lambda: 1.0
  gamma: 0.9
  learning_rate: 1.04019e-4
  max_grad_norm: 0.9
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.950368

Swimmer-v5:
  n_timesteps: 1_000_000
  n_envs: 4
  normalize: true
  policy: MlpPolicy
  batch_size: 256
  gae_lambda: 0.98
  gamma: 0.9999
  learning_rate: 6e-4
  n_steps: 1024

Walker2d-v5:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  batch_size: 32
  clip_range: 0.1
  ent_coef: 5.85045e-4
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 5.05041e-5
  max_grad_norm: 1.0
  n_epochs: 20
  n_steps: 512
  vf_coef: 0.871923

# --- MiniGrid

MiniGrid-DoorKey-5x5-v0: &minigrid-doorkey-5x5
  n_timesteps: 100_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.FlatObsWrapper
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 128

MiniGrid-Empty-Random-5x5-v0: *minigrid-doorkey-5x5

MiniGrid-Fetch-5x5-N2-v0: &minigrid-fetch-5x5-n2
  n_timesteps: 5_000_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.FlatObsWrapper
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 128

MiniGrid-FourRooms-v0:
  n_timesteps: 5_000_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.FlatObsWrapper
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 512

MiniGrid-GoToDoor-5x5-v0: *minigrid-fetch-5x5-n2

MiniGrid-KeyCorridorS3R1-v0:
  n_timesteps: 500_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.FlatObsWrapper
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 128

MiniGrid-LockedRoom-v0: &minigrid-lockedroom
  n_timesteps: 10_000_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.FlatObsWrapper
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 128

MiniGrid-MultiRoom-N4-S5-v0: *minigrid-lockedroom

MiniGrid-ObstructedMaze-2Dlh-v0: *minigrid-lockedroom

MiniGrid-PutNear-6x6-N2-v1: *minigrid-lockedroom

MiniGrid-RedBlueDoors-6x6-v0:
  n_timesteps: 1_000_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.FlatObsWrapper
  normalize: true
  policy: MlpPolicy
  batch_size: 64
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.99
  learning_rate: 2.5e-4
  n_epochs: 10
  n_steps: 512

MiniGrid-Unlock-v0: *minigrid-doorkey-5x5
