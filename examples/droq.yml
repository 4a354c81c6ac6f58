# DroQ: SAC with dropout and LayerNorm in its critics, which then take 20 updates for each env step.
# The default section has the values of Hiraoka et al. (2022). Add --algo tqc for the same on TQC.

default: &droq
  algo: sac
  n_timesteps: 100_000
  learning_starts: 5_000
  gradient_steps: 20
  policy_delay: 20
  policy_kwargs: {dropout_rate: 0.01, layer_norm: true}

Pendulum-v1:
  <<: *droq
  n_timesteps: 3_000
  learning_starts: 100
  learning_rate: 1e-3
  policy_kwargs: {dropout_rate: 0.01, layer_norm: true, net_arch: [64, 64]}
