"""Saving one env in the middle of an episode, and bringing a fresh one to the same state.

Wrappers are pickled. The env under them is restored in the best way that it allows: by its own `state_dict`, by
pickling, by the emulator's snapshot, or by replaying the open episode's actions from the state before its reset.
"""

import contextlib
import copy
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NotRequired, TypedDict

import gymnasium as gym

from rl_zoo.core.libraries import is_library
from rl_zoo.core.state.snapshot import Snapshot, capture, holds_stream, is_stateful, names_in, pickled, restore
from rl_zoo.envs import recorder as recording
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.families.table import family_of_class
from rl_zoo.envs.recorder import Episode, EpisodeRecorder
from rl_zoo.envs.wrappers.general import Env

_DESCRIPTION = ("spec", "_cached_spec", "_saved_kwargs", "metadata", "_metadata", "render_mode")
# A window, the emulator, and Monitor's list of all episodes. The user's `window` or `clock` may well be state.
_NOT_STATE_IN_LIBRARIES = (
    *("screen", "clock", "surf", "window", "window_surface", "isopen", "ale", "map_action_idx"),
    *("episode_returns", "episode_lengths", "episode_times"),
)
TRIAL_EPISODES, TRIAL_STEPS = 3, 8


class EnvState(TypedDict):
    attributes: Snapshot
    is_whole: bool
    small_attributes: dict[str, Any]
    episode: Episode | None
    emulator: Any
    # Of an env that pickles only in part: that part, and its open files and generators. Format 1 has neither.
    part: NotRequired[Snapshot | None]
    streams: NotRequired[list[str]]


def _parts(env: Env) -> tuple[list[Any], Any, EpisodeRecorder | None]:
    *wrappers, base = layers_of(env)
    recorder = wrappers.pop() if wrappers and isinstance(wrappers[-1], EpisodeRecorder) else None
    return wrappers, base, recorder


def _named(wrappers: list[Any]) -> dict[str, Any]:
    return {f"wrapper{index}": wrapper for index, wrapper in enumerate(wrappers)}


def _is_not_state(layer: Any, key: str) -> bool:
    if key in _DESCRIPTION or type(vars(layer)[key]).__module__.startswith("pygame"):
        return True
    if key == "env":
        return isinstance(layer, gym.Wrapper)
    return key in _NOT_STATE_IN_LIBRARIES and is_library(type(layer).__module__)


def save_env(env: Env, shared: Mapping[str, object]) -> EnvState:
    """:param shared: objects outside the env that it may refer to, and that are not saved with it"""
    layers, base, recorder = _parts(env)
    wrappers, live = _named(layers), {**shared, "base": base, "recorder": recorder}
    is_whole, part = recorder is None and (is_stateful(base) or base.metadata.get("replayable", True)), None
    if recorder is not None and not hasattr(base, "_ezpickle_args") and not hasattr(base, "physicsClientId"):
        part = capture({"base": base}, {**live, **wrappers}, _is_not_state)
        is_whole = not part["lost"]
    suspects = [] if is_whole or recorder is None else vars(base).items()
    return EnvState(
        attributes=capture({**wrappers, "base": base} if is_whole else wrappers, live, _is_not_state),
        is_whole=is_whole,
        small_attributes={} if is_whole else recording.small_attributes(base),
        episode=None if recorder is None else recording.open_episode(recorder),
        emulator=family_of_class(type(base)).simulator_state(base),
        part=None if is_whole else part,
        streams=[f"{type(base).__name__}.{key}" for key, value in suspects if holds_stream(value, live)],
    )


def load_env(
    env: Env, state: EnvState, shared: Callable[[], Mapping[str, object]], again: bool
) -> tuple[list[str], dict[str, Any]]:
    """Returns why the result is not exact, and the attributes of the wrappers that format 1 put around every env.

    :param shared: called after the replay, for the objects that `save_env` was given
    :param again: whether the env was given this state before, so that it needs no replay unless it has moved since
    """
    layers, base, recorder = _parts(env)
    name, episode, family = type(base).__name__, state["episode"], family_of_class(type(base))
    is_exact = state["is_whole"] or (recorder is not None and episode is None)
    if recorder is not None and episode is not None:
        # Even an env that pickles whole is replayed, as it may hold mere ids of objects in a physics engine.
        known = recording.replay_result(recorder) if again else None
        is_exact |= recording.replay(recorder, episode) if known is None else known
        recording.set_small_attributes(base, state["small_attributes"])
    family.load_simulator_state(base, state["emulator"])
    n_retired = 0 if "part" in state else len(names_in(state["attributes"]) - {"base"}) - len(layers)
    retired = SimpleNamespace()
    wrappers, live = _named([retired] * n_retired + layers), {**shared(), "recorder": recorder}
    restore(state["attributes"], {**wrappers, "base": base}, live)
    if is_exact and (part := state.get("part")):
        restore(part, {"base": base}, {**live, **wrappers}, keep_equal=True)

    advice = "(give it state_dict and load_state_dict methods)"
    problems = [f"the position of {stream} can't be saved {advice}" for stream in state.get("streams", ())]
    if not is_exact and not problems:
        problems = [
            "a running game can't be wound back"
            if family.is_shared
            else f"{name} can't be pickled or replayed {advice}"
        ]
    if lost := state["attributes"]["lost"]:
        problems.append(f"{', '.join(lost)} can't be pickled")
    return problems, vars(retired)


def needs_trial(env: Env, state: EnvState) -> bool:
    """Whether an env that was just loaded is only trusted, as no replay of its steps has borne its pickle out."""
    _, base, recorder = _parts(env)
    is_confirmed = recorder and recording.replay_result(recorder) and state["episode"] and state["episode"]["actions"]
    return state["is_whole"] and base.metadata.get("replayable", True) and not is_confirmed


def trial_steps(env: Env) -> list[bytes | None]:
    """What an env gives for a few fixed actions, over a few resets."""
    actions, results = copy.deepcopy(env.action_space), []
    actions.seed(0)
    known = [(vars(layer), set(vars(layer))) for layer in layers_of(env)]
    for episode in range(TRIAL_EPISODES):
        with contextlib.suppress(Exception):  # The env may refuse an action, as one with masks does.
            if episode:
                results.append(pickled(env.reset()[0]))
            for _ in range(TRIAL_STEPS):
                observation, reward, terminated, truncated, _ = env.step(actions.sample())
                results.append(pickled((observation, reward)))
                if terminated or truncated:
                    break
    # Loading puts attributes back, but would leave those that these steps have made.
    for attributes, names in known:
        for name in attributes.keys() - names:
            del attributes[name]
    return results
