"""Edited code and data are noticed, and nothing else is."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import rl_zoo
from rl_zoo.config import user_modules as user_code
from rl_zoo.config.run_config import RunConfig
from rl_zoo.report.groups import read_groups
from rl_zoo.runs import sources
from rl_zoo.runs.run_dir import RunDir, find_runs
from tests.helpers import record

# An episode is one step, and its return is PAY + BONUS + the number in `csv` - `fee`.
WALK = '''
"""A walk."""
import gymnasium as gym
from pay import PAY

BONUS = 10


class Walk(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, csv=None, fee=0, log=None, last_words=None):
        self.extra = (float(open(csv).read().split()[1]) if csv else 0) - fee
        self.log, self.last_words = log, last_words

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if self.log:
            with open(self.log, "a") as file:
                file.write("step")
        return 0, PAY + BONUS + self.extra, True, False, {}

    def close(self):
        if self.last_words:
            with open(self.last_words, "a") as file:
                file.write("closed")


class Wrap(gym.Wrapper):
    pass
'''
SMALL = {"n_envs": 1, "n_steps": 16, "batch_size": 16, "n_epochs": 1}
FLAGS = "--env w.py:Walk -n 32 --eval-episodes 1 --engine sb3 -params n_envs:1 n_steps:16 batch_size:16 n_epochs:1"


def write_project(folder, pay=1):
    folder.mkdir(exist_ok=True)
    (folder / "w.py").write_text(WALK)
    (folder / "pay.py").write_text(f"PAY = {pay}\n")
    (folder / "data.csv").write_text("price\n100\n")


@pytest.fixture(autouse=True)
def project(zoo, tmp_path):
    write_project(tmp_path)


def edit(name, old, new):
    """An edit that keeps the file's time, as one within the same second does for Python's bytecode."""
    path, status = Path(name), os.stat(name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def train(env="w.py:Walk", hyperparams=(), **options):
    options = {"seed": 0, "eval_episodes": 1, "engine": "sb3", **options}
    return rl_zoo.train("ppo", env, n_timesteps=32, hyperparams={**SMALL, **dict(hyperparams)}, **options)


def score(run):
    return record(run)["evaluation"]["mean_return"]


def now(env="w.py:Walk", **hyperparams):
    user_code.refresh()
    return sources.current(RunConfig(env=env, hyperparams=hyperparams, import_paths=(os.getcwd(),)))


def finals(folder="logs", **options):
    return sorted(list(group.final("eval/return")) for group in read_groups(find_runs(Path(folder)), **options)[0])


def test_one_process_trains_the_files_as_they_are_now(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    assert score(train()) == 11
    edit("w.py", "BONUS = 10", "BONUS = 20")
    assert score(train()) == 21
    edit("pay.py", "1", "2")
    run = train()
    assert score(run) == 22
    edit("pay.py", "2", "3")
    assert rl_zoo.load(run).evaluate(1).mean_return == 23


def test_namesakes_in_other_folders_get_their_own_neighbours():
    write_project(Path("a"), pay=2)
    write_project(Path("b"), pay=3)
    os.remove("w.py")
    os.remove("pay.py")
    assert [score(train(f"{folder}/w.py:Walk")) for folder in "aba"] == [12, 13, 12]


def test_a_package_that_the_caller_imported_and_a_class_that_it_still_holds():
    write_project(Path("held"))
    edit("held/w.py", "from pay", "from .pay")
    Path("held/__init__.py").write_text("import gymnasium\nfrom . import w\ngymnasium.register('Held-v0', w.Walk)\n")
    sys.path.append(os.getcwd())
    wrapper = importlib.import_module("held").w.Wrap
    first = train("Held-v0", {"env_wrapper": [wrapper]})
    edit("held/pay.py", "1", "5")
    assert (score(first), score(train("Held-v0", {"env_wrapper": [wrapper]}))) == (11, 15)
    assert list(record(first)["sources"]) == ["held/__init__.py", "held/pay.py", "held/w.py"]


def test_what_counts_as_a_source():
    for name in ("wrap", "call", "net", "add", "lazy", "unused"):
        Path(f"{name}.py").write_text("import json, torch\n" + "def f():\n    import lazy\n" * (name == "net"))
    Path("levels").mkdir()
    found = now(
        env_kwargs={"files": [{"csv": "data.csv"}], "root": ".", "sep": "/", "mode": "unused", "long": "x" * 5000},
        env_wrapper=[{"wrap.W": {"folder": "levels"}}, "gymnasium.wrappers.ClipAction"],
        callback=["call.py:C"],
        policy_kwargs={"features_extractor_class": "import:net.Net"},
        addons=["icm", "add:A"],
    )
    assert set(found) == {"w.py", "pay.py", "wrap.py", "call.py", "net.py", "lazy.py", "add.py", "data.csv", "levels"}


def test_a_game_file_brings_the_files_that_it_names():
    Path("game").mkdir()
    Path("game/g.yml").write_text("anchor: {image: a.png}\nreward_function: r.py:f\nrestart: ['.', space]\n")
    Path("game/a.png").write_bytes(b"\0")
    Path("game/r.py").write_text("import pay\n")
    assert set(now(str(Path("game/g.yml").resolve()))) == {"g.yml", "a.png", "r.py", "pay.py"}


def test_comments_line_ends_and_a_main_block_change_nothing():
    before = now(env_kwargs={"csv": "data.csv"})
    text = WALK.replace("A walk.", "A stroll.") + "# More.\nif __name__ == '__main__':\n    import other\n"
    Path("other.py").touch()
    Path("w.py").write_text(text, newline="\r\n")
    Path("data.csv").write_text("price\n100", newline="\r\n", encoding="utf-8-sig")
    assert now(env_kwargs={"csv": "data.csv"}) == before
    edit("w.py", "True, False", "False, True")
    edit("data.csv", "100", "101")
    assert sources.differing(before, now(env_kwargs={"csv": "data.csv"})) == ["data.csv", "w.py"]


def test_a_huge_file_is_sampled():
    Path("big").mkdir()
    with open("big/x.bin", "wb") as file:
        file.truncate(2**40)
    before = now(env_kwargs={"data": "big"})
    with open("big/x.bin", "r+b") as file:
        file.write(b"1")
    assert sources.differing(before, now(env_kwargs={"data": "big"})) == ["big"]


def test_files_that_the_env_writes_are_no_sources():
    runs = [train(seed=seed, env_kwargs={"log": "log.txt", "last_words": "end.txt"}) for seed in range(3)]
    assert [list(record(run)["sources"]) for run in runs] == [["pay.py", "w.py"]] * 3
    assert finals() == [[11, 11, 11]]


def test_a_moved_project_and_an_older_release_pool_with_the_rest(monkeypatch, tmp_path):
    logs = tmp_path / "logs"
    first = train()
    train(seed=1)
    write_project(Path("copy"))
    monkeypatch.chdir("copy")
    moved = train(seed=2, log_folder=logs)
    assert finals(logs) == [[11, 11, 11]]
    shutil.rmtree(moved)
    edit(tmp_path / first / "run.json", '"sources"', '"unknown to that release"')
    assert finals(logs) == [[11, 11]]


def test_a_sweep_after_an_edit_starts_anew_and_the_report_keeps_both_apart(zoo):
    Path("reg.py").write_text("import gymnasium\ngymnasium.register('Walk', 'w:Walk', kwargs={'csv': 'data.csv'})\n")
    sweep = f"sweep {FLAGS.replace('w.py:', '')} --gym-packages reg"
    zoo(f"{sweep} --seeds 0")
    assert list(record("logs/ppo/Walk_1")["sources"]) == ["data.csv", "pay.py", "reg.py", "w.py"]
    edit("data.csv", "100", "200")
    assert "1 already finished" in zoo(f"{sweep} --seeds 0 --ignore-changes").err
    said = zoo(f"{sweep} --seeds 0-1").err
    assert "data.csv has changed since 1 of these runs began" in said
    assert "0 already finished" in said
    assert finals() == [[111], [211, 211]]
    assert finals(ignore_changes=True) == [[111, 211]]
    assert "data.csv changed among the runs on Walk" in read_groups(find_runs(Path("logs")))[1][0]
    assert "data.csv changed" in zoo("plot").err
    assert "sources.data.csv" in zoo.json("diff logs/ppo/Walk_1 logs/ppo/Walk_2")
    edit("data.csv", "200", "100")
    assert "1 already finished" in zoo(f"{sweep} --seeds 0").err


def test_a_resume_after_an_edit_says_so_and_is_not_exact(zoo):
    line = f"train {FLAGS} --seed 0 --resume-interval 0 --resume auto"
    zoo.crash(line, at_step=20)
    edit("pay.py", "1", "2")
    assert "not exact: pay.py has changed" in zoo(line).err
    run = Path("logs/ppo/Walk_1")
    assert record(run)["resumes"][0]["inexact"] == ["pay.py has changed"]
    assert "already finished" in zoo(line).err
    train(seed=1)
    assert finals() == [[12], [12]]
    edit("w.py", "BONUS = 10", "BONUS = 20")
    assert "w.py has changed" in zoo(f"train --resume {run}").err
    assert "so this is a new run" in zoo(line).err
    assert score("logs/ppo/Walk_3") == 22


def test_a_population_resumed_after_an_edit(zoo):
    zoo(f"evolve {FLAGS} --seed 0 --size 2 --rounds 1")
    edit("pay.py", "1", "2")
    assert "not exact: pay.py has changed" in zoo("evolve --resume logs/ppo/Walk_1 -n 64").err
    assert record("logs/ppo/Walk_1")["sources"]["pay.py"].count(sources.THEN) == 1


def test_a_search_stops_at_an_edit(zoo):
    Path("space.yml").write_text("gamma: {low: 0.5, high: 0.9}\n")
    tune = f"tune {FLAGS} --seed 0 --search-space space.yml --n-finalists 0 --no-optim-plots --n-evaluations 1"
    zoo(f"{tune} --n-trials 1")
    edit("pay.py", "1", "2")
    zoo.refuses(f"{tune} --n-trials 2", "pay.py has changed since the study", "--study-name")
    result = zoo(f"{tune} --n-trials 2 --ignore-changes")
    assert "can't be compared" in result.err
    assert "Trial 1: return 12" in result.out


def test_a_search_stops_at_an_edit_between_its_trials(zoo):
    Path("space.yml").write_text("gamma: {low: 0.5, high: 0.9}\n")
    edit("w.py", "if self.last_words:", "if os.path.exists('logs') and os.path.exists('trap'):\n" + " " * 12
         + "os.replace('trap', 'pay.py')\n        if False:")  # fmt: skip
    edit("w.py", "import gym", "import os, gym")
    Path("trap").write_text("PAY = 2\n")
    tune = f"tune {FLAGS} --search-space space.yml --n-finalists 0 --no-optim-plots --n-evaluations 1 --n-trials 2"
    zoo.refuses(tune, "pay.py has changed since the study")
    edit("pay.py", "2", "1")
    assert "Trial 1: return 11" in zoo(tune).err


def test_scores_from_different_envs_are_pointed_out(zoo):
    Path("space.yml").write_text("env_kwargs.fee: [0, 5]\n")
    Path("grid.yml").write_text("grid: {env_kwargs.fee: [0, 5]}\n")
    line = f"sweep grid.yml {FLAGS} --dry-run"
    assert "add --eval-env-kwargs fee:VALUE" in zoo(line).err
    assert "one env" not in zoo(f"{line} --eval-env-kwargs fee:3").err
    search = {"search_space": "space.yml", "n_finalists": 0, "no_optim_plots": True, "n_evaluations": 1, "n_trials": 2}
    study = train(optimize_hyperparameters=True, env_kwargs={}, eval_env_kwargs={"fee": 3}, **search)
    assert [line.split(",")[2] for line in (study / "trials.csv").read_text().split()[1:]] == ["8.0", "8.0"]
    picked = train(trial_id=1)
    assert record(picked)["config"]["hyperparams"]["train_only"]["env_kwargs.fee"] in (0, 5)
    train(env_kwargs={"fee": 1})
    assert "differ in its fee" in read_groups(find_runs(Path("logs")))[1][0]


LOADS = {
    "at the top": "import importlib\nPAY = importlib.import_module('p' + 'ay').PAY",
    "by its path": "import runpy\nPAY = runpy.run_path('pay.py')['PAY']",
    "through a library, in a step": "from gymnasium.envs.registration import load_env_creator",
}


@pytest.mark.parametrize("how", LOADS)
def test_a_helper_that_is_loaded_by_name_is_a_source(how):
    edit("w.py", "from pay import PAY", LOADS[how])
    if "library" in how:
        edit("w.py", "0, PAY +", "0, load_env_creator('pay:PAY') +")
    Path("unused.py").write_text("")
    first = train()
    assert set(record(first)["sources"]) == {"w.py", "pay.py"}
    edit("pay.py", "1", "9")
    run = RunDir(first)
    user_code.refresh()
    assert sources.differing(sources.recorded(run), sources.current(run.config(), [run])) == ["pay.py"]
    train(seed=1)
    assert finals() == [[11], [19]]


def test_a_helper_that_only_a_worker_loads_is_a_source():
    edit("w.py", "from pay import PAY", "from gymnasium.envs.registration import load_env_creator\nPAY = 0")
    edit("w.py", "self.extra = ", "self.extra = load_env_creator('pay:PAY') + ")
    assert set(record(train(n_workers=1))["sources"]) == {"w.py", "pay.py"}
