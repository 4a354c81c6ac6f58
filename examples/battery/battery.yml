# The task of docs/start/tutorial.md.
battery.py:Battery:
  algo: ppo
  n_timesteps: 200k
  env_kwargs: {prices: train.csv}

  normalize: true
  rescale_actions: true

  baselines: [battery.py:rule]
  metrics: {cycles: sum, charge: mean}
  eval_sets:
    validation: {prices: validation.csv, week: {each: 0-11}}
    summer: {prices: summer.csv, week: {each: 0-11}}
    test: {prices: test.csv, week: {each: 0-11}}
