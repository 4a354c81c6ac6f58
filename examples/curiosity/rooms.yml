# Four small rooms in a new layout each episode, with a reward only at the far end. sweep_rooms.yml adds curiosity.
MiniGrid-MultiRoom-N4-S5-v1:
  env_kwargs: {maxRoomSize: 4, agent_view_size: 5}
  env_wrapper: [minigrid.wrappers.ImgObsWrapper, gymnasium.wrappers.FlattenObservation]
  n_timesteps: 130k
  n_envs: 8
  normalize: true
  n_steps: 128
  batch_size: 256
  n_epochs: 8
  learning_rate: 1e-3
  ent_coef: 0.01
