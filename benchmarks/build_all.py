"""Build the envs and the model of every shipped setting, as `--dry-run` does.

Usage: python benchmarks/build_all.py
"""

import sys

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.core.errors import describe
from rl_zoo.envs.registry import stdout_to_stderr
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.resolution.resolve import Request, resolve

if __name__ == "__main__":
    entries = [(algo, name) for algo in sorted(ALGORITHMS) for name in load_config(shipped_config(algo)).data]
    failures = 0
    for algo, name in entries:
        fitting = "Taxi-v4" if "dqn" in algo or "maskable" in algo else "Pendulum-v1"
        env = {"atari": "BreakoutNoFrameskip-v4", "default": fitting}.get(name, name)
        try:
            with stdout_to_stderr():
                request = Request({"algo": algo, "env": env, "verbose": 0, "ignore_memory_check": True})
                ExperimentManager(resolve(request)).dry_run()
        except Exception as error:
            failures += 1
            print(f"{algo} {name}: {describe(error)}", flush=True)
    print(f"{len(entries) - failures} of {len(entries)} entries build.")
    sys.exit(bool(failures))
