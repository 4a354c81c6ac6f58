"""A user's own algorithm, wherever a built-in name works."""

import csv
import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3 import PPO

import rl_zoo
from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.experiment.loading.archive import Archive
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, assert_resumes_exactly, record, wait_for, weights
from tests.resume_cases import fingerprint

SOURCE = '''
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy


class ShrinkPPO(PPO):
    """Shrinks the weights after each update, by a factor that depends on how many there have been."""

    def __init__(self, *args, shrink: float = 0.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.shrink, self.n_shrinks = shrink, 0

    def train(self):
        super().train()
        self.n_shrinks += 1
        with torch.no_grad():
            for parameter in self.policy.parameters():
                parameter.mul_(1 - self.shrink / self.n_shrinks)
        self.logger.record("train/n_shrinks", self.n_shrinks)


class TaggedPPO(PPO):
    def __init__(self, *args, tag="none", **kwargs):
        super().__init__(*args, **kwargs)
        self.tag = tag


class PredictingSAC(SAC):
    """Trains a second network, with an optimiser of its own."""

    def _setup_model(self):
        super()._setup_model()
        self.predictor = torch.nn.Linear(3, 3)
        self.predictor_optimizer = torch.optim.Adam(self.predictor.parameters(), 0.1)

    def train(self, gradient_steps, batch_size=64):
        batch = self.replay_buffer.sample(batch_size)
        loss = (self.predictor(batch.observations) - batch.next_observations).square().mean()
        self.predictor_optimizer.zero_grad()
        loss.backward()
        self.predictor_optimizer.step()
        self.gamma = 0.9 / (1 + loss.item())
        super().train(gradient_steps, batch_size)


class LossDQN(DQN):
    """Its arguments have the names of some of the harness's settings."""

    def __init__(self, *args, temperature=1.0, loss="mine", **kwargs):
        super().__init__(*args, **kwargs)
        self.temperature, self.loss = temperature, loss


class Reinforce(OnPolicyAlgorithm):
    policy_aliases = {"MlpPolicy": ActorCriticPolicy}

    def __init__(self, policy, env, learning_rate=1e-2, n_steps=64, _init_setup_model=True, **kwargs):
        super().__init__(policy, env, learning_rate, n_steps, 0.99, 1.0, 0.0, 0.0, 0.5, False, -1, **kwargs)
        if _init_setup_model:
            self._setup_model()

    def train(self):
        for batch in self.rollout_buffer.get(None):
            _, log_probs, _ = self.policy.evaluate_actions(batch.observations, batch.actions.long().flatten())
            self.policy.optimizer.zero_grad()
            (-(log_probs * batch.returns).mean()).backward()
            self.policy.optimizer.step()
        self._n_updates += 1


class NoAlgorithm:
    pass
'''
SHRINK = "--algo my_algos.py:ShrinkPPO"


@pytest.fixture(autouse=True)
def my_algos(zoo):
    Path("my_algos.py").write_text(SOURCE)


def test_a_subclass_is_killed_and_resumes_exactly(zoo):
    line = f"train {SHRINK} --env {TOYS}:Walk --env-kwargs delay:0.002 {QUICK} shrink:0.1 -n 1024 --resume-interval 0.1"
    stopped = Path("logs/ShrinkPPO/Walk_1")
    process = zoo.start(line)
    wait_for(lambda: record(stopped).get("resume_steps", 0) > 64)
    os.kill(process.pid, signal.SIGKILL)
    assert process.wait(60) == -signal.SIGKILL
    assert "not exact" not in zoo(f"train --resume {stopped}").err
    assert 64 < record(stopped)["resumes"][0]["steps"] < 1024
    assert fingerprint(stopped) == fingerprint(zoo.train(line.removeprefix("train ")))


