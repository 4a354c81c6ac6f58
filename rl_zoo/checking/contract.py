"""Whether one env keeps Gymnasium's contract: its spaces, its seeding, and what the libraries' checkers ask."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import env_checker
from stable_baselines3.common import env_checker as sb3_checker

from rl_zoo.checking.findings import Finding
from rl_zoo.checking.sample import Subject
from rl_zoo.core.errors import brief
from rl_zoo.core.state.generators import seed_global_generators
from rl_zoo.core.state.snapshot import pickled
from rl_zoo.envs.random_play import random_actions
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.stack import base_of

SECONDS, MAX_STEPS, EPISODE_STEPS = 1.0, 5000, 100
_USE_OWN_GENERATOR = "Call super().reset(seed=seed) first in reset(), and draw every number from self.np_random."


@contextlib.contextmanager
def _opened(subject: Subject) -> Iterator[LocalVecEnv]:
    with subject.opened() as env:
        base = base_of(env)
        assert isinstance(base, LocalVecEnv)
        yield base


def _episode(subject: Subject, base: LocalVecEnv, seed: int, action_seed: int = 0) -> Iterator[tuple[Any, Any]]:
    """Observations and rewards as the env itself gives them, before a vector env copies and converts them."""
    env, actions = base.envs[0], random_actions(base.action_space, 1, action_seed)
    reward: Any = 0.0
    (observation, info), is_over = env.reset(seed=seed), False
    yield observation, reward
    while not is_over:
        mask = None
        if subject.masks:
            has_method = env.has_wrapper_attr("action_masks")
            given = env.get_wrapper_attr("action_masks")() if has_method else info["action_mask"]
            with base.faults_explained():
                base.check_mask(given, 0)
            mask = np.array(given, bool)
        (action,) = actions(mask)
        observation, reward, *ends, info = env.step(base.convert_action(action) if base.convert_action else action)
        is_over = any(ends)
        yield observation, reward


def _misfit(space: Any, value: Any, name: str) -> Finding | None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return next(filter(None, (_misfit(part, value[key], f"{name}[{key!r}]") for key, part in parts)), None)
    if not isinstance(space, spaces.Box):
        problem = f"{name} was {brief(value)}, which is not in {space}."
        return None if value in space else Finding("error", "spaces", problem, "Declare a space that holds it.")
    array = np.asarray(value)
    if array.shape != space.shape:
        problem = f"{name} has the shape {array.shape}, and its space declares {space.shape}."
        return Finding("error", "spaces", problem, "Make the two agree.")
    array = array.astype(space.dtype) if space.dtype.kind == "f" else array
    if len(outside := np.flatnonzero((array < space.low) | (array > space.high))):
        value, low, high = (part.flat[outside[0]] for part in (array, space.low, space.high))
        problem = f"{name}[{outside[0]}] was {value:g}, outside its declared bounds of {low:g} to {high:g}."
        return Finding("error", "spaces", problem, "Widen the bounds in observation_space, or clip the value.")
    return None


def values_in_spaces(subject: Subject) -> Iterator[Finding]:
    with _opened(subject) as base:
        steps = itertools.chain.from_iterable(_episode(subject, base, seed, seed) for seed in itertools.count())
        deadline = time.monotonic() + SECONDS
        for observation, _ in itertools.islice(steps, MAX_STEPS):
            if finding := _misfit(base.envs[0].observation_space, observation, "observation"):
                yield finding
            if finding or time.monotonic() > deadline:
                return


def seeding(subject: Subject, n_steps: int) -> Iterator[Finding]:
    """Whether `reset(seed)` and the actions decide an episode, and both matter to it."""

    def play(base: LocalVecEnv, seed: int, action_seed: int = 0, global_seed: int = 0) -> list[bytes | None]:
        seed_global_generators(global_seed)
        return [pickled(step) for step in itertools.islice(_episode(subject, base, seed, action_seed), n_steps)]

    def play_anew(global_seed: int) -> list[bytes | None]:
        seed_global_generators(global_seed)
        with _opened(subject) as base:
            return play(base, 1, 0, global_seed)

    first = play_anew(0)
    if play_anew(0) != first:
        problem = "Two envs with the same seed and the same actions played differently, so no run can be repeated."
        yield Finding("error", "seeding", problem, _USE_OWN_GENERATOR)
        return
    if play_anew(1) != first:
        problem = "It draws from a global generator, such as np.random. rl_zoo seeds those, and other tools may not."
        yield Finding("warning", "seeding", problem, _USE_OWN_GENERATOR)
    with _opened(subject) as base:
        usual = [play(base, seed) for seed in (1, 2, 3)]
        if [play(base, seed) for seed in (3, 2, 1)][::-1] != usual:
            yield Finding(
                "warning",
                "seeding",
                "An episode depends on those before it, and not on its seed alone. "
                "Agents and baselines will not be scored on the same episodes.",
                f"Set all the state anew in reset(). {_USE_OWN_GENERATOR}",
            )
        elif n_steps >= EPISODE_STEPS and all(play(base, 1 + k % 3, k + 1) == usual[k % 3] for k in range(9)):
            problem = "Other actions gave the very same observations and rewards."
            yield Finding("warning", "actions", problem, "Check that step() uses its action.")


class _PlainScalars(gym.Wrapper[Any, Any, Any, Any]):
    """SB3's checker stops at numpy's floats and booleans, which do no harm."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, float(reward), bool(terminated), bool(truncated), info


def library_checks(subject: Subject) -> Iterator[Finding]:
    """What Gymnasium's and SB3's checkers refuse. Their random actions know nothing of masks."""
    if subject.masks:
        return
    with _opened(subject) as base:
        env, name = base.envs[0], "Gymnasium"
        try:
            env_checker.check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
            if (env.observation_space, env.action_space) == (base.observation_space, base.action_space):
                name = "SB3"
                sb3_checker.check_env(_PlainScalars(env), warn=False)
        except (AssertionError, gym.error.Error) as error:
            advice = "rl_zoo can train on it as it is, but other tools may not. Make the env do as the message says."
            yield Finding("warning", "API", f"{name}'s checker says: {' '.join(str(error).split())[:300]}", advice)
