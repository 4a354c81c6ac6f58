"""Users' own networks on the compiled engine: what is read, what is left to torch, and what is noticed."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rl_zoo.engine.jit import Kernel
from rl_zoo.engine.nn.layers import activation
from tests.algos import networks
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
    assert model._compiled.left_to_torch() == []


@pytest.mark.parametrize("extractor", [networks.Counting, networks.Logging, networks.Branching, networks.Moody])
def test_what_a_trace_would_miss_is_left_to_torch(extractor):
    model = make("ppo", "compiled", policy_kwargs={"features_extractor_class": extractor})
    assert model.compile() is None
    assert model._compiled.left_to_torch() == ["features_extractor"]
    assert model.policy.features_extractor.calls == 0
    if extractor is networks.Branching:
        for observations in (np.ones((1, 4), np.float32), np.full((1, 4), 60, np.float32)):
            found = model._compiled.values(observations, None, None, None)
            np.testing.assert_allclose(found, model.policy.predict_values(torch.tensor(observations)).item(), rtol=1e-4)


def test_only_the_convolution_of_a_dict_extractor_is_left_to_torch():
    observations = spaces.Dict(grid=spaces.Box(0, 255, (3, 5, 5), np.uint8), state=spaces.Discrete(4))
    options = {"observations": observations, "policy_kwargs": {"features_extractor_class": networks.PerKey}}
    assert assert_learns_like_sb3("ppo", **options)._compiled.left_to_torch() == ["features_extractor.parts.grid.0"]


@pytest.mark.parametrize("algo", ["ppo", "dqn", "td3"])
def test_a_copy_of_a_model_acts_on_its_own_weights(algo):
    extractor = {"features_extractor_class": networks.Mixed, "features_extractor_kwargs": {"kind": "partly_torch"}}
    model, observations = make(algo, "compiled", policy_kwargs=extractor), np.ones((2, 4), np.float32)
    model.learn(8)
    before, twin = model.predict(observations, deterministic=True)[0].copy(), copy.deepcopy(model)
    for parameter in model.policy.parameters():
        parameter.data.fill_(np.nan)
    np.testing.assert_array_equal(twin.predict(observations, deterministic=True)[0], before)


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac", "td3", "crossq"])
def test_sb3s_own_networks_are_compiled_whole(algo):
    assert make(algo, "compiled")._bind().left_to_torch() == []


def test_a_policy_with_its_own_towers(zoo):
    assert record(zoo.train(f"{QUICK} policy:{NETWORKS}:TowersPolicy"))["setup"]["engine"] == "compiled"
    assert "sb3, because GreedyPolicy has its own forward" in zoo(f"train {QUICK} policy:{NETWORKS}:GreedyPolicy").err


def test_a_trace_that_differs_from_torch_is_not_used(zoo, monkeypatch):
    assert "sb3, because the traced network gives other results" in zoo(f"train {QUICK} {EXTRACTOR}:PerBatch").err
    # A wrong gradient alone is noticed too.
    monkeypatch.setitem(vars(activation.ACTIVATION), "input_gradient", activation.forward)
    zoo.refuses(f"train {QUICK} --engine compiled", "other results than torch")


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
        f"{QUICK} {EXTRACTOR}:Counting policy_kwargs.activation_fn:nn.Dropout",
        f"--algo td3 --env Pendulum-v1 {QUICK_REPLAY} learning_starts:16 policy_kwargs.net_arch:[8] "
        f"policy_kwargs.activation_fn:nn.RReLU {EXTRACTOR}:Mixed",
    ],
    ids=["batch_norm", "dropout", "torch's own noise"],
)
def test_it_resumes_exactly(zoo, flags):
    whole, _ = assert_resumes_exactly(zoo, f"{flags} --save-freq 64", crash_at=100, resume_from=64)
    assert record(whole)["setup"]["engine"] == "compiled"


def test_a_new_architecture_compiles_nothing(zoo, monkeypatch):
    zoo(f"train {QUICK}")
    build = Kernel.build
    monkeypatch.setattr(
        Kernel, "build", lambda kernel, may_compile=True: build(kernel, False) or kernel.is_built or 1 / 0
    )
    for kind in ("residual", "batch_norm", "window", "partly_torch"):
        zoo(f"train --engine compiled {QUICK} {EXTRACTOR}:Mixed policy_kwargs.features_extractor_kwargs.kind:{kind}")
