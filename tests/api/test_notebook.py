"""The Python interface in real Jupyter kernels."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import rl_zoo
from rl_zoo.core.state.fingerprint import Fingerprint
from tests.helpers import ROOT, record
from tests.resume_cases import fingerprint

DEFINITIONS = """
import dataclasses, enum
import gymnasium as gym, numpy as np, torch, rl_zoo
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

class Mode(enum.Enum):
    CALM = 1
    WINDY = 2

@dataclasses.dataclass
class Weather:
    mode: Mode

class Drift(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, targets, cost):
        self.targets, self.cost = targets, cost

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.weather = 0, Weather(Mode.WINDY)
        self.target = self.np_random.choice(self.targets)
        return np.float32([self.target, 0]), {}

    def step(self, action):
        self.t += 1
        wind = 0.5 if self.weather.mode == Mode.WINDY else 0.0
        return np.float32([self.target, self.t]), -self.cost(action[0] + wind - self.target), False, self.t == 7, {}

class Halved(gym.RewardWrapper):
    def reward(self, reward):
        return reward / 2

class Squares(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 4)

    def forward(self, x):
        return torch.cat([x, x * x], 1)

class Cautious(PPO):
    pass

class Stop(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 100:
            raise KeyboardInterrupt
        return True

def aim(observation):
    return [observation[0] - 0.5]

SETTINGS = dict(
    n_timesteps=160, seed=0, save_freq=64, eval_episodes=2, final_episodes=4, baselines=[aim],
    env_kwargs={"targets": np.linspace(-0.5, 0.5, 5), "cost": lambda miss: float(miss**2)},
    hyperparams={
        "n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1, "learning_rate": lambda left: 1e-3 * left,
        "env_wrapper": [Halved], "policy_kwargs": {"features_extractor_class": Squares},
    },
)
"""
FIRST = """
rl_zoo.train(Cautious, Drift, log_folder="whole", **SETTINGS)
rl_zoo.train(Cautious, Drift, log_folder="workers", n_workers=2, **SETTINGS)
for folder in ("logs", "auto"):
    try:
        rl_zoo.train(Cautious, Drift, log_folder=folder, callbacks=[Stop()], **SETTINGS)
    except (KeyboardInterrupt, rl_zoo.ZooError):
        pass
open("score.txt", "w").write(str(rl_zoo.load("whole/Cautious/Drift_1").evaluate(3).returns))
"""
FRESH = """
import pytest, rl_zoo
run = "whole/Cautious/Drift_1"
for call in (lambda: rl_zoo.load(run), lambda: rl_zoo.tune(conf=run), lambda: rl_zoo.train(trained_agent=run)):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(rl_zoo.ZooError, match="trust=True"):
        patch.setenv("RL_ZOO_HOME", "another user")
        call()
assert str(rl_zoo.load(run).evaluate(3).returns) == open("score.txt").read()
rl_zoo.resume("logs/Cautious/Drift_1")
study = rl_zoo.tune(conf=run, search_space={"gamma": [0.5, 0.9]}, n_trials=2, n_finalists=0)
assert list(rl_zoo.results(study, "trials").state) == ["complete"] * 2
"""


def execute(notebook):
    if isinstance(notebook, list):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, notebook)))
    NotebookClient(notebook, kernel_name="python3", timeout=600, startup_timeout=180).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_what_a_cell_defines_is_loaded_resumed_and_searched_from_a_fresh_kernel(zoo):
    execute([DEFINITIONS, FIRST])
    whole = Path("whole/Cautious/Drift_1")
    assert record("logs/Cautious/Drift_1")["status"] == "interrupted"
    assert sorted(path.suffix for path in (whole / "objects").iterdir()) == [".npy"] + [".pkl"] * 7
    assert json.loads((whole / "scores.json").read_text())["sets"][""]["aim"]["return"] == pytest.approx(
        [0] * 4, abs=1e-9
    )
    # The same cells, typed further down another notebook, are the same experiment.
    again = "\n\n" + DEFINITIONS, "rl_zoo.train(Cautious, Drift, log_folder='auto', resume='auto', **SETTINGS)"
    execute([FRESH, *again])
    for folder in ("logs", "auto"):
        (run,) = Path(folder, "Cautious").iterdir()
        assert [(part["steps"], part["inexact"]) for part in record(run)["resumes"]] == [(64, [])]
        assert fingerprint(run) == fingerprint(whole)
    (best,) = Path("logs/studies").glob("*/best.yml")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RL_ZOO_HOME", "another user")
        zoo.refuses(f"train -conf {best}", "--trust")
        zoo(f"train -conf {best} --trust")
    shutil.rmtree("workers/Cautious/Drift_1/objects")
    assert zoo.start("evaluate workers/Cautious/Drift_1").wait() and "is missing" in zoo.processes[0].output()


def test_the_shipped_notebook_runs_and_shows_its_results_inline(zoo):
    outputs = execute(nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4))
    shown = [part for output in outputs for part in output.get("data", {}).items()]
    pages = "".join(content for kind, content in shown if kind == "text/html")
    assert "<progress" in pages and "data:video/mp4" in pages and "<table" in pages
    assert sum(kind == "image/png" for kind, _ in shown) >= 2
    assert "beats" in "".join(output.get("text", "") for output in outputs)


def test_a_fingerprint_follows_code_and_data_and_not_their_place():
    def digest(source):
        exec(source, names := {"__name__": "__main__"})  # noqa: S102
        return Fingerprint(names["Env"]).digest

    source = (
        "import numpy as np\nRATE = np.ones(3)\nclass Env:\n    def step(self, gain=2):\n        return RATE * gain + 1"
    )
    edits = [("ones", "zeros"), ("=2", "=3"), ("+ 1", "+ 2"), ("+ 1", "- 1"), ("step", "reset")]
    assert len({digest(source), *(digest(source.replace(*edit)) for edit in edits)}) == 6
    assert digest(source) == digest("\n\ngain = 5\n" + source + "  # A remark.")


def test_what_a_run_cannot_keep_is_refused(zoo):
    env, rows = gym.make("CartPole-v1"), (row for row in range(3))
    for given, words in (
        (env, "their own env"),
        (lambda: env, "their own env"),
        (lambda: next(rows), "can't be saved"),
    ):
        with pytest.raises(rl_zoo.ZooError, match=words):
            rl_zoo.train("ppo", given)


def test_a_sweep_and_its_results_match_the_commands(zoo):
    quick = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "n_envs": 2}
    options = {"n_timesteps": 64, "hyperparams": quick, "final_episodes": 3, "eval_episodes": 2}
    folder = rl_zoo.sweep("ppo", "CartPole-v1", seeds=range(2), grid={"gamma": np.array([0.5])}, n_jobs=2, **options)
    line = "sweep --algo ppo --env CartPole-v1 --seeds 0-1 -n 64 --label gamma=0.5 -params gamma:0.5 n_steps:16"
    assert "2 already finished" in zoo(f"{line} batch_size:16 n_epochs:1 n_envs:2").err

    runs, episodes = rl_zoo.results(folder), rl_zoo.results(folder, "episodes")
    assert list(runs.seed) == [0, 1] and set(runs.method) == {"ppo gamma=0.5"}
    means = episodes[episodes.player == "agent"].groupby("seed")["return"].mean()
    assert list(means) == pytest.approx(list(runs["return"]))
    assert rl_zoo.results(folder, "final_scores")["mean"].item() == pytest.approx(means.mean())
    assert {"eval/return", "train/return"} <= set(rl_zoo.results(folder, "curves").metric)
    with pytest.raises(rl_zoo.ZooError, match="Did you mean 'curves'"):
        rl_zoo.results(folder, "curve")


def test_a_compiled_env_and_the_callers_own_globals(zoo):
    made = []

    class Count(rl_zoo.CompiledEnv):
        state_size, observation_space, action_space = 1, gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

        def start(self, state, rng):
            state[0] = 0

        def transition(self, state, action, rng):
            state[0] += 1
            return 1.0, False, state[0] >= 5

        def observe(self, state, observation):
            observation[0] = state[0]

    def make():
        made.append(True)
        return Count()

    assert rl_zoo.check(Count).ok
    run = rl_zoo.train("ppo", make, n_timesteps=32, hyperparams={"n_steps": 16, "batch_size": 16}, final_episodes=2)
    assert made and rl_zoo.load(run).evaluate(2).returns == [5, 5]
