"""Compiled MuJoCo envs: Gymnasium's tasks against Gymnasium's own steps, and those that users write."""

import re
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from rl_zoo.core import machine
from rl_zoo.engine.compiled_envs import INFO, PHASE, REWARD, TRANSITION
from rl_zoo.envs.compiled.robots import twin_of
from rl_zoo.envs.runners.compiled import CompiledRunner
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.runs.scores import Scores
from tests.helpers import QUICK, ROOT, assert_resumes_exactly, record
from tests.resume_cases import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")
WHOLE = {"exclude_current_positions_from_observation": False}
TASKS = [
    ("Hopper-v5", {}), ("Ant-v5", {}), ("HalfCheetah-v5", {}), ("Walker2d-v5", {}), ("Humanoid-v5", {}),
    ("HumanoidStandup-v5", {}), ("Swimmer-v5", {}), ("InvertedPendulum-v5", {}), ("InvertedDoublePendulum-v5", {}),
    ("Reacher-v5", {}), ("Pusher-v5", {}), ("Hopper-v4", {}), ("Walker2d-v4", {}), ("Ant-v4", {}),
    ("HalfCheetah-v4", {}), ("Swimmer-v4", {}),
    ("Hopper-v5", {"terminate_when_unhealthy": False, "healthy_reward": 2.5, "frame_skip": 2, **WHOLE}),
    ("Ant-v5", {"include_cfrc_ext_in_observation": False, "main_body": 2, "ctrl_cost_weight": 0.3, **WHOLE}),
    ("Humanoid-v5", {"include_cinert_in_observation": False, "contact_cost_weight": 1e-3}),
]  # fmt: skip
PPO = "-n 512 --seed 0 --eval-episodes 1 --final-episodes 1 --eval-freq 0"
PPO += " -params n_envs:4 n_steps:32 batch_size:64 n_epochs:1"
CRANE = f"--env {ROOT}/examples/crane.py:Crane --env-kwargs max_episode_steps:20 --metrics swing:max"


@pytest.mark.parametrize(("name", "arguments"), TASKS)
def test_a_twin_takes_gymnasiums_steps(name, arguments):
    stock, other = (gym.make(name, **arguments).unwrapped for _ in range(2))
    twin, first, _ = twin_of(other), stock.reset(seed=0)[0], other.reset(seed=0)
    action, observation, outcome = stock.action_space.sample(), 0 * first, np.zeros(INFO + len(twin.info_keys))
    stepper = twin.stepper_for(other, action, observation, outcome)
    stock.action_space.seed(0)
    for _ in range(300):
        action[:], outcome[PHASE] = stock.action_space.sample(), TRANSITION
        stepper.program()
        seen, reward, terminated, truncated, info = stock.step(action)
        assert np.array_equal(observation, seen)
        assert outcome[REWARD:INFO].tolist() == [pytest.approx(reward, rel=1e-12, abs=1e-12), terminated, truncated]
        assert stepper.info(outcome) == pytest.approx({key: info[key] for key in twin.info_keys if key}, abs=1e-12)
        if terminated:
            stock.reset(), other.reset()


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)


@pytest.mark.parametrize("env", ["--env Hopper-v5 --metrics x_velocity:mean", CRANE], ids=["twin", "own"])
def test_a_run_is_the_same_in_python_in_the_kernel_and_on_threads(zoo, env, request, monkeypatch):
    python, kernel = zoo.train(f"{env} --compiled-env false {PPO}"), zoo.train(f"{env} {PPO}")
    request.getfixturevalue("two_cores")
    program, used = CompiledRunner._program, set()
    monkeypatch.setattr(CompiledRunner, "_program", lambda self, threads: used.add(threads) or program(self, 2))
    threaded = zoo.train(f"{env} {PPO}")
    assert [record(run)["setup"]["env_engine"] for run in (python, kernel)] == ["python", "compiled"] and used == {1, 2}
    assert fingerprint(python) == fingerprint(kernel) == fingerprint(threaded)


