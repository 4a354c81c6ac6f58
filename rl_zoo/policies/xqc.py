"""The networks of XQC (Palenicek et al. 2025): batch normalisation throughout, and categorical critics."""

import functools
from typing import Any

import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.sac.policies import SACPolicy
from torch import Tensor, nn

_ALL = slice(None)


def _blocks(n_inputs: int, widths: list[int], activation: type[nn.Module]) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.BatchNorm1d(n_inputs, eps=1e-3, momentum=0.01)]
    for n_in, width in zip([n_inputs, *widths], widths, strict=False):
        layers += [nn.Linear(n_in, width, bias=False), nn.BatchNorm1d(width, eps=1e-3, momentum=0.01), activation()]
    return layers


@torch.no_grad()
def normalize_weights(*networks: nn.Module) -> None:
    """Scale each unit's incoming weights to length 1, so that a step of Adam keeps its size relative to them."""
    for layer in (part for network in networks for part in network.modules() if isinstance(part, nn.Linear)):
        layer.weight.div_(layer.weight.square().sum(dim=1, keepdim=True).sqrt())


def layers_of(actor: Any) -> list[nn.Module]:
    """All but its features extractor. With gSDE, `log_std` is no layer."""
    return [part for part in (actor.latent_pi, actor.mu, actor.log_std) if isinstance(part, nn.Module)]


class CategoricalCritic(ContinuousCritic):
    """Each network gives a distribution over `atoms`. A call gives their means, as SAC's critics would."""

    atoms: Tensor

    def __init__(self, *, net_arch: list[int], n_atoms: int, max_value: float, **kwargs: Any) -> None:
        super().__init__(net_arch=[], **kwargs)
        self.register_buffer("atoms", torch.linspace(-max_value, max_value, n_atoms), persistent=False)
        for index, plain in enumerate(self.q_networks):
            widths = [plain[0].in_features, *net_arch]  # type: ignore[index]
            hidden = _blocks(widths[0], net_arch, kwargs["activation_fn"])
            self.q_networks[index] = nn.Sequential(*hidden, nn.Linear(widths[-1], n_atoms))
            self.add_module(f"qf{index}", self.q_networks[index])
        normalize_weights(*self.q_networks)

    def logits(self, observations: Any, actions: Tensor, rows: slice = _ALL) -> list[Tensor]:
        """:param rows: those that are wanted. The others count in the batch's statistics alone."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.share_features_extractor):
            features = self.extract_features(observations, self.features_extractor)
        inputs = torch.cat([features, actions], dim=1)
        networks: list[Any] = [list(network.children()) for network in self.q_networks]
        return [head(functools.reduce(lambda x, layer: layer(x), hidden, inputs)[rows]) for *hidden, head in networks]

    def forward(self, obs: Any, actions: Tensor) -> tuple[Tensor, ...]:
        return tuple((x.softmax(dim=1) * self.atoms).sum(dim=1, keepdim=True) for x in self.logits(obs, actions))


class XQCPolicy(SACPolicy):
    """:param n_atoms: of each critic's distribution, which are spread evenly from `-max_value` to `max_value`"""

    def __init__(
        self, *args: Any, net_arch: Any = None, n_atoms: int = 101, max_value: float = 5.0, **kwargs: Any
    ) -> None:
        if n_atoms < 2 or not max_value > 0:
            raise ValueError("n_atoms must be at least 2, and max_value above 0.")
        self.support: dict[str, Any] = {"n_atoms": n_atoms, "max_value": max_value}
        kwargs["net_arch"] = {"pi": [64, 64], "qf": [128, 128]} if net_arch is None else net_arch
        super().__init__(*args, **kwargs)

    def make_actor(self, features_extractor: Any = None) -> Any:
        actor = super().make_actor(features_extractor)
        actor.latent_pi = nn.Sequential(*_blocks(actor.features_dim, actor.net_arch, self.activation_fn))
        normalize_weights(*layers_of(actor))
        return actor.to(self.device)

    def make_critic(self, features_extractor: Any = None) -> Any:
        arguments = self._update_features_extractor(self.critic_kwargs, features_extractor)
        return CategoricalCritic(**arguments, **self.support).to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), **self.support}
