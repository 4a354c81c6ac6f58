"""Wrappers under the names that Gym, and Gymnasium before 1.0, gave them."""

from pathlib import Path

import gymnasium as gym
import pytest

import rl_zoo
from rl_zoo.config.imports import import_object
from tests.helpers import QUICK


@pytest.mark.parametrize("package", ["gym", "gymnasium"])
@pytest.mark.parametrize(
    "path",
    [
        "rescale_action.RescaleAction",
        "resize_observation.ResizeObservation",
        "time_limit.TimeLimit",
        "normalize.NormalizeReward",
        "transform_reward.TransformReward",
        "flatten_observation:FlattenObservation",
    ],
)
def test_an_old_module(package, path):
    name = path.replace(":", ".").partition(".")[2]
    assert import_object(f"{package}.wrappers.{path}") is getattr(gym.wrappers, name)


def test_todays_modules_stay():
    assert import_object("gym.wrappers.vector.RescaleAction") is gym.wrappers.vector.RescaleAction


def test_renamed_wrappers_and_arguments_train_and_replay(zoo):
    Path("c.yml").write_text("""
Pendulum-v1:
  policy: MlpPolicy
  env_kwargs: {render_mode: rgb_array, max_episode_steps: 2}
  env_wrapper:
    - gym.wrappers.rescale_action.RescaleAction: {min_action: -3, max_action: 3}
    - gym.wrappers.AddRenderObservation
    - gym.wrappers.resize_observation.ResizeObservation: {shape: 6}
    - gym.wrappers.gray_scale_observation.GrayScaleObservation
    - gym.wrappers.FrameStack: {num_stack: 5, lz4_compress: true}
""")
    run = zoo.train(f"-conf c.yml {QUICK} n_steps:8 -n 16 --engine sb3")
    model = rl_zoo.load(run).model
    assert (model.observation_space.shape, model.action_space.high[0]) == ((5, 6, 6), 3)


@pytest.mark.parametrize(
    ("path", "successor"),
    [("pixel_observation.PixelObservationWrapper", "AddRenderObservation"), ("AutoResetWrapper", "Autoreset")],
)
def test_a_successor_that_behaves_otherwise_is_named_and_not_run(zoo, path, successor):
    zoo.refuses(f"train {QUICK} env_wrapper:gym.wrappers.{path}", f"gymnasium.wrappers.{successor}")
