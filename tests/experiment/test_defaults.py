"""Our defaults for an unknown env, and the shipped scores."""

import csv
import dataclasses
from pathlib import Path

import pytest
import yaml
from gymnasium.spaces import Box

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.experiment.scoring import expected
from tests.helpers import QUICK, ROOT, TOYS, record

TASKS = ROOT / "benchmarks" / "unknown_envs.py"
THERMOSTAT = f"--env {TASKS}:Thermostat"


def settings(zoo, flags):
    result = zoo(f"train {flags} --dry-run")
    (section,) = yaml.safe_load(result.out).values()
    return section, result.err


@pytest.mark.parametrize(("algo", "env"), [("ppo", "Thermostat"), ("sac", "Thermostat"), ("dqn", "thermostat_steps")])
def test_an_unknown_env_gets_our_defaults_and_is_told(zoo, algo, env):
    sections = yaml.safe_load((ROOT / "hyperparams" / "defaults.yml").read_text())
    shipped = sections[algo] | {"normalize": True}
    ours, said = settings(zoo, f"--algo {algo} --env {TASKS}:{env}")
    assert shipped.keys() <= ours.keys() and "--sb3-defaults" in said
    theirs, said = settings(zoo, f"--algo {algo} --env {TASKS}:{env} --sb3-defaults")
    assert not shipped.keys() & theirs.keys() and "rl_zoo's defaults" not in said


def test_a_tuned_env_a_config_that_tunes_and_images_get_none(zoo):
    for entry in ("gamma: 0.9", "policy: MlpPolicy", "policy_kwargs.net_arch: [8]", "sb3_defaults: true"):
        Path("own.yml").write_text(f"default:\n  {entry}\n")
        section, said = settings(zoo, f"{THERMOSTAT} -conf own.yml")
        assert "normalize" not in section and ("counts as complete" in said) == ("sb3" not in entry)
    for flags in ("--env CartPole-v1", f"--env {TOYS}:Camera"):
        assert "normalize" not in settings(zoo, flags)[0]


@pytest.mark.parametrize("task", [THERMOSTAT, "--env Pendulum-v1", f"--algo td3 {THERMOSTAT}"])
def test_our_settings_lie_beneath_a_config_that_tunes_nothing(zoo, task):
    Path("own.yml").write_text("default:\n  metrics: {cost: sum}\n  eval_episodes: 2\n  n_timesteps: 77\n")
    with_file, _ = settings(zoo, f"{task} -conf own.yml")
    assert with_file == settings(zoo, f"{task} -n 77 --metrics cost:sum --eval-episodes 2")[0]
    assert with_file.keys() & {"normalize", "use_sde"}


def test_a_config_names_the_algorithm_whose_settings_lie_beneath_it(zoo):
    Path("own.yml").write_text("Pendulum-v1:\n  algo: sac\ndefault:\n  n_envs: 2\n")
    assert settings(zoo, "--env Pendulum-v1 -conf own.yml")[0] == settings(zoo, "--env Pendulum-v1 --algo sac")[0]


SUBCLASSES = """
from stable_baselines3 import DQN, PPO

class Decay(PPO):
    def __init__(self, *args, decay=0.0, **kwargs):
        super().__init__(*args, **kwargs)

class Slow(PPO):
    def __init__(self, *args, learning_rate=1e-5, **kwargs):
        super().__init__(*args, learning_rate=learning_rate, **kwargs)

class Plain(DQN):
    pass

class OwnUpdate(DQN):
    def train(self, *args, **kwargs):
        super().train(*args, **kwargs)
"""


def test_a_subclass_has_the_defaults_of_its_base(zoo):
    Path("mine.py").write_text(SUBCLASSES)
    Path("own.yml").write_text("default:\n  decay: 0.5\n")

    def differences(base, flags, env=THERMOSTAT):
        ours, theirs = (settings(zoo, f"{env} --algo {algo}")[0] for algo in (base, f"mine.py:{flags}"))
        return {key for key in {*ours, *theirs} if ours.get(key) != theirs.get(key)} - {"algo"}

    assert differences("ppo", "Decay -conf own.yml") == {"decay"}
    assert differences("ppo", "Slow") == {"learning_rate"}
    assert differences("dqn", "Plain", f"--env {TASKS}:thermostat_steps") == set()
    assert differences("dqn", "OwnUpdate", f"--env {TASKS}:thermostat_steps") == {"n_steps"}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_scales_an_unknown_env(zoo, algo):
    is_continuous = Box in ALGORITHMS[algo].actions
    env = f"{TASKS}:{'Thermostat' if is_continuous else 'thermostat_steps'}"
    config = resolve(Request({"algo": algo, "env": env}))
    # XQC's networks normalise their own inputs.
    assert (config.normalizes_observations or algo == "xqc") and config.hyperparams["normalize"]
    assert config.hyperparams.get("rescale_actions", False) == is_continuous


