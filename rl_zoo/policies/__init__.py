"""The policies that SB3 lacks. A zip names its policy here, so it needs rl_zoo in order to load."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.distributions import DiagGaussianDistribution
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    MlpExtractor,
)
from stable_baselines3.sac.policies import SACPolicy
from torch import Tensor, nn
from torch.distributions import Categorical, Normal

from rl_zoo.core.errors import BadValue, did_you_mean, errors_at
from rl_zoo.core.spaces import children_of, choices_of, hidden_keys

__all__ = [
    "AsymmetricPolicy", "AsymmetricTQCPolicy", "DroQPolicy", "DroQTQCPolicy", "SimbaPolicy", "SimbaTQCPolicy",
    "StructuredPolicy",
]  # fmt: skip


def _blind_extractor(policy: Any) -> BaseFeaturesExtractor:
    """For an actor that is not given the policy's `critic_only_keys`."""
    parts = children_of(policy.observation_space).items()
    seen = spaces.Dict([(key, part) for key, part in parts if key not in policy.critic_only_keys])
    return _SelectKeys(seen, policy.features_extractor_class(seen, **policy.features_extractor_kwargs))


def _critic_only(space: Any, names: Sequence[str], arguments: dict[str, Any]) -> list[str]:
    """The keys that they stand for. This also completes the policy's other arguments."""
    with errors_at("critic_only", BadValue):
        keys = hidden_keys(space, names) if names else []
    if names and arguments.setdefault("share_features_extractor", False):
        raise BadValue("with critic_only, the actor and the critic share nothing. Remove share_features_extractor.")
    is_dict = isinstance(space, spaces.Dict)
    arguments.setdefault("features_extractor_class", CombinedExtractor if is_dict else FlattenExtractor)
    return keys


class _Asymmetric(BasePolicy):
    """Goes before the policy of SAC or TQC, and hides the keys in `critic_only` from its actor."""

    def __init__(self, observation_space: Any, *args: Any, critic_only: Sequence[str] = (), **kwargs: Any) -> None:
        self.critic_only_keys = _critic_only(observation_space, critic_only, kwargs)
        known = [*inspect.signature(super().__init__).parameters, *vars(self).keys() & {"layer_norm", "dropout_rate"}]
        for key in kwargs.keys() - known:
            raise BadValue(f"{type(self).__name__} has no argument '{key}'.{did_you_mean(key, known)}")
        super().__init__(observation_space, *args, **kwargs)

    def make_actor(self, features_extractor: Any = None) -> Any:
        extractor = _blind_extractor(self) if self.critic_only_keys else features_extractor
        return super().make_actor(extractor)  # type: ignore[misc]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "critic_only": self.critic_only_keys}


class AsymmetricPolicy(_Asymmetric, SACPolicy):
    """SAC's policy, with the further argument `critic_only`."""


class AsymmetricTQCPolicy(_Asymmetric, TQCPolicy):
    """TQC's policy, with the further argument `critic_only`."""


class _OwnCritics(_Asymmetric):
    """Goes before the policy of SAC or TQC, and gives its critics other hidden layers."""

    activation_fn: Any
    critic_kwargs: dict[str, Any]
    critic_target: Any

    def __init__(self, observation_space: Any, *args: Any, dropout_rate: float | None = None, **kwargs: Any) -> None:
        self.dropout_rate = dropout_rate or 0.0
        super().__init__(observation_space, *args, **kwargs)

    def _critic_layers(self, n_inputs: int, widths: list[int]) -> list[nn.Module]:
        raise NotImplementedError

    def _dropout(self) -> list[nn.Module]:
        return [nn.Dropout(self.dropout_rate)] if self.dropout_rate else []

    def make_critic(self, features_extractor: Any = None) -> Any:
        critic = super().make_critic(features_extractor)  # type: ignore[misc]
        for index, plain in enumerate(critic.q_networks):
            layers = self._critic_layers(plain[0].in_features, self.critic_kwargs["net_arch"])
            critic.q_networks[index] = nn.Sequential(*layers, plain[-1])
            critic.add_module(f"qf{index}", critic.q_networks[index])
        return critic.to(self.device)

    def set_training_mode(self, mode: bool) -> None:
        super().set_training_mode(mode)
        # The targets drop units too, which is what makes two critics act like an ensemble.
        for network in self.critic_target.q_networks:
            network.train(mode)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "dropout_rate": self.dropout_rate}


class _DroQ(_OwnCritics):
    """Each hidden layer of a critic is Linear, Dropout, LayerNorm and the activation (Hiraoka et al. 2022)."""

    def __init__(self, *args: Any, layer_norm: bool = False, **kwargs: Any) -> None:
        self.layer_norm = layer_norm
        super().__init__(*args, **kwargs)

    def _critic_layers(self, n_inputs: int, widths: list[int]) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for n_in, width in zip([n_inputs, *widths], widths, strict=False):
            norm = [nn.LayerNorm(width)] if self.layer_norm else []
            layers += [nn.Linear(n_in, width), *self._dropout(), *norm, self.activation_fn()]
        return layers

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "layer_norm": self.layer_norm}


class ResidualBlock(nn.Module):
    def __init__(self, width: int, activation: type[nn.Module]) -> None:
        super().__init__()
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        for layer in (widen, narrow):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
        self.branch = nn.Sequential(nn.LayerNorm(width), widen, activation(), narrow)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


