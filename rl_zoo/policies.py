"""The networks of DroQ and SimBa, for SAC and TQC. A zip names its policy here, so it needs rl_zoo in order to load."""

import inspect
from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.sac.policies import SACPolicy
from torch import Tensor, nn

from rl_zoo.core.errors import BadValue, did_you_mean

__all__ = ["DroQPolicy", "DroQTQCPolicy", "SimbaPolicy", "SimbaTQCPolicy"]


class _OwnCritics(BasePolicy):
    """Goes before the policy of SAC or TQC, and gives its critics other hidden layers."""

    activation_fn: Any
    critic_kwargs: dict[str, Any]
    critic_target: Any

    def __init__(self, observation_space: Any, *args: Any, dropout_rate: float | None = None, **kwargs: Any) -> None:
        self.dropout_rate = dropout_rate or 0.0
        is_dict = isinstance(observation_space, spaces.Dict)
        kwargs.setdefault("features_extractor_class", CombinedExtractor if is_dict else FlattenExtractor)
        known = [*inspect.signature(super().__init__).parameters, "dropout_rate", *vars(self).keys() & {"layer_norm"}]
        for key in kwargs.keys() - known:
            raise BadValue(f"{type(self).__name__} has no argument '{key}'.{did_you_mean(key, known)}")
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
        actor = super().make_actor(features_extractor)  # type: ignore[misc]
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
