# Each DQN option alone, and the four best-known ones together. benchmarks/dqn_options.py runs it.
algo: dqn
seeds: 0-4
n_timesteps: 50_000
policy_kwargs: {net_arch: [64, 64]}
eval_freq: 0
eval_episodes: 20
n_eval_envs: 10
variants:
  plain: {}
  double: {double_q: true}
  dueling: {dueling: true}
  prioritized: {prioritized_replay: true}
  3-step: {n_steps: 3}
  squared loss: {loss: squared}
  soft target: {tau: 0.02, target_update_interval: 1}
  clipped reward: {clip_reward: 0.5}
  clipped elements: {max_grad_value: 1}
  exponential: {exploration: exponential}
  piecewise: {exploration: [[0, 1.0], [5000, 0.2], [40000, 0.01]]}
  softmax: {exploration: softmax, temperature: 0.1}
  all four: {double_q: true, dueling: true, prioritized_replay: true, n_steps: 3}
