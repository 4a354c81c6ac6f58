"""Each DQN option against a plain reference, on both engines."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.report.run_logs import logged_metrics
from rl_zoo.runs.run_dir import RunDir
from tests.algos.engines import model_class
from tests.helpers import QUICK_REPLAY, TOYS, record
from tests.toys import Noise

GAMMA, RATE, ROWS, BATCH, ACTIONS = 0.9, 0.01, 30, 12, 4
ENGINES = pytest.mark.parametrize("kind", ["torch", "compiled"])


def make_model(kind, options, **arguments):
    env = DummyVecEnv([lambda: Noise(spaces.Box(-2, 2, (3,)), spaces.Discrete(ACTIONS))])
    policy = {"net_arch": [8], "optimizer_kwargs": {"eps": 1e-3}}
    model = model_class("dqn", kind)(
        "MlpPolicy", env, RATE, gamma=GAMMA, policy_kwargs=policy, seed=0, device="cpu", **arguments
    )
    model.set_logger(Logger(None, []))
    model.extend({**options, **arguments})
    return model


class Reference(torch.nn.Module):
    """A Q-network as the papers write it."""

    def __init__(self, network, dueling):
        super().__init__()
        self.hidden, _, self.last = copy.deepcopy(network.q_net)
        self.value = torch.nn.Linear(8, 1) if dueling else None
        for value, advantages in zip(self.value.parameters(), self.last.parameters(), strict=True) if dueling else ():
            value.data = advantages.data.mean(dim=0, keepdim=True)
            advantages.data -= value.data

    def forward(self, observation):
        hidden = self.hidden(torch.as_tensor(observation)).relu()
        last = self.last(hidden)
        return last if self.value is None else self.value(hidden) + last - last.mean()


def reference_error(steps, row, online, target, n_steps, clip, double, masks):
    total, discount = 0, 1
    for step in steps[row : row + n_steps]:
        total, discount = total + discount * min(max(step["reward"], -clip), clip), discount * GAMMA
        if step["end"]:
            break
    if step["end"] != "terminal":
        allowed = [action for action in range(ACTIONS) if not masks or step["mask"][action] or not step["mask"].any()]
        best = max(allowed, key=lambda action: (online if double else target)(step["after"])[action])
        total += discount * target(step["after"])[best].item()
    return online(steps[row]["before"])[steps[row]["action"]] - total


@ENGINES
@settings(max_examples=25)
@given(
    st.fixed_dictionaries({name: st.booleans() for name in ("double_q", "dueling", "action_masks")}),
    st.sampled_from(["huber", "squared"]),
    st.sampled_from([1, 3]),
    st.sampled_from([None, 0.5]),
    st.sampled_from([{}, {"max_grad_norm": 0.05}, {"max_grad_value": 0.01}]),
    st.booleans(),
)
def test_targets_losses_and_updates_match_a_reference(kind, switches, loss, n_steps, clip, bound, prioritized):
    norm = {"max_grad_norm": bound["max_grad_norm"]} if "max_grad_norm" in bound else {}
    model, rng = make_model(kind, {**switches, "loss": loss, **bound}, **norm), np.random.default_rng(0)
    buffer = model.replay_buffer = ExtendedReplayBuffer(
        100, model.observation_space, model.action_space, "cpu", n_steps=n_steps, gamma=GAMMA, clip_reward=clip,
        masks=switches["action_masks"], prioritized={} if prioritized else None,
    )  # fmt: skip
    steps = []
    for _ in range(ROWS):
        before, after = rng.normal(size=(2, 3)).astype(np.float32)
        end, mask = rng.choice(["", "", "", "terminal", "time limit"]), rng.random(ACTIONS) < 0.4
        action, reward = rng.integers(ACTIONS), 2 * rng.normal()
        steps.append({"before": before, "after": after, "action": action, "reward": reward, "end": end, "mask": mask})
        buffer.add(
            before,
            after,
            action,
            reward,
            bool(end),
            [{"TimeLimit.truncated": end == "time limit", "action_mask": mask}],
        )
    for part in model.q_net_target.parameters():
        part.data += 0.3 * torch.randn_like(part)
    online, target = Reference(model.q_net, switches["dueling"]), Reference(model.q_net_target, False)
    optimizer, priorities = torch.optim.Adam(online.parameters(), RATE, eps=1e-3), np.ones(ROWS)

    losses = []
    np.random.seed(1)
    for _ in range(3):
        if prioritized:
            shares = (np.arange(BATCH) + np.random.random_sample(BATCH)) / BATCH
            rows = np.searchsorted(priorities.cumsum(), shares * priorities.sum(), side="right")
        else:
            rows = np.random.randint(0, ROWS, BATCH)
        importance = (ROWS * priorities[rows] / priorities.sum()) ** -0.4
        arguments = (online, target, n_steps, clip or np.inf, switches["double_q"], switches["action_masks"])
        errors = torch.stack([reference_error(steps, row, *arguments) for row in rows])
        each = errors**2 if loss == "squared" else torch.where(errors.abs() < 1, errors**2 / 2, errors.abs() - 0.5)
        losses.append((each * torch.tensor(importance / importance.max())).mean())
        optimizer.zero_grad()
        losses[-1].backward()
        if "max_grad_value" in bound:
            torch.nn.utils.clip_grad_value_(online.parameters(), bound["max_grad_value"])
        else:
            torch.nn.utils.clip_grad_norm_(online.parameters(), bound.get("max_grad_norm", 10))
        optimizer.step()
        if prioritized:
            priorities[rows] = (errors.abs().detach().numpy() + 1e-6) ** 0.6

    np.random.seed(1)
    model.train(3, BATCH)
    assert model.logger.name_to_value["train/loss"] == pytest.approx(torch.stack(losses).mean().item(), rel=1e-4)
    for step in steps:
        torch.testing.assert_close(
            model.q_net(torch.tensor(step["before"][None]))[0], online(step["before"]), rtol=1e-4, atol=1e-4
        )


@ENGINES
@pytest.mark.parametrize("tau", [1.0, 0.25])
def test_hard_and_soft_target_updates(kind, tau):
    model = make_model(kind, {}, tau=tau, target_update_interval=2)
    online, target = (network.q_net[0].bias.data for network in (model.q_net, model.q_net_target))
    online.fill_(1), target.fill_(-1)
    seen = []
    for _ in range(2):
        model._on_step()
        seen.append(model.q_net_target.q_net[0].bias[0].item())
    assert seen == [-1, tau - (1 - tau)]


@ENGINES
def test_exploring_follows_the_softmax_or_is_uniform_over_valid_actions(kind):
    observations, masks = np.ones((20_000, 3), np.float32), np.tile([True, False, True, True], (20_000, 1))
    model = make_model(kind, {"exploration": "softmax", "temperature": 0.2})
    odds = masks[0] * np.exp(model.q_net(torch.ones(1, 3))[0].detach().numpy() / 0.2)
    shares = np.bincount(model.predict(observations, action_masks=masks)[0]) / len(masks)
    np.testing.assert_allclose(shares, odds / odds.sum(), atol=0.012)
    for best in range(ACTIONS):
        assert model.predict(observations[0], deterministic=True, action_masks=np.eye(ACTIONS)[best])[0] == best
    model = make_model(kind, {})
    model.exploration_rate = 1.0
    shares = np.bincount(model.predict(observations, action_masks=masks)[0]) / len(masks)
    np.testing.assert_allclose(shares, masks[0] / 3, atol=0.012)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("linear", [0.52, 0.04, 0.04]),
        ("Exponential", [0.2, 0.04, 0.04]),
        ("'[[0, 1], [20, 0.5], [1e2, 0.1]]'", [0.44, 0.28, 0.12]),
        ("'{32: 0.5, 64: 0}'", [0.5, 0, 0]),
    ],
)
def test_epsilon_schedules(zoo, setting, expected):
    flags = f"exploration:{setting} exploration_fraction:0.5 --env-kwargs length:32 --log-interval 1"
    run = zoo.train(f"--algo dqn --env {TOYS}:Walk {QUICK_REPLAY} exploration_final_eps:0.04 {flags}")
    assert logged_metrics(RunDir(run))["rollout/exploration_rate"].values[:3] == pytest.approx(expected)


@pytest.mark.parametrize(("algo", "engine"), [("dqn", "compiled"), ("dqn", "sb3"), ("qrdqn", "compiled")])
def test_masks_are_found_and_honoured_in_training_and_play(zoo, algo, engine):
    # The env raises on an invalid action.
    run = zoo.train(f"--algo {algo} --env {TOYS}:Masked {QUICK_REPLAY} exploration_final_eps:0.5 --engine {engine}")
    assert record(run)["config"]["hyperparams"]["action_masks"] is True
    assert zoo.json(f"evaluate {run} --stochastic")["mean_return"] == 10


def test_the_mask_stored_at_a_time_limit_is_that_of_the_last_state(zoo):
    from rl_zoo.core.state.safe_pickle import read_attributes

    line = f"--algo dqn --env {TOYS}:Masked {QUICK_REPLAY} --env-kwargs max_episode_steps:4 --save-replay-buffer"
    masks = read_attributes(zoo.train(line) / "replay_buffer.pkl")["next_masks"]
    assert masks[:8, 0].argmax(axis=1).tolist() == [1, 2, 0, 1] * 2


def test_masks_can_be_switched_off_and_are_exported(zoo):
    line = f"--algo dqn --env Taxi-v4 {QUICK_REPLAY}"
    assert "action_masks is on" not in zoo(f"train {line} action_masks:no --dry-run").err
    import onnxruntime

    zoo(f"export {zoo.train(line)} -o agent.onnx")
    inputs = {"observation": np.arange(6), "action_mask": np.eye(6, dtype=bool)}
    assert onnxruntime.InferenceSession("agent.onnx").run(None, inputs)[0].tolist() == list(range(6))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-params doubleq:true", "Did you mean 'double_q'"),
        ("-params loss:hubert", "Did you mean 'huber'"),
        ("-params prioritized_replay.alfa:0.5", "Did you mean 'alpha'"),
        ("-params prioritized_replay.beta:40", "Did you mean 0.4"),
        ("-params prioritized_replay:0.6", "expected true or false"),
        ("-params exploration:piecewise", "[step, epsilon] points"),
        ("-params 'exploration:[[0, 1], [0.5, 0.1]]'", "whole number"),
        ("-params 'exploration:[[9, 1], [3, 0.1]]'", "must rise"),
        ("-params exploration:exponential exploration_final_eps:0", "never reaches 0"),
        ("-params temperature:2", "exploration: softmax"),
        ("-params clip_reward:-1", "must be above 0"),
        ("-params action_masks:true", "action_masks() method"),
        ("-params prioritized_replay:true optimize_memory_usage:true", "can't go with optimize_memory_usage"),
        ("--algo ppo -params dueling:true", "It is a setting of dqn"),
        ("--algo tqc --env Pendulum-v1 -params prioritized_replay:true", "dqn, qrdqn, ddpg, td3, sac"),
    ],
)
def test_bad_options_are_refused_before_the_run(zoo, tmp_path, flags, words):
    zoo.refuses(f"train --algo dqn {flags}", words)
    assert not (tmp_path / "logs").exists()


def test_all_options_together_learn(zoo):
    line = f"--algo dqn --env {TOYS}:Bandit {QUICK_REPLAY} train_freq:1 learning_rate:3e-3 gamma:0.5 -n 800"
    options = "double_q:true dueling:true prioritized_replay:true n_steps:2 loss:mse tau:0.1 target_update_interval:1"
    assert record(zoo.train(f"{line} -params {options}"))["evaluation"]["mean_return"] == 10
    assert record(zoo.train(f"{line} -params learning_rate:0"))["evaluation"]["mean_return"] < 9
