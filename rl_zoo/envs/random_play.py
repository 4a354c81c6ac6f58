"""Uniformly random actions for a vector env."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from rl_zoo.core.spaces import bounded_values, choices_of
from rl_zoo.core.state.snapshot import pickled
from rl_zoo.envs.vector.masks import choice_counts

# A space's own `sample` takes longer than most envs' steps, so the numbers of this many steps are drawn at once.
_BLOCK = 256
# How many seeds must give the same episode, and for how many steps, before an env is taken to ignore them.
_SEEDS, _STEPS = 8, 500
_TIMED_STEPS, _TIMED_SECONDS = 60, 0.2


def _draw(space: Any, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
    shape = (*size, *space.shape)
    if not isinstance(space, spaces.Box):
        return rng.integers(choice_counts(space), size=shape)
    low, high = space.low.astype(float), space.high.astype(float)
    is_whole = np.full(space.shape, space.dtype.kind != "f")
    is_whole.flat[: len(choices_of(space))] = True
    is_bounded = bounded_values(space)
    values = rng.uniform(np.where(is_bounded, low, 0), np.where(is_bounded, high + is_whole, 1), shape)
    values = np.where(is_bounded, values, rng.normal(size=shape))
    return np.where(is_whole, np.floor(values), values).clip(low, high).astype(space.dtype)


def random_actions(space: spaces.Space[Any], n_envs: int, seed: int) -> Callable[[np.ndarray | None], np.ndarray]:
    """A function from the envs' action masks, if they have any, to their next actions."""
    rng = np.random.default_rng([seed, 2])
    unmasked = itertools.chain.from_iterable(_draw(space, rng, (_BLOCK, n_envs)) for _ in itertools.count())

    def choose(masks: np.ndarray | None) -> np.ndarray:
        if masks is None:
            return next(unmasked)
        masks = masks.reshape(n_envs, -1)
        parts = np.split((1 + rng.random(masks.shape)) * masks, np.cumsum(choice_counts(space))[:-1], axis=1)
        return np.stack([part.argmax(axis=1) for part in parts], axis=1).reshape(n_envs, *space.shape or ())

    return choose


def random_steps(env: VecEnv, masks: bool, seed: int) -> Iterator[VecEnvStepReturn]:
    """Endless random steps, from where the env stands."""
    actions = random_actions(env.action_space, env.num_envs, seed)
    picks_items = hasattr(env.action_space, "picks")
    is_masked = picks_items or (masks and not isinstance(env.action_space, spaces.Box))
    method = "item_masks" if picks_items else "action_masks"
    while True:
        yield env.step(actions(np.stack(env.env_method(method)) if is_masked else None))


def step_seconds(env: VecEnv) -> float:
    """The median time of a random step. This resets the env."""
    env.reset()
    times = [time.perf_counter()]
    for _ in itertools.islice(random_steps(env, False, 0), _TIMED_STEPS):
        times.append(time.perf_counter())
        if times[-1] - times[0] > _TIMED_SECONDS:
            break
    return float(np.median(np.diff(times))) / env.num_envs


def ignores_seed(env: VecEnv, masks: bool) -> bool:
    """Whether the same actions give the same observations and rewards, whatever the seed."""

    def episode(seed: int, n_steps: int) -> list[bytes | None]:
        env.seed(seed * env.num_envs)
        seen = [pickled(env.reset())]
        for observations, rewards, dones, _ in itertools.islice(random_steps(env, masks, 0), n_steps):
            seen.append(pickled((observations, rewards)))
            if dones.any():
                break
        return seen

    def is_alike(n_seeds: int, n_steps: int) -> bool:
        first = episode(0, n_steps)
        return all(episode(seed, n_steps) == first for seed in range(1, n_seeds))

    # Most envs already differ in their first observation.
    return is_alike(2, 0) and is_alike(_SEEDS, _STEPS)
