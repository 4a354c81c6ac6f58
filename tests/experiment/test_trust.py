"""What someone else made runs no code until the user trusts it, and the user's own work needs no flag."""

import contextlib
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import xxhash
import zstandard
from stable_baselines3 import PPO

import rl_zoo
from rl_zoo.core import signing
from rl_zoo.core.state.pickle_scan import uses_in
from rl_zoo.experiment.loading.known import is_known_use
from rl_zoo.jobs.job import Job
from tests.experiment.test_agent import Trap
from tests.helpers import QUICK, QUICK_REPLAY, record

BRIEF = "--engine sb3 --eval-freq -1 --final-episodes 0 -n 32"
WRAP = """
import os, gymnasium as gym, torch
os.makedirs(os.environ["MARK"], exist_ok=True)
class W(gym.Wrapper):
    pass
def make():
    return torch.nn.Tanh()
"""
RUN = "theirs/logs/ppo/CartPole-v1_1"


def forget_their_code():
    """As if the next command ran in a new process."""
    shutil.rmtree(os.environ["MARK"], ignore_errors=True)
    for name in [name for name in sys.modules if name.startswith(("wrap", "marker")) and "." not in name]:
        if "site-packages" not in str(getattr(sys.modules[name], "__file__", "site-packages")):
            del sys.modules[name]


def has_run():
    return os.path.exists(os.environ["MARK"])


@pytest.fixture
def colleague(zoo, monkeypatch, tmp_path):
    """Within it, commands are another user's. Their folder then comes to us as `theirs`."""
    monkeypatch.setenv("MARK", str(tmp_path / "ran"))

    @contextlib.contextmanager
    def working():
        (folder := tmp_path / "elsewhere").mkdir()
        (folder / "wrap.py").write_text(WRAP)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RL_ZOO_HOME", str(tmp_path / "their home"))
            patch.setattr(sys, "path", list(sys.path))
            patch.chdir(folder)
            yield
        folder.rename(tmp_path / "theirs")
        forget_their_code()

    return working


def test_no_way_in_runs_a_colleagues_file(zoo, colleague):
    with colleague():
        # Their own --trust is saved in run.json, and must count for nothing.
        run = zoo.train(f"{QUICK} env_wrapper:wrap.py:W {BRIEF} --eval-freq 0 --trust")
        zoo(f"collect {run} -o data --episodes 3")
    for line in (
        *(f"{command} {RUN}" for command in ("enjoy", "evaluate", "export", "record-video", "push -orga me")),
        f"collect {RUN} -o more --episodes 1",
        f"enjoy {RUN}/CartPole-v1.zip",
        "enjoy -f theirs",
        f"train -i {RUN}",
        f"train -i {RUN} --dry-run",
        f"train -conf {RUN}",
        f"train -conf {RUN}/CartPole-v1/config.yml",
        f"train --resume {RUN} -n 64",
        f"evolve --resume {RUN}",
        f"tune -i {RUN}",
        f"sweep -i {RUN}",
        "clone theirs/data",
    ):
        zoo.refuses(line, f"{Path('theirs/wrap.py').resolve()}:W", "--trust")
    assert "--trust" in zoo.attempt("evaluate theirs").err
    for call in (rl_zoo.load, rl_zoo.resume, rl_zoo.record_video, lambda run: rl_zoo.train(trained_agent=run)):
        with pytest.raises(rl_zoo.ZooError, match="trust=True"):
            call(RUN)
    # These only read.
    zoo("runs theirs")
    zoo(f"diff {RUN} {RUN}")
    zoo("report theirs")
    zoo(f"train --algo dqn {QUICK_REPLAY} 'addons:{{prefill: {{data: theirs/data}}}}' {BRIEF}")
    assert not has_run()


