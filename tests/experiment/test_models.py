import numpy as np
import pytest

from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.building.models import choose_engine, make_model
from rl_zoo.experiment.evaluation import make_env


@pytest.mark.parametrize("engine", ["sb3", "compiled"])
def test_a_rollout_of_normalised_bytes_holds_what_the_policy_saw(engine):
    settings = {"policy": "MlpPolicy", "normalize": True, "n_steps": 16, "batch_size": 16, "n_epochs": 1}
    settings["env_wrapper"] = ["minigrid.wrappers.FlatObsWrapper"]
    config = RunConfig(
        env="MiniGrid-DoorKey-5x5-v0", gym_packages=("minigrid",), hyperparams=settings, seed=0, engine=engine
    )
    model, seen = make_model(config, make_env(config, "train", 1, 0)), []
    choose_engine(config, model, print)
    model.learn(16, lambda variables, _: seen.append(variables["new_obs"][0]) or True)
    assert np.min(seen) < 0
    np.testing.assert_array_equal(model.rollout_buffer.observations[1:], seen[:-1])
