# Double DQN on ViZDoom's simplest room. It needs the `vizdoom` extra: rl-zoo train -conf examples/vizdoom.yml
VizdoomBasic-MultiBinary-v1:
  algo: dqn
  n_timesteps: 15_000
  env_wrapper:
    - rl_zoo.wrappers.ButtonCombinations:
        combinations: [move_left, move_right, attack, move_left+attack, move_right+attack]
    - rl_zoo.wrappers.FrameSkip: {skip: 4}
    - rl_zoo.wrappers.SelectObservation: {key: screen}
    - rl_zoo.wrappers.Crop: {top: 40, bottom: 40}
    - rl_zoo.wrappers.Grey
    - rl_zoo.wrappers.Resize: {height: 48, width: 64}
  frame_stack: 2
  normalize: {norm_obs: false}
  double_q: true
  n_steps: 3
  learning_rate: 5e-4
  learning_starts: 1000
  target_update_interval: 250
  exploration_fraction: 0.3
