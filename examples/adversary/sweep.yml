# rl-zoo sweep examples/adversary/sweep.yml -f logs/adversary
conf: cartpole.yml
seeds: 0-4
variants:
  adversarial:
  plain: {addons: []}
