"""Keeping an env's open episode, so that a fresh env can play it again."""

import copy
import pickle
import random
from typing import Any, TypedDict

import numpy as np

from rl_zoo.core.state.snapshot import is_stateful
from rl_zoo.envs import physics
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.families.table import family_of_class
from rl_zoo.envs.wrappers.general import Env, Reset, Step, Wrapper

MAX_REPLAY_STEPS = 200_000

_SCALARS = (bool, int, float, str, np.generic)
_SMALL = 4096


def small_attributes(env: Env) -> dict[str, Any]:
    """Copies of the counters, generators and small arrays that an env may carry from one episode to the next."""
    found: dict[str, Any] = {}
    for key, value in vars(env).items():
        if key in ("isopen", "render_mode"):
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


def set_small_attributes(env: Env, saved: dict[str, Any]) -> None:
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
    if isinstance(left, tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    return np.array_equal(left, right) if isinstance(left, np.ndarray) else pickle.dumps(left) == pickle.dumps(right)


class Episode(TypedDict):
    """What it takes to play the open episode again, and what it gave."""

    first_reset: dict[str, Any]
    is_first: bool
    before_reset: dict[str, Any]
    reset: dict[str, Any]
    emulator: Any
    actions: list[Any]
    # The arguments of each `physics.push`, by the number of the step that it came before.
    pushes: dict[int, list[dict[str, Any]]]
    observation: Any
    # None in an episode of format 1, and where a twin has taken steps, whose rewards may round differently.
    rewards: list[Any] | None


def _upgraded(episode: Any) -> Episode:
    """A copy to add to. Format 1 kept pushes and `describe_robot` among the actions, and no rewards."""
    if "pushes" in episode:
        lists = {key: copy.copy(episode[key]) for key in ("actions", "pushes", "rewards")}
        return {**episode, **lists}  # type: ignore[typeddict-item]
    actions, pushes = list[Any](), dict[int, list[dict[str, Any]]]()
    for item in episode["actions"]:
        if isinstance(item, dict) and type(item) is not dict and item.keys() == {"part", "force"}:
            pushes.setdefault(len(actions), []).append(dict(item))
        elif not callable(item):
            actions.append(item)
    return {**episode, "actions": actions, "pushes": pushes, "rewards": None}  # type: ignore[typeddict-item]


class EpisodeRecorder(Wrapper):
    """Records the open episode of an env that pickling may not restore. Attributes are read and set through it."""

    _open_episode: Episode | None = None
    # Whether the last replay arrived where it should, until the env moves on.
    _replay_result: bool | None = None

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._family = family_of_class(type(env))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name.startswith("_") or name == "env"
        object.__setattr__(self, name, value) if is_own else setattr(self.env, name, value)

    def _reset(self, arguments: dict[str, Any]) -> Reset:
        self._family.before_reset(self.env)
        return self.env.reset(**arguments)

    def reset(self, **kwargs: Any) -> Reset:
        before, emulator, last = small_attributes(self.env), self._family.simulator_state(self.env), self._open_episode
        result = self._reset(kwargs)
        self._replay_result = None
        self._open_episode = Episode(
            first_reset=last["first_reset"] if last else kwargs,
            is_first=last is None,
            before_reset=before,
            reset=kwargs,
            emulator=emulator,
            actions=[],
            pushes={},
            observation=result[0] if isinstance(result, tuple) else None,
            rewards=[],
        )
        return result

    def step(self, action: Any) -> Step:
        episode = self._open_episode
        assert episode is not None
        is_kept = len(episode["actions"]) <= MAX_REPLAY_STEPS
        if is_kept:
            kept = copy.deepcopy(action) if isinstance(action, dict | tuple) else action
            episode["actions"].append(action.copy() if isinstance(action, np.ndarray) else kept)
        result = self.env.step(action)
        if type(result) is tuple and len(result) > 1:
            episode["observation"], vars(self)["_replay_result"] = result[0], None
            if is_kept and episode["rewards"] is not None:
                episode["rewards"].append(result[1])
        return result

    def describe_robot(self) -> tuple[list[str], float]:
        return physics.describe_robot(self.env)

    def push_robot(self, **push: Any) -> None:
        assert self._open_episode is not None
        if (step := len(self._open_episode["actions"])) <= MAX_REPLAY_STEPS:
            self._open_episode["pushes"].setdefault(step, []).append(push)
        physics.push(self.env, **push)


def open_episode(recorder: EpisodeRecorder) -> Episode | None:
    return recorder._open_episode


def add_steps(recorder: EpisodeRecorder, actions: np.ndarray, observation: np.ndarray) -> None:
    """Record those that a kernel has taken."""
    episode = recorder._open_episode
    assert episode is not None
    episode["actions"] += list(actions[: max(MAX_REPLAY_STEPS + 1 - len(episode["actions"]), 0)].copy())
    episode["observation"], episode["rewards"], recorder._replay_result = observation.copy(), None, None


def replay_result(recorder: EpisodeRecorder) -> bool | None:
    return recorder._replay_result


def _play(recorder: EpisodeRecorder, episode: Episode) -> bool:
    env, rewards = recorder.env, list[Any]()
    # Simulators build their world at the first reset, which makes that episode unlike the others.
    observation, _ = recorder._reset(episode["first_reset"])
    if not episode["is_first"]:
        set_small_attributes(env, episode["before_reset"])
        recorder._family.load_simulator_state(env, episode["emulator"])
        observation, _ = recorder._reset(episode["reset"])
    if len(episode["actions"]) > MAX_REPLAY_STEPS:
        return False
    for step, action in enumerate(episode["actions"]):
        for push in episode["pushes"].get(step, ()):
            physics.push(env, **push)
        observation, reward, *_ = env.step(action)
        rewards.append(reward)
    has_same_rewards = episode["rewards"] is None or np.array_equal(episode["rewards"], rewards)
    return has_same_rewards and _same(episode["observation"], observation)


def replay(recorder: EpisodeRecorder, saved: Episode) -> bool:
    """Play an episode again, and tell whether it gave the same rewards and arrived at the same observation."""
    recorder._open_episode = episode = _upgraded(saved)
    try:
        recorder._replay_result = _play(recorder, episode)
    except Exception:  # An env that took another course may refuse a recorded action.
        recorder._replay_result = False
    return recorder._replay_result


def make_restorable(env: Env) -> Env:
    """Slip an EpisodeRecorder under the wrappers of a newly made env, if it needs one."""
    *wrappers, base = layers_of(env)
    can_replay = not is_stateful(base) and base.metadata.get("replayable", True)
    if not can_replay or not family_of_class(type(base)).needs_replay(base):
        return env
    if not wrappers:
        return EpisodeRecorder(base)
    wrappers[-1].env = EpisodeRecorder(base)
    return env
