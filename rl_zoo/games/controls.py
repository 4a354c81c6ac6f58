"""Which keys choose which of an env's actions."""

import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.expressions import parse_flag_value
from rl_zoo.config.run_config import without_version
from rl_zoo.core.errors import BadValue, brief
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.envs.video import frame_rate
from rl_zoo.games.keyboard import Keys, combination, key_name, spell
from rl_zoo.games.sources.base import NO_KEYS

Bindings = dict[Keys, Any]

_KNOWN = {
    "CartPole": "left:0 right:1",
    "MountainCar": "left:0 none:1 right:2",
    "Acrobot": "left:0 none:1 right:2",
    "LunarLander": "none:0 left:1 up:2 right:3",
    "FrozenLake": "left:0 down:1 right:2 up:3",
    "minigrid": "left:0 right:1 up:2 p:3 d:4 space:5 enter:6",
}
# The keys that push each of the first continuous actions to its lower and its upper bound.
_AXES = (("left", "right"), ("down", "up"), ("a", "d"), ("s", "w"))
_ATARI_KEYS = {"UP": "up", "DOWN": "down", "LEFT": "left", "RIGHT": "right", "FIRE": "space"}
# Keys for an emulator's buttons that no key is named after. Gymnasium writes the space bar as its character.
_BUTTON_KEYS = {" ": "space", "fire": "space", "start": "enter", "select": "backspace"}
# The console shows 60 frames a second, and the usual wrappers make a step of four.
_ATARI_RATE = 15


def bindings(value: Any) -> Bindings:
    """From a mapping such as `{left: 0, up+space: 3, none: 1}`, or from the words `left:0 up+space:3 none:1`."""
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        pair = r"\s*(\S+?)\s*[:=]\s*(\[[^\]]*\]|\([^)]*\)|[^\s,]+),?\s*"
        pairs, position = [], 0
        while match := re.compile(pair).match(text, position):
            pairs.append((match[1], parse_flag_value(match[2])))
            position = match.end()
        if position < len(text):
            raise BadValue(f"expected pairs such as left:0 right:1, not {brief(text[position:])}.")
    result: Bindings = {}
    for name, action in pairs:
        keys = combination(name)
        if keys in result or "esc" in keys:
            raise BadValue("esc closes the window." if "esc" in keys else f"{spell(keys)} is given twice.")
        result[keys] = action
    if not any(result):
        raise BadValue("expected at least one key, such as left:0 right:1.")
    return result


def _action(value: Any, keys: Keys, space: Space[Any]) -> np.ndarray:
    try:
        exact = np.array(value, float).reshape(space.shape or ())
        with np.errstate(invalid="ignore", over="ignore"):
            action = exact.astype(space.dtype)
        if not isinstance(value, bool) and np.allclose(exact, action) and space.contains(action):
            return action
    except (TypeError, ValueError):
        pass
    raise BadValue(f"{spell(keys)}: {brief(value)} is not an action of {space}.")


def _declared(env: VecEnv) -> Bindings:
    """Gymnasium's convention, in which a key is a name, a character or a character's code."""

    def name(key: Any) -> str:
        text = chr(key) if isinstance(key, int) else key
        return key_name(_BUTTON_KEYS.get(text.lower(), text))

    (declared,) = env.env_method("get_keys_to_action", indices=0)
    start = getattr(base_of(env).describe_env()["action_space"], "start", 0)
    return {
        frozenset(map(name, keys if isinstance(keys, tuple) else [keys])): action - start if np.any(start) else action
        for keys, action in declared.items()
    }


def _of_this_env(env: VecEnv, name: str) -> Bindings:
    family, is_discrete = family_of(name).name, isinstance(env.action_space, spaces.Discrete)
    if is_discrete and (known := _KNOWN.get(family) or _KNOWN.get(without_version(name))):
        return bindings(known)
    if is_discrete and family == "atari":
        return {
            frozenset(key for word, key in _ATARI_KEYS.items() if word in meaning): action
            for action, meaning in enumerate(env.env_method("get_action_meanings", indices=0)[0])
        }
    return _declared(env) if env.has_attr("get_keys_to_action") else {}


def _of_any_env(space: Space[Any]) -> Bindings:
    if isinstance(space, spaces.Discrete) and space.n <= 10:
        return {combination(action): action for action in range(space.n)}
    if not isinstance(space, spaces.Box) or not space.is_bounded() or space.low.size > len(_AXES):
        raise BadValue(f"there are no usual keys for the actions {space}. Name some, such as left:0 or up:[0,1].")
    rest = np.zeros_like(space.low).clip(space.low, space.high)
    result = {NO_KEYS: rest}
    for index, names in zip(range(rest.size), _AXES, strict=False):
        for name, bound in zip(names, (space.low, space.high), strict=True):
            result[combination(name)] = action = rest.copy()
            action.flat[index] = bound.flat[index]
    return result


def _checked(chosen: Bindings, space: Space[Any]) -> Bindings:
    return {keys: _action(action, keys, space) for keys, action in chosen.items()}


def _usual(env: VecEnv, name: str) -> Bindings:
    # The env's own keys may be ones that we have no name for, or its wrappers may have changed the actions.
    with contextlib.suppress(BadValue):
        if own := _checked(_of_this_env(env, name), env.action_space):
            return own
    return _checked(_of_any_env(env.action_space), env.action_space)


class Controls:
    """The keys of one env, and the pace at which a person plays it."""

    def __init__(self, env: VecEnv, name: str, chosen: Bindings | None = None, rate: float | None = None) -> None:
        self.actions = _checked(chosen, env.action_space) if chosen else _usual(env, name)
        # What is done while no key is down. With no such action, the env waits for a key.
        self.idle: np.ndarray | None = self.actions.pop(NO_KEYS, None)
        self.keys = NO_KEYS.union(*self.actions)
        self.rate = rate or (_ATARI_RATE if family_of(name).name == "atari" else frame_rate(env))
        self._has_parts = bool(env.action_space.shape)

    def action(self, down: Keys) -> np.ndarray | None:
        """The action that these keys choose, or None if they choose none."""
        down &= self.keys
        pressed = [self.actions[keys] for keys in sorted(self.actions, key=len) if keys <= down]
        if not pressed:
            return None
        if down in self.actions or not self._has_parts:
            return pressed[-1]
        # Each key moves its own parts of the action, so that one can steer and accelerate at once.
        rest = np.zeros_like(pressed[0]) if self.idle is None else self.idle
        return functools.reduce(lambda action, more: np.where(more != rest, more, action), pressed)

    def __str__(self) -> str:
        everything = {**self.actions, **({} if self.idle is None else {NO_KEYS: self.idle})}
        texts = {keys: np.array2string(action, separator=",", precision=4) for keys, action in everything.items()}
        return " ".join(f"{spell(keys)}:{''.join(text.split())}" for keys, text in texts.items())
