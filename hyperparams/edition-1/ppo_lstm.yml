# The sections of edition 1 that have since been retuned. Work that began with them goes on with them.
# The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT).

CartPoleNoVel-v1:
  n_timesteps: 100_000
  n_envs: 8
  normalize: true
  policy: MlpLstmPolicy
  policy_kwargs:
    ortho_init: false
    activation_fn: nn.ReLU
    lstm_hidden_size: 64
    enable_critic_lstm: true
    net_arch: {pi: [64], vf: [64]}
  batch_size: 256
  clip_range: lin_0.2
  ent_coef: 0.0
  gae_lambda: 0.8
  gamma: 0.98
  learning_rate: lin_1e-3
  n_epochs: 20
  n_steps: 32
