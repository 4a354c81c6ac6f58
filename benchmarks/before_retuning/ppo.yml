# The sections that have since been retuned. Some benchmarks were measured with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

MountainCarContinuous-v0:
  n_timesteps: 20_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  policy_kwargs: {log_std_init: -3.29, ortho_init: false}
  batch_size: 256
  clip_range: 0.1
  ent_coef: 4.29e-3
  gae_lambda: 0.9
  gamma: 0.9999
  learning_rate: 7.77e-5
  max_grad_norm: 5.0
  n_epochs: 10
  n_steps: 8
  use_sde: true
  vf_coef: 0.19

Pendulum-v1:
  n_timesteps: 100_000
  n_envs: 4
  policy: MlpPolicy
  clip_range: 0.2
  ent_coef: 0.0
  gae_lambda: 0.95
  gamma: 0.9
  learning_rate: 1e-3
  n_epochs: 10
  n_steps: 1024
  sde_sample_freq: 4
  use_sde: true

Ant-v5:
  n_timesteps: 1_000_000
  normalize: true
  policy: MlpPolicy

Hopper-v5:
  n_timesteps: 1_000_000
  n_envs: 1
  normalize: true
  policy: MlpPolicy
  policy_kwargs:
    log_std_init: -2.0
    ortho_init: false
    activation_fn: nn.ReLU
    net_arch: {pi: [256, 256], vf: [256, 256]}
  batch_size: 32
  clip_range: 0.2
  ent_coef: 2.29519e-3
  gae_lambda: 0.99
  gamma: 0.999
  learning_rate: 9.80828e-5
  max_grad_norm: 0.7
  n_epochs: 5
  n_steps: 512
  vf_coef: 0.835671
