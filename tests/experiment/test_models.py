import numpy as np
import pytest

from rl_zoo.config.run_config import RunConfig
from rl_zoo.experiment.building.envs import make_env
from rl_zoo.experiment.building.models import engine_of, make_model


@pytest.mark.parametrize("engine", ["sb3", "compiled"])
def test_a_rollout_of_normalised_bytes_holds_what_the_policy_saw(engine):
    settings = {"policy": "MlpPolicy", "normalize": True, "n_steps": 16, "batch_size": 16, "n_epochs": 1}
    settings["env_wrapper"] = ["minigrid.wrappers.FlatObsWrapper"]
    config = RunConfig(
        env="MiniGrid-DoorKey-5x5-v0", gym_packages=("minigrid",), hyperparams=settings, seed=0, engine=engine
    )
    model, seen = make_model(config, make_env(config, "train", 1, 0)), []
    assert engine_of(model) == engine
    model.learn(16, lambda variables, _: seen.append(variables["new_obs"][0]) or True)
    assert np.min(seen) < 0
    np.testing.assert_array_equal(model.rollout_buffer.observations[1:], seen[:-1])
