# What auto_search.py tries for each algorithm: a first guess, and the space around it.
ppo:
  start:
    normalize: true
    n_envs: 16
    n_steps: 128
    batch_size: 256
    n_epochs: 10
    learning_rate: 6e-4
    policy_kwargs: {log_std_init: -1.0, net_arch: [64, 64]}
  space:
    n_steps: [32, 64, 128, 256]
    batch_size: [128, 256, 512]
    n_epochs: [4, 10]
    learning_rate: {low: 2e-4, high: 2e-3, log: true}
    policy_kwargs.net_arch: [[64, 64], [128, 128]]
sac:
  start: &replay
    normalize: true
    n_envs: 4
    n_steps: 3
    gradient_steps: 1
    batch_size: 128
    learning_rate: 2e-3
    learning_starts: 4000
    tau: 0.02
    ent_coef: auto_0.02
    policy_kwargs: {net_arch: {pi: [64, 64], qf: [128, 128]}}
  space: &replay_space
    n_envs: [2, 4, 8]
    n_steps: [1, 3, 5]
    batch_size: [64, 128]
    learning_rate: {low: 1e-3, high: 5e-3, log: true}
    tau: {low: 0.01, high: 0.1, log: true}
    policy_kwargs.net_arch.qf: [[64, 64], [128, 128]]
xqc:
  start:
    <<: *replay
    normalize: {norm_obs: false}
    policy_kwargs: {n_atoms: 51, net_arch: {pi: [64, 64], qf: [64, 64]}}
  space:
    <<: *replay_space
    policy_kwargs.net_arch.qf: [[64, 64], [64, 64, 64], [128, 128]]
# Around the best trials of the search above. Its trials are the same on each env, so that they can be compared.
sac-near:
  sampler: random
  start:
    <<: *replay
    n_envs: 2
    n_steps: 2
    batch_size: 128
    learning_rate: 1.6e-3
    tau: 0.06
    policy_kwargs: {net_arch: {pi: [64, 64], qf: [64, 64]}}
  space:
    n_envs: [2, 4]
    n_steps: [2, 3]
    batch_size: [64, 128]
    learning_rate: {low: 1e-3, high: 3e-3, log: true}
    tau: {low: 0.04, high: 0.2, log: true}
    policy_kwargs.net_arch.qf: [[64, 64], [96, 96]]
