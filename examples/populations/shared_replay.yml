# rl-zoo evolve -conf examples/populations/shared_replay.yml
Pendulum-v1:
  algo: td3
  n_timesteps: 6000
  policy_kwargs: {net_arch: [64, 64]}
  batch_size: 64
  learning_rate: 3e-3
  gamma: 0.98
  tau: 0.01
  learning_starts: 400
  train_freq: 8
  gradient_steps: 8
  noise_type: normal
  noise_std: 0.2
  eval_freq: 1200
  population: {kind: shared_replay, size: 4, rounds: 5}
