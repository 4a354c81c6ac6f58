# Steps are scarce in real time, so each one is learned from several times, while the game is paused.
catch:
  algo: dqn
  n_timesteps: 4000
  policy: MlpPolicy
  policy_kwargs: {net_arch: [64, 64]}
  learning_rate: 0.001
  gamma: 0.85
  n_steps: 3
  batch_size: 64
  buffer_size: 20_000
  learning_starts: 200
  train_freq: 100
  gradient_steps: 300
  target_update_interval: 100
  exploration_fraction: 0.4
  exploration_final_eps: 0.05
  eval_freq: 0
  eval_episodes: 2
