"""A user's own loss, in a script and on the command line."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from tests.algos import losses
from tests.algos.engines import assert_compiled, started
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, record

FILE = Path(losses.__file__)
NETWORK = {"net_arch": [8], "optimizer_kwargs": {"eps": 1e-2}}
OFF = {"learning_starts": 8, "batch_size": 8, "learning_rate": 0.01, "seed": 0, "device": "cpu"}


def make(kind, is_compiled=True, **options):
    is_on_policy = issubclass(kind, stable_baselines3.PPO)
    settings = {"n_steps": 16, "batch_size": 8, "seed": 0, "device": "cpu"} if is_on_policy else OFF
    env = "Pendulum-v1" if issubclass(kind, stable_baselines3.SAC) else "CartPole-v1"
    model = kind("MlpPolicy", env, policy_kwargs=dict(NETWORK), **settings | options)
    model.set_logger(Logger(None, []))
    return started(model, is_compiled) if hasattr(model, "start_engine") else model


class Anneal(BaseCallback):
    def _on_step(self):
        self.model.weight = 50 / self.num_timesteps
        return True


def test_the_papers_example_is_stock_sac_with_one_more_term():
    """The reference adds the term's gradient to that of SB3's own loss, just before the actor's step."""

    def reference():
        model, batches = make(stable_baselines3.SAC), []
        sample = model.replay_buffer.sample
        model.replay_buffer.sample = lambda *args, **kwargs: batches.append(sample(*args, **kwargs)) or batches[-1]

        def add_term(*_):
            with torch.enable_grad():
                now, then = (model.actor(x, True) for x in (batches[-1].observations, batches[-1].next_observations))
                (model.weight * (then - now).square().mean()).backward()

        model.actor.optimizer.register_step_pre_hook(add_term)
        return model.learn(40, Anneal())

    ours = make(losses.Smooth).learn(40, Anneal())
    assert_compiled(ours)
    torch.testing.assert_close(ours.policy.state_dict(), reference().policy.state_dict(), rtol=1e-3, atol=1e-4)
    plain = make(stable_baselines3.SAC).learn(40)
    assert (ours.actor.mu.weight - plain.actor.mu.weight).abs().max() > 1e-3


@pytest.mark.parametrize("kind", [losses.Smooth, losses.Fading, losses.Cautious])
def test_it_learns_the_same_on_both_engines(kind):
    compiled, on_torch = (make(kind, is_compiled).learn(60) for is_compiled in (True, False))
    assert_compiled(compiled)
    torch.testing.assert_close(compiled.policy.state_dict(), on_torch.policy.state_dict(), rtol=1e-3, atol=1e-4)


def test_an_added_head_is_trained_logged_and_saved():
    compiled, on_torch = (make(losses.Predicting, flag, clip_range=lambda left: left) for flag in (True, False))
    first = compiled.head.weight.detach().clone()
    _, callback = on_torch._setup_learn(100)
    for progress in (1.0, 0.5, 0.25):
        on_torch.collect_rollouts(on_torch.env, callback, on_torch.rollout_buffer, 16)
        compiled.rollout_buffer = on_torch.rollout_buffer
        for model in (compiled, on_torch):
            np.random.seed(0)
            model._current_progress_remaining = progress
            model.train()
    assert_compiled(compiled)
    assert not torch.equal(compiled.head.weight, first)
    torch.testing.assert_close(compiled.head.state_dict(), on_torch.head.state_dict(), rtol=1e-4, atol=1e-5)
    assert dict(compiled.logger.name_to_value) == pytest.approx(dict(on_torch.logger.name_to_value), rel=1e-3, abs=1e-5)
    compiled.save(saved := io.BytesIO())
    assert torch.equal(losses.Predicting.load(saved).head.weight, compiled.head.weight)
    assert type(stable_baselines3.PPO.load(saved)) is stable_baselines3.PPO


@pytest.mark.parametrize(
    "flags",
    [
        f"Predicting --env CartPole-v1 {QUICK}",
        f"Fading --env Pendulum-v1 {QUICK_REPLAY} learning_starts:16 train_freq:2 policy_kwargs.net_arch:[8]",
    ],
    ids=lambda flags: flags.split()[0],
)
def test_it_resumes_exactly(zoo, flags):
    line = f"--engine compiled --save-freq 64 --algo {FILE}:{flags}"
    whole, _ = assert_resumes_exactly(zoo, line, crash_at=100, resume_from=64)
    if flags.startswith("Predicting"):
        assert float(list(csv.DictReader((whole / "progress.csv").open()))[-1]["train/head_error"]) > 0


@pytest.mark.parametrize("engine", ["auto", "sb3"])
def test_a_subclass_of_our_dqn_takes_its_options(zoo, engine):
    run = zoo.train(f"--algo {FILE}:Cautious --engine {engine} {QUICK_REPLAY} dueling:true prioritized_replay:true")
    assert record(run)["setup"]["engine"] == engine.replace("auto", "compiled")
    assert zoo.json(f"evaluate {run} --episodes 1")["mean_return"] > 0


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("Branching", "if loss > 1", "needs a tensor's value in Python"),
        ("Waving --env Pendulum-v1", "math.cos", "needs _current_progress_remaining as a plain number"),
    ],
)
def test_a_line_names_the_code_that_torch_must_run(zoo, name, code, words):
    line = next(k for k, text in enumerate(FILE.read_text().splitlines(), 1) if code in text)
    flags = f"train --algo {FILE}:{name} {QUICK if name == 'Branching' else QUICK_REPLAY}"
    assert zoo(flags).err.count(f"but torch updates, because losses.py, line {line}, {words}") == 1
    zoo.refuses(f"{flags} --engine compiled", f"line {line}")


def test_mistakes(zoo):
    with pytest.raises(TypeError, match=r"Unreduced.loss must return a tensor of one number.*\(8, 2\)"):
        make(losses.Unreduced).learn(20)
    assert "a subclass of the class in rl_zoo.sb3" in zoo(f"train --algo {FILE}:OnStock --dry-run").err