@pytest.mark.parametrize("env", ["--env Hopper-v5", "--env Reacher-v5", CRANE], ids=["hopper", "reacher", "own"])
def test_it_resumes_exactly(zoo, env):
    assert_resumes_exactly(zoo, f"{env} --save-freq 256 {PPO}", crash_at=400, resume_from=256)


def test_off_policy_steps_are_the_same_too(zoo):
    flags = (
        "--algo sac --env Hopper-v5 -n 300 --seed 0 --eval-episodes 1 --final-episodes 1 -params learning_starts:200"
    )
    flags += " batch_size:16 policy_kwargs.net_arch:[16]"
    assert fingerprint(zoo.train(flags)) == fingerprint(zoo.train(f"--compiled-env false {flags}"))


class Heavier(HopperEnv):
    pass


@pytest.mark.parametrize(
    "flags",
    [
        f"--env {__file__}:Heavier --env-kwargs max_episode_steps:50",
        "--env Hopper-v5 --metrics z_distance_from_origin:mean",
        "--env Ant-v5 --env-kwargs main_body:torso max_episode_steps:50",
        "--env Ant-v4 --env-kwargs use_contact_forces:true max_episode_steps:50",
    ],
    ids=["subclass", "other metric", "named body", "contacts"],
)
def test_what_a_twin_does_not_cover_is_stepped_in_python(zoo, flags):
    assert record(zoo.train(f"{flags} {PPO}"))["setup"]["env_engine"] == "python"


def broken(old, new):
    shutil.copy(ROOT / "examples" / "crane.xml", ".")
    Path("broken.py").write_text((ROOT / "examples" / "crane.py").read_text().replace(old, new))
    return f"train --env broken.py:Crane --env-kwargs max_episode_steps:20 {PPO}"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("crane.xml", "gone.xml", "there is no file gone.xml"), ('info_keys = ("swing",)', "pass", "`info_keys`")],
)
def test_a_mistake_is_named(zoo, old, new, words):
    zoo.refuses(broken(old, new), words)


OWN_MODEL = """
from pathlib import Path
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv

class Own(InvertedPendulumEnv):
    def __init__(self):
        super().__init__(str(Path(__file__).with_name("crane.xml")))
"""


@pytest.mark.parametrize("env", ["own.py:Own --env-kwargs", "InvertedPendulum-v5 --env-kwargs xml_file:./crane.xml"])
def test_an_edit_of_the_model_is_noticed(zoo, env):
    crane = (ROOT / "examples" / "crane.xml").read_text()
    parts = '<mujoco><compiler meshdir="parts/of/it"/><asset><mesh file="tip.obj"/></asset></mujoco>'
    files = {
        "crane.xml": crane.replace("</mujoco>", '<include file="parts.xml"/></mujoco>'),
        "parts.xml": parts,
        "parts/of/it/tip.obj": "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
    }
    Path("parts/of/it").mkdir(parents=True)
    for name, text in {**files, "own.py": OWN_MODEL}.items():
        Path(name).write_text(text)
    train = f"train --env {env} max_episode_steps:9 {QUICK} --engine sb3 --eval-freq -1 --resume auto"
    zoo(train)
    assert "has changed" not in zoo(train).err
    for name, text in files.items():
        Path(name).write_text(text.replace("<mujoco", "<mujoco ").replace("v 1", "v 2"))
        assert re.search(rf"{Path(name).name} ha\w+ changed since \S+ finished, so this is a new run", zoo(train).err)


def test_an_error_on_a_thread_shows_the_users_line(zoo, two_cores, monkeypatch):
    program = CompiledRunner._program
    monkeypatch.setattr(CompiledRunner, "_program", lambda self, threads: program(self, 2))
    with pytest.raises(IndexError) as caught:
        zoo(broken("abs(data.qpos[1])", "abs(data.qpos[1 + int(abs(data.qpos[0]) > 0.01)])"))
    assert caught.traceback[-1].path.name == "broken.py"


def test_a_users_env_is_drawn_and_scored(zoo):
    run = zoo.train(f"{CRANE} {PPO}")
    assert Scores.read(RunDir(run)).values("", "swing")[0] > 0
    process = zoo.start(f"record-video {run} --episodes 1 -o crane.gif", fresh=True)
    assert process.wait() == 0, process.output()
