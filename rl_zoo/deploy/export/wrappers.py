"""The stock wrappers in torch, so that an export can hold them.

Each takes the wrapper, a batch of observations from beneath it, the agent above it and the state. It returns the
actions that go down. An observation is a tensor, or a dict of observations, whose keys are indices for a Tuple.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium import wrappers as stock
from stable_baselines3.common.monitor import Monitor
from torch import Tensor

from rl_zoo import wrappers as ours
from rl_zoo.core.libraries import is_stock
from rl_zoo.core.spaces import children_of, is_nested

Agent = Callable[[Any], Any]


class State:
    """What an export remembers within an episode. Each tensor is made by its first use, and starts as zeros."""

    def __init__(self, given: dict[str, Tensor]) -> None:
        self.given, self.next = given, dict[str, Tensor]()

    def take(self, name: str, shape: tuple[int, ...] = (), dtype: torch.dtype = torch.float32) -> tuple[str, Tensor]:
        """Its name, which is numbered if need be, and its value. Put the new value in `next`."""
        name = next(x for k in range(1, 99) if (x := name if k == 1 else f"{name}_{k}") not in self.next)
        self.next[name] = self.given.setdefault(name, torch.zeros(1, *shape, dtype=dtype))
        return name, self.given[name]

    def steps(self) -> Tensor:
        """How many came before this one, as a column."""
        name, count = self.take("steps", (1,), torch.int64)
        self.next[name] = count + 1
        return count


def torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def constant(array: Any, like: Tensor | None = None) -> Tensor:
    return torch.tensor(np.asarray(array), dtype=None if like is None else like.dtype)


def clipped(x: Tensor, space: Any) -> Tensor:
    return torch.minimum(torch.maximum(x, constant(space.low, x)), constant(space.high, x))


def where(condition: Tensor, chosen: Any, otherwise: Any) -> Any:
    """:param condition: a column"""
    if isinstance(chosen, dict):
        return {key: where(condition, part, otherwise[key]) for key, part in chosen.items()}
    return torch.where(condition.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, otherwise)


def flattened(space: Any, x: Any, rank: int = 1) -> Tensor:
    """As `gymnasium.spaces.flatten`, after the first `rank` dimensions."""
    if is_nested(space):
        parts = [flattened(part, x[key], rank) for key, part in children_of(space).items()]
        dtype = torch.float64 if any(part.dtype == torch.float64 for part in parts) else torch.float32
        return torch.cat([part.to(dtype) for part in parts], dim=rank)
    x = x.unsqueeze(rank).flatten(rank)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return x
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    values = zip(np.ravel(space.start).tolist(), counts.tolist(), strict=True)
    hot = [x.narrow(rank, k, 1) == torch.arange(start, start + count) for k, (start, count) in enumerate(values)]
    return torch.cat([part.float() for part in hot], dim=rank)


def _observing(change: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda layer, x, agent, state: agent(change(layer, x))


def _acting(change: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda layer, x, agent, state: change(layer, agent(x))


def _affine(layer: Any, x: Tensor) -> Tensor:
    at_zero, at_one = (np.asarray(layer.func(np.full(x.shape[1:], value)), float) for value in (0.0, 1.0))
    return (x.double() * constant(at_one - at_zero) + constant(at_zero)).to(x.dtype)


def _resized(layer: Any, x: Tensor) -> Tensor:
    """OpenCV's resizing by area is one matrix for the rows and one for the columns."""
    import cv2

    shape, (height, width) = layer.observation_space.shape, map(int, x.shape[1:3])
    grows = shape[0] > height or shape[1] > width

    def matrix(size: int, new: int) -> Tensor:
        # It works in another way once either side grows, so the other side must do the same here.
        wider = cv2.resize(np.eye(size, dtype=np.float32), (size * (1 + grows), new), interpolation=cv2.INTER_AREA)
        return constant(wider[:, :: 1 + grows])

    planes = x.reshape(-1, height, width, int(np.prod(shape[2:]))).permute(0, 3, 1, 2).float()
    planes = matrix(height, shape[0]) @ planes @ matrix(width, shape[1]).T
    return (planes + 0.5).floor().permute(0, 2, 3, 1).reshape(-1, *shape).to(torch.uint8)


