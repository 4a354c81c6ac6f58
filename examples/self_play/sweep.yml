# rl-zoo sweep examples/self_play/sweep.yml -f logs/self_play
conf: tictactoe.yml
seeds: 0-4
variants:
  self-play:
  against random: {addons: []}
