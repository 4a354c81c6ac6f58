# SimBa: SAC with normalised observations, residual networks and AdamW.
# The default section has the values of Lee et al. (2025). Add --algo tqc for the same on TQC.

default: &simba
  algo: sac
  n_timesteps: 500_000
  learning_starts: 5_000
  gradient_steps: 2
  learning_rate: 1e-4
  normalize: {norm_obs: true, norm_reward: false}
  policy: SimbaPolicy
  # Each entry is a residual block of that width.
  policy_kwargs: {net_arch: {pi: [128], qf: [512, 512]}, optimizer_kwargs: {weight_decay: 0.01}}

Pendulum-v1:
  <<: *simba
  n_timesteps: 6_000
  learning_starts: 100
  learning_rate: 1e-3
  policy_kwargs: {net_arch: {pi: [64], qf: [64, 64]}, optimizer_kwargs: {weight_decay: 0.01}}