class _Simba(_OwnCritics):
    """A linear embedding, a residual block for each entry of `net_arch`, and a LayerNorm (Lee et al. 2025)."""

    def __init__(
        self, *args: Any, net_arch: Any = None, optimizer_class: Any = torch.optim.AdamW, **kwargs: Any
    ) -> None:
        net_arch = {"pi": [128], "qf": [256, 256]} if net_arch is None else net_arch
        super().__init__(*args, net_arch=net_arch, optimizer_class=optimizer_class, **kwargs)

    def _blocks(self, n_inputs: int, widths: list[int], *, drops: bool) -> list[nn.Module]:
        if len(set(widths)) != 1:
            raise ValueError(
                f"net_arch lists SimBa's residual blocks, which need one width, as in [256, 256]: {widths}"
            )
        layers: list[nn.Module] = [nn.Linear(n_inputs, widths[0])]
        for width in widths:
            layers += [ResidualBlock(width, self.activation_fn), *(self._dropout() if drops else [])]
        return [*layers, nn.LayerNorm(widths[0])]

    def _critic_layers(self, n_inputs: int, widths: list[int]) -> list[nn.Module]:
        return self._blocks(n_inputs, widths, drops=True)

    def make_actor(self, features_extractor: Any = None) -> Any:
        actor = super().make_actor(features_extractor)
        actor.latent_pi = nn.Sequential(*self._blocks(actor.features_dim, actor.net_arch, drops=False))
        return actor.to(self.device)


class DroQPolicy(_DroQ, SACPolicy):
    """SAC's policy, with the further arguments `dropout_rate` and `layer_norm`."""


class DroQTQCPolicy(_DroQ, TQCPolicy):
    """TQC's policy, with the further arguments `dropout_rate` and `layer_norm`."""


class SimbaPolicy(_Simba, SACPolicy):
    """SAC's policy with residual networks and AdamW. Its critics take a `dropout_rate`."""


class SimbaTQCPolicy(_Simba, TQCPolicy):
    """TQC's policy with residual networks and AdamW. Its critics take a `dropout_rate`."""


class _MixedDistribution(DiagGaussianDistribution):
    """The product of a categorical distribution for each choice and a diagonal Gaussian for the other values.

    It has this base class because SB3's policy then gives it the action layer's outputs and `log_std`.
    """

    # The categorical distributions, and then the Gaussian.
    distribution: Any

    def __init__(self, n_choices: Sequence[int], n_continuous: int) -> None:
        super().__init__(n_continuous)
        self.widths = [*n_choices, n_continuous]

    def proba_distribution_net(self, latent_dim: int, log_std_init: float = 0.0) -> tuple[nn.Module, nn.Parameter]:
        return nn.Linear(latent_dim, sum(self.widths)), nn.Parameter(torch.full([self.action_dim], float(log_std_init)))

    def proba_distribution(self, mean_actions: Tensor, log_std: Tensor) -> "_MixedDistribution":
        *logits, means = torch.split(mean_actions, self.widths, dim=1)
        self.distribution = [*(Categorical(logits=part) for part in logits), Normal(means, log_std.exp())]
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        *choices, gaussian = self.distribution
        of_choices = sum(part.log_prob(actions[:, index]) for index, part in enumerate(choices))
        return of_choices + gaussian.log_prob(actions[:, len(choices) :]).sum(dim=1)

    def entropy(self) -> Tensor:
        *choices, gaussian = self.distribution
        return sum(part.entropy() for part in choices) + gaussian.entropy().sum(dim=1)

    def sample(self) -> Tensor:
        *choices, gaussian = self.distribution
        return torch.cat([*(part.sample()[:, None].float() for part in choices), gaussian.rsample()], dim=1)

    def mode(self) -> Tensor:
        *choices, gaussian = self.distribution
        return torch.cat([*(part.logits.argmax(dim=1, keepdim=True).float() for part in choices), gaussian.loc], dim=1)


class _SelectKeys(BaseFeaturesExtractor):
    """Hands an extractor the keys of `space` alone, since it may read whatever it is given."""

    def __init__(self, space: spaces.Dict, extractor: BaseFeaturesExtractor) -> None:
        super().__init__(space, extractor.features_dim)
        self.keys, self.extractor = list(space), extractor

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        return self.extractor({key: observations[key] for key in self.keys})


class StructuredPolicy(ActorCriticPolicy):
    """The policy of PPO and A2C, for actions that mix discrete and continuous parts, and for a critic that sees more.

    :param critic_only: keys of a Dict observation that the actor is not given
    """

    def __init__(
        self, observation_space: Any, action_space: Any, *args: Any, critic_only: Sequence[str] = (), **kwargs: Any
    ) -> None:
        self.critic_only_keys = _critic_only(observation_space, critic_only, kwargs)
        if kwargs.get("use_sde") and choices_of(action_space):
            raise BadValue("gSDE needs actions that are all continuous. Remove use_sde.")
        super().__init__(observation_space, action_space, *args, **kwargs)

    def _build(self, lr_schedule: Any) -> None:
        if choices := choices_of(self.action_space):
            self.action_dist = _MixedDistribution(choices, spaces.flatdim(self.action_space) - len(choices))
        if self.critic_only_keys:
            extractor = _blind_extractor(self)
            self.features_extractor = self.pi_features_extractor = extractor
            self.features_dim = extractor.features_dim
        super()._build(lr_schedule)

    def _build_mlp_extractor(self) -> None:
        super()._build_mlp_extractor()
        if self.critic_only_keys:
            wider = MlpExtractor(
                self.vf_features_extractor.features_dim, self.net_arch, self.activation_fn, self.device
            )
            self.mlp_extractor.value_net, self.mlp_extractor.latent_dim_vf = wider.value_net, wider.latent_dim_vf

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "critic_only": self.critic_only_keys}
