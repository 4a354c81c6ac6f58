"""A resume is exact, or says that it is not, wherever the user's code keeps its state."""

from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from tests.envs import odd_envs
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, record
from tests.resume_cases import fingerprint

ODD, HERE = "tests.envs.odd_envs", "tests.experiment.test_hidden_state"
CALLS = [0]


def as_in_a_new_process():
    odd_envs.GENERATOR, odd_envs.OnItsClass.episodes = np.random.default_rng(0), 0
    CALLS[0] = 0


def stop_and_resume(zoo, flags):
    """Returns whether the run ends as one never stopped, and why it says that it is not exact."""
    flags += " --save-freq 32 --eval-freq 64"
    as_in_a_new_process()
    whole = zoo.train(f"{flags} -f whole")
    as_in_a_new_process()
    zoo.crash(f"train {flags}", at_step=110)
    as_in_a_new_process()
    (run,) = Path("logs").glob("*/*")
    zoo(f"train --resume {run}")
    (resume,) = record(run)["resumes"]
    assert resume["steps"] == 96
    return fingerprint(run) == fingerprint(whole), "; ".join(resume["inexact"])


@pytest.mark.parametrize(
    "env", ["OnItsClass", "InItsModule", "SharesAGenerator", "InTheGlobalGenerators", "InAWindow", "InAQueue"]
)
def test_state_that_can_be_saved_is(zoo, env):
    assert stop_and_resume(zoo, f"--env {ODD}:{env} {QUICK}") == (True, "")


@pytest.mark.parametrize(
    ("env", "words"),
    [("InAFile", "the position of InAFile.file"), ("InAClosure", "InAClosure has"), ("InEntropy", "InEntropy has")],
)
def test_state_that_cannot_be_saved_is_named(zoo, env, words):
    Path("prices.txt").write_text("1\n" * 8 + "".join(f"{price}\n" for price in range(99)))
    is_same, reasons = stop_and_resume(zoo, f"--env {ODD}:{env} {QUICK}")
    assert not is_same
    assert words in reasons


def test_a_changed_space_is_refused(zoo):
    source = "from tests.toys import Walk\nclass Grown(Walk):\n    def __init__(self): super().__init__(size={})\n"
    Path("grown.py").write_text(source.format(3))
    zoo.crash(f"train --env grown.py:Grown {QUICK} --save-freq 32", at_step=80)
    Path("grown.py").write_text(source.format(4))
    said = zoo.refuses("train --resume logs/ppo/Grown_1", "Box(3,)", "Box(4,)").err
    assert "can go on" not in said


class Idle(BaseCallback):
    def _on_step(self):
        return True


class WarmStart(Idle):
    def _on_training_start(self):
        for parameter in self.model.policy.parameters():
            parameter.data.mul_(0.5).add_(0.01)


class Curriculum(BaseCallback):
    def _on_training_start(self):
        self.env = self.training_env.envs[0].unwrapped
        self.env.reward = 0.0
        self.model._last_obs = self.training_env.reset()
        self.model.ent_coef = 0.1

    def _on_step(self):
        self.env.reward += 0.1
        self.model.ent_coef *= 0.99
        return True


class Prefills(Idle):
    def _on_training_start(self):
        one = np.ones((1, 3), np.float32)
        self.model.replay_buffer.add(one, one, np.array([1]), np.ones(1), np.zeros(1), [{}])


class FreezesLater(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 40:
            self.model.policy.action_net.requires_grad_(False)
        return True


class AddsAGroupLater(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 40:
            self.scale = torch.nn.Parameter(torch.ones(1))
            self.model.policy.optimizer.add_param_group({"params": [self.scale]})
        if self.num_timesteps >= 40:
            self.scale.grad = torch.ones(1)
            self.model.policy.optimizer.step() if self.num_timesteps > 64 else None
            self.logger.record("scale", self.scale.item())
        return True

    def _on_rollout_start(self):
        self.model.policy.optimizer.zero_grad()


class ReplacesLater(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 40:
            self.model.policy.action_net.bias = torch.nn.Parameter(torch.ones(3))
        return True


class Schedules(Idle):
    def _on_training_start(self):
        self.optimizer = self.model.policy.optimizer

    def _on_rollout_end(self):
        self.optimizer.param_groups[0]["eps"] *= 10


class CountsInItsModule(BaseCallback):
    def _on_step(self):
        CALLS[0] += 1
        self.logger.record("calls", CALLS[0])
        return True


class HooksLater(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 40:
            self.model.policy.action_net.register_forward_hook(lambda module, inputs, output: 2 * output)
        return True


@pytest.mark.parametrize(
    ("callback", "flags"),
    [
        ("WarmStart", f"{QUICK} --engine compiled"),
        ("WarmStart", f"{QUICK} --engine sb3"),
        ("Curriculum", QUICK),
        ("Prefills", f"--algo dqn {QUICK_REPLAY}"),
        ("FreezesLater", QUICK),
        ("AddsAGroupLater", QUICK),
        ("ReplacesLater", QUICK),
        ("Schedules", QUICK),
        ("CountsInItsModule", QUICK),
    ],
)
def test_what_a_callback_did_is_neither_lost_nor_done_twice(zoo, callback, flags):
    assert stop_and_resume(zoo, f"--env {TOYS}:Walk {flags} -params callback:{HERE}.{callback}") == (True, "")


def test_a_hook_added_on_the_way_is_named(zoo):
    is_same, reasons = stop_and_resume(zoo, f"{QUICK} callback:{HERE}.HooksLater")
    assert not is_same
    assert "hook" in reasons


def test_gsde_noise_goes_on_for_an_addon_that_lets_the_agent_act(zoo):
    flags = f"--env Pendulum-v1 {QUICK} use_sde:true addons:[adversary] --engine sb3 --max-episode-steps 20"
    assert stop_and_resume(zoo, flags) == (True, "")
