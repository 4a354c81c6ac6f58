"""Wrappers for game consoles: fewer actions, and smaller pictures."""

import re
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from rl_zoo.config.values import integer
from rl_zoo.core.errors import BadValue, brief, did_you_mean
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.wrappers.general import Env, Reset, Step

# The bits of an nes-py action, from the lowest.
_NES_BUTTONS = ("A", "B", "select", "start", "up", "down", "left", "right")
_NOTHING = ("", "noop", "none")


def _number_of(item: Any, names: Sequence[str], count: int, kind: str, start: int = 0) -> int:
    def spelling(name: Any) -> str:
        return re.sub("[-_ ]", "", str(name).lower())

    known = [spelling(name) for name in names]
    if spelling(item) in known:
        return start + known.index(spelling(item))
    if isinstance(item, str) and not item.strip().lstrip("-").isdecimal():
        choices = (
            f"It has: {', '.join(names)}." if names else f"This env names none: use {start} to {start + count - 1}."
        )
        raise BadValue(f"there is no {kind} {brief(item)}.{did_you_mean(item, names)} {choices}")
    return int(integer(start, start + count - 1)(item))


def _listed(value: Any, name: str, example: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple) or not value:
        raise BadValue(f"{name} must be a list such as {example}, not {brief(value)}.")
    return value


def _buttons_of(env: Env) -> tuple[Sequence[str], int]:
    """The names of the buttons, where the env has some, and their number."""
    base: Any = env.unwrapped
    space = env.action_space
    if hasattr(base, "button_map") and isinstance(space, spaces.Discrete):
        count = len(base.button_map[0])
    elif any(kind.__module__.startswith("nes_py") for kind in type(base).__mro__):
        return _NES_BUTTONS, len(_NES_BUTTONS)
    elif isinstance(space, spaces.MultiBinary) or (isinstance(space, spaces.MultiDiscrete) and (space.nvec == 2).all()):
        count = int(np.prod(space.shape))
    else:
        raise BadValue(
            f"it needs actions that are buttons (MultiBinary), not {space}. For Discrete ones, use ActionSubset."
        )
    if hasattr(getattr(base, "game", None), "get_available_buttons"):
        return [button.name for button in base.game.get_available_buttons()], count
    return [str(name) for name in getattr(base, "buttons", ())], count


class ButtonCombinations(gym.ActionWrapper[Any, Any, Any], ListedState, state="actions"):
    """One Discrete action for each combination: a list of buttons by name or number, or text such as `right+A`.

    It knows the buttons of ViZDoom, nes-py and Stable Retro. `[]` presses nothing.
    """

    def __init__(self, env: Env, combinations: Sequence[Any]) -> None:
        super().__init__(env)
        names, count = _buttons_of(env)
        self.actions = []
        for combination in _listed(combinations, "combinations", "[[left], [right, fire], []]"):
            items = combination if isinstance(combination, list | tuple) else str(combination).split("+")
            pressed = np.zeros(count, np.int8)
            buttons = [item for item in items if str(item).strip().lower() not in _NOTHING]
            pressed[[_number_of(button, names, count, "button") for button in buttons]] = 1
            self.actions.append(self._encoded(pressed, combination))
        self.action_space = spaces.Discrete(len(self.actions))

    def _encoded(self, pressed: np.ndarray, combination: Any) -> Any:
        space, base = self.env.action_space, self.env.unwrapped
        if not isinstance(space, spaces.Discrete):
            return pressed.astype(space.dtype).reshape(space.shape or ())
        if not hasattr(base, "button_map"):
            return int(np.packbits(pressed, bitorder="little")[0])
        for number, buttons in enumerate(base.button_map):
            if np.array_equal(buttons, pressed):
                return number
        raise BadValue(
            f"this env can't press {brief(combination)} at once. Add: env_kwargs: {{max_buttons_pressed: 0}}"
        )

    def action(self, action: Any) -> Any:
        return self.actions[int(action)]


