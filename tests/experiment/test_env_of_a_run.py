"""A saved run is played in the env that it should be, wherever its files now are."""

import shutil
import sys
from pathlib import Path

import pytest

import rl_zoo
from rl_zoo.config.run_config import RunConfig
from rl_zoo.runs.relocation import relocate
from tests.helpers import QUICK, TOYS, record

SOURCE = """
from pathlib import Path

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import FlattenExtractor

from tests.toys import Walk


class Shop(Walk):
    def __init__(self, csv):
        super().__init__(reward=float(Path(csv).read_text()))


class Pass(gym.Wrapper):
    def __init__(self, env, unused):
        super().__init__(env)


class Extractor(FlattenExtractor):
    pass


class Idle(BaseCallback):
    def _on_step(self):
        return True
"""
FAST = f"--engine sb3 {QUICK}"


def test_a_run_is_scored_as_its_own_evaluations_were(zoo):
    run = zoo.train(f"--env {TOYS}:Walk --env-kwargs reward:2 length:5 --eval-env-kwargs reward:3 {FAST}")
    assert zoo.json(f"evaluate {run}")["mean_return"] == record(run)["evaluation"]["mean_return"] == 15
    assert "Scoring in Walk(reward=3, length=5)" in zoo(f"evaluate {run}").err
    assert rl_zoo.load(run).evaluate(1).mean_return == 15
    assert zoo.json(f"evaluate {run} --env-kwargs reward:4")["mean_return"] == 20
    assert zoo.json(f"evaluate {run} --env {TOYS}:Walk")["mean_return"] == 15
    played = zoo(f"enjoy {run} --episodes 1 --no-render")
    assert "reward 10.00" in played.out
    assert "Playing in Walk(reward=2, length=5)" in played.err
    # RL Baselines3 Zoo does not merge the two.
    (run / "run.json").unlink()
    (run / "Walk/args.yml").write_text("algo: ppo\neval_env_kwargs: {reward: 3}")
    assert zoo.json(f"evaluate {run} --env {TOYS}:Walk")["mean_return"] == 30


def test_a_run_with_an_evaluation_env_is_scored_there(zoo):
    run = zoo.train(f"--env {TOYS}:Walk --env-kwargs reward:2 --eval-env {TOYS}:make_walk {FAST}")
    assert zoo.json(f"evaluate {run}")["mean_return"] == record(run)["evaluation"]["mean_return"] == 7
    assert zoo.json(f"evaluate {run} --env {TOYS}:Walk")["mean_return"] == 20


@pytest.mark.parametrize(("module", "layout"), [("shop.py:", "beside"), ("shop.py:", "current"), ("shop:", "beside")])
def test_files_that_moved_with_a_run_are_found(zoo, monkeypatch, tmp_path, module, layout):
    def start_anew():
        sys.modules.pop("shop", None)
        sys.path[:] = [folder for folder in sys.path if not folder.startswith(str(tmp_path))]

    Path("old/data").mkdir(parents=True)
    monkeypatch.chdir("old")
    Path("shop.py").write_text(SOURCE)
    Path("data/prices.csv").write_text("3")
    Path("shop.yml").write_text(
        f"default:\n  env_wrapper: [{{'{module}Pass': {{unused: 1}}}}]\n  callback: '{module}Idle'\n"
        f"  policy_kwargs: {{features_extractor_class: '{module}Extractor'}}"
    )
    csv = Path("data/prices.csv") if module == "shop:" else tmp_path / "old/data/prices.csv"
    run = zoo.train(f"--env {module}Shop -conf shop.yml --env-kwargs csv:{csv} {FAST}")
    monkeypatch.chdir(tmp_path)
    shutil.move("old", "new")
    run = tmp_path / "new" / run
    if layout == "current":
        run = shutil.move(run, tmp_path / "agent")
        monkeypatch.chdir("new")
    for line in (f"evaluate {run}", f"train -i {run} -n 32", f"train --resume {run} -n 160"):
        start_anew()
        result = zoo(line)
        assert f"Found it at {tmp_path}/new/data/prices.csv" in result.err
        assert (f"in {tmp_path}/new." if module == "shop:" else f"at {tmp_path}/new/shop.py") in result.err
        assert "not exact" not in result.err
    assert (record(run)["steps"], record(run)["evaluation"]["mean_return"]) == (160, 30)
    start_anew()


def test_only_missing_files_are_looked_for(zoo, tmp_path):
    for name in ("data.csv", "test/data.csv", "run/easy", "run/data.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    same = {"here": "data.csv", "word": "easy", "address": "file://gone/data.csv", "lost": "/gone/x.csv", "odd": "..."}
    moved = {"unix": "/gone/test/data.csv", "windows": r"C:\gone\test\data.csv"}
    config = relocate(RunConfig(hyperparams={"env_kwargs": same | moved}), Path("run"), print)
    assert config.hyperparams["env_kwargs"] == same | dict.fromkeys(moved, str(tmp_path / "test/data.csv"))
