# ICM on a hill that random actions rarely climb in 200 steps: rl-zoo train -conf examples/curiosity/icm.yml
MountainCarContinuous-v0:
  addons:
    - icm: {scale: 1, n_epochs: 3, hidden: 64, features: 16}
  env_kwargs: {max_episode_steps: 200}
  n_timesteps: 60k
  n_envs: 8
  normalize: true
  n_steps: 128
  batch_size: 256
  n_epochs: 8
  learning_rate: 1e-3
  ent_coef: 0.01
