"""The policy adapter agrees with each algorithm's own methods, for subclasses too."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3

from rl_zoo.addons import Refusal
from rl_zoo.addons.self_play import SelfPlay
from rl_zoo.algos.policies import adapt


def subclassed(algorithm, **settings):
    """A model whose policy is a user's, with members that are named like those of other kinds."""
    stock = algorithm.policy_aliases["MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"]
    extra = {"critic": None, "actor": None} if algorithm in (PPO, DQN, QRDQN) else {}
    env = "Pendulum-v1" if algorithm in (SAC, TD3, TQC, CrossQ) or settings else "CartPole-v1"
    return algorithm(type("Mine", (stock,), extra), env, seed=0, device="cpu", **settings)


@pytest.mark.parametrize("algorithm", [PPO, TRPO, RecurrentPPO, ARS, DQN, QRDQN, SAC, TD3, TQC, CrossQ])
@torch.no_grad()
def test_actions_and_values(algorithm):
    model = subclassed(algorithm)
    policy, observations = model.policy, model.env.reset()
    adapter, batch = adapt(policy), torch.from_numpy(observations)
    expected = model.predict(observations, deterministic=True)[0]
    actions = adapter.best_actions(batch, None, adapter.initial_memory(1))[0].numpy()
    np.testing.assert_allclose(policy.unscale_action(actions) if expected.ndim == 2 else actions, expected)

    values = adapter.values(batch, expected, np.ones(1, bool))
    if algorithm is ARS:
        assert values is None
        return
    own = {
        PPO: lambda: policy(batch)[1],
        TRPO: lambda: policy(batch)[1],
        RecurrentPPO: lambda: policy(batch, model._last_lstm_states, torch.ones(1))[1],
        DQN: lambda: model.q_net(batch)[0, expected],
        QRDQN: lambda: model.quantile_net(batch)[0, :, expected],
    }.get(algorithm, lambda: torch.stack(list(model.critic(batch, torch.from_numpy(actions)))))
    torch.testing.assert_close(values.mean(), own().mean())


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_a_mask_rules_out_the_best_action(algorithm):
    adapter = adapt(subclassed(algorithm).policy)
    actions, _ = adapter.best_actions(torch.zeros(2, 4), torch.eye(2, dtype=torch.bool), ())
    assert actions.tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_new_noise_changes_the_action(algorithm):
    model = subclassed(algorithm, use_sde=True)
    observations = model.env.reset()
    first = model.predict(observations)[0]
    assert model.predict(observations)[0] == first
    adapt(model.policy).reset_noise(1)
    assert model.predict(observations)[0] != first


def test_loading_sets_only_what_the_algorithm_acts_by():
    ppo, dqn, ars = map(subclassed, (PPO, DQN, ARS))
    ppo.weights = ars.weights = "mine"
    for model in (ppo, dqn, ars):
        adapt(model.policy).update_model(model, {"exploration_rate": 0.25})
    assert (ppo.weights, dqn.exploration_rate, len(ars.weights)) == ("mine", 0.25, ars.n_params)


@pytest.mark.parametrize("algorithm", [RecurrentPPO, ARS])
def test_self_play_refuses_a_subclass_like_its_base(algorithm):
    config = SimpleNamespace(env="tictactoe_v3", env_name="tictactoe_v3", algo="mine")
    with pytest.raises(Refusal, match="can't make an opponent of mine"):
        SelfPlay().check(config, type("Mine", (algorithm,), {}))
