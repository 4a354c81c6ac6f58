"""Observations that hold a Sequence or a Graph, and actions that pick an item."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl_zoo
from rl_zoo.envs.vector.standard_spaces import observation_reader, standard_space
from rl_zoo.policies.sets import SetExtractor
from tests import decisions
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, record

LARGEST, NETWORK = (f"--env {decisions.__file__}:{name}" for name in ("Largest", "Network"))
NARROW = "policy_kwargs.features_extractor_kwargs.width:8 policy_kwargs.net_arch:[8]"


def test_an_agent_learns_on_few_items_and_plays_on_many(zoo):
    sets = "--eval-sets few:'{most: 4}' many:'{most: 12, least: 12}' --final-episodes 10"
    run = zoo.train(
        f"{LARGEST} {sets} -n 3000 --seed 0 -params action_items:jobs n_steps:256 gamma:0 learning_rate:5e-3 {NARROW}"
    )
    assert record(run)["setup"]["engine"] == "compiled" and not record(run).get("torch_fallbacks")
    # Random play gets 0.6 of 8.
    assert zoo.json(f"evaluate {run} --env-kwargs most:12 least:12")["mean_return"] > 5
    agent, env = rl_zoo.load(run, env_kwargs={"most": 30}), decisions.Largest(30, least=30)
    action = agent.predict(env.reset(seed=0)[0])
    assert env.sizes[action] > np.median(env.sizes)


@pytest.mark.parametrize(
    "flags",
    [
        f"{LARGEST} --env-kwargs forbids_first:true {QUICK} action_items:jobs set_attention:1",
        f"{LARGEST} --algo dqn --env-kwargs forbids_first:true {QUICK_REPLAY} action_items:jobs",
        f"{NETWORK} --algo sac {QUICK_REPLAY}",
        f"{NETWORK} --n-workers 2 --env-kwargs picks:true {QUICK} action_items:nodes",
    ],
    ids=["masks", "dqn", "graph", "workers"],
)
def test_absent_and_forbidden_items_are_never_chosen_and_a_run_resumes_exactly(zoo, flags):
    run, _ = assert_resumes_exactly(
        zoo, f"--save-freq 64 --engine compiled {flags} {NARROW}", crash_at=100, resume_from=64
    )
    assert not record(run).get("torch_fallbacks")


@pytest.mark.parametrize("attention", [0, 1])
def test_the_network_depends_on_neither_the_order_nor_the_padding(attention):
    space, rng = (
        spaces.Dict(g=decisions.Network().observation_space, s=spaces.Sequence(spaces.Box(0, 1, (2,)))),
        np.random.default_rng(0),
    )
    nodes, items, links, edges = rng.random((4, 2)), rng.random((3, 2)), np.array([[0, 1], [3, 1]]), np.array([2, 0])
    extractor, order = SetExtractor(standard_space(space), 8, attention), np.array([2, 0, 3, 1])

    def features(size, *graph_and_items):
        *graph, items = graph_and_items
        read = observation_reader(space, {"s": size, "g/nodes": size})(
            {"g": spaces.GraphInstance(*graph), "s": tuple(items)}
        )
        return extractor({key: torch.from_numpy(table)[None] for key, table in read.items()})

    usual = features(4, nodes, edges, links, items)
    torch.testing.assert_close(
        features(9, nodes[order], edges[::-1], np.argsort(order)[links][::-1], items[::-1]), usual
    )
    assert not torch.allclose(features(4, nodes, edges, links[:, ::-1], items), usual)
    assert features(4, nodes, None, None, ()).isfinite().all()


def test_with_no_config_a_set_may_grow_to_the_default(zoo):
    run = zoo.train(f"--env {__file__}:Bag {QUICK} {NARROW}")
    assert zoo.json(f"evaluate {run} --env-kwargs size:30 --episodes 1")["episodes"] == 1
    zoo.refuses(f"evaluate {run} --env-kwargs size:33", "33 items", "max_items")
    assert zoo.json(f"evaluate {run} --env-kwargs size:33 --episodes 1 -params max_items:40")["episodes"] == 1
    assert zoo(f"check {__file__}:Bag").code == 0


class Bag(decisions.Throttle):
    observation_space = spaces.Sequence(spaces.Box(0, 1, (1,)), stack=True)

    def __init__(self, size=10):
        super().__init__()
        self.size = size

    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0][None], {}

    def step(self, action):
        observation, *rest = super().step(action)
        return np.tile(observation, (self.size, 1)), *rest


def test_mistakes_are_refused(zoo):
    for flags, words in {
        "-params action_items:job": "Did you mean 'jobs'",
        "--env-kwargs least:4 -params max_items:3": "4 items in 'jobs'",
        "--env-kwargs states_most:false -params action_items:jobs": "add max_items: 4",
        "--env-kwargs passes:false least:0 -params action_items:jobs": "no items in 'jobs'",
        "--algo ppo --env-kwargs forbids_first:true -params action_items:jobs": "maskable_ppo",
        "--algo qrdqn -params action_items:jobs": "has no policy for it",
        "-params frame_stack:2": "no order",
    }.items():
        zoo.refuses(f"train {LARGEST} -n 64 {flags}", words)
    zoo.refuses("train -params set_attention:2", "observes no Sequence")


@pytest.mark.parametrize(
    "flags", ["--algo sac -params policy:MultiInputPolicy", "--algo tqc -params policy:DroQPolicy"]
)
def test_an_off_policy_actor_can_be_blind_to_a_key(zoo, flags):
    wrapper = "env_wrapper:'{gymnasium.wrappers.TimeAwareObservation: {flatten: false}}'"
    hidden = f"{wrapper} critic_only:time policy_kwargs.net_arch:[8]"
    run = zoo.train(f"{flags} --env Pendulum-v1 --engine compiled {QUICK_REPLAY} {hidden}")
    policy, seen = rl_zoo.load(run).model.policy, torch.rand(1, 3)
    early, late = ({"obs": seen, "time": torch.tensor([[time]])} for time in (0.0, 99.0))
    assert torch.equal(*(policy.actor(part, deterministic=True) for part in (early, late)))
    assert not torch.equal(*(policy.critic(part, torch.zeros(1, 1))[0] for part in (early, late)))
