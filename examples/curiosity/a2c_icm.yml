# A2C with ICM, a clock and running advantage normalisation: rl-zoo train -conf examples/curiosity/a2c_icm.yml
MountainCarContinuous-v0:
  algo: a2c
  addons:
    - icm: {scale: 1}
    - normalize_advantages: {clip: 5}
  env_kwargs: {max_episode_steps: 200}
  env_wrapper: rl_zoo.wrappers.ElapsedTimeWrapper
  n_timesteps: 100k
  n_envs: 8
  normalize: true
  n_steps: 32
  gae_lambda: 0.95
  learning_rate: 1e-3
  ent_coef: 0.01
