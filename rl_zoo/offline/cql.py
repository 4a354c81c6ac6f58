"""Conservative Q-learning, CQL(H): Kumar, Zhou, Tucker and Levine, 2020, equation 4 and appendix F.

A penalty lowers the values of actions that the data lacks, as no experience will ever correct them.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.utils import update_learning_rate
from torch.nn import functional

from rl_zoo.addons.extension import Extension
from rl_zoo.algos.learner import polyak_update
from rl_zoo.algos.policies import mask_values
from rl_zoo.datasets.transitions import DatasetRows
from rl_zoo.offline.learner import OfflineLearner

# How far a target network moves at each update. An online run's own settings count env steps, of which there are none.
TARGET_RATE = 0.01
# Actions drawn from the policy, and as many uniformly, to estimate the penalty over continuous actions.
DRAWS = 5


class _Batch(NamedTuple):
    observations: Any
    rows: DatasetRows


class _Penalised(Extension):
    """The algorithm's own update, with another loss for its values."""

    def __init__(self, learner: "_Conservative") -> None:
        super().__init__()
        self.learner = learner

    def loss(self, name: str, batch: _Batch, inner: Callable[[_Batch], torch.Tensor]) -> torch.Tensor:
        if name == "actor_loss":
            self.learner.metrics[name] = (loss := inner(batch)).item()
            return loss
        loss, penalty, value = self.learner.losses(batch.rows)
        self.learner.metrics = {"loss": loss.item(), "penalty": penalty.item(), "value": value.item()}
        return loss + self.learner.settings.penalty * penalty


class _Conservative(OfflineLearner):
    bootstraps = True
    # The parts of the algorithm's update that are due, and the names of the network that learns values and its target.
    schedule: tuple[bool, ...]
    networks: tuple[str, str]

    def __post_init__(self) -> None:
        self.metrics: dict[str, float] = {}
        self.model.attach(_Penalised(self))
        for optimizer in self.model._optimizers():
            update_learning_rate(optimizer, self.settings.learning_rate)

    def update(self, batch: DatasetRows) -> dict[str, float]:
        self.model._logged_update(_Batch(self._tensor(batch.observations), batch), *self.schedule)
        online, target = (getattr(self.model, name) for name in self.networks)
        polyak_update(online, target, TARGET_RATE)
        return self.metrics

    def finish(self) -> None:
        for optimizer in self.model._optimizers():
            optimizer.state.clear()

    @abstractmethod
    def losses(self, batch: DatasetRows) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The temporal-difference loss, the penalty, and the mean value of the recorded actions."""

    def held_out_loss(self, batch: DatasetRows) -> torch.Tensor:
        return self.losses(batch)[0]

    def _targets(self, batch: DatasetRows, next_values: torch.Tensor) -> torch.Tensor:
        normalizer = self.model.get_vec_normalize_env()
        rewards = batch.rewards if normalizer is None else normalizer.normalize_reward(batch.rewards)
        # A time limit is not a terminal state: keep bootstrapping from the last observation.
        return self._tensor(rewards) + self.model.gamma * self._tensor(~batch.terminated) * next_values


class DiscreteCQL(_Conservative):
    """Double Q-learning of a DQN's network."""

    schedule, networks = (), ("q_net", "q_net_target")

    def __post_init__(self) -> None:
        super().__post_init__()
        # As at the end of training: where play is not deterministic, this breaks a greedy policy's loops.
        self.model.exploration_rate = self.model.exploration_final_eps

    def _among(self, values: torch.Tensor, masks: Any) -> torch.Tensor:
        return mask_values(values, self._tensor(masks) if self.uses_masks and masks is not None else None)

    def losses(self, batch: DatasetRows) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        model, following = self.model, self._tensor(batch.next_observations)
        with torch.no_grad():
            greedy = self._among(model.q_net(following), batch.next_masks).argmax(1, keepdim=True)
            targets = self._targets(batch, model.q_net_target(following).gather(1, greedy)[:, 0])
        values = model.q_net(self._tensor(batch.observations))
        taken = values.gather(1, self._tensor(batch.actions).long()[:, None])[:, 0]
        soft_maximum = self._among(values, batch.masks).logsumexp(1)
        return functional.smooth_l1_loss(taken, targets), (soft_maximum - taken).mean(), taken.mean()


class ContinuousCQL(_Conservative):
    """SAC's actor and critics. The targets carry no entropy bonus."""

    schedule, networks = (True, False), ("critic", "critic_target")

    def _draw(self, observations: Any, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Actions (count, batch, size) from the policy, and their log-densities (count, batch)."""
        actor, draws = self.model.actor, []
        mean, log_std, extras = actor.get_action_dist_params(observations)
        for _ in range(count):
            if self.model.use_sde:
                actor.reset_noise()
            draws.append(actor.action_dist.log_prob_from_params(mean, log_std, **extras))
        actions, log_densities = zip(*draws, strict=True)
        return torch.stack(actions), torch.stack(log_densities)

    @staticmethod
    def _values(critic: Any, observations: Any, actions: torch.Tensor) -> torch.Tensor:
        """(critics, count, batch), with one pass of each observation through the features extractor."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not critic.share_features_extractor):
            features = critic.extract_features(observations, critic.features_extractor)
        pairs = torch.cat([features.expand(len(actions), -1, -1), actions], -1)
        return torch.stack([network(pairs)[..., 0] for network in critic.q_networks])

    def losses(self, batch: DatasetRows) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        model, observations = self.model, self._tensor(batch.observations)
        recorded = self._tensor(model.policy.scale_action(batch.actions)).float().reshape(1, len(batch.actions), -1)
        with torch.no_grad():
            following = self._tensor(batch.next_observations)
            next_values = self._values(model.critic_target, following, self._draw(following, 1)[0])
            targets = self._targets(batch, next_values.amin(0)[0])
            own, log_densities = self._draw(observations, DRAWS)
            uniform = 2 * torch.rand_like(own) - 1
            log_densities = torch.cat([log_densities, torch.full_like(log_densities, own.shape[-1] * math.log(0.5))])
        values = self._values(model.critic, observations, torch.cat([recorded, own, uniform]))
        taken = values[:, 0]
        # The log of the integral of exp(Q) over all actions, by importance sampling.
        soft_maximum = (values[:, 1:] - log_densities).logsumexp(1) - math.log(2 * DRAWS)
        return (taken - targets).square().mean() / 2, (soft_maximum - taken).mean(), taken.mean()
