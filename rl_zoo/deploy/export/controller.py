"""An agent and its wrappers as one torch module, from the env's observation to the env's action."""

from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecCheckNan, VecEnv, VecFrameStack, VecMonitor, VecNormalize
from torch import Tensor

from rl_zoo.algos.policies import adapt
from rl_zoo.core.spaces import (
    Path,
    children_of,
    is_nested,
    is_set,
    name_of,
    parts_of,
    paths_of,
    set_sizes,
    value_at,
)
from rl_zoo.deploy.export.ports import Port, port_name, ports_of
from rl_zoo.deploy.export.wrappers import STAGES, State, clipped, constant, flattened, is_passive, torch_dtype
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.vector.action_parts import ActionParts
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.sets import fields_of
from rl_zoo.envs.vector.stack import base_of, built_in_layers, vec_layers
from rl_zoo.envs.vector.standard_spaces import action_converter
from rl_zoo.envs.vector.view import below_view
from rl_zoo.wrappers import ActionSubset

MASK = "action_mask"
_COUNTED = (spaces.Discrete, spaces.MultiDiscrete)


def _nested(space: Any, leaf: Any, path: Path = ()) -> Any:
    """:param leaf: from a path and a plain space to its value"""
    if not is_nested(space):
        return leaf(path, space)
    return {key: _nested(part, leaf, (*path, key)) for key, part in children_of(space).items()}


def _normalized(layer: Any, key: str | None, value: Tensor) -> Tensor:
    tracker = parts_of(layer.obs_rms).get(key) if layer.norm_obs else None
    if tracker is None:
        return value
    # In double precision, as VecNormalize works: a sensor with a tiny variance would otherwise lose its digits.
    scaled = (value.double() - constant(tracker.mean)) / constant(np.sqrt(tracker.var + layer.epsilon))
    return scaled.clamp(-float(layer.clip_obs), float(layer.clip_obs)).float()


def _table(count: Tensor, columns: list[Tensor]) -> Tensor:
    is_present = (torch.arange(int(columns[0].shape[1])) < count[:, None])[:, :, None]
    table = torch.cat([is_present.float(), *(column.float() for column in columns)], dim=2)
    return torch.where(is_present, table, torch.zeros_like(table))


