# rl-zoo train -conf examples/self_play/tictactoe.yml
tictactoe_v3:
  algo: maskable_ppo
  n_timesteps: 50k
  n_envs: 16
  n_steps: 64
  batch_size: 256
  learning_rate: lin_2e-3
  ent_coef: 0.05
  policy_kwargs: {net_arch: [128, 128], activation_fn: nn.ReLU}
  eval_episodes: 200
  addons: [self_play]
