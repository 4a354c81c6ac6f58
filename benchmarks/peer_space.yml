# The ranges that RL Baselines3 Zoo 2.9.2 searches for PPO.
batch_size: [4, 8, 16, 32, 64, 128, 256, 512, 1024]
n_steps: [32, 64, 128, 256, 512, 1024, 2048, 4096]
gamma: {low: 0.97, high: 0.9999, log: one_minus}
gae_lambda: {low: 0.9, high: 0.9999, log: one_minus}
learning_rate: {low: 1e-5, high: 2e-3, log: true}
ent_coef: {low: 1e-8, high: 0.1, log: true}
clip_range: [0.1, 0.2, 0.3, 0.4]
n_epochs: [1, 5, 10, 20]
max_grad_norm: {low: 0.3, high: 2}
policy_kwargs.net_arch: [[64], [64, 64], [256, 256]]
policy_kwargs.activation_fn: [nn.Tanh, nn.ReLU]
