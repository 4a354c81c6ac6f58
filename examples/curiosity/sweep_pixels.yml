# A short run of each method from pixels, with a clock: rl-zoo sweep examples/curiosity/sweep_pixels.yml -f logs/pixels
env: MiniGrid-Empty-5x5-v0
seeds: 1
eval_freq: 0
eval_episodes: 20
env_kwargs: {agent_view_size: 5}
env_wrapper:
  - minigrid.wrappers.RGBImgPartialObsWrapper
  - minigrid.wrappers.ImgObsWrapper
  - rl_zoo.wrappers.ElapsedTimeWrapper
policy: CnnPolicy
policy_kwargs: {features_extractor_kwargs: {features_dim: 128}}
n_timesteps: 20k
n_envs: 8
n_steps: 64
n_epochs: 4
gamma: 0.95
learning_rate: 2.5e-4
ent_coef: 0.01
variants:
  plain:
  icm: {addons: icm}
  rnd: {addons: rnd}
  episodic: {addons: episodic_curiosity}
