# The settings of RLtools' two benchmarks, on Pendulum-v1 (Eschmann et al. 2024), in the format of the peer's YAML.
ppo:
  policy: MlpPolicy
  n_timesteps: 300000
  n_envs: 4
  n_steps: 1024
  batch_size: 256
  n_epochs: 2
  gamma: 0.9
  learning_rate: 0.001
  normalize: "dict(norm_obs=True, norm_reward=False)"
  policy_kwargs: "dict(net_arch=[64, 64], activation_fn=nn.ReLU)"
sac:
  policy: MlpPolicy
  n_timesteps: 10000
  batch_size: 100
  learning_rate: 0.001
  policy_kwargs: "dict(net_arch=[64, 64])"
