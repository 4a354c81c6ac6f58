# rl-zoo train -conf examples/adversary/force.yml
InvertedPendulumBulletEnv-v0:
  algo: ppo
  n_timesteps: 60k
  n_envs: 4
  n_steps: 256
  batch_size: 128
  learning_rate: lin_1e-3
  addons:
    - adversary: {target: force, body: pole, strength: 0.03}
