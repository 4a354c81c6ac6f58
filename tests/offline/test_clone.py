"""`rl-zoo clone`: the learners' maths, and the runs that they leave."""

import csv
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

from rl_zoo import sb3 as ours
from rl_zoo.datasets.agreement import agreement
from rl_zoo.datasets.opening import open_dataset
from rl_zoo.datasets.settings import OfflineSettings, split_episodes
from rl_zoo.datasets.transitions import DatasetRows
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.offline import cql as conservative
from rl_zoo.offline import manager as offline
from rl_zoo.offline.cql import ContinuousCQL, DiscreteCQL
from tests.datasets.toy_play import HERE, Switches, best, record_scripted
from tests.helpers import QUICK, TOYS, record, weights

SMALL = "-params policy_kwargs.net_arch:[32,32]"


def logged(metric, run):
    with open(Path(run) / "progress.csv") as file:
        return [float(row[metric]) for row in csv.DictReader(file) if row[metric]]


def test_a_clone_sees_stacked_pictures(zoo):
    record_scripted("data", f"{HERE}:Beacon", 30, best, frame_stack=2, env_kwargs={"late": True})
    flags = "--seed 0 --max-updates 40 --batch-size 32 --num-threads 1"
    result = zoo.json(f"clone data {flags}")
    assert (result["test"]["accuracy"], result["evaluation"]["mean_return"]) == (1, 10)
    (matrix,) = result["test"]["confusion"]
    assert np.trace(matrix["counts"]) == result["test"]["steps"] == 30
    # The answer is in the earlier frame alone.
    assert zoo.json(f"clone data {flags} -params frame_stack:1")["test"]["accuracy"] < 0.7


def test_a_continuous_clone_is_an_ordinary_run(zoo):
    record_scripted("data", f"{HERE}:Aim", 100, best, normalize=True)
    result = zoo.json("clone data --seed 0 --epochs 2 --learning-rate 0.01 -f clones")
    run = Path(result["run"])
    assert result["test"]["mean_absolute_error"] < 0.1
    assert zoo.json(f"evaluate {run}")["mean_return"] > -0.1
    assert sb3.PPO.load(run / "Aim.zip").policy.log_std.exp().item() == pytest.approx(0.5)

    dataset = open_dataset("data")
    trained_on = [next(dataset.read(index)).observations[0] for index in split_episodes(100, (80, 10, 10), 0).train]
    mean = Archive(run / "Aim.zip").statistics("Aim")["obs.mean"]
    assert mean == pytest.approx(np.mean(trained_on), abs=0.01)

    zoo(f"enjoy {run} --episodes 1")
    zoo(f"export {run} -o policy.onnx")
    tuned = zoo.train(f"-i {run} {QUICK} learning_rate:0 --engine sb3 -f clones")
    assert torch.equal(weights(tuned / "Aim.zip"), weights(run / "Aim.zip"))
    zoo("report clones -o report")
    assert "ppo bc data" in next(Path("report").glob("*.html")).read_text()
    zoo.refuses(f"train --resume {run} -n 1e7", "learnt from a dataset", "-i")


@pytest.mark.parametrize("binary", [False, True])
def test_actions_with_parts_have_a_matrix_each(zoo, binary):
    record_scripted("data", f"{HERE}:Switches", 10, best, env_kwargs={"binary": binary})
    said = zoo("clone data --seed 0 --max-updates 60 --learning-rate 0.01 --algo a2c").out
    assert "accuracy 100.0%" in said and "part 1 of the action" in said


def test_agreement_by_counting():
    pairs = [(np.array([[0, 1], [1, 2]]), np.array([[0, 1], [1, 0]])), (np.array([[1, 2]]), np.array([[0, 2]]))]
    assert agreement(pairs, Switches().action_space) == {
        "steps": 3,
        "accuracy": 1 / 3,
        "confusion": [
            {"actions": [0, 1], "counts": [[1, 0], [1, 1]]},
            {"actions": [0, 1, 2], "counts": [[0, 0, 0], [0, 1, 0], [1, 0, 1]]},
        ],
    }


