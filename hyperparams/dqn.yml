# DQN settings by env. The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT),
# except in the sections marked as retuned. docs/how-it-works/scores.md says how those were chosen.

# --- Fallbacks: `default` for an env with no section, `atari` for every Atari game

default:
  n_timesteps: 1_000_000

atari:
  n_timesteps: 10_000_000
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  batch_size: 32
  buffer_size: 100_000
  exploration_final_eps: 0.01
  exploration_fraction: 0.1
  gradient_steps: 1
  learning_rate: 1e-4
  learning_starts: 100_000
  optimize_memory_usage: false
  target_update_interval: 1000
  train_freq: 4

# --- Classic control

Acrobot-v1:
  n_timesteps: 100_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
  batch_size: 128
  buffer_size: 50_000
  exploration_final_eps: 0.1
  exploration_fraction: 0.12
  gamma: 0.99
  gradient_steps: -1
  learning_rate: 6.3e-4
  learning_starts: 0
  target_update_interval: 250
  train_freq: 4

# Retuned: the network, batch_size, the decay of the rate, and n_steps.
CartPole-v1:
  n_timesteps: 50_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64, 64]}
  batch_size: 128
  buffer_size: 100_000
  exploration_final_eps: 0.04
  exploration_fraction: 0.16
  gamma: 0.99
  gradient_steps: 128
  learning_rate: lin_2.3e-3
  learning_starts: 1000
  n_steps: 10
  target_update_interval: 10
  train_freq: 256

# Retuned: the network, gamma, the buffer, the decay of the rate, the target's interval, and n_steps.
MountainCar-v0:
  n_timesteps: 120_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [128, 128]}
  batch_size: 128
  buffer_size: 30_000
  exploration_final_eps: 0.07
  exploration_fraction: 0.2
  gamma: 0.99
  gradient_steps: 8
  learning_rate: lin_4e-3
  learning_starts: 1000
  n_steps: 8
  target_update_interval: 300
  train_freq: 16

# --- Box2D

LunarLander-v3:
  n_timesteps: 100_000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [256, 256]}
  batch_size: 128
  buffer_size: 50_000
  exploration_final_eps: 0.1
  exploration_fraction: 0.12
  gamma: 0.99
  gradient_steps: -1
  learning_rate: 6.3e-4
  learning_starts: 0
  target_update_interval: 250
  train_freq: 4
