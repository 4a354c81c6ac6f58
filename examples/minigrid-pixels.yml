# A MiniGrid task seen as a 40 x 40 picture: reach the goal without touching an obstacle that moves at random.
MiniGrid-Dynamic-Obstacles-Random-5x5-v0:
  n_timesteps: 100_000
  n_envs: 8
  env_wrapper:
    - minigrid.wrappers.RGBImgObsWrapper
    - minigrid.wrappers.ImgObsWrapper
  policy: CnnPolicy
  policy_kwargs: {features_extractor_kwargs: {features_dim: 128}}
  batch_size: 64
  ent_coef: 0.01
  gamma: 0.95
  learning_rate: 5e-4
  n_epochs: 3
  n_steps: 64
