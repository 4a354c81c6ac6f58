"""The shipped settings."""

import dataclasses

import pytest

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.resolution.resolve import Request, resolve


@pytest.mark.parametrize("algo", sorted(ALGORITHMS))
def test_every_entry_is_valid_and_one_of_each_family_builds(zoo, algo):
    one_of_each = {}
    for name in load_config(shipped_config(algo)).data:
        env = {"atari": "BreakoutNoFrameskip-v4", "default": "Taxi-v4"}.get(name, name)
        config = resolve(Request({"algo": algo, "env": env, "eval_freq": -1}))
        assert config.env == env
        if name != "default":
            one_of_each.setdefault("NoVel" if "NoVel" in env else family_of(env).name, config)
    for family, config in one_of_each.items():
        # Recording takes seconds for a large network, and the tests of the engine cover those.
        if family == "atari" or algo in ("crossq", "tqc"):
            config = dataclasses.replace(config, engine="sb3")
        ExperimentManager(config.with_hyperparams(n_envs=min(config.n_envs, 2), n_timesteps=1000)).dry_run()
