"""Networks for sets and graphs, which take any number of items in any order, and policies that pick an item."""

from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor, nn

from rl_zoo.core.spaces import set_role
from rl_zoo.policies import StructuredPolicy

__all__ = ["MaskablePointerPolicy", "PointerDQNPolicy", "PointerPolicy", "SetExtractor"]

_NEVER = -1e8
_HEADS, _GRAPH_ROUNDS = 4, 2


class Items(NamedTuple):
    """The features of a whole observation, and of each item that an action can pick."""

    whole: Tensor  # (batch, features)
    each: Tensor  # (batch, items, width)
    is_present: Tensor  # (batch, items)


class Standardize(nn.Module):
    """Scales all the items alike, by statistics that are measured once, before training."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        if len(rows) > 1 and rows.shape[1]:
            # A column that has not varied may yet do so, on the scale of its value.
            std, fallback = rows.std(dim=0), rows.abs().amax(dim=0).clamp(min=1)
            self.mean.copy_(rows.mean(dim=0))
            self.std.copy_(torch.where(std > 1e-6 * rows.abs().amax(dim=0), std, fallback))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self.std


class _Attention(nn.Module):
    """A transformer layer (Vaswani et al. 2017), in which absent items are not attended to."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width)
        self.inputs = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, x: Tensor, is_present: Tensor) -> Tensor:
        normed = self.norm(x)
        query, key, value = (layer(normed).unflatten(2, (_HEADS, -1)).transpose(1, 2) for layer in self.inputs)
        scores = torch.where(is_present[:, None, None], query @ key.transpose(2, 3) / key.shape[-1] ** 0.5, _NEVER)
        x = x + self.out((scores.softmax(dim=-1) @ value).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class _Messages(nn.Module):
    """A round of message passing (Gilmer et al. 2017), along each edge and against it."""

    def __init__(self, width: int, n_features: int) -> None:
        super().__init__()
        self.ways = nn.ModuleList(nn.Linear(width + n_features, width) for _ in range(2))
        self.merge = nn.Linear(3 * width, width)

    def forward(self, x: Tensor, edges: Tensor, features: Tensor) -> Tensor:
        nodes = torch.arange(x.shape[1], device=x.device)
        # (batch, edges, nodes): 1 where an edge that is present starts, and where it ends.
        starts, ends = ((edges[:, :, k, None] == nodes) * edges[:, :, :1] for k in (1, 2))
        received = [
            target.transpose(1, 2) @ way(torch.cat([source @ x, features], dim=2)).relu()
            for way, source, target in zip(self.ways, (starts, ends), (ends, starts), strict=True)
        ]
        return x + self.merge(torch.cat([x, *received], dim=2)).relu()


class _SetEncoder(nn.Module):
    """Deep Sets (Zaheer et al. 2017). Each item is read beside the parts of the observation that are not sets."""

    def __init__(
        self, n_features: int, n_context: int, n_edge_features: int | None, width: int, attention: int
    ) -> None:
        super().__init__()
        self.scale, self.edge_scale = Standardize(n_features), Standardize(n_edge_features or 0)
        self.first, self.second = nn.Linear(n_features, width), nn.Linear(width, width)
        self.context = nn.Linear(n_context, width, bias=False) if n_context else None
        rounds = 0 if n_edge_features is None else _GRAPH_ROUNDS
        self.messages = nn.ModuleList(_Messages(width, n_edge_features or 0) for _ in range(rounds))
        self.attention = nn.ModuleList(_Attention(width) for _ in range(attention))

    def forward(self, table: Tensor, context: Tensor | None, edges: Tensor | None) -> Items:
        x, present = self.first(self.scale(table[:, :, 1:])), table[:, :, :1]
        x = self.second((x if self.context is None else x + self.context(context)[:, None]).relu()).relu()
        for layer in self.messages:
            assert edges is not None
            x = layer(x, edges, self.edge_scale(edges[:, :, 3:]))
        for layer in self.attention:
            x = layer(x, table[:, :, 0] > 0)
        count, kept = present.sum(dim=1), x * present
        largest = (kept + _NEVER * (1 - present)).amax(dim=1) * (count > 0)
        pooled = torch.cat([kept.sum(dim=1) / count.clamp(min=1), largest, count.log1p() - 1], dim=1)
        return Items(pooled, x, table[:, :, 0] > 0)


class SetExtractor(BaseFeaturesExtractor):
    """Joins the mean, the maximum and the number of each set's items to the observation's other parts.

    :param attention: the number of transformer layers for each set
    :param picks: the set whose items' own features are handed on too, for a policy that picks one
    """

    def __init__(self, space: spaces.Dict, width: int = 64, attention: int = 0, picks: str | None = None) -> None:
        if attention and width % _HEADS:
            raise ValueError(f"with attention, width must be a multiple of {_HEADS}")
        tables: dict[str, Any] = {key: part for key, part in space.items() if set_role(part)}
        plain = spaces.Dict([(key, part) for key, part in space.items() if key not in tables])
        rest = CombinedExtractor(plain) if plain else None
        keys, n_context = [key for key in tables if set_role(tables[key]) != "edges"], rest.features_dim if rest else 0
        super().__init__(space, n_context + len(keys) * (2 * width + 1))
        self.rest, self.width, self.picks = rest, width, picks
        self.edges = {key: key.removesuffix("nodes") + "edges" for key in keys if set_role(tables[key]) == "nodes"}
        n_edge_features = {key: tables[edges].shape[1] - 3 for key, edges in self.edges.items()}
        self.sets = nn.ModuleDict(
            {
                f"set:{k}": _SetEncoder(tables[k].shape[1] - 1, n_context, n_edge_features.get(k), width, attention)
                for k in keys
            }
        )

    def fit(self, observations: dict[str, Tensor]) -> None:
        """Measure the scale of the items."""
        for name, encoder in self.sets.items():
            table, edges = observations[key := name.removeprefix("set:")], observations.get(self.edges.get(key, ""))
            encoder.get_submodule("scale").fit(table[table[:, :, 0] > 0][:, 1:])  # type: ignore[operator]
            if edges is not None:
                encoder.get_submodule("edge_scale").fit(edges[edges[:, :, 0] > 0][:, 3:])  # type: ignore[operator]

    def forward(self, observations: dict[str, Tensor]) -> Tensor | Items:
        context, encoded = self.rest(observations) if self.rest else None, {}
        for name, encoder in self.sets.items():
            key = name.removeprefix("set:")
            encoded[key] = encoder(observations[key], context, observations.get(self.edges.get(key, "")))
        whole = torch.cat([*(part.whole for part in encoded.values()), *([] if context is None else [context])], dim=1)
        return encoded[self.picks]._replace(whole=whole) if self.picks else whole


class _OnWhole(nn.Module):
    """SB3's hidden layers, which read the whole observation's features. The items pass by them to the actor's head."""

    def __init__(self, layers: Any) -> None:
        super().__init__()
        self.layers, self.latent_dim_pi, self.latent_dim_vf = layers, layers.latent_dim_pi, layers.latent_dim_vf

    def forward_actor(self, items: Items) -> Items:
        return items._replace(whole=self.layers.forward_actor(items.whole))

    def forward_critic(self, items: Items) -> Any:
        return self.layers.forward_critic(items.whole)

    def forward(self, items: Items) -> tuple[Items, Tensor]:
        return self.forward_actor(items), self.forward_critic(items)


class _PointerHead(nn.Module):
    """A score for each item (Vinyals et al. 2015), and then one for each ordinary action."""

    def __init__(self, hidden: nn.Module, n_inputs: int, width: int, n_ordinary: int, absent: float) -> None:
        super().__init__()
        self.hidden, self.absent = hidden, absent
        self.of_whole, self.of_item = nn.Linear(n_inputs, width), nn.Linear(width, width, bias=False)
        self.score, self.ordinary = nn.Linear(width, 1), nn.Linear(n_inputs, n_ordinary) if n_ordinary else None
        # At first, every action is as likely as any other.
        with torch.no_grad():
            for part in (*self.score.parameters(), *(self.ordinary.parameters() if self.ordinary else ())):
                part.mul_(0.01)

    def forward(self, items: Items) -> Tensor:
        whole = self.hidden(items.whole)
        scores = self.score((self.of_item(items.each) + self.of_whole(whole)[:, None]).relu())[:, :, 0]
        scores = torch.where(items.is_present, scores, self.absent)
        return torch.cat([scores, self.ordinary(whole)], dim=1) if self.ordinary else scores


class _Pointer(BasePolicy):
    action_dist: Any

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)  # type: ignore[misc]
        self.mlp_extractor: _OnWhole = _OnWhole(self.mlp_extractor)
        width, n_ordinary = self.features_extractor_kwargs.get("width", 64), vars(self.action_space)["n_ordinary"]
        self.action_net = _PointerHead(nn.Identity(), self.mlp_extractor.latent_dim_pi, width, n_ordinary, _NEVER)
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]

    def _get_action_dist_from_latent(self, items: Any) -> Any:
        logits = self.action_net(items)
        self.action_dist.action_dim = logits.shape[1]
        return self.action_dist.proba_distribution(action_logits=logits)


class PointerPolicy(_Pointer, StructuredPolicy):  # type: ignore[misc]
    """The policy of PPO, A2C and TRPO for `action_items`."""


class MaskablePointerPolicy(_Pointer, MaskableActorCriticPolicy):  # type: ignore[misc]
    """The policy of maskable PPO for `action_items`."""


class PointerDQNPolicy(DQNPolicy):
    """DQN's policy for `action_items`. Action masks keep it from the items that are absent."""

    def make_q_net(self) -> Any:
        network: Any = super().make_q_net()
        *hidden, last = network.q_net
        width, n_ordinary = network.features_extractor.width, vars(self.action_space)["n_ordinary"]
        network.q_net = _PointerHead(nn.Sequential(*hidden), last.in_features, width, n_ordinary, 0.0)
        return network.to(self.device)