def test_it_has_its_base_classs_settings_and_its_own_update(zoo):
    plain = zoo.train(f"--env CartPole-v1 {QUICK}")
    assert "CartPole-v1 is compiled" in zoo(f"train {SHRINK} --env CartPole-v1 {QUICK}").err
    same, shrunk = Path("logs/ShrinkPPO/CartPole-v1_1"), zoo.train(f"{SHRINK} --env CartPole-v1 {QUICK} shrink:0.5")
    assert record(same)["config"]["hyperparams"] == record(plain)["config"]["hyperparams"]
    assert torch.equal(weights(same / "CartPole-v1.zip"), weights(plain / "CartPole-v1.zip"))
    assert weights(shrunk / "CartPole-v1.zip").norm() < weights(plain / "CartPole-v1.zip").norm() / 2
    assert list(csv.DictReader((shrunk / "progress.csv").open()))[-1]["train/n_shrinks"] == "4"
    assert PPO.load(shrunk / "CartPole-v1.zip").shrink == 0.5


def test_a_subclass_that_leaves_the_update_alone_is_compiled(zoo):
    plain = zoo.train(f"--env CartPole-v1 {QUICK}")
    tagged = zoo.train(f"--algo my_algos.TaggedPPO --env CartPole-v1 {QUICK} tag:first")
    assert record(tagged)["setup"]["engine"] == "compiled"
    assert torch.equal(weights(tagged / "CartPole-v1.zip"), weights(plain / "CartPole-v1.zip"))
    model = rl_zoo.load(tagged).model
    assert (type(model).__name__, model.tag) == ("TaggedPPO", "first")


def test_it_stands_beside_its_base_class_in_a_sweeps_report(zoo):
    line = f"sweep --algo ppo my_algos.py:ShrinkPPO --env CartPole-v1 --seeds 0-1 {QUICK.replace('--seed 0', '')}"
    zoo(line)
    assert "4 already finished" in zoo(line).err
    zoo("report logs -o report")
    rows = list(csv.DictReader(next(Path("report").glob("*.csv")).open()))
    assert {"ppo", "ShrinkPPO"} <= {value for row in rows for value in row.values()}


def test_it_is_played_scored_exported_and_fine_tuned(zoo):
    run = zoo.train(f"{SHRINK} --env CartPole-v1 {QUICK} shrink:0.1")
    for algo in (SHRINK, "--algo ShrinkPPO"):
        zoo(f"enjoy {algo} --env CartPole-v1 --no-render -n 20")
    assert zoo.json(f"evaluate {SHRINK} --episodes 2") == zoo.json(f"evaluate {run} --episodes 2")
    zoo(f"export {run} -o agent.onnx")
    observations = np.random.default_rng(0).normal(size=(32, 4)).astype(np.float32)
    session = onnxruntime.InferenceSession("agent.onnx")
    exported = session.run(None, {session.get_inputs()[0].name: observations})[0]
    assert exported.tolist() == rl_zoo.load(run).model.predict(observations, deterministic=True)[0].tolist()
    child = record(zoo.train(f"-i {run}/CartPole-v1.zip -n 32"))["config"]
    assert (child["algo"], child["hyperparams"]["shrink"]) == ("ShrinkPPO", 0.1)


def test_its_own_argument_is_searched(zoo):
    Path("space.yml").write_text("shrink: {low: 0.1, high: 0.2}\n")
    line = f"tune {SHRINK} --env CartPole-v1 {QUICK} --n-trials 3 --n-evaluations 1 --no-optim-plots"
    zoo(f"{line} --search-space space.yml -f own --n-finalists 0 --optimization-log-path own/trials")
    drawn = [record(path.parent)["config"]["hyperparams"].get("shrink") for path in Path("own").rglob("run.json")]
    assert len({value for value in drawn if value and 0.1 <= value <= 0.2}) >= 2
    zoo(f"{line} -f default --max-updates 1 --n-finalists 0 --optimization-log-path default/trials")
    drawn = [record(path.parent)["config"]["hyperparams"]["gamma"] for path in Path("default").rglob("run.json")]
    assert len(set(drawn)) > 1


COUNTING = """
from stable_baselines3 import {base}

class Counting({base}):
    calls = 0

    def {method}(self, *args, **kwargs):
        self.calls += 1
        return super().{method}(*args, **kwargs)
"""


