"""An agent as one torch module, from the env's observation to its action."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

from rl_zoo.algos.policies import adapt
from rl_zoo.core.spaces import Parts, leaves_of, parts_of
from rl_zoo.envs.vector.action_parts import ActionParts, Part
from rl_zoo.envs.vector.stack import base_of, built_in_layers, vec_layers
from rl_zoo.envs.vector.standard_spaces import action_converter, standard_space
from rl_zoo.envs.vector.view import below_view

_COUNTED = (spaces.Discrete, spaces.MultiDiscrete)
_MEMORY = ("lstm_h", "lstm_c")


def input_name(stem: str, key: str | None) -> str:
    return stem if key is None else f"{stem}.{key}"


def _normalized(layer: Any, key: str | None, value: torch.Tensor) -> torch.Tensor:
    tracker = parts_of(layer.obs_rms).get(key) if layer.norm_obs else None
    if tracker is None:
        return value
    # In double precision, as VecNormalize works: a sensor with a tiny variance would otherwise lose its digits.
    scaled = (value.double() - torch.tensor(tracker.mean)) / torch.tensor(np.sqrt(tracker.var + layer.epsilon))
    return scaled.clamp(-float(layer.clip_obs), float(layer.clip_obs)).float()


def _stacker(layer: Any, key: str | None) -> Any:
    return layer.stacked_obs if key is None else layer.stacked_obs.sub_stacked_observations[key]


def _action_part(action: torch.Tensor, part: Part) -> torch.Tensor:
    """One part of a Dict or Tuple action, in the env's own shape, type and range."""
    space = part.space
    value = action[:, part.columns].reshape(-1, *space.shape)
    if part.start is None:
        low, high = (torch.tensor(end, dtype=torch.float64) for end in (space.low, space.high))
        value = torch.minimum(torch.maximum(value.double(), low), high)
    else:
        value = value.long() + torch.tensor(part.start)
    return value.to(torch.from_numpy(np.zeros(0, space.dtype)).dtype)


class PolicyGraph(torch.nn.Module):
    """Takes the tensors named in `examples`. Returns each of `actions`, and then the next value of each of `states`."""

    def __init__(self, policy: Any, env: VecEnv, masks: bool) -> None:
        super().__init__()
        self.policy, self.layers = policy, built_in_layers(env)
        # Those of the user's vec wrappers that stay outside the graph.
        self.n_layers_left = len(vec_layers(env)) - len(self.layers) - 1
        # A real observation, since VecNormalize rewrites the types in a Dict space that it wraps.
        sample = parts_of((self.layers[0].venv if self.layers else env).reset())
        self.keys = [key for key in sample if key not in adapt(policy).critic_only()]
        # The file takes and gives the env's own discrete values, unless a vec wrapper of the user's has changed them.
        base, seen = base_of(env), below_view(env)
        facts = base.describe_env()
        is_direct = not self.n_layers_left or seen.observation_space == base.observation_space
        self.declared = leaves_of(facts["observation_space"]) if is_direct else {}
        self.action_space = facts["action_space"] if seen.action_space == base.action_space else seen.action_space
        self.rescaling = base.rescaling() if seen.action_space == base.action_space else None
        self.convert = action_converter(self.action_space, not isinstance(policy.action_space, spaces.Box))
        self.action_parts = self.convert.parts if isinstance(self.convert, ActionParts) else {}
        # The space of each output, by its name.
        self.actions = {input_name("action", key): part for key, part in leaves_of(self.action_space).items()}
        self.examples = self.as_declared({key: np.zeros_like(part[:1]) for key, part in sample.items()})
        if masks:
            self.examples["action_mask"] = np.ones((1, np.size(env.env_method("action_masks")[0])), bool)
        self.states: dict[str, np.ndarray] = {}
        for layer in self.layers:
            for key in self.keys if type(layer) is VecFrameStack else ():
                space = parts_of(layer.observation_space)[key]
                kind = np.uint8 if space.dtype == np.uint8 and not self._normalizes_before(layer, key) else np.float32
                self.states[input_name("frames", key)] = np.zeros((1, *space.shape), kind)
        memory = dict(zip(_MEMORY, adapt(policy).initial_memory(1), strict=False))
        self.states |= {name: part.transpose(0, 1).cpu().numpy() for name, part in memory.items()}
        self.examples |= self.states

    def as_declared(self, parts: Parts) -> dict[str, np.ndarray]:
        """The graph's inputs for a batch of observations from the vector env."""
        inputs = {}
        for key in self.keys:
            part = parts[key]
            if isinstance(space := self.declared.get(key), _COUNTED):
                part = (part.reshape(-1, *space.shape or ()) + space.start).astype(part.dtype)
            inputs[input_name("observation", key)] = part.copy()
        return inputs

    def _normalizes_before(self, stack: Any, key: str | None) -> bool:
        earlier = self.layers[: self.layers.index(stack)]
        return any(type(part) is VecNormalize and part.norm_obs and key in parts_of(part.obs_rms) for part in earlier)

    def _prepared(self, key: str | None, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """One part of the observation as the policy sees it. This also moves its frame stack on, in `inputs`."""
        value = inputs[input_name("observation", key)]
        if isinstance(space := self.declared.get(key), _COUNTED) and standard_space(space) is not space:
            value = (value - torch.tensor(space.start)).reshape(-1, *standard_space(space).shape or ())
        for layer in self.layers:
            inner, outer = (parts_of(part.observation_space)[key] for part in (layer.venv, layer))
            if type(layer) is VecNormalize:
                value = _normalized(layer, key, value)
            elif type(layer) is VecFrameStack:
                name, axis = input_name("frames", key), 1 if _stacker(layer, key).channels_first else len(outer.shape)
                size, total = inner.shape[axis - 1], outer.shape[axis - 1]
                value = torch.cat([inputs[name].narrow(axis, size, total - size), value.to(inputs[name].dtype)], axis)
                inputs[name] = value
            elif inner.shape != outer.shape:
                value = value.permute(0, 3, 1, 2)
        return value

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        inputs, policy = dict(zip(self.examples, tensors, strict=True)), self.policy
        parts = {key: self._prepared(key, inputs) for key in self.keys}
        # The file has the batch first, and torch's LSTM has it second.
        memory = tuple(inputs[name].transpose(0, 1) for name in _MEMORY if name in inputs)
        action, memory = adapt(policy).best_actions(parts.get(None, parts), inputs.get("action_mask"), memory)
        inputs |= {name: part.transpose(0, 1) for name, part in zip(_MEMORY, memory, strict=False)}
        space: Any = policy.action_space if self.action_parts or self.rescaling else self.action_space
        action = action.reshape(-1, *space.shape)
        if isinstance(space, _COUNTED) and np.any(space.start):
            action = action + torch.tensor(space.start)
        if isinstance(space, spaces.Box):
            low, high = (torch.tensor(end, dtype=torch.float32) for end in (space.low, space.high))
            action = low + (action + 1) * (high - low) / 2 if policy.squash_output else action
            action = torch.minimum(torch.maximum(action, low), high)
        if scale := self.rescaling:
            low, high = torch.tensor(scale.low), torch.tensor(scale.high)
            action = (torch.tensor(scale.centre) + torch.tensor(scale.radius) * action.double()).to(low.dtype)
            action = torch.minimum(torch.maximum(action, low), high)
        actions = [action]
        if self.action_parts:
            row = action.reshape(-1, math.prod(space.shape))
            actions = [_action_part(row, self.action_parts[key]) for key in leaves_of(self.action_space)]
        return *actions, *(inputs[name] for name in self.states)
