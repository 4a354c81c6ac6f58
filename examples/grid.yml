# rl-zoo sweep examples/grid.yml -f logs/example --n-jobs 2
algo: [ppo, a2c]
env: CartPole-v1
seeds: 0-9
n_timesteps: 60k
eval_freq: 4000
variants:
  tuned:
  narrow:
    policy_kwargs.net_arch: [8, 8]
