"""XQC (Palenicek et al. 2025): SAC with batch and weight normalisation, and with categorical critics."""

from typing import Any, ClassVar

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor

from rl_zoo.algos.sac import SAC
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.spaces import map_parts
from rl_zoo.policies.xqc import XQCPolicy, layers_of, normalize_weights


def project(probabilities: Tensor, values: Tensor, atoms: Tensor) -> Tensor:
    """Share the probability of each value between the two atoms around it (Bellemare et al. 2017)."""
    last = len(atoms) - 1
    position = ((values - atoms[0]) * (last / (atoms[-1] - atoms[0]))).clamp(0, last)
    below = position.floor().clamp(max=last - 1)
    upper = probabilities * (position - below)
    lower = torch.zeros_like(probabilities).scatter_add(1, below.long(), probabilities - upper)
    return lower.scatter_add(1, below.long() + 1, upper)


def _joined(first: Any, second: Any) -> Any:
    return map_parts(lambda *parts: torch.cat(parts), first, second)


class XQC(SAC):
    """It takes SAC's arguments, and needs rewards that `VecNormalize` has scaled.

    :param policy_delay: the critics' updates for each of the actor's
    """

    policy_aliases: ClassVar[dict[str, Any]] = {"MlpPolicy": XQCPolicy, "MultiInputPolicy": XQCPolicy}

    def __init__(
        self, policy: Any, env: Any, *, policy_delay: int = 3, ent_coef: Any = "auto_0.01", **kwargs: Any
    ) -> None:
        self.policy_delay = policy_delay
        super().__init__(policy, env, ent_coef=ent_coef, **kwargs)

    def _setup_model(self) -> None:
        if self.target_entropy == "auto":
            self.target_entropy = -spaces.flatdim(self.action_space) / 2
        if isinstance(self.observation_space, spaces.Dict):
            self.policy_kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super()._setup_model()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        # Values beyond the last atom would be cut off.
        if not (getattr(self.get_vec_normalize_env(), "norm_reward", False) or "max_value" in self.policy_kwargs):
            raise ConfigError(
                "xqc's critics hold values from -5 to 5, so it needs scaled rewards. Set normalize: {norm_obs: false}, "
                "which is VecNormalize in a script, or set policy_kwargs.max_value to the largest discounted return."
            )
        return super()._setup_learn(*args, **kwargs)

    def critic_loss(self, batch: ReplayBufferSamples) -> Tensor:
        """The cross-entropy of each critic, against the soft values of the target critic with the lower mean.

        The present and the next pairs pass in one batch, so that both are normalised by the same statistics.
        """
        n, atoms = len(batch.actions), self.critic.atoms
        with torch.no_grad():
            self.actor.train(False)
            actions, log_prob = self.actor.action_log_prob(batch.next_observations)
            pairs = _joined(batch.observations, batch.next_observations), _joined(batch.actions, actions)
            self.critic_target.train(True)
            lower, *others = (x.softmax(dim=1) for x in self.critic_target.logits(*pairs, slice(n, None)))
            for other in others:
                lower = torch.where(((other - lower) * atoms).sum(dim=1, keepdim=True) < 0, other, lower)
            targets = project(lower, self._td_targets(batch, atoms - self._entropy_weight() * log_prob[:, None]), atoms)
        self.critic.train(True)
        losses = [-(targets * x.log_softmax(dim=1)).sum(dim=1) for x in self.critic.logits(*pairs, slice(n))]
        return sum(losses).mean()  # type: ignore[union-attr]

    def _policy_sample(self, batch: Any) -> tuple[Tensor, Tensor]:
        self.actor.train(True)
        return super()._policy_sample(batch)

    def _update_critic(self, batch: Any) -> None:
        super()._update_critic(batch)
        normalize_weights(*self.critic.q_networks)

    def _update_actor(self, batch: Any) -> None:
        self.critic.train(False)
        super()._update_actor(batch)
        normalize_weights(*layers_of(self.actor))

    def _actor_period(self) -> int:
        return self.policy_delay
