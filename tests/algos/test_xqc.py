"""XQC against a reference that is written from the paper's description, on bare tensors."""

import math

import numpy as np
import pytest
import torch
from stable_baselines3.common.logger import Logger

import rl_zoo
from rl_zoo.algos.xqc import XQC
from tests.algos.engines import assert_compiled, started
from tests.helpers import QUICK_REPLAY, record

PAPER = {"pi": [256] * 4, "qf": [512] * 4}
RATE, GAMMA, TAU, BATCH, EPSILON = 3e-4, 0.99, 0.005, 256, 1e-4
ATOMS = torch.linspace(-5, 5, 101)


def hidden(weights, prefix, x, is_training):
    def normalised(x, name):
        mean, variance = (weights[f"{name}.running_{part}"] for part in ("mean", "var"))
        if is_training:
            mean += 0.01 * (x.detach().mean(0) - mean)
            variance += 0.01 * (x.detach().var(0) - variance)
            mean, variance = x.mean(0), x.var(0, correction=0)
        return (x - mean) / (variance + 1e-3).sqrt() * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = normalised(x, f"{prefix}.0")
    for block in range(4):
        x = normalised(x @ weights[f"{prefix}.{1 + 3 * block}.weight"].T, f"{prefix}.{2 + 3 * block}").relu()
    return x


class Reference:
    def __init__(self, model):
        self.w = {name: part.clone() for name, part in model.policy.state_dict().items() if "num_batches" not in name}
        self.log_alpha = torch.tensor([math.log(0.01)], requires_grad=True)
        self.optimizers = {
            part: torch.optim.Adam([x.requires_grad_() for x in self.of(part).values()], RATE, eps=EPSILON)
            for part in ("actor.", "critic.")
        }
        self.alpha_optimizer = torch.optim.Adam([self.log_alpha], RATE)

    def of(self, part):
        return {name: x for name, x in self.w.items() if name.startswith(part) and "running" not in name}

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def act(self, observations, is_training):
        x = hidden(self.w, "actor.latent_pi", observations, is_training)
        mean, log_std = self.linear("actor.mu", x), self.linear("actor.log_std", x).clamp(-20, 2)
        noise = torch.randn(mean.shape)
        actions = (mean + log_std.exp() * noise).tanh()
        density = -noise.square() / 2 - log_std - math.log(2 * math.pi) / 2 - (1 - actions.square() + 1e-6).log()
        return actions, density.sum(1)

    def distributions(self, part, observations, actions, is_training):
        x, names = torch.cat([observations, actions], 1), (f"{part}.qf0", f"{part}.qf1")
        return torch.stack([self.linear(f"{n}.13", hidden(self.w, n, x, is_training)) for n in names]).log_softmax(2)

    def descend(self, part, loss):
        self.optimizers[part].zero_grad()
        loss.backward(inputs=list(self.of(part).values()))
        self.optimizers[part].step()
        for x in self.of(part).values():
            if x.ndim == 2:
                x.data /= x.data.norm(dim=1, keepdim=True)

    def update(self, batch, count):
        alpha = self.log_alpha.detach().exp()
        own_actions, own_log_prob = self.act(batch.observations, True) if count % 3 == 0 else (None, None)
        with torch.no_grad():
            actions, log_prob = self.act(batch.next_observations, False)
            both = torch.cat([batch.observations, batch.next_observations]), torch.cat([batch.actions, actions])
            ahead = self.distributions("critic_target", *both, True)[:, BATCH:].exp()
            lower = ahead[(ahead @ ATOMS).argmin(0), torch.arange(BATCH)]
            values = (batch.rewards + GAMMA * (1 - batch.dones) * (ATOMS - alpha * log_prob[:, None])).clamp(-5, 5)
            target = (lower[:, :, None] * (1 - (values[:, :, None] - ATOMS).abs() / 0.1).clamp(min=0)).sum(1)
        self.descend("critic.", -(target * self.distributions("critic", *both, True)[:, :BATCH]).sum() / BATCH)
        if count % 3 == 0:
            values = (self.distributions("critic", batch.observations, own_actions, False).exp() @ ATOMS).amin(0)
            self.descend("actor.", (alpha * own_log_prob - values).mean())
            self.alpha_optimizer.zero_grad()
            (-self.log_alpha * (own_log_prob.detach() - 0.5)).mean().backward()
            self.alpha_optimizer.step()
        for name, x in self.of("critic.").items():
            self.w[name.replace("critic.", "critic_target.")].lerp_(x.detach(), TAU)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_each_update_at_the_papers_sizes_is_the_references(is_compiled):
    options = {"net_arch": PAPER, "max_value": 5.0, "optimizer_kwargs": {"eps": EPSILON}}
    model = started(XQC("MlpPolicy", "Pendulum-v1", policy_kwargs=options, buffer_size=500, seed=0), is_compiled)
    model.set_logger(Logger(None, []))
    rng, reference = np.random.default_rng(0), Reference(model)
    for _ in range(500):
        seen, action, reward = rng.normal(size=(2, 1, 3)), rng.uniform(-1, 1, (1, 1)), rng.normal(0, 2, 1)
        model.replay_buffer.add(*seen, action, reward, rng.random(1) < 0.2, [{}])
    before = {name: x.detach().clone() for name, x in reference.w.items()}
    for count in range(1, 5):
        np.random.seed(count), torch.manual_seed(count)
        reference.update(model.replay_buffer.sample(BATCH), count)
        np.random.seed(count), torch.manual_seed(count)
        model.train(1, BATCH)
        found = model.policy.state_dict()
        # The target critics always normalise by the batch, so their running statistics play no part.
        for name in [name for name in before if not ("target" in name and "running" in name)]:
            change = (reference.w[name] - before[name]).norm()
            assert (found[name] - reference.w[name]).norm() <= 0.02 * change + 1e-6 * found[name].norm() + 1e-6, name
        assert model.log_ent_coef.item() == pytest.approx(reference.log_alpha.item(), abs=1e-6)
    if is_compiled:
        assert_compiled(model)


def test_it_refuses_rewards_that_are_not_scaled(zoo):
    flags = f"--algo xqc --env Pendulum-v1 {QUICK_REPLAY} normalize:false"
    zoo.refuses(f"train {flags}", "scaled rewards", "max_value")
    assert rl_zoo.load(zoo.train(f"{flags} policy_kwargs.max_value:900")).model.critic.atoms.max() == 900


def test_a_lone_zip_is_known_and_loads_in_a_script(zoo):
    run = zoo.train(f"--algo xqc --env Pendulum-v1 {QUICK_REPLAY} policy_delay:2")
    alone = (run / "Pendulum-v1.zip").rename("agent.zip")
    assert "xqc" in zoo("evaluate agent.zip --env Pendulum-v1 --episodes 1").err
    assert XQC.load(alone).policy_delay == 2 and record(run)["setup"]["engine"] == "compiled"