STRICT = """
import gymnasium as gym
import numpy as np

class ByInfo(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(3)

    def _look(self):
        self.mask = np.arange(3) == self.steps % 3
        return np.float32([self.steps]), {"action_mask": self.mask.astype(np.int8)}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self._look()

    def step(self, action):
        assert self.mask[action], "forbidden action"
        self.steps += 1
        observation, info = self._look()
        return observation, 1.0, self.steps == 5, False, info

class ByMethod(ByInfo):
    def _look(self):
        return super()._look()[0], {}

    def action_masks(self):
        return self.mask
"""


@pytest.mark.parametrize(
    ("flags", "algo"),
    [
        ("strict.py:ByMethod", "maskable_ppo"),
        ("strict.py:ByInfo -conf own.yml", "maskable_ppo"),
        ("strict.py:ByMethod --sb3-defaults --algo ppo_lstm", "ppo_lstm"),
    ],
)
def test_an_envs_masks_are_used_unasked(zoo, flags, algo):
    Path("strict.py").write_text(STRICT)
    Path("own.yml").write_text("default:\n  gamma: 0.9\n")
    line = f"--resume auto --final-episodes 1 --env {flags} {QUICK} -n 32"
    run = zoo.train(line)
    assert (run.parent.name, record(run)["evaluation"]["mean_return"]) == (algo, 5)
    assert "already finished" in zoo(f"train {line}").err


def test_a_policy_that_cannot_take_masks_keeps_ppo(zoo):
    Path("strict.py").write_text(STRICT)
    policy = "policy:stable_baselines3.common.policies.ActorCriticPolicy"
    section, said = settings(zoo, f"--env strict.py:ByMethod -params {policy}")
    assert section["algo"] == "ppo" and "ppo ignores the action masks" in said


def test_an_algorithm_that_cannot_use_masks_says_so(zoo):
    Path("strict.py").write_text(STRICT)
    with pytest.raises(AssertionError, match="forbidden action") as raised:
        zoo(f"train --algo ppo --env strict.py:ByMethod {QUICK}")
    (advice,) = raised.value.__notes__
    assert advice.startswith("ppo ignores the action masks of ByMethod") and advice.endswith("--algo maskable_ppo")
    assert advice in zoo.capture.readouterr().err


def test_the_defaults_fit_the_env_and_give_way_to_flags(zoo):
    section, _ = settings(zoo, "--env FrozenLake-v1 -params learning_rate:0.1")
    assert (section["normalize"], section["learning_rate"]) == ({"norm_obs": False}, 0.1)
    assert "rescale_actions" not in section
    for env in ("CartPole-v1", "FrozenLake-v1"):
        assert settings(zoo, f"--algo dqn --env {env}")[0]["n_steps"] > 1
        own_buffer = "replay_buffer_class:stable_baselines3.common.buffers.ReplayBuffer"
        section, said = settings(zoo, f"--algo dqn --env {env} -params {own_buffer}")
        assert "n_steps" not in section and "n_steps is left out" in said


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("--env CartPole-v1", "normalize: one of False, True"),
        ("--algo dqn --env FrozenLake-v1 --sb3-defaults", 'normalize: one of False, {"norm_obs": false}'),
    ],
)
def test_the_default_space_has_normalisation(zoo, flags, line):
    assert line in zoo(f"tune {flags} --dry-run").out


def test_the_shipped_scores_are_of_the_shipped_settings_and_the_docs_show_them(zoo, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import shipped_scores

    rows = list(csv.DictReader(expected.SCORES_FILE.read_text().splitlines()))
    digests = {f"{row['algo']}:{row['env']}": row["settings"] for row in rows}
    assert digests and digests == {task: shipped_scores.digest_of(task) for task in digests}
    assert shipped_scores.table() in shipped_scores.PAGE.read_text()


def test_the_expected_range_is_printed_only_for_shipped_settings(zoo):
    assert "Expected:  500.0 to 500.0" in zoo("train --env CartPole-v1 --seed 3 --eval-freq 0 --final-episodes 2").err
    config = RunConfig.from_dict(record("logs/ppo/CartPole-v1_1")["config"])
    for other in (config.with_hyperparams(gamma=0.5), dataclasses.replace(config, eval_env_kwargs={"g": 1})):
        assert expected.expected_range(other, 10**6) is None
    assert expected.expected_range(config, 1000) is None