@pytest.mark.parametrize(
    ("base", "env", "method"),
    [
        ("SAC", "Pendulum-v1", "train"),
        ("DQN", "CartPole-v1", "_store_transition"),
        ("DQN", "CartPole-v1", "_update_current_progress_remaining"),
    ],
)
def test_its_own_method_is_called_as_often_as_in_sb3(zoo, base, env, method):
    Path("counting.py").write_text(COUNTING.format(base=base, method=method))
    flags = (
        f"--algo counting.py:Counting --env {env} --eval-freq -1 {QUICK_REPLAY} train_freq:2 policy_kwargs.net_arch:[8]"
    )
    runs = [zoo.train(f"{flags} --engine {engine}") for engine in ("compiled", "sb3")]
    ours, theirs = (Archive(run / f"{env}.zip").data["calls"] for run in runs)
    assert ours == theirs >= 32


@pytest.mark.parametrize(
    "flags",
    [
        f"PredictingSAC --env Pendulum-v1 {QUICK_REPLAY} policy_kwargs.net_arch:[8] learning_starts:16",
        f"LossDQN --env CartPole-v1 {QUICK_REPLAY} policy_kwargs.net_arch:[8] learning_starts:16 temperature:2",
        "Reinforce --env CartPole-v1 -n 128 --seed 0 --eval-episodes 2 -params n_steps:16",
    ],
    ids=lambda flags: flags.split()[0],
)
def test_other_kinds_of_class_resume_exactly_and_play(zoo, flags):
    whole, _ = assert_resumes_exactly(zoo, f"--algo my_algos.py:{flags} --save-freq 64", crash_at=100, resume_from=64)
    assert zoo.json(f"evaluate {whole} --episodes 1")["mean_return"] != 0


def test_a_registered_name(zoo, monkeypatch):
    monkeypatch.setattr("rl_zoo.algos.table.ALGORITHMS", dict(ALGORITHMS))
    Path("script.py").write_text(
        "import rl_zoo\nfrom my_algos import ShrinkPPO\n"
        "rl_zoo.register_algorithm('shrink_ppo', ShrinkPPO)\n"
        "settings = {'shrink': 0.1, 'n_envs': 1, 'n_steps': 32, 'batch_size': 32}\n"
        "rl_zoo.train('shrink_ppo', 'CartPole-v1', n_timesteps=64, hyperparams=settings)\n"
    )
    process = zoo.spawn([sys.executable, "script.py"])
    assert process.wait(120) == 0, process.output()
    # This process has not registered it.
    run = Path("logs/shrink_ppo/CartPole-v1_1")
    zoo(f"train --resume {run} -n 128")
    assert record(run)["steps"] == 128
    assert rl_zoo.load(run).model.shrink == 0.1
    with pytest.raises(rl_zoo.ZooError, match="no built-in name"):
        rl_zoo.register_algorithm("PPO", PPO)


def test_an_edit_of_the_class_is_noticed(zoo):
    run = zoo.train(f"{SHRINK} --env CartPole-v1 {QUICK}")
    Path("my_algos.py").write_text(SOURCE.replace("1 - self.shrink", "1 + self.shrink"))
    assert "my_algos.py" in zoo(f"train --resume {run} -n 256").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("my_algos.py", "Name the algorithm in that file too"),
        ("my_algos.py:ShrinkPP", "ShrinkPPO"),
        ("my_algos.py:NoAlgorithm", "is not an SB3 algorithm"),
        ("other.py:ShrinkPPO", "other.py"),
        ("my_algos.py:ShrinkPPO -params shrnk:0.1", "Did you mean 'shrink'"),
        ("ppo -params shrink:0.1", "no setting 'shrink'"),
        ("my_algos.py:PredictingSAC", "Discrete"),
        ("my_algos.py:LossDQN -params loss:mse", "Rename that argument"),
        ("my_algos.py:PredictingSAC --env Pendulum-v1 -params prioritized_replay:true", "prioritized_replay"),
    ],
)
def test_mistakes(zoo, flags, words):
    zoo.refuses(f"train --algo {flags}", words)
    assert not Path("logs").exists()
