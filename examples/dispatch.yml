dispatch.py:Dispatch:
  n_timesteps: 300k
  n_envs: 8
  action_items: jobs
  baselines: [dispatch.py:rule]