class ActionSubset(gym.ActionWrapper[Any, Any, Any], ListedState, state="actions", rebuilt="action_masks"):
    """Only the listed Discrete actions, by number or, on Atari, by name. Action masks are cut to match."""

    def __init__(self, env: Env, actions: Sequence[Any]) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Discrete):
            raise BadValue(f"it needs Discrete actions, not {env.action_space}. For buttons, use ButtonCombinations.")
        count, start = int(env.action_space.n), int(env.action_space.start)
        names = env.get_wrapper_attr("get_action_meanings")() if env.has_wrapper_attr("get_action_meanings") else []
        names = names if len(names) == count else []
        listed = _listed(actions, "actions", "[0, 2, 3]")
        self.actions = [_number_of(item, names, count, "action", start) for item in listed]
        self.action_space = spaces.Discrete(len(self.actions))
        if env.has_wrapper_attr("action_masks"):
            self.action_masks = self._masks_from_below

    def _masks_from_below(self) -> np.ndarray:
        return self._cut(self.env.get_wrapper_attr("action_masks")())

    def _cut(self, mask: ArrayLike) -> np.ndarray:
        return np.asarray(mask)[np.subtract(self.actions, self.env.action_space.start)]  # type: ignore[attr-defined]

    def _cut_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        return {**info, "action_mask": self._cut(info["action_mask"])} if "action_mask" in info else info

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        return observation, self._cut_mask(info)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated, truncated, self._cut_mask(info)

    def action(self, action: Any) -> int:
        return self.actions[int(action)]


class SelectObservation(gym.ObservationWrapper[Any, Any, Any], ListedState, state="key"):
    """One entry of a Dict observation, such as ViZDoom's `screen`."""

    def __init__(self, env: Env, key: str = "screen") -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, spaces.Dict):
            raise BadValue(f"it needs Dict observations, not {type(space).__name__}. Remove it.")
        if key not in space.spaces:
            raise BadValue(f"the observations have no '{key}'. They have: {', '.join(space.spaces)}.")
        self.key, self.observation_space = key, space[key]

    def observation(self, observation: Any) -> Any:
        return observation[self.key]


class _ImageWrapper(gym.ObservationWrapper[Any, Any, Any], ListedState, rebuilt="height width channels"):
    """Takes (height, width) or (height, width, channels) bytes, and always gives the latter, as SB3's CNN needs."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        space = env.observation_space
        if isinstance(space, spaces.Dict):
            raise BadValue(
                f"it needs one picture. Before it, add SelectObservation with a key: {', '.join(space.spaces)}."
            )
        shape = (*(space.shape or ()), 1)[:3]
        if len(space.shape or ()) not in (2, 3) or space.dtype != np.uint8 or shape[2] not in (1, 3, 4):
            raise BadValue(f"it needs a picture of (height, width, channels) bytes, not {space.dtype} {space.shape}.")
        self.height, self.width, self.channels = shape

    def _set_shape(self, *shape: int) -> None:
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)


class Crop(_ImageWrapper, state="kept"):
    """Cuts this many pixels off each edge."""

    def __init__(self, env: Env, top: int = 0, bottom: int = 0, left: int = 0, right: int = 0) -> None:
        super().__init__(env)
        top, bottom, left, right = map(integer(0), (top, bottom, left, right))
        if top + bottom >= self.height or left + right >= self.width:
            raise BadValue(
                f"that leaves nothing of a picture {self.height} high and {self.width} wide. "
                "Give the pixels to cut off each edge."
            )
        self.kept = (slice(top, self.height - bottom), slice(left, self.width - right))
        self._set_shape(self.height - top - bottom, self.width - left - right, self.channels)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.atleast_3d(observation[self.kept])


class Resize(_ImageWrapper, state="size"):
    """Scales the picture, by averaging over areas."""

    def __init__(self, env: Env, height: int = 84, width: int = 84) -> None:
        super().__init__(env)
        self.size = (integer(1, 4096)(width), integer(1, 4096)(height))
        self._set_shape(self.size[1], self.size[0], self.channels)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        import cv2

        return np.atleast_3d(cv2.resize(observation, self.size, interpolation=cv2.INTER_AREA))


class Grey(_ImageWrapper):
    """Keeps the brightness alone."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._set_shape(self.height, self.width, 1)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        import cv2

        return np.atleast_3d(observation if self.channels == 1 else cv2.cvtColor(observation, cv2.COLOR_RGB2GRAY))
