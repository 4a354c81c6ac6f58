"""Saving one env in the middle of an episode, and bringing a fresh one to the same state.

Wrappers are pickled. The env under them is restored in the best way that it allows: by its own `state_dict`, by
pickling, by the emulator's snapshot, or by replaying the open episode's actions from the state before its reset.
"""

import contextlib
import copy
import pickle
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_zoo.core.state import Snapshot, capture, is_stateful, restore
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.wrappers import Env, Reset, Step, Wrapper

MAX_REPLAY_STEPS = 200_000

# All the state of these is in their Python attributes.
_PURE_PYTHON = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "minigrid")
_WINDOW = ("screen", "clock", "surf", "window", "window_surface", "isopen", "render_mode")
_NOT_STATE = (
    *_WINDOW,
    "env",
    "spec",
    "_cached_spec",
    "_saved_kwargs",
    "metadata",
    "_metadata",
    "ale",
    "map_action_idx",
)
# Monitor keeps a list of all episodes, which nothing reads.
_HISTORY = ("episode_returns", "episode_lengths", "episode_times")
_SCALARS = (bool, int, float, str, np.generic)
_SMALL = 4096


def _small_attributes(env: Env) -> dict[str, Any]:
    """Copies of the counters, generators and small arrays that an env may carry from one episode to the next."""
    found: dict[str, Any] = {}
    for key, value in vars(env).items():
        if key in _WINDOW:
            continue
        if isinstance(value, np.random.Generator):
            found[key] = value.bit_generator.state
        elif isinstance(value, _SCALARS):
            found[key] = value
        elif isinstance(value, np.random.RandomState | random.Random) or (
            isinstance(value, np.ndarray) and value.size <= _SMALL and value.flags.owndata and value.dtype != object
        ):
            found[key] = copy.copy(value)
    return found


def _set_small_attributes(env: Env, saved: dict[str, Any]) -> None:
    for key, value in saved.items():
        if not isinstance(value, dict):
            vars(env)[key] = copy.copy(value)
            continue
        # In place, as a robot or a task may hold the same generator.
        if not isinstance(vars(env).get(key), np.random.Generator):
            vars(env)[key] = np.random.Generator(getattr(np.random, value["bit_generator"])())
        vars(env)[key].bit_generator.state = value


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, dict):
        return all(_same(value, right[key]) for key, value in left.items())
    return np.array_equal(left, right) if isinstance(left, np.ndarray) else pickle.dumps(left) == pickle.dumps(right)


@dataclass
class _Episode:
    """What it takes to play the open episode again."""

    first_reset: dict[str, Any]
    is_first: bool
    before_reset: dict[str, Any]
    reset: dict[str, Any]
    observation: Any
    emulator: Any
    actions: list[Any] = field(default_factory=list)


