import csv
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import optuna
import psutil
import pytest
import yaml
from optuna.trial import TrialState

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.core.errors import ConfigError
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.search.space import read_space
from rl_zoo.search.storage import open_storage
from rl_zoo.search.study import Study
from tests.helpers import QUICK, TOYS, free_port, is_alive, record, wait_for

# An episode's return is ten times `level`, so each trial's score is known.
EFFORT = Path(__file__).with_name("effort.yml")
SEARCH = f"{QUICK} --search-space space.yml --no-optim-plots --n-finalists 0"
WALK = f"--env tests.search.effort:Walk -conf {EFFORT} {SEARCH}"
REWARD = "env_wrapper.Effort.level: {low: 1.5, high: 9.0}\n"


def tune(zoo, flags, space=REWARD):
    Path("space.yml").write_text(space)
    return zoo(f"tune {WALK} {flags}")


def trials(study="*"):
    (path,) = Path("logs/studies").glob(f"{study}/trials.csv")
    return list(csv.DictReader(path.read_text().splitlines()))


def column(name, study="*"):
    return [row[name] for row in trials(study)]


def test_a_default_search_leaves_results_that_train(zoo):
    flags = "-n 1024 --seed 0 --n-trials 5 --n-jobs 2 --n-startup-trials 3 --n-finalists 2 --finalist-seeds 2"
    result = zoo(f"train --algo ppo --env CartPole-v1 -optimize {flags} -params gamma:0.9 --optimization-log-path kept")
    (folder,) = Path("logs/studies").iterdir()
    assert all((folder / name).read_bytes().startswith(b"\x89PNG") for name in ("history.png", "importance.png"))
    assert column("number") == list("01234")
    assert (trials()[0]["learning_rate"], trials()[0]["n_epochs"]) == ("lin_0.001", "20")
    assert {record(run)["config"]["hyperparams"]["gamma"] for run in Path("kept").iterdir()} == {0.9}
    assert "on 2 fresh seeds" in result.out
    finalists = [row for row in trials() if row["fresh_value"]]
    winner = max(finalists, key=lambda row: float(row["fresh_value"]))
    assert (winner["rank"], finalists[0]["number"]) == ("1", "0")
    fresh_seeds = {record(run)["config"]["seed"] for run in (folder / "finalists").iterdir()}
    assert len(fresh_seeds - {0}) == 2
    again = zoo.train(f"-conf {folder}/best.yml --seed 0 --eval-freq 256")
    assert record(again)["config"]["hyperparams"] == record(f"kept/trial_{winner['number']}")["config"]["hyperparams"]
    assert zoo.json(f"evaluate {again} --seed 1900000000 --episodes 5")["mean_return"] == float(winner["value"])
    assert [row["path"] for row in zoo.json("runs")] == [str(again)]
    zoo.refuses("tune -n 512 --optimization-log-path kept", "the trials of another search")


def test_training_from_a_study(zoo):
    tune(zoo, "--n-trials 4 --study-name mine")
    rewards = [float(text or 1) for text in column("env_wrapper.Effort.level")]
    assert list(map(float, column("value"))) == pytest.approx([10 * reward for reward in rewards])
    for flags, reward in [
        ("--trial-id 0", 1),
        ("--trial-id 2 --algo ppo", rewards[2]),
        ("--trial-id best", max(rewards)),
        ("--study-name mine", max(rewards)),
        ("--storage sqlite:///logs/studies/mine/study.db --trial-rank 2", sorted(rewards)[-2]),
        ("--trial-id 2 -params env_wrapper.Effort.level:20", 20),
    ]:
        saved = record(zoo.train(f"{flags} -n 32"))
        assert (saved["evaluation"]["mean_return"], saved["steps"]) == (pytest.approx(10 * reward), 32)
    assert yaml.safe_load(zoo("train --trial-id 1 --dry-run").out.split(":Walk", 1)[1][1:])["n_timesteps"] == 10**6
    zoo.refuses("train --trial-id 9", "trials 0 to 3")
    zoo.refuses("train --trial-rank 9", "4 complete trials")
    zoo.refuses("train --study-name min", "Its studies: mine")
    zoo.refuses(f"tune {WALK} --study-name mine -params gamma:0.1", "another --study-name")
    zoo.refuses("train --n-trials 3", "Add -optimize")


def test_training_from_a_study_of_the_peer(zoo):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("peer.log"))
    study = optuna.create_study(storage=storage, study_name="old", direction="maximize")
    params = {"one_minus_gamma": 0.25, "n_steps_pow": 5, "net_arch": "tiny", "activation_fn": "relu"}
    study.tell(study.ask({k: optuna.distributions.CategoricalDistribution([v]) for k, v in params.items()}), 1)
    printed = yaml.safe_load(zoo("train --storage peer.log --study-name old --trial-id 0 --dry-run").out)
    expected = {"gamma": 0.75, "n_steps": 32, "policy_kwargs": {"net_arch": [64], "activation_fn": "torch.nn.ReLU"}}
    assert expected.items() <= printed["CartPole-v1"].items()


