# rl-zoo train -conf examples/adversary/cartpole.yml
CartPole-v1:
  algo: ppo
  n_timesteps: 40k
  n_envs: 8
  n_steps: 64
  batch_size: 256
  learning_rate: lin_2e-3
  gamma: 0.98
  gae_lambda: 0.8
  eval_freq: 0
  addons:
    - adversary: {target: action, strength: 0.15}
