"""Opening runs to play them, whoever wrote them."""

import io
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tests.helpers import QUICK, ROOT, record, score_in_sb3

PUBLISHED = ROOT.parent / "shared" / "published-agents"
needs_published = pytest.mark.skipif(not PUBLISHED.exists(), reason="../shared/published-agents is absent")


@needs_published
@pytest.mark.parametrize(
    ("run", "episodes", "at_least"),
    [
        ("ppo/Acrobot-v1_1", 20, -90),
        ("ppo/Pendulum-v1_1", 20, -220),
        ("sac/MountainCarContinuous-v0_1", 10, 90),
        ("a2c/HopperBulletEnv-v0_1", 3, 600),
    ],
)
def test_published_agents_play_near_their_scores(zoo, run, episodes, at_least):
    assert zoo.json(f"evaluate {PUBLISHED / run} --episodes {episodes}")["mean_return"] > at_least


@needs_published
def test_a_published_agent_is_found_listed_and_fine_tuned(zoo):
    assert "Episode 1" in zoo(f"enjoy --algo ppo --env Acrobot-v1 -f {PUBLISHED} -n 200 --no-render").out
    assert len(zoo.json(f"runs {PUBLISHED}")) == 4
    child = zoo.train(f"-i {PUBLISHED}/ppo/Acrobot-v1_1/Acrobot-v1.zip {QUICK}")
    assert record(child)["evaluation"]["mean_return"] > -150
    zoo.refuses(f"train --resume {PUBLISHED}/ppo/Acrobot-v1_1", "no resume points", "-i")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.fixture
def foreign(zoo):
    """A folder in RL Baselines3 Zoo's layout, saved by plain SB3."""
    run = Path("logs/ppo/Pendulum-v1_1")
    (run / "Pendulum-v1").mkdir(parents=True)
    (run / "Pendulum-v1" / "config.yml").write_text("normalize: true\npolicy: MlpPolicy\n")
    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, policy_kwargs={"activation_fn": torch.nn.ReLU}).learn(64)
    model.trap = env.trap = Trap()
    model.save(run / "Pendulum-v1.zip")
    env.save(run / "Pendulum-v1" / "vecnormalize.pkl")
    env.training = False
    return run, score_in_sb3(model, env, seeds=(0, 1))


def test_playing_runs_no_pickled_code_and_matches_sb3(zoo, foreign):
    run, score = foreign
    assert zoo.json(f"evaluate {run} --episodes 2 --seed 0")["mean_return"] == pytest.approx(score, rel=1e-5)
    assert not Path("sprung").exists()
    pickle.loads((run / "Pendulum-v1" / "vecnormalize.pkl").read_bytes())
    assert Path("sprung").exists()


def test_weights_that_need_code_need_trust(zoo, foreign):
    path = foreign[0] / "Pendulum-v1.zip"
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    tensors, content = torch.load(io.BytesIO(members["policy.pth"])), io.BytesIO()
    tensors.trap = Trap()
    torch.save(tensors, content)
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in {**members, "policy.pth": content.getvalue()}.items():
            archive.writestr(name, member)
    zoo.refuses(f"evaluate {path}", "pickled code", "--trust")
    assert not Path("sprung").exists()
    zoo(f"evaluate {path} --trust --episodes 1")


def test_missing_or_damaged_parts_are_named(zoo, foreign):
    run, _ = foreign
    zoo.refuses(f"evaluate {run} --load-best", "no best model", "Pendulum-v1.zip")
    (run / "Pendulum-v1" / "vecnormalize.pkl").unlink()
    zoo.refuses(f"evaluate {run}", "vecnormalize.pkl is missing")
    (run / "Pendulum-v1.zip").write_bytes(b"PK")
    zoo.refuses(f"evaluate {run}", "not a whole SB3 model")


def test_a_moved_run_still_plays(zoo):
    run = zoo.train(f"{QUICK} normalize:true")
    score = zoo.json(f"evaluate {run}")
    shutil.move(run, "my agent")
    assert zoo.json("evaluate 'my agent'") == score
