# rl-zoo tune --algo ppo --env CartPole-v1 -n 20k --search-space examples/space.yml --n-trials 30
extend: true
learning_rate: {low: 1e-4, high: 1e-2, log: true, schedule: linear}
n_envs: [2, 4, 8]
n_epochs: {low: 2, high: 12, step: 2}
policy_kwargs.net_arch: [[32], [64, 64]]
max_grad_norm: null