@pytest.mark.parametrize("pruner", ["median", "halving"])
def test_poor_trials_are_pruned(zoo, pruner):
    tune(
        zoo,
        f"--n-trials 5 --pruner {pruner} --n-startup-trials 1 --env-kwargs length:10",
        "env_wrapper.Effort.level: {low: 0.1, high: 0.9}",
    )
    assert column("state") == ["complete", *["pruned"] * 4]


@pytest.mark.parametrize("sampler", ["random", "tpe", "auto"])
def test_the_same_seed_gives_the_same_search_however_often_it_restarts(zoo, sampler):
    flags = f"--sampler {sampler} --n-startup-trials 2 --pruner none"
    tune(zoo, f"{flags} --n-trials 4 --study-name once")
    for count in (2, 4, 4):
        tune(zoo, f"{flags} --max-total-trials {count} --study-name often --storage journal.log")
    assert column("value", "once") == column("value", "often")
    assert len(set(column("value", "once"))) == 4


def test_a_raising_env_fails_its_trial_and_a_small_space_ends(zoo):
    flags = f"--env {TOYS}:Bandit --env-kwargs breaks_above:2 --objective success --seeds-per-trial 2 --pruner none"
    Path("space.yml").write_text("env_kwargs:\n  gain: [2, 3]")
    said = zoo(f"tune {SEARCH} {flags} --optimization-log-path kept").err
    states = {row["env_kwargs.gain"]: (row["state"], row["error"][:34]) for row in trials()}
    assert states == {
        "": ("complete", ""),
        "2": ("complete", ""),
        "3": ("failed", "RuntimeError: the gain is too high"),
    }
    assert "Every combination" in said
    rates = [record(f"kept/{name}")["evaluation"]["success_rate"] for name in ("trial_0", "trial_0_seed_1")]
    assert float(trials()[0]["value"]) == sum(rates) / 2


def test_a_search_in_which_nothing_completes_gives_up(zoo):
    Path("space.yml").write_text(REWARD)
    zoo.refuses(f"tune {WALK} --objective success --n-jobs 2", "No trial has completed", "is_success")
    assert len(trials()) < 12


