# rl-zoo sweep examples/curiosity/sweep_rooms.yml -f logs/rooms
conf: rooms.yml
seeds: 0-4
eval_freq: 0
eval_episodes: 30
variants:
  plain:
  icm:
    addons: &icm [{icm: {scale: 0.1, n_epochs: 3, hidden: 64, features: 16}}]
  episodic:
    addons: &episodic [{episodic_curiosity: {scale: 0.1}}]
  plain, TV:
    # Action 6 does nothing else in this env, so the agent can sit and switch channels.
    env_wrapper: &tv
      - minigrid.wrappers.ImgObsWrapper
      - gymnasium.wrappers.FlattenObservation
      - rl_zoo.wrappers.NoisyTVWrapper: {show: images, action: 6}
  icm, TV: {addons: *icm, env_wrapper: *tv}
  episodic, TV: {addons: *episodic, env_wrapper: *tv}