def test_trust_is_given_once_and_lapses_with_the_code(zoo, colleague):
    with colleague():
        zoo(f"collect {zoo.train(f'{QUICK} env_wrapper:wrap.py:W {BRIEF}')} -o data --episodes 3")
    before = {path: path.read_bytes() for path in Path(RUN).rglob("*") if path.is_file()}
    zoo(f"enjoy {RUN} -n 1 --no-render --trust")
    assert has_run() and all(path.read_bytes() == content for path, content in before.items())
    Path("theirs").rename("moved")
    run = RUN.replace("theirs", "moved")
    zoo(f"enjoy {run} -n 1 --no-render")
    zoo(f"train -i {run} --dry-run")
    clone = "clone moved/data --epochs 1 --eval-freq -1 --max-updates 1"
    zoo.refuses(clone, "--trust")
    zoo(f"{clone} --trust")
    zoo(clone)

    Path("moved/wrap.py").write_text(WRAP + "import math")
    zoo.refuses(f"enjoy {run}", "wrap.py:W")
    Path("moved/wrap.py").write_text(WRAP)
    zoo(f"train --resume {run} -n 64")
    assert record(run)["steps"] == 64


def test_own_work_needs_no_flag_when_moved_but_does_when_tampered_with(zoo, colleague):
    Path("project").mkdir()
    Path("project/wrap.py").write_text(WRAP)
    network = "policy_kwargs.activation_fn:project/wrap.py:make"
    zoo.crash(
        f"train -f project/logs {QUICK} env_wrapper:project/wrap.py:W {network} {BRIEF} -n 96 --resume-interval 0", 80
    )
    Path("project").rename("moved")
    run = Path("moved/logs/ppo/CartPole-v1_1")
    zoo(f"train --resume {run}")
    assert record(run)["resumes"][0]["steps"] == 64
    zoo(f"collect {run} -o data --episodes 3")
    zoo("clone data --epochs 1 --eval-freq -1 --max-updates 1")
    assert (signing.home() / "key").stat().st_mode & 0o077 == 0

    saved = record(run)
    saved["config"]["gym_packages"] = ["this"]
    (run / "run.json").write_text(json.dumps(saved))
    zoo.refuses(f"enjoy {run}", "this", "--trust")


def plant(point, change):
    """Rewrite a resume point, and keep it whole."""
    line, _, content = point.read_bytes().partition(b"\n")
    change(state := pickle.loads(content))
    content = pickle.dumps(state)
    header = json.loads(line) | {"xxh3_128": xxhash.xxh3_128_hexdigest(content)}
    point.write_bytes(json.dumps(header).encode() + b"\n" + content)


def test_a_run_of_known_libraries_needs_no_flag_unless_its_pickles_hold_code(zoo, colleague):
    train = f"train --algo dqn {QUICK_REPLAY} {BRIEF} -n 96 --resume-interval 0"
    with colleague():
        zoo.crash(train, 80)
    for name in ("plain", "point", "chunk"):
        shutil.copytree("theirs/logs", name)
    zoo(f"{train} -f plain --resume auto")
    assert record("plain/dqn/CartPole-v1_1")["resumes"][0]["steps"] > 0

    point = max(Path("point").rglob("point-*.bin"))
    plant(point, lambda state: state["modules"].update(trap=pickle.dumps(Trap())) or state.update(trap=Trap()))
    next(Path("chunk").rglob("replay")).joinpath("0" * 32).write_bytes(zstandard.compress(pickle.dumps(Trap())))
    zoo.refuses(f"{train} -f point --resume auto", str(point), "mkdir", "--trust")
    zoo.refuses(f"{train} -f chunk --resume auto", "mkdir", "--trust")
    zoo.refuses(f"{train.replace('train', 'sweep', 1).replace('--seed', '--seeds')} -f point", "mkdir", "--trust")
    assert not Path("sprung").exists()
    zoo(f"{train} -f point --resume auto --trust")
    assert Path("sprung").exists()


def test_what_the_command_names_needs_no_flag_and_no_folder_of_theirs_is_searched(zoo, colleague):
    with colleague():
        zoo.train(f"{QUICK} env_wrapper:wrap.W {BRIEF}")
    zoo.refuses(f"train -i {RUN} --dry-run", f"wrap.W, in {Path('theirs/wrap.py').resolve()}")
    Path("wrap.py").write_text("from gymnasium import Wrapper\nclass W(Wrapper): pass")
    zoo(f"train -i {RUN} --dry-run -params env_wrapper:wrap.W")
    assert not has_run()


