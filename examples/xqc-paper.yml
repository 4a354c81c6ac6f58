# XQC at the sizes of Palenicek et al. (2025), which were chosen for a GPU. Their gamma is for episodes of 1,000 steps.
default:
  algo: xqc
  n_timesteps: 1_000_000
  normalize: {norm_obs: false}
  policy_kwargs:
    net_arch: {pi: [256, 256, 256, 256], qf: [512, 512, 512, 512]}
  batch_size: 256
  gamma: 0.995
  gradient_steps: 2
  learning_rate: 3e-4
  learning_starts: 5000
  tau: 0.005