class EpisodeRecorder(Wrapper):
    """Sits directly on an env that pickling can't be trusted with, and keeps its open episode."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.episode: _Episode | None = None

    def _reset(self, arguments: dict[str, Any]) -> Reset:
        _renew_box2d_world(self.env)
        return self.env.reset(**arguments)

    def reset(self, **kwargs: Any) -> Reset:
        before, emulator = _small_attributes(self.env), _emulator_state(self.env)
        observation, info = self._reset(kwargs)
        first_reset = self.episode.first_reset if self.episode else kwargs
        self.episode = _Episode(first_reset, self.episode is None, before, kwargs, observation, emulator)
        return observation, info

    def step(self, action: Any) -> Step:
        episode = self.episode
        assert episode is not None
        if len(episode.actions) <= MAX_REPLAY_STEPS:
            episode.actions.append(action.copy() if isinstance(action, np.ndarray) else action)
        result = self.env.step(action)
        episode.observation = result[0]
        return result

    def intervene(self, change: Callable[[Env], Any]) -> Any:
        """Call `change` on the env between two steps, as for a push. It must pickle, since a replay calls it again."""
        assert self.episode is not None
        if len(self.episode.actions) <= MAX_REPLAY_STEPS:
            self.episode.actions.append(change)
        return change(self.env)

    def replay(self, episode: _Episode) -> bool:
        """Play `episode` on an env that was never reset, and tell whether it arrived at the same observation."""
        self.episode = episode
        # Simulators build their world at the first reset, which makes that episode unlike the others.
        observation, _ = self._reset(episode.first_reset)
        if not episode.is_first:
            _set_small_attributes(self.env, episode.before_reset)
            _set_emulator_state(self.env, episode.emulator)
            observation, _ = self._reset(episode.reset)
        if len(episode.actions) > MAX_REPLAY_STEPS:
            return False
        for action in episode.actions:
            if callable(action):
                action(self.env)
            else:
                observation = self.env.step(action)[0]
        return _same(episode.observation, observation)


def _renew_box2d_world(env: Any) -> None:
    # A Box2D world remembers the order in which bodies came and went, and rounds differently for it. Gymnasium
    # makes a new one per episode for LunarLander, for that reason, but not for these two.
    if type(env).__module__ in ("gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing"):
        env._destroy()
        env.terrain = env.road = []
        env.world = type(env.world)(gravity=tuple(env.world.gravity))


def _is_atari(env: Env) -> bool:
    return type(env).__module__.startswith("ale_py")


def _emulator_state(env: Any) -> Any:
    return env.clone_state(include_rng=True) if _is_atari(env) else None


def _set_emulator_state(env: Any, state: Any) -> None:
    if state is not None:
        env.restore_state(state)


def make_restorable(env: Env) -> Env:
    """Slip an EpisodeRecorder under the wrappers of a newly made env, if it needs one."""
    *wrappers, base = layers_of(env)
    # The emulator's snapshot lacks the action that a sticky joystick would repeat.
    has_snapshot = _is_atari(base) and base.ale.getFloat("repeat_action_probability") == 0
    is_known = type(base).__module__.startswith(_PURE_PYTHON) or has_snapshot or is_stateful(base)
    if is_known or not base.metadata.get("replayable", True):
        return env
    if not wrappers:
        return EpisodeRecorder(base)
    wrappers[-1].env = EpisodeRecorder(base)
    return env


@dataclass
class EnvState:
    attributes: Snapshot
    is_whole: bool
    small_attributes: dict[str, Any]
    episode: _Episode | None
    emulator: Any


def _parts(env: Env) -> tuple[dict[str, Any], Any, EpisodeRecorder | None]:
    *wrappers, base = layers_of(env)
    recorder = wrappers.pop() if wrappers and isinstance(wrappers[-1], EpisodeRecorder) else None
    return {f"wrapper{index}": wrapper for index, wrapper in enumerate(wrappers)}, base, recorder


def save_env(env: Env) -> EnvState:
    wrappers, base, recorder = _parts(env)
    live = {"base": base, "recorder": recorder}
    skip = (*_NOT_STATE, *_HISTORY)
    is_whole = recorder is None and (is_stateful(base) or base.metadata.get("replayable", True))
    if recorder is not None and not hasattr(base, "_ezpickle_args") and not hasattr(base, "physicsClientId"):
        is_whole = not capture({"base": base}, {**live, **wrappers}, skip).lost
    return EnvState(
        attributes=capture({**wrappers, "base": base} if is_whole else wrappers, live, skip),
        is_whole=is_whole,
        small_attributes={} if is_whole else _small_attributes(base),
        episode=recorder.episode if recorder else None,
        emulator=_emulator_state(base),
    )


def load_env(env: Env, state: EnvState) -> str | None:
    """Restore an env that was never reset. Returns why the result is not exact, or None if it is."""
    wrappers, base, recorder = _parts(env)
    name = type(base).__name__
    is_exact = state.is_whole or (recorder is not None and state.episode is None)
    if recorder is not None and state.episode is not None:
        # Even an env that pickles whole is replayed, as it may hold mere ids of objects in a physics engine.
        with contextlib.suppress(Exception):  # An env that took another course may refuse a recorded action.
            is_exact |= recorder.replay(state.episode)
        _set_small_attributes(base, state.small_attributes)
    _set_emulator_state(base, state.emulator)
    restore(state.attributes, {**wrappers, "base": base}, {"recorder": recorder})
    if not is_exact and base.metadata.get("is_game"):
        return "a running game can't be wound back"
    if not is_exact:
        return f"{name} can't be pickled or replayed (give it state_dict and load_state_dict methods)"
    return f"{', '.join(state.attributes.lost)} can't be pickled" if state.attributes.lost else None
