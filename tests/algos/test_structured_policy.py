"""The joint distribution of mixed actions, and a critic that sees more than its actor."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special, stats
from stable_baselines3 import A2C, PPO

from rl_zoo.core.spaces import mixed_box
from rl_zoo.policies import StructuredPolicy
from tests.envs.nested_envs import box
from tests.helpers import QUICK, record

ENVS = "tests.envs.nested_envs"
NESTED = f"--env {ENVS}:Nested --env-kwargs"
DEVIATIONS = np.array([0.5, 3.0])


@pytest.fixture
def policy():
    """Choices of 2 and of 3, and two continuous values."""
    torch.manual_seed(0)
    actions = mixed_box([2, 3], -np.ones(2, np.float32), np.ones(2, np.float32))
    policy = StructuredPolicy(box(4), actions, lambda _: 0.0, net_arch=[], ortho_init=False)
    policy.log_std.data[:] = torch.tensor(np.log(DEVIATIONS))
    return policy.requires_grad_(False)


def reference(policy, observation):
    """The probability of each pair of choices, and the Gaussian, by SciPy."""
    outputs = policy.action_net.weight.numpy() @ observation.double().numpy() + policy.action_net.bias.numpy()
    table = np.outer(special.softmax(outputs[:2]), special.softmax(outputs[2:5]))
    return table, stats.multivariate_normal(outputs[5:], np.diag(DEVIATIONS**2))


def test_log_probabilities_entropies_and_modes_are_those_of_the_product(policy):
    observations = 3 * torch.randn(6, 4)
    actions = torch.cat([torch.tensor([*itertools.product(range(2), range(3))]), 2 * torch.randn(6, 2)], dim=1)
    _, log_probs, entropies = policy.evaluate_actions(observations, actions)
    modes = policy(observations, deterministic=True)[0]
    for index, (first, second, *values) in enumerate(actions.tolist()):
        table, gaussian = reference(policy, observations[index])
        expected = np.log(table[int(first), int(second)]) + gaussian.logpdf(values)
        assert log_probs[index].item() == pytest.approx(expected, rel=1e-5)
        assert entropies[index].item() == pytest.approx(stats.entropy(table.ravel()) + gaussian.entropy(), rel=1e-5)
        assert modes[index].tolist() == pytest.approx([*divmod(table.argmax(), 3), *gaussian.mean], abs=1e-5)


def test_samples_follow_the_product(policy):
    observation = 2 * torch.randn(4)
    actions, _, log_probs = policy(observation.expand(40_000, 4))
    table, gaussian = reference(policy, observation)
    counts = np.bincount((3 * actions[:, 0] + actions[:, 1]).long(), minlength=6)
    assert counts / len(actions) == pytest.approx(table.ravel(), abs=0.01)
    standard = (actions[:, 2:].numpy() - gaussian.mean) / DEVIATIONS
    assert [*standard.mean(0), *standard.std(0)] == pytest.approx([0, 0, 1, 1], abs=0.02)
    assert -log_probs.mean().item() == pytest.approx(stats.entropy(table.ravel()) + gaussian.entropy(), abs=0.03)


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        (PPO, f"acts:continuous {QUICK} use_sde:true"),
        (PPO, f"acts:discrete {QUICK} policy_kwargs.features_extractor_class:{ENVS}.ReadsAll"),
        (PPO, f"sees:camera acts:discrete {QUICK} -n 32"),
        (A2C, "acts:discrete --algo a2c -n 20 -params policy_kwargs.net_arch:[]"),
        (A2C, "acts:mixed --algo a2c -n 20"),
    ],
)
def test_only_the_value_depends_on_the_critics_keys(zoo, kind, flags):
    said = zoo(f"train {NESTED} {flags} -params critic_only:[secret] --eval-freq -1 -f runs").err
    (run,) = Path("runs").glob("*/*")
    assert record(run)["setup"]["engine"] == "compiled"
    assert "torch runs" not in said
    model = kind.load(run / "Nested.zip")
    policy, first, second = model.policy, model.observation_space.sample(), model.observation_space.sample()
    seen = {key: part for key, part in first.items() if not key.startswith("secret")}

    def outputs(observation):
        tensors = policy.obs_to_tensor(observation)[0]
        _, log_prob, _ = policy.evaluate_actions(tensors, torch.ones(1, *model.action_space.shape))
        return log_prob.item(), policy.predict_values(tensors).item()

    (actor, value), (same_actor, other_value) = outputs(first), outputs(second | seen)
    assert (actor == same_actor, value == other_value) == (True, False)
    assert outputs(second)[0] != actor
    assert (model.predict(seen, deterministic=True)[0] == model.predict(first, deterministic=True)[0]).all()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("critic_only:[secrt/x]", ["critic_only", "no key 'secrt/x'", "Did you mean 'secret/x'?"]),
        ("critic_only:[body,secret]", ["nothing to see"]),
        ("critic_only:secret --algo td3", ["td3 has no policy for it", "a2c, ppo, sac, tqc"]),
        ("critic_only:secret --env-kwargs sees:plain", ["Dict or Tuple", "Box"]),
        ("critic_only:secret policy_kwargs.share_features_extractor:true", ["Remove share_features_extractor"]),
        (f"critic_only:secret policy:{ENVS}.OwnPolicy", ["OwnPolicy must be a subclass of rl_zoo.policies.Struct"]),
    ],
)
def test_a_critic_only_that_cannot_be_honoured_is_refused(zoo, flags, words):
    zoo.refuses(f"train -n 8 {NESTED} acts:continuous -params {flags}", *words)