def test_a_trial_of_a_colleagues_study(zoo, colleague):
    with colleague():
        Path("space.yml").write_text("gamma: [0.5, 0.9]")
        search = "--search-space space.yml --n-trials 1 --n-finalists 0 --n-evaluations 1 --final-episodes 0"
        zoo(f"tune {QUICK} env_wrapper:wrap.W -n 32 --engine sb3 {search}")
        zoo("train --trial-id 0 --dry-run")
    zoo.refuses("train --trial-id 0 --dry-run -f theirs/logs", "wrap.W", "--trust")
    assert not has_run()


@pytest.mark.parametrize("command", ["train --dry-run -i", "evaluate --episodes 1"])
def test_a_lone_zip_that_names_a_function(zoo, colleague, command):
    Path("marker.py").write_text(WRAP)
    model = PPO("MlpPolicy", "CartPole-v1")
    model.policy_kwargs = {"activation_fn": "marker.make"}
    model.save("lone.zip")
    line = f"{command} lone.zip --env CartPole-v1"
    zoo.refuses(line, "marker.make", "marker.py", "--trust")
    zoo(f"{line} -params policy_kwargs.activation_fn:nn.Tanh")
    assert not has_run()
    zoo(f"{line} --trust")
    assert has_run()
    zoo(line)


def test_an_own_zip_needs_no_flag_outside_its_run(zoo, colleague):
    Path("marker.py").write_text(WRAP + "class Act(torch.nn.Tanh): pass")
    shutil.copy(zoo.train(f"{QUICK} policy_kwargs.activation_fn:marker.Act {BRIEF}") / "CartPole-v1.zip", "lone.zip")
    zoo("evaluate lone.zip --env CartPole-v1 --episodes 1")
    with colleague():
        zoo.refuses("evaluate ../lone.zip --env CartPole-v1", "marker.Act")


def test_a_home_that_cannot_be_written_stops_nothing(zoo, colleague, monkeypatch):
    Path("wrap.py").write_text(WRAP)
    monkeypatch.setenv("RL_ZOO_HOME", str(Path("wrap.py/home").resolve()))
    assert "Set RL_ZOO_HOME" in zoo(f"train {QUICK} env_wrapper:wrap.py:W -n 32 --engine sb3 --final-episodes 2").err


def test_a_worker_with_another_home_signs_as_the_user(zoo):
    job = pickle.dumps(Job(partial(signing.sign, b"a run"), Path("log").resolve()))
    command, there = [sys.executable, "-m", "rl_zoo.jobs.job"], {**os.environ, "RL_ZOO_HOME": "worker"}
    reply = subprocess.run(command, input=job, env=there, capture_output=True, check=True).stdout
    assert signing.sign(b"a run").encode() in reply and not Path("worker").exists()


def torch_file(value):
    torch.save(value, content := io.BytesIO())
    return content.getvalue()


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def is_refused(content):
    return not all(is_known_use(use, lambda module: False) for use in uses_in(content))


def test_a_pickle_is_seen_through():
    import cloudpickle
    import pandas
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.save_util import load_from_pkl

    generator = np.random.default_rng(0)
    table = pandas.DataFrame({"price": [1.0, 2.0]}, pandas.date_range("2020", periods=2))
    noise = [generator.bytes(size) for size in generator.integers(1, 300, 2000)]
    assert not is_refused(pickle.dumps([generator, table, torch.ones(2), torch_file({"a": torch.ones(2)}), noise]))
    for value in (
        Trap(),
        *(pickle.dumps(Trap(), protocol) for protocol in (0, 5)),
        pickle.dumps(Trap())[:-1],
        torch_file(Trap()),
        cloudpickle.dumps(lambda: 0),
        load_from_pkl,
        Calls(Monitor, (None, "file")),
        b"cstable_baselines3.common.utils\nos.mkdir\n.",
    ):
        assert is_refused(pickle.dumps({"inside": [value]})), value


def test_minari_is_not_left_to_make_a_strangers_env(zoo, colleague):
    pytest.importorskip("minari")
    Path("marker.py").write_text(WRAP)
    spec = {"id": "CartPole-v1", "entry_point": "marker:make", "kwargs": {}, "additional_wrappers": []}
    Path("set/data").mkdir(parents=True)
    Path("set/data/metadata.json").write_text(json.dumps({"env_spec": json.dumps(spec), "data_format": "hdf5"}))
    zoo.refuses("clone set", "lacks observation_space")
    assert not has_run()
