# Double DQN on Super Mario Bros. It needs Python 3.13 and `pip install gym-super-mario-bros`.
# rl-zoo train -conf examples/mario.yml
SuperMarioBros-1-1-v0:
  algo: dqn
  gym_packages: [gym_super_mario_bros]
  n_timesteps: 2_000_000
  env_wrapper:
    - rl_zoo.wrappers.ButtonCombinations:
        combinations: [right, right+A, right+B, right+A+B, left]
    - rl_zoo.wrappers.FrameSkip: {skip: 4}
    - rl_zoo.wrappers.Crop: {top: 32, bottom: 16}
    - rl_zoo.wrappers.Grey
    - rl_zoo.wrappers.Resize: {height: 84, width: 84}
  frame_stack: 4
  double_q: true
  gamma: 0.9
  buffer_size: 100_000
  learning_rate: 2.5e-4
  learning_starts: 10_000
  target_update_interval: 10_000
  exploration_fraction: 0.25
