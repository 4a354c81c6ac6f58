# rl-zoo sweep examples/populations/sweep.yml -f logs/populations
seeds: 0-4
variants:
  pbt: {conf: pbt.yml}
  single: {conf: pbt.yml, population: null}
  shared replay: {conf: shared_replay.yml}
  alone: {conf: shared_replay.yml, population: null}