@pytest.fixture
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(shutil.which("pg_ctl")).parent
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            subprocess.run([programs / program, "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True)

        run("initdb", "-U", "zoo", "-A", "trust", "--no-sync")
        port = free_port()
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        yield f"postgresql://zoo:hunter2@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.parametrize("where", ["file", "postgres"])
def test_a_killed_search_goes_on_with_no_trial_lost_repeated_or_left_running(zoo, request, where):
    address = request.getfixturevalue("postgres") if where == "postgres" else "sqlite:///logs/studies/s/study.db"
    Path("space.yml").write_text(REWARD)
    line = (
        f"tune {WALK} --env-kwargs delay:0.006 --n-trials 6 --n-jobs 2 --study-name s --resume-interval 0 --pruner none"
    )
    line += f" --optimization-log-path kept {f'--storage {address}' * (where == 'postgres')}"
    for trial, number, code in ((2, signal.SIGKILL, -9), (4, signal.SIGTERM, 143)):
        process = zoo.start(line)
        wait_for(lambda trial=trial: record(f"kept/trial_{trial}").get("resume_steps"))
        children = psutil.Process(process.pid).children(recursive=True)
        (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
        assert process.wait(60) == code, process.output()
        wait_for(lambda children=children: not any(map(is_alive, children)), 10)
    before = optuna.load_study(study_name="s", storage=address).trials
    assert {trial.state for trial in before} == {TrialState.COMPLETE, TrialState.WAITING}
    zoo(line)
    after = optuna.load_study(study_name="s", storage=address).trials
    assert [trial.state for trial in after] == [TrialState.COMPLETE] * 6
    assert [trial.params for trial in after[: len(before)]] == [trial.params for trial in before]
    assert [trial.value for trial in after[1:]] == pytest.approx(
        [10 * t.params["env_wrapper.Effort.level"] for t in after[1:]]
    )
    assert len({trial.value for trial in after}) == 6
    assert record("kept/trial_4")["resumes"][0]["steps"] > 0
    assert not [path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_two_machines_share_a_study(zoo, postgres):
    Path("space.yml").write_text(REWARD)
    line = f"tune {WALK} --storage {postgres} --study-name shared --pruner none"
    zoo(f"{line} --n-trials 1 -f first")
    processes = [zoo.start(f"{line} --n-trials 3 {own}") for own in ("-f first", "-f second --seed 1")]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert "keeps the seed that it began with, 0" in processes[1].output()
    study = optuna.load_study(study_name="shared", storage=postgres)
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE] * 6
    assert len({trial.value for trial in study.trials}) == 6
    said = zoo.refuses(f"{line} --storage {postgres}-none", "Can't use the storage", "does not exist").err
    assert "hunter2" not in said


@pytest.mark.parametrize("where", ["postgres", "shared.db", "sqlite+pysqlite:///shared.db", "shared.log"])
def test_machines_that_choose_at_the_same_moment_get_different_points(zoo, request, where):
    address = request.getfixturevalue("postgres") if where == "postgres" else where
    space = list(space_of("gamma: {low: 0.5, high: 0.9}").values())
    definition = {"seed": 0, "search": "same", "objective": "return", "config": {"algo": "ppo", "env": "CartPole-v1"}}

    def choose(study):
        with study.lock():
            point = study.propose("random", 0)
            time.sleep(0.3)  # Long enough for the other machine to read the same trials, if it may.
            return study.begin(point, {}).params["gamma"]

    with open_storage(address, create=True) as first, open_storage(address, create=True) as second:
        machines = {"first": first, "second": second}
        studies = [Study(storage, address, "race", Path(name), definition, space) for name, storage in machines.items()]
        with ThreadPoolExecutor(2) as pool:
            assert len(set(pool.map(choose, studies))) == 2


def test_a_newer_study_is_refused(zoo):
    tune(zoo, "--n-trials 1 --study-name s")
    study = optuna.load_study(study_name="s", storage="sqlite:///logs/studies/s/study.db")
    study.set_user_attr("rl_zoo", {**study.user_attrs["rl_zoo"], "format": 2})
    zoo.refuses("train --study-name s", "newer rl_zoo")


def space_of(text, algo="ppo", env="CartPole-v1", pins=(), **settings):
    Path("space.yml").write_text(text or "")
    config = resolve(Request({"algo": algo, "env": env}).with_settings(settings, "test"))
    return {part.key: part for part in read_space(config, "space.yml" if text else None, dict.fromkeys(pins))}


@pytest.mark.parametrize("algo", sorted(ALGORITHMS))
def test_every_algorithm_has_a_space_that_fits_the_budget(zoo, algo):
    env = "CartPole-v1" if "dqn" in algo or "maskable" in algo else "Pendulum-v1"
    small, large = (space_of(None, algo, env, n_timesteps=budget, n_envs=1) for budget in (4000, 10**7))
    sizes = {"n_steps", "learning_starts", "n_delta"} & small.keys()
    assert sizes
    assert all(
        max(small[key].extremes()) <= 400 and max(small[key].extremes()) < max(large[key].extremes()) for key in sizes
    )


def test_a_space_file_replaces_or_extends(zoo):
    text = """
learning_rate: {low: 1e-5, high: 1e-2, log: true, schedule: linear}
gamma: {min: 0, max: 1}
n_epochs: {low: 2, high: 8, step: 2}
n_envs: [1, 2.0, "4"]
policy_kwargs:
  net_arch: {choices: [[8], [8, 8]]}
env_wrapper.FrameSkip.skip: {low: 1, high: 3}
"""
    space = space_of(text, env_wrapper=["rl_zoo.wrappers.FrameSkip"])
    assert json.dumps({key: part.extremes() for key, part in space.items()}) == json.dumps(
        {
            "learning_rate": ["lin_1e-05", "lin_0.01"],
            "gamma": [0.0, 1.0],
            "n_epochs": [2, 8],
            "n_envs": [1, 2, 4],
            "policy_kwargs.net_arch": [[8], [8, 8]],
            "env_wrapper.FrameSkip.skip": [1, 3],
        }
    )
    extended = space_of("extend: yes\nn_envs: [1, 2]\ngamma: null", pins=["policy_kwargs"])
    assert {"n_envs", "n_steps"} <= extended.keys()
    assert not {"gamma", "policy_kwargs.net_arch"} & extended.keys()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("learning_rte: [0.1]", "Did you mean 'learning_rate'"),
        ("gamma: {low: 0.9, high: 2}", "between 0 and 1"),
        ("gamma: {low: 0.9, high: 0.5}", "Swap them"),
        ("gamma: {low: 0, high: 1, log: true}", "above 0"),
        ("gamma: {low: 0.5, hihg: 1}", "Did you mean 'high'"),
        ("gamma: 0.9", "list of choices"),
        ("gamma:", "has no values"),
        ("n_epochs: [1, 2.5]", "whole number"),
        ("seed: [1, 2]", "can't be searched"),
    ],
)
def test_mistakes_in_a_space(zoo, text, words):
    with pytest.raises(ConfigError, match=f"space.yml, line 1.*{words}"):
        space_of(text)
