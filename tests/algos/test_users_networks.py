"""Users' own networks on the compiled engine: what is recorded, what is left to torch, and what is noticed."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.algos import networks
from tests.algos.engines import assert_compiled
from tests.algos.test_user_changes import STEPS, SameDraws, make
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, record

NETWORKS = Path(networks.__file__)
EXTRACTOR = f"policy_kwargs.features_extractor_class:{NETWORKS}"


class Change(SameDraws):
    def __init__(self, change=lambda model: None):
        super().__init__("nothing", "never")
        self.change = change

    def _on_step(self):
        if self.num_timesteps == 20:
            self.change(self.model)
        return super()._on_step()


def assert_learns_like_sb3(algo, change=lambda model: None, **options):
    """Returns the compiled model."""
    models = []
    for engine in ("stock", "compiled"):
        networks.GAIN = 1.0
        models.append(make(algo, engine, **options))
        models[-1].learn(STEPS, Change(change), log_interval=None)
    networks.GAIN = 1.0
    torch.testing.assert_close(*(model.policy.state_dict() for model in models), rtol=1e-3, atol=1e-4)
    return models[1]


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac"])
@pytest.mark.parametrize(
    "change",
    [
        lambda model: [vars(part).update(scale=2.0) for part in model.policy.modules() if hasattr(part, "scale")],
        lambda model: setattr(networks, "GAIN", -3.0),
    ],
    ids=["attribute", "global"],
)
def test_a_number_that_the_forward_pass_reads_may_change(algo, change):
    model = assert_learns_like_sb3(algo, change, policy_kwargs={"features_extractor_class": networks.Mixed})
    assert_compiled(model)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize(
    "change",
    [
        lambda network: None,
        lambda network: setattr(network.norm, "track_running_stats", False),
        lambda network: setattr(network.dropout, "p", np.float64(1)),
    ],
    ids=["branch", "statistics", "dropout"],
)
def test_a_branch_on_the_batchs_size_and_the_settings_of_torchs_layers(algo, change):
    def apply(model):
        [change(part) for part in model.policy.modules() if isinstance(part, networks.PerBatch)]

    assert_compiled(assert_learns_like_sb3(algo, apply, policy_kwargs={"features_extractor_class": networks.PerBatch}))


@pytest.mark.parametrize("extractor", [networks.Counting, networks.Logging, networks.Branching, networks.Moody])
def test_what_a_recording_would_miss_is_left_to_torch(extractor):
    model = make("ppo", "compiled", policy_kwargs={"features_extractor_class": extractor})
    assert [reasons[0].split(",")[0] for reasons in model.compile()] == ["networks.py"] * 2
    assert model.policy.features_extractor.calls == 0


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_dict_extractor_with_a_convolution(algo):
    observations = spaces.Dict(grid=spaces.Box(0, 255, (3, 5, 5), np.uint8), state=spaces.Discrete(4))
    options = {"observations": observations, "policy_kwargs": {"features_extractor_class": networks.PerKey}}
    assert_compiled(assert_learns_like_sb3(algo, **options))


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_an_env_may_change_a_number_between_any_two_steps(algo):
    """A chunk ends there, so the run is the one that single steps give."""

    class Turning(gym.Wrapper):
        def step(self, action):
            networks.GAIN = networks.GAIN * -1.01
            observation, reward, terminated, truncated, info = super().step(action)
            return observation, reward, terminated or truncated, False, info

    weights = []
    for takes_chunks in (True, False):
        networks.GAIN = 1.0
        model = make(algo, "compiled", policy_kwargs={"features_extractor_class": networks.Mixed})
        model.env.envs[0], model._engine.takes_chunks = Turning(model.env.envs[0]), takes_chunks
        weights.append(model.learn(STEPS).policy.state_dict())
        assert bool(model._engine.chunks and model._engine.chunks[1]) == takes_chunks
    networks.GAIN = 1.0
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("algo", ["ppo", "dqn", "td3"])
def test_a_copy_of_a_model_acts_on_its_own_weights(algo):
    extractor = {"features_extractor_class": networks.Mixed, "features_extractor_kwargs": {"kind": "partly_torch"}}
    model, observations = make(algo, "compiled", policy_kwargs=extractor), np.ones((2, 4), np.float32)
    model.learn(8)
    before, twin = model.predict(observations, deterministic=True)[0].copy(), copy.deepcopy(model)
    for parameter in model.policy.parameters():
        parameter.data.fill_(np.nan)
    np.testing.assert_allclose(twin.predict(observations, deterministic=True)[0], before, atol=1e-6)


@pytest.mark.parametrize("policy", ["TowersPolicy", "GreedyPolicy"])
def test_a_policy_with_its_own_towers_or_its_own_forward(zoo, policy):
    assert "torch" not in zoo(f"train --engine compiled {QUICK} policy:{NETWORKS}:{policy}").err


def test_an_error_in_a_module_that_torch_runs_keeps_its_frames(zoo):
    with pytest.raises(KeyError, match="my mistake") as raised:
        zoo(f"train {QUICK} n_epochs:4 {EXTRACTOR}:Failing")
    assert raised.traceback[-1].path == NETWORKS


def test_weight_decay_leaves_an_unused_layer_alone():
    class Spare(networks.Mixed):
        def __init__(self, space):
            super().__init__(space)
            self.spare = torch.nn.Linear(2, 2)

    optimizer = {"optimizer_class": torch.optim.AdamW, "optimizer_kwargs": {"eps": 1e-2, "weight_decay": 0.5}}
    assert_learns_like_sb3("ppo", policy_kwargs={"features_extractor_class": Spare, **optimizer})


@pytest.mark.parametrize(
    "flags",
    [
        f"{QUICK} {EXTRACTOR}:Mixed policy_kwargs.features_extractor_kwargs.kind:batch_norm",
        f"{QUICK} {EXTRACTOR}:Mixed policy_kwargs.activation_fn:nn.Dropout",
        f"--algo td3 --env Pendulum-v1 {QUICK_REPLAY} learning_starts:16 policy_kwargs.net_arch:[8] "
        f"policy_kwargs.activation_fn:nn.RReLU {EXTRACTOR}:Mixed",
    ],
    ids=["batch_norm", "dropout", "torch's own noise"],
)
def test_it_resumes_exactly(zoo, flags):
    whole, _ = assert_resumes_exactly(zoo, f"{flags} --save-freq 64", crash_at=100, resume_from=64)
    assert record(whole)["setup"]["engine"] == "compiled"