def _grey(layer: Any, x: Tensor) -> Tensor:
    if isinstance(layer, stock.GrayscaleObservation):
        red, green, blue = (x[..., k].double() * constant(w) for k, w in enumerate((0.2125, 0.7154, 0.0721)))
        x = (red + green + blue).to(torch.uint8)
    elif layer.channels > 1:
        # OpenCV's weights, in its fixed point.
        red, green, blue = (x[..., k].float() * w for k, w in enumerate((9798, 19235, 3735)))
        x = ((red + green + blue + 2**14) / 2**15).to(torch.uint8)
    return x.reshape(-1, *layer.observation_space.shape)


def _shift_in(history: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([history[:, 1:], newest[:, None].to(history.dtype)], dim=1)


def _frame_stack(layer: Any, x: Any, agent: Agent, state: State) -> Any:
    is_first = state.steps() == 0

    def stacked(part: Any, padding: Any) -> Any:
        if isinstance(part, dict):
            return {key: stacked(inner, padding[key]) for key, inner in part.items()}
        name, frames = state.take("stack", (layer.stack_size, *map(int, part.shape[1:])), part.dtype)
        fill = part if layer.padding_type == "reset" else constant(padding, part)[None]
        state.next[name] = _shift_in(where(is_first, fill[:, None], frames), part)
        return state.next[name]

    return agent(stacked(x, layer.padding_value))


def _time_aware(layer: Any, x: Any, agent: Agent, state: State) -> Any:
    inner, time = layer.env.observation_space, state.steps()
    time = (time / layer.max_timesteps).float() if layer.normalize_time else time.int()
    clock = spaces.Box(0, 1, (1,))
    if isinstance(inner, spaces.Dict):
        (key,) = layer._append_data_func({}, None)
        x, whole = {key: time, **x}, spaces.Dict({key: clock, **inner.spaces}, sort_keys=inner.sort_keys)
    elif isinstance(inner, spaces.Tuple):
        x, whole = {**x, len(x): time}, spaces.Tuple([*inner, clock])  # type: ignore[assignment]
    else:
        x, whole = {"obs": x, "time": time}, spaces.Dict(obs=inner, time=clock)
    return agent(flattened(whole, x) if layer.flatten else x)


def _on_entry(x: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """A goal env keeps its plain observation under a key."""
    return {**x, "observation": change(x["observation"])} if isinstance(x, dict) else change(x)


def _time_feature(layer: Any, x: Any, agent: Agent, state: State) -> Any:
    left = 1 - state.steps().double() * float(not layer._test_mode) / layer._max_steps
    return agent(_on_entry(x, lambda part: torch.cat([part, left.to(part.dtype)], dim=1)))


def _elapsed_time(layer: Any, x: Any, agent: Agent, state: State) -> Any:
    share, append = (state.steps().double() / layer.max_steps).clamp(max=1), layer.append
    if append is None:
        return agent({**x, layer.KEY: share.float()})
    if not append.is_image:
        return agent(torch.cat([x.flatten(1).to(dtype := torch_dtype(append.dtype)), share.to(dtype)], dim=1))
    plane = (255 * share).round()[:, :, None, None] * torch.ones(append.shape, dtype=torch.float64)
    return agent(torch.cat([x, plane.to(torch.uint8)], dim=1 + append.axis))


def _history(layer: Any, x: Any, agent: Agent, state: State) -> Any:
    (seen, observations), (taken, actions) = (
        state.take(name, part.shape, torch_dtype(part.dtype))
        for name, part in zip(("past_observations", "past_actions"), layer.histories, strict=True)
    )
    state.next[seen] = _shift_in(observations, layer._inner(x))
    flat = torch.cat([part.flatten(1).to(torch_dtype(layer.dtype)) for part in (state.next[seen], actions)], dim=1)
    state.next[taken] = _shift_in(actions, action := agent(_on_entry(x, lambda _: flat)))
    return action


def _smoothing(layer: Any, x: Any, agent: Agent, state: State) -> Tensor:
    name, average = state.take("mean_action", layer.action_space.shape, (action := agent(x)).dtype)
    state.next[name] = layer.smoothing_coef * average + (1 - layer.smoothing_coef) * action
    return state.next[name]


def _frame_skip(layer: Any, x: Any, agent: Agent, state: State) -> Any:
    """The export is asked at each step of the bare env, and repeats its action until the next is due."""
    (clock, waited), below = state.take("repeats", (1,), torch.int64), set(state.next)
    state.next[clock], is_due = torch.where(waited + 1 < layer.skip, waited + 1, 0), waited == 0

    def held(action: Any) -> Any:
        if isinstance(action, dict):
            return {key: held(part) for key, part in action.items()}
        name, last = state.take("held_action", tuple(map(int, action.shape[1:])), action.dtype)
        state.next[name] = action
        return where(is_due, action, last)

    action = held(agent(x))
    state.next |= {name: where(is_due, new, state.given[name]) for name, new in state.next.items() if name not in below}
    return action


def _hide_velocities(layer: Any, x: Tensor) -> Tensor:
    return torch.where(constant(np.isin(np.arange(int(x.shape[1])), layer.hidden)), torch.zeros_like(x), x)


def _continuous(layer: Any, action: Tensor) -> Tensor:
    is_whole = layer.declared.dtype.kind != "f"
    return clipped(action.double().round() if is_whole else action, layer.declared).to(
        torch_dtype(layer.declared.dtype)
    )


STAGES: dict[type, Callable[[Any, Any, Agent, State], Any]] = {
    stock.RescaleObservation: _observing(_affine),
    stock.FlattenObservation: _observing(lambda layer, x: flattened(layer.env.observation_space, x)),
    stock.FilterObservation: _observing(
        lambda layer, x: (
            dict(enumerate(x[key] for key in layer.filter_keys))
            if isinstance(layer.observation_space, spaces.Tuple)
            else {key: x[key] for key in layer.observation_space}
        )
    ),
    stock.ReshapeObservation: _observing(lambda layer, x: x.reshape(-1, *layer.observation_space.shape)),
    stock.DtypeObservation: _observing(lambda layer, x: x.to(torch_dtype(layer.observation_space.dtype))),
    stock.FrameStackObservation: _frame_stack,
    stock.TimeAwareObservation: _time_aware,
    **dict.fromkeys((stock.ResizeObservation, ours.YAMLCompatResizeObservation, ours.Resize), _observing(_resized)),
    **dict.fromkeys((stock.GrayscaleObservation, ours.Grey), _observing(_grey)),
    ours.Crop: _observing(lambda layer, x: x[:, *layer.kept].reshape(-1, *layer.observation_space.shape)),
    ours.SelectObservation: _observing(lambda layer, x: x[layer.key]),
    ours.MaskVelocityWrapper: _observing(_hide_velocities),
    ours.TimeFeatureWrapper: _time_feature,
    ours.ElapsedTimeWrapper: _elapsed_time,
    **dict.fromkeys((ours.HistoryWrapper, ours.HistoryWrapperObsDict), _history),
    stock.RescaleAction: _acting(_affine),
    stock.ClipAction: _acting(lambda layer, action: clipped(action, layer.env.action_space)),
    ours.ContinuousActions: _acting(_continuous),
    **dict.fromkeys((ours.ActionSubset, ours.ButtonCombinations), _acting(lambda x, index: constant(x.actions)[index])),
    ours.ActionSmoothingWrapper: _smoothing,
    ours.FrameSkip: _frame_skip,
}
# They change only rewards, infos or the end of an episode.
_PASSIVE = (
    Monitor, ours.DelayedRewardWrapper, ours.TruncatedOnSuccessWrapper, stock.TimeLimit, stock.OrderEnforcing,
    stock.PassiveEnvChecker, stock.RecordEpisodeStatistics, stock.NormalizeReward,
)  # fmt: skip


def is_passive(layer: Any) -> bool:
    is_of_rewards = isinstance(layer, gym.RewardWrapper) and is_stock(layer, "step", "reset")
    return (
        type(layer) in _PASSIVE
        or is_of_rewards
        or type(layer).__module__.startswith("sb3_contrib.common.wrappers.action_masker")
    )
