# rl-zoo evolve -conf examples/populations/pbt.yml
# Member 0 has these settings, which are not tuned. The others draw theirs.
CartPole-v1:
  algo: ppo
  n_timesteps: 40k
  n_envs: 4
  n_steps: 128
  batch_size: 128
  eval_freq: 8k
  population: {kind: pbt, size: 4, rounds: 5}