class Controller(torch.nn.Module):
    """Takes a tensor for each of `inputs` and `states`. Returns one for each of `outputs`, and the next states.

    It holds all the wrappers that it can, from the agent down. `blocker` is the first that it can't.
    """

    def __init__(self, policy: Any, env: VecEnv, masks: bool) -> None:
        super().__init__()
        self.policy, self.view, self.base, self.seen = policy, built_in_layers(env), base_of(env), below_view(env)
        others = [x for x in vec_layers(self.seen)[:-1] if type(x) not in (VecCheckNan, VecMonitor)]
        self.blocker: Any = others[0] if others else None
        # From the agent down, the env wrappers inside, and the env beneath them. A vector env has neither.
        self.wrappers: list[Any] = []
        self.source: Any = None
        if self.blocker is None and isinstance(self.base, LocalVecEnv):
            self._take_wrappers(masks)
        # The spaces above the wrappers, and beneath them.
        facts = self.base.describe_env()
        self.upper = self.lower = (facts["observation_space"], facts["action_space"])
        if others:
            self.upper = self.lower = (self.seen.observation_space, self.seen.action_space)
        elif self.source is not None:
            self.lower = (self.source.observation_space, self.source.action_space)
        self.rescaling = None if others else self.base.rescaling()
        self.sizes = set_sizes(self.seen.observation_space)
        hidden = adapt(policy).critic_only() if self.upper[0] == self.lower[0] else ()
        self.observed = ports_of("observation", self.lower[0], self.sizes)
        self.observed = [port for port in self.observed if port.counter or name_of(port.path) not in hidden]
        self.inputs, self.outputs = list(self.observed), ports_of("action", self.lower[1], {})
        self.picks = getattr(policy.action_space, "picks", None)
        self.uses_masks = masks
        env.reset()
        if masks and (not self.picks or self.base.has_own_masks()):  # type: ignore[attr-defined]
            self.inputs.append(Port(MASK, np.dtype(bool), (np.size(env.env_method("action_masks")[0]),)))
        with torch.no_grad():
            self._step(dict(zip([x.name for x in self.inputs], self.examples(), strict=True)), state := State({}))
        self.states = [Port(name, x.numpy().dtype, tuple(x.shape[1:])) for name, x in state.next.items()]

    def _take_wrappers(self, masks: bool) -> None:
        layers = layers_of(self.base.envs[0])  # type: ignore[attr-defined]
        # What lies beneath the Monitor is the env as `gym.make` gives it.
        bare = layers.index(next(layer for layer in reversed(layers) if isinstance(layer, Monitor)))
        for self.source in layers[: bare + 1]:
            if not is_passive(self.source):
                if type(self.source) not in STAGES or (masks and type(self.source) is ActionSubset):
                    self.blocker = self.source
                    return
                self.wrappers.append(self.source)

    def examples(self) -> list[Tensor]:
        ports = [*self.inputs, *getattr(self, "states", ())]
        return [torch.from_numpy(port.zeros() | True if port.name == MASK else port.zeros()) for port in ports]

    def _read(self, inputs: dict[str, Tensor], path: Path, space: Any) -> Any:
        def given(*keys: Any, stem: str = "observation") -> Tensor:
            return inputs[port_name(stem, (*path, *keys))]

        if isinstance(space, spaces.Sequence):
            fields = [flattened(part, given(*inner), 2) for inner, part in fields_of(space.feature_space)]
            return _table(given(stem="count"), fields)
        if isinstance(space, spaces.Graph):
            features = [] if space.edge_space is None else [flattened(space.edge_space, given("edges"), 2)]
            nodes = _table(given("nodes", stem="count"), [flattened(space.node_space, given("nodes"), 2)])
            return {"nodes": nodes, "edges": _table(given("edges", stem="count"), [given("edges", "links"), *features])}
        return inputs.get(port_name("observation", path))

    def _standard(self, observation: Any) -> dict[str | None, Tensor]:
        """As the vector env hands it on: flat, with choices counted from 0."""
        parts, wanted = dict[str | None, Any](), parts_of(self.seen.observation_space)
        for path, space in paths_of(self.upper[0]).items():
            if (value := value_at(path, observation)) is None:
                continue
            if isinstance(space, spaces.Graph):
                parts |= {name_of((*path, role)): table for role, table in value.items()}
            else:
                key = name_of(path) or ("items" if is_set(space) else None)
                value = value - constant(space.start) if isinstance(space, _COUNTED) and np.any(space.start) else value
                parts[key] = value.reshape(-1, *wanted[key].shape).to(torch_dtype(wanted[key].dtype))
        return parts

    def _viewed(self, key: str | None, value: Tensor, state: State) -> Tensor:
        for layer in self.view:
            inner, outer = (parts_of(part.observation_space)[key] for part in (layer.venv, layer))
            if type(layer) is VecNormalize:
                value = _normalized(layer, key, value)
            elif type(layer) is VecFrameStack:
                stacker: Any = layer.stacked_obs if key is None else layer.stacked_obs.sub_stacked_observations[key]
                kind = torch.uint8 if value.dtype == torch.uint8 else torch.float32
                name, frames = state.take("frames" if key is None else f"frames.{key}", outer.shape, kind)
                axis = 1 if stacker.channels_first else len(outer.shape)
                size, total = inner.shape[axis - 1], outer.shape[axis - 1]
                value = state.next[name] = torch.cat([frames.narrow(axis, size, total - size), value.to(kind)], axis)
            elif inner.shape != outer.shape:
                value = value.permute(0, 3, 1, 2)
        return value

    def _env_action(self, action: Tensor) -> Any:
        """From the policy's own output to what the outermost env wrapper gets."""
        space, declared = self.policy.action_space, self.upper[1]
        action = action.reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            low, high = (constant(end, action) for end in (space.low, space.high))
            action = clipped(low + (action + 1) * (high - low) / 2 if self.policy.squash_output else action, space)
        if scale := self.rescaling:
            action = (constant(scale.centre) + constant(scale.radius) * action.double()).to(
                torch_dtype(scale.low.dtype)
            )
            action = clipped(action, scale)
        convert = action_converter(declared, not isinstance(space, spaces.Box) or is_nested(declared))

        def part(path: Path, own: Any) -> Tensor:
            columns, start = slice(None), getattr(own, "start", None)
            if isinstance(convert, ActionParts):
                _, columns, start = convert.parts[name_of(path) if path else None]
            value = action.unsqueeze(1).flatten(1)[:, columns].reshape(-1, *own.shape)
            if start is not None:
                value = value.long() + constant(start)
            elif isinstance(convert, ActionParts):
                value = clipped(value.double(), own)
            is_kept = convert is None and isinstance(own, spaces.Box)
            return value if is_kept else value.to(torch_dtype(own.dtype))

        return _nested(declared, part)

    def _agent(self, mask: Tensor | None, state: State, observation: Any) -> Any:
        adapter, standard = adapt(self.policy), self._standard(observation)
        parts = {key: self._viewed(key, x, state) for key, x in standard.items() if key not in adapter.critic_only()}
        if self.picks and self.uses_masks:
            present = parts[self.picks][:, :, 0]
            ordinary = [torch.ones_like(present[:, :1])] * self.policy.action_space.n_ordinary
            allowed = torch.cat([present, *ordinary], dim=1) > 0
            mask = allowed if mask is None else allowed & mask
        # An export has the batch first, and torch's LSTM has it second.
        zeros = zip(("lstm_h", "lstm_c"), adapter.initial_memory(1), strict=False)
        memory = dict(state.take(name, tuple(part[:, 0].shape)) for name, part in zeros)
        action, later = adapter.best_actions(
            parts.get(None, parts), mask, tuple(x.transpose(0, 1) for x in memory.values())
        )
        state.next |= {name: part.transpose(0, 1) for name, part in zip(memory, later, strict=True)}
        return self._env_action(action)

    def _step(self, inputs: dict[str, Tensor], state: State) -> list[Tensor]:
        agent = partial(self._agent, inputs.get(MASK), state)
        for layer in self.wrappers:
            agent = partial(lambda layer, above, x: STAGES[type(layer)](layer, x, above, state), layer, agent)
        action = agent(_nested(self.lower[0], partial(self._read, inputs)))
        return [value_at(port.path, action).to(torch_dtype(port.dtype)) for port in self.outputs]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip([port.name for port in (*self.inputs, *self.states)], tensors, strict=True))
        state = State({port.name: given.pop(port.name) for port in self.states})
        return *self._step(given, state), *(state.next[port.name] for port in self.states)