def test_early_stopping_keeps_the_best_epoch(zoo, monkeypatch):
    monkeypatch.setattr(offline, "MIN_EPOCH_UPDATES", 5)
    # Random actions can only be learnt by heart.
    record_scripted("data", f"{TOYS}:Walk", 10, env_kwargs={"size": 30})
    result = zoo.json("clone data --seed 0 --patience 3 --eval-freq 10")
    run, losses = Path(result["run"]), logged("dev/loss", result["run"])
    assert result["kept_epoch"] == np.argmin(losses) + 1 < len(losses) <= result["kept_epoch"] + 3
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == [*range(10, 5 * len(losses), 10), 5 * len(losses)]
    shorter = Path(zoo.json(f"clone data --seed 0 --epochs {result['kept_epoch']}")["run"])
    assert torch.equal(weights(run / "Walk.zip"), weights(shorter / "Walk.zip"))


def test_early_stopping_ends_once_the_data_is_learnt(zoo, monkeypatch):
    monkeypatch.setattr(offline, "MIN_EPOCH_UPDATES", 10)
    record_scripted("data", f"{HERE}:Switches", 10, best)
    losses = logged("dev/loss", zoo.json("clone data --seed 0 --patience 2 --learning-rate 0.01")["run"])
    assert len(losses) < 20 and losses[-1] < min(0.99 * losses[-2], 1e-3)


def test_the_clone_of_a_masked_agent_keeps_to_the_masks(zoo):
    zoo.train(f"--algo maskable_ppo --env {TOYS}:Masked {QUICK}")
    zoo("collect -o data")
    # With one action allowed at each step, the masks alone give the answer, and leave nothing to lower.
    for method, algo in (("bc", "maskable_ppo"), ("cql", "dqn")):
        result = zoo.json(f"clone data --max-updates 1 --method {method}")
        assert algo in result["run"] and result["test"]["accuracy"] == 1
    assert logged("train/penalty", result["run"]) == [0]
    run = zoo.train(
        f"--algo dqn --env {TOYS}:Masked --save-replay-buffer -n 1 -params addons:[{{prefill:{{data:data}}}}]"
    )
    masks = pickle.loads((run / "replay_buffer.pkl").read_bytes()).next_masks
    np.testing.assert_array_equal(masks[:9, 0], np.eye(3)[np.arange(1, 10) % 3])


def test_q_learning_finds_the_true_values_in_random_play(zoo):
    record_scripted("data", f"{HERE}:Chain", 80)
    flags = f"--method cql --seed 0 --epochs 3 --learning-rate 0.003 {SMALL} gamma:0.9"
    result = zoo.json(f"clone data --penalty 0 {flags}")
    values = sb3.DQN.load(f"{result['run']}/Chain.zip").q_net(torch.arange(3)).detach()
    np.testing.assert_allclose(values, [[0.1, 0.81], [0.1, 0.9], [0.1, 1]], atol=0.03)
    assert result["evaluation"]["mean_return"] == 1 > 3 * result["mean_return"]
    zoo(f"export {result['run']} -o policy.onnx")
    zoo.train(f"-i {result['run']} -n 120 --eval-episodes 1")


def test_the_penalty_lowers_actions_that_the_data_lacks(zoo):
    # Every recorded reward is negative, so an untried action would look best.
    wrapper = [{f"{TOYS}:ScaleReward": {"factor": -10}}]
    record_scripted("data", f"{HERE}:Chain", 5, lambda _: np.array([0]), env_wrapper=wrapper)
    flags = f"--method cql --seed 0 --epochs 1 --learning-rate 0.01 {SMALL}"
    assert [zoo.json(f"clone data --penalty {weight} {flags}")["test"]["accuracy"] for weight in (0, 1)] == [0, 1]


def test_continuous_q_learning_beats_its_random_data(zoo):
    record_scripted("data", f"{HERE}:Aim", 400, normalize={"norm_reward": False})
    flags = (
        "--method cql --seed 0 --penalty 0.1 --max-updates 200 --batch-size 64 --learning-rate 0.01 --eval-episodes 20"
    )
    result = zoo.json(f"clone data {flags} {SMALL}")
    # The middle of the range, which is what cloning would learn, scores -1.5.
    assert result["evaluation"]["mean_return"] > -0.7 and result["mean_return"] < -2
    zoo.train(f"-i {result['run']} -n 104 --eval-episodes 1")


