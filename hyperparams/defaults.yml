# Settings for an env that has no tuned section. --sb3-defaults leaves them out.
# docs/how-it-works/scores.md says how they were chosen, and what they gain.

all:
  normalize: true
  rescale_actions: true

# It ranks whole episodes by their returns, which a drifting scale would reorder.
ars:
  normalize: {norm_reward: false}

ppo: &ppo
  batch_size: 128
  gae_lambda: 0.9
  learning_rate: 1e-3

maskable_ppo: *ppo

sac:
  batch_size: 128
  ent_coef: auto_0.1
  learning_rate: 1e-3
  tau: 0.02

dqn:
  batch_size: 128
  exploration_fraction: 0.2
  learning_rate: lin_1e-3
  learning_starts: 1000
  n_steps: 5
  target_update_interval: 500
