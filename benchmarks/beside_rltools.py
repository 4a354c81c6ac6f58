"""The training seconds of RLtools' two benchmarks on one core: ours, and those of `rltools` itself.

Set RLTOOLS_PYTHON to the python of an environment that has `rltools[mkl]` and gymnasium. It must not import torch.
Usage: python benchmarks/beside_rltools.py [SEEDS [ALGO ...]]
"""

import itertools
import os
import sys
from collections import defaultdict
from statistics import median

import yaml
from common import ONE_THREAD, ZOO, fresh_folder, measure, print_table
from speed import RLTOOLS, training_seconds

from rl_zoo.runs.run_dir import RunDir

# Its own Pendulum in C++, under the name that its Python interface looks for.
HEADER = """
#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
namespace pendulum = rl_tools::rl::environments::pendulum;
template <typename T, typename TI>
using ENVIRONMENT_FACTORY = rl_tools::rl::environments::Pendulum<pendulum::Specification<T, TI>>;
"""
# The settings of rltools.yml, in its terms.
THEIRS = """
import sys, time, gymnasium, rltools
algo, kind, seed, folder = sys.argv[1:]
env = lambda: gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1)
env = env if kind == "Gymnasium" else {"path": folder, "action_dim": 1, "observation_dim": 3}
ppo = dict(
    GAMMA=0.9, N_EPOCHS=2, N_ENVIRONMENTS=4, ON_POLICY_RUNNER_STEPS_PER_ENV=1024, BATCH_SIZE=256, STEP_LIMIT=74,
    NORMALIZE_OBSERVATIONS=True, ACTION_ENTROPY_COEFFICIENT=0.0,
)
options = {"enable_evaluation": False, "interface_name": kind, "EPISODE_STEP_LIMIT": 200}
state = (rltools.PPO(env, **ppo, **options) if algo == "ppo" else rltools.SAC(env, **options)).State(int(seed))
started = time.perf_counter()
while not state.step():
    pass
print(time.perf_counter() - started)
"""

if __name__ == "__main__":
    header, found = fresh_folder("rltools/header"), defaultdict(list)
    (header / "environment.h").write_text(HEADER)
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 3)
    for algo, kind, seed in itertools.product(sys.argv[2:] or RLTOOLS, ("Gymnasium", "compiled"), seeds):
        folder = fresh_folder("rltools/run")
        (folder / "config.yml").write_text(yaml.safe_dump({"Pendulum-v1": RLTOOLS[algo]}))
        flags = f"--algo {algo} -conf config.yml --seed {seed} --eval-freq -1 --compiled-env {kind == 'compiled'}"
        measure([*ZOO, "train", *flags.split()], folder / "ours.txt", 1, **ONE_THREAD)
        theirs = [os.path.abspath(os.environ["RLTOOLS_PYTHON"]), "-c", THEIRS, algo, kind, seed, header]
        measure(theirs, folder / "theirs.txt", 1, **ONE_THREAD)
        ours = training_seconds(RunDir(next(folder.glob("logs/*/*"))))
        found[algo, kind].append((ours, float((folder / "theirs.txt").read_text().split()[-1])))
    rows = [[*key, *(f"{median(side):.2f}" for side in zip(*pairs, strict=True))] for key, pairs in found.items()]
    print_table(["algorithm", "env", "our seconds", "RLtools'"], rows)