@pytest.mark.parametrize("flags", ["--method bc", "--method cql"])
def test_dict_observations_and_state_dependent_noise(zoo, flags):
    record_scripted("data", f"{TOYS}:Camera", 3)
    result = zoo.json(f"clone data --max-updates 2 --eval-episodes 1 {flags} {SMALL} use_sde:true")
    assert 0 < result["test"]["mean_absolute_error"] < 1


def random_batch(model, size=6):
    random = np.random.default_rng(0)
    before, after = random.normal(size=(2, size, *model.observation_space.shape)).astype(np.float32)
    model.action_space.seed(0)
    actions = np.array([model.action_space.sample() for _ in range(size)])
    return DatasetRows(before, actions, random.normal(size=size).astype(np.float32), after, np.arange(size) % 2 == 0)


@torch.no_grad()
def test_discrete_losses_step_by_step():
    model = ours.DQN("MlpPolicy", "Acrobot-v1", buffer_size=1, gamma=0.9, seed=0)
    for parameter in model.q_net_target.parameters():
        parameter.normal_(0, 0.3)
    batch, errors, gaps = random_batch(model), [], []
    for before, action, reward, after, is_terminal in zip(*batch[:5], strict=True):
        values, chooser = model.q_net(torch.tensor(np.array([before, after]))).tolist()
        later = model.q_net_target(torch.tensor(after[None]))[0, np.argmax(chooser)].item()
        error = abs(values[action] - reward - (0 if is_terminal else 0.9 * later))
        errors.append(error**2 / 2 if error < 1 else error - 0.5)
        gaps.append(math.log(sum(map(math.exp, values))) - values[action])
    loss, penalty, _ = DiscreteCQL(model, OfflineSettings()).losses(batch)
    assert (loss.item(), penalty.item()) == pytest.approx((np.mean(errors), np.mean(gaps)), rel=1e-5)


@torch.no_grad()
def test_the_continuous_penalty_is_the_integral_over_actions(monkeypatch):
    monkeypatch.setattr(conservative, "DRAWS", 1000)
    model = ours.SAC("MlpPolicy", "Pendulum-v1", buffer_size=1, seed=0, policy_kwargs={"net_arch": [16]})
    for parameter in model.critic.parameters():
        parameter.normal_(0, 0.5)
    batch, grid, gaps = random_batch(model), torch.linspace(-1, 1, 501)[:, None], []
    for observation, action in zip(torch.tensor(batch.observations), torch.tensor(batch.actions) / 2, strict=True):
        everywhere = model.critic(observation.expand(501, -1), grid)
        for values, taken in zip(everywhere, model.critic(observation[None], action[None]), strict=True):
            gaps.append(torch.trapezoid(values[:, 0].exp(), grid[:, 0]).log().item() - taken.item())
    assert ContinuousCQL(model, OfflineSettings()).losses(batch)[1].item() == pytest.approx(np.mean(gaps), abs=0.02)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo dqn", "use --method cql"),
        ("--method cql --algo sac", "trains dqn"),
        ("--penalty 2", "--method cql"),
        ("--method cql --patience 2", "--method bc"),
        ("--split 50/0/50 --patience 2", "dev split"),
        ("--split 10/45/45", "too few"),
        ("-params learning_rate:0.1", "--learning-rate"),
        ("-params gamma:0.9", "no use for 'gamma'"),
        ("--env Acrobot-v1", "spaces don't match"),
    ],
)
def test_refusals_leave_no_folder(zoo, flags, words):
    record_scripted("data", "CartPole-v1", 4)
    zoo.refuses(f"clone data {flags}", words)
    assert not Path("logs").exists()


def test_one_episode_with_no_split_and_a_rate_that_diverges(zoo):
    record_scripted("data", "CartPole-v1", 1)
    assert "test" not in zoo.json("clone data --split 100/0/0 --max-updates 1 --eval-freq -1")
    zoo.refuses("clone data --split 100/0/0 --learning-rate 1e38", "diverged", "--learning-rate")
    assert record("logs/ppo/CartPole-v1_2")["status"] == "failed"
