"""DroQ and SimBa as users ask for them. test_off_policy.py compares their updates on the two engines."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC
from stable_baselines3 import SAC
from torch import nn

import rl_zoo
from rl_zoo.policies import DroQPolicy
from tests.algos.engines import model_class
from tests.algos.test_off_policy import learned
from tests.helpers import QUICK_REPLAY, ROOT, record

SMALL = (
    f"--env Pendulum-v1 {QUICK_REPLAY} learning_starts:16 gradient_steps:4 policy_delay:4 policy_kwargs.net_arch:[8]"
)


@pytest.mark.parametrize(("ours", "stock"), [("sac", SAC), ("tqc", TQC)])
def test_the_delayed_update_is_sb3s_where_every_update_is_due(ours, stock):
    class Always(int):
        """A delay that is not 1, and divides every number."""

        def __rmod__(self, number):
            return 0

    options = {"learning_starts": 4, "batch_size": 8, "seed": 0, "policy_kwargs": {"net_arch": [8]}}
    setup = (None, spaces.Box(-2, 2, (3,)), spaces.Box(-1, 1, (2,)), 1, False, options)
    delayed = learned(model_class(ours, "torch"), setup, lambda model: model.extend({"policy_delay": Always(2)}))
    torch.testing.assert_close(delayed.policy.state_dict(), learned(stock, setup).policy.state_dict())


@pytest.mark.parametrize("engine", ["compiled", "sb3"])
def test_droq_has_the_papers_critics_and_its_ratio_of_updates(zoo, engine):
    run = zoo.train(
        f"-conf {ROOT}/examples/droq.yml {SMALL} qf_learning_rate:0.02 learning_rate:0.01 --engine {engine}"
    )
    model = SAC.load(run / "Pendulum-v1.zip")
    assert type(model.policy) is DroQPolicy
    assert list(map(type, model.critic.qf0)) == [nn.Linear, nn.Dropout, nn.LayerNorm, nn.ReLU, nn.Linear]
    assert list(map(type, model.actor.latent_pi)) == [nn.Linear, nn.ReLU]
    optimizers = (model.critic.optimizer, model.actor.optimizer, model.ent_coef_optimizer)
    assert [next(iter(part.state.values()))["step"].item() for part in optimizers] == [28, 7, 7]
    assert [part.param_groups[0]["lr"] for part in optimizers] == [0.02, 0.01, 0.01]
    model.policy.set_training_mode(True)
    assert model.critic_target.qf0[1].training


@pytest.mark.parametrize(("method", "algo"), [("droq", "sac"), ("simba", "tqc")])
def test_it_is_exported_and_fine_tuned(zoo, method, algo):
    whole = zoo.train(f"-conf {ROOT}/examples/{method}.yml --algo {algo} {SMALL}")
    assert record(whole)["setup"]["engine"] == "compiled"
    zoo(f"export {whole} -o agent.onnx")
    agent = rl_zoo.load(whole)
    env = agent.make_env(4)
    seen = env.reset()
    raw = env.get_original_obs() if method == "simba" else seen
    (exported,) = onnxruntime.InferenceSession("agent.onnx").run(None, {"observation": raw})
    np.testing.assert_allclose(exported, agent.model.predict(seen, deterministic=True)[0], atol=1e-4)
    zoo(f"train -i {whole}/Pendulum-v1.zip -n 32")


@pytest.mark.parametrize(("method", "key"), [("droq", "policy_kwargs.dropout_rate"), ("simba", "weight_decay")])
def test_each_has_a_search_space(zoo, method, key):
    result = zoo(f"tune -conf {ROOT}/examples/{method}.yml --env Pendulum-v1 --dry-run")
    assert key in result.out + result.err


def test_dict_observations(zoo):
    Path("reach.py").write_text(
        "import gymnasium as gym\nfrom gymnasium.wrappers import TimeAwareObservation\n"
        "def Reach():\n    return TimeAwareObservation(gym.make('Pendulum-v1'), flatten=False)\n"
    )
    for setting in ("policy:SimbaPolicy", "policy_kwargs.layer_norm:true"):
        zoo(f"train --algo sac --engine compiled {SMALL} {setting} --env reach.py:Reach")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo sac -params policy:SimbaPolicy policy_kwargs.net_arch:[8,16]", "need one width"),
        ("--algo sac -params policy_kwargs.dropout_rate:0.1 policy_kwargs.layernorm:true", "Did you mean 'layer_norm'"),
        ("--algo sac -params policy_kwargs.dropout_rate:2", "dropout_rate"),
        ("--algo td3 -params policy_kwargs.dropout_rate:0.1", "no argument 'dropout_rate'"),
        ("--algo td3 -params policy:SimbaPolicy", "has no policy 'SimbaPolicy'"),
    ],
)
def test_mistakes(zoo, flags, words):
    zoo.refuses(f"train --env Pendulum-v1 {flags}", words)
