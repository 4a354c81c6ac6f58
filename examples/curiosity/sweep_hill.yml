# rl-zoo sweep examples/curiosity/sweep_hill.yml -f logs/hill
seeds: 5-9
eval_freq: 0
eval_episodes: 20
variants:
  plain: {conf: icm.yml, addons: []}
  icm: {conf: icm.yml}
  rnd: {conf: rnd.yml}
  episodic: {conf: episodic_curiosity.yml}
  plain, TV: {conf: icm.yml, addons: [], env_wrapper: &tv [{rl_zoo.wrappers.NoisyTVWrapper: {size: 8}}]}
  icm, TV: {conf: icm.yml, env_wrapper: *tv}
  rnd, TV: {conf: rnd.yml, env_wrapper: *tv}
  episodic, TV: {conf: episodic_curiosity.yml, env_wrapper: *tv}
