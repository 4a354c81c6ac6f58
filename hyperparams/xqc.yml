# XQC settings by env, at sizes that suit a CPU. examples/xqc-paper.yml has those of the paper.

default:
  n_timesteps: 100_000
  normalize: {norm_obs: false}
  batch_size: 128
  learning_rate: 1e-3
  learning_starts: 2000
  tau: 0.01
