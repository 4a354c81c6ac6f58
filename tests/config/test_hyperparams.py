"""The shipped settings."""

import dataclasses

import pytest

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.sections import load_config, shipped_config
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.experiment.scoring.expected import expected_range


def envs_of(algo):
    names = load_config(shipped_config(algo)).data
    return [{"atari": "BreakoutNoFrameskip-v4"}.get(name, name) for name in names if name != "default"]


@pytest.mark.parametrize("algo", sorted(ALGORITHMS))
def test_every_entry_is_valid(zoo, algo):
    for env in envs_of(algo) + ["Taxi-v4"] * ("default" in load_config(shipped_config(algo)).data):
        assert resolve(Request({"algo": algo, "env": env})).env == env


@pytest.mark.parametrize("algo", sorted(filter(envs_of, ALGORITHMS)))
def test_one_entry_of_each_family_builds(zoo, algo):
    one_of_each = {}
    for env in envs_of(algo):
        config = resolve(Request({"algo": algo, "env": env, "eval_freq": -1}))
        one_of_each.setdefault("NoVel" if "NoVel" in env else family_of(env).name, config)
    for family, config in one_of_each.items():
        # Recording takes seconds for a large network, and the tests of the engine cover those.
        if family == "atari" or algo in ("crossq", "tqc"):
            config = dataclasses.replace(config, engine="sb3")
        ExperimentManager(config.with_hyperparams(n_envs=min(config.n_envs, 2), n_timesteps=1000)).dry_run()


@pytest.mark.parametrize(("env", "episodes"), [("CartPole-v1", 100), ("Hopper-v5", 20)])
def test_an_expected_score_says_how_many_episodes_it_had(zoo, env, episodes):
    config = resolve(Request({"algo": "ppo", "env": env}))
    assert expected_range(config, config.n_timesteps).endswith(f"on {episodes} episodes)")
