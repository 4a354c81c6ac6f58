# What `rl-zoo tune` searches by default, in the format of --search-space. Sizes are cut down to fit the budget.
# Each space also has `normalize`, on and off, unless the observations are images.

a2c: &actor_critic
  learning_rate: {low: 3e-5, high: 5e-3, log: true}
  gamma: &gamma {low: 0.9, high: 0.9999, log: one_minus}
  gae_lambda: &gae_lambda {low: 0.8, high: 0.999, log: one_minus}
  n_steps: [5, 8, 16, 32, 64, 128, 256]
  ent_coef: {low: 1e-6, high: 0.1, log: true}
  max_grad_norm: {low: 0.3, high: 5, log: true}
  policy_kwargs.net_arch: &small [[64], [64, 64], [128, 128]]
  policy_kwargs.activation_fn: &activations [nn.Tanh, nn.ReLU]

ppo: &ppo
  <<: *actor_critic
  n_steps: &rollouts [16, 32, 64, 128, 256, 512, 1024, 2048]
  batch_size: &batches [32, 64, 128, 256, 512]
  n_epochs: [3, 5, 10, 20]
  clip_range: {low: 0.1, high: 0.4}

maskable_ppo: *ppo

ppo_lstm:
  <<: *ppo
  policy_kwargs.lstm_hidden_size: [32, 64, 128]

trpo:
  learning_rate: {low: 3e-5, high: 5e-3, log: true}
  gamma: *gamma
  gae_lambda: *gae_lambda
  n_steps: *rollouts
  batch_size: *batches
  target_kl: {low: 0.002, high: 0.1, log: true}
  n_critic_updates: [5, 10, 20]
  policy_kwargs.net_arch: *small
  policy_kwargs.activation_fn: *activations

ars:
  learning_rate: {low: 0.003, high: 0.1, log: true}
  delta_std: {low: 0.01, high: 0.3, log: true}
  n_delta: [4, 8, 16, 32, 64]
  n_top: [1, 2, 4]

dqn: &dqn
  <<: &replay
    learning_rate: {low: 3e-5, high: 5e-3, log: true}
    gamma: *gamma
    batch_size: *batches
    learning_starts: [100, 1000, 10_000]
    policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  target_update_interval: {low: 10, high: 10_000, log: true}
  exploration_fraction: {low: 0.02, high: 0.5}
  exploration_final_eps: {low: 0.005, high: 0.2, log: true}

qrdqn:
  <<: *dqn
  policy_kwargs.n_quantiles: [10, 25, 50, 100]

crossq: *replay

sac: &sac
  <<: *replay
  tau: {low: 0.001, high: 0.05, log: true}

xqc: *sac

tqc:
  <<: *sac
  top_quantiles_to_drop_per_net: {low: 0, high: 4}

td3: &td3
  <<: *sac
  noise_type: [normal, ornstein-uhlenbeck]
  noise_std: {low: 0.05, high: 0.6}

ddpg: *td3

# Added where the replay buffer is HER.
her:
  replay_buffer_kwargs.n_sampled_goal: {low: 1, high: 5}
  replay_buffer_kwargs.goal_selection_strategy: [future, final, episode]

# Added where the critics have dropout. A search keeps the number of updates, which sets the cost of a trial.
droq:
  policy_kwargs.dropout_rate: {low: 0.001, high: 0.1, log: true}
  qf_learning_rate: {low: 1e-4, high: 5e-3, log: true}

# Added where the policy is SimBa's.
simba:
  policy_kwargs.net_arch: [{pi: [64], qf: [64, 64]}, {pi: [128], qf: [128, 128]}, {pi: [128], qf: [256, 256]}]
  policy_kwargs.optimizer_kwargs.weight_decay: {low: 1e-4, high: 0.1, log: true}
