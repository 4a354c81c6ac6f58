"""Our defaults for an unknown env, and work that began before the shipped settings changed."""

import csv
import dataclasses
import functools
from pathlib import Path

import pytest
import yaml

from benchmarks.resume_cases import fingerprint
from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.resolution import resolve
from rl_zoo.experiment.scoring import expected
from tests.helpers import ROOT, TOYS, record

TASKS = ROOT / "benchmarks" / "unknown_envs.py"
THERMOSTAT = f"--env {TASKS}:Thermostat"


def settings(zoo, flags):
    result = zoo(f"train {flags} --dry-run")
    (section,) = yaml.safe_load(result.out).values()
    return section, result.err


@pytest.mark.parametrize(("algo", "env"), [("ppo", "Thermostat"), ("sac", "Thermostat"), ("dqn", "thermostat_steps")])
def test_an_unknown_env_gets_our_defaults_and_is_told(zoo, algo, env):
    shipped = yaml.safe_load((ROOT / "hyperparams" / "defaults.yml").read_text())[algo]
    ours, said = settings(zoo, f"--algo {algo} --env {TASKS}:{env}")
    assert shipped.keys() <= ours.keys() and "--sb3-defaults" in said
    theirs, said = settings(zoo, f"--algo {algo} --env {TASKS}:{env} --sb3-defaults")
    assert not shipped.keys() & theirs.keys() and "rl_zoo's defaults" not in said


def test_a_section_a_config_file_or_another_algorithm_gets_none(zoo):
    Path("own.yml").write_text("default:\n  gamma: 0.9\n")
    for flags in (
        "--env CartPole-v1",
        f"{THERMOSTAT} -conf own.yml",
        f"{THERMOSTAT} --algo a2c",
        f"--env {TOYS}:Camera",
    ):
        assert "normalize" not in settings(zoo, flags)[0]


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


@pytest.fixture
def earlier_release(monkeypatch):
    """Runs a command as edition 1 did. The stored samples of that release are resumed in tests/core."""

    def run(command, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(resolve, "Request", functools.partial(resolve.Request, edition=1))
            return command(*arguments, **options)

    return run


@pytest.mark.parametrize(
    "task",
    [
        "--algo dqn --env CartPole-v1 -params learning_starts:32 train_freq:16 gradient_steps:1",
        f"--algo dqn --env CartPole-v1 -conf {ROOT}/hyperparams/dqn.yml -params learning_starts:32 train_freq:16",
        f"{THERMOSTAT} -params n_steps:32 batch_size:32 n_epochs:1",
    ],
)
def test_a_stopped_run_resumes_with_the_settings_that_it_began_with(zoo, earlier_release, task):
    flags = f"-n 128 --seed 0 --save-freq 64 --eval-episodes 1 {task}"
    whole = earlier_release(zoo.train, f"{flags} -f whole")
    earlier_release(zoo.crash, f"train {flags}", at_step=100)
    (run,) = Path("logs").glob("*/*")
    assert "keeps the earlier ones" in zoo(f"train {flags} --resume auto").err
    assert fingerprint(run) == fingerprint(whole)
    assert "already finished" in zoo(f"train {flags} --resume {run}").err
    # A new run gets the new settings, and is then the one that the command finds.
    new = zoo.train(flags)
    assert record(new)["config"]["hyperparams"] != record(run)["config"]["hyperparams"]
    assert f"{new} has already finished" in zoo(f"train {flags} --resume auto").err


def test_a_run_on_sb3s_defaults_is_not_taken_for_an_earlier_one(zoo):
    flags = f"{THERMOSTAT} -n 32 --seed 0 --eval-freq -1 --resume auto -params n_steps:32 batch_size:32 n_epochs:1"
    assert zoo.train(f"--sb3-defaults {flags}") != zoo.train(flags)


def test_a_sweep_and_a_search_keep_their_settings_as_they_grow(zoo, earlier_release):
    flags = f"{THERMOSTAT} -n 32 --eval-episodes 1 --final-episodes 1 -params n_steps:32 batch_size:32 n_epochs:1"
    earlier_release(zoo, f"sweep --seeds 0 {flags}")
    assert "1 already finished, 0 to resume, 1 to start" in zoo(f"sweep --seeds 0-1 {flags}").err
    assert "normalize" not in record("logs/ppo/Thermostat_2")["config"]["hyperparams"]
    for storage in ("", "--storage shared.db --study-name old"):
        search = f"tune --seed 0 --n-finalists 0 --no-optim-plots {storage} {flags} --n-trials"
        earlier_release(zoo, f"{search} 1")
        said = zoo(f"{search} 2").err
        assert "[2/2] Trial 1" in said and "[1/2]" not in said and "normalize" not in said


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
