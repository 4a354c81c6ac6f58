"""A vector env with its vec wrappers: finding its layers, saving it and restoring it."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize, VecTransposeImage

from rl_zoo.core.state.snapshot import capture, restore
from rl_zoo.envs.vector.base import WatchedVecEnv

_NOT_STATE = ("venv", "class_attributes", "obs_spaces")


def vec_layers(env: VecEnv) -> list[Any]:
    """The vec wrappers from the outside in, and then the vector env itself."""
    layers = [env]
    while isinstance(layers[-1], VecEnvWrapper):
        layers.append(layers[-1].venv)
    return layers


def built_in_layers(env: VecEnv) -> list[Any]:
    """The outermost vec wrappers that normalise, stack and transpose, from the inside out."""
    layers: list[Any] = []
    for layer in vec_layers(env):
        if type(layer) not in {VecNormalize, VecFrameStack, VecTransposeImage} - set(map(type, layers)):
            break
        layers.insert(0, layer)
    return layers


def keep_stack_in_planes(env: Any) -> None:
    """Lay a stack of (height, width, channels) images out as planes, as the CNN and the buffers want them.

    numpy keeps the layout from step to step, so shifting the stack and transposing it become plain copies.
    """
    if type(env) is VecFrameStack and is_image_space(env.observation_space) and not env.stacked_obs.channels_first:
        stack = env.stacked_obs
        stack.stacked_obs = np.ascontiguousarray(stack.stacked_obs.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)


def base_of(env: VecEnv) -> WatchedVecEnv:
    """The vector env under all the vec wrappers."""
    return cast(WatchedVecEnv, vec_layers(env)[-1])


def _wrappers(env: VecEnv) -> dict[str, Any]:
    return {f"wrapper{index}": wrapper for index, wrapper in enumerate(vec_layers(env)[:-1])}


def save_vec_env(env: VecEnv, live: Mapping[str, object] | None = None) -> dict[str, Any]:
    """:param live: objects outside the env that its wrappers may refer to, and that are not saved with them"""
    base = base_of(env)
    return {
        "wrappers": capture(_wrappers(env), {**(live or {}), "base": base}, _NOT_STATE),
        "groups": base.save_envs(),
        "seeds": base._seeds,
        "counters": (base.total_steps, base.step_seconds),
    }


def _groups_of_format_1(envs: list[Any]) -> list[dict[str, Any]]:
    is_in_workers = isinstance(envs[0], tuple)
    return [{"envs": [state], "random": random} for state, random in envs] if is_in_workers else [{"envs": envs}]


def load_vec_env(
    env: VecEnv, state: dict[str, Any], live: Mapping[str, object] | None = None, *, again: bool = False
) -> list[str]:
    """Restore a vector env that was never reset. Returns the reasons why the result is not exact.

    :param again: whether it was given this state before, and may have been changed since
    """
    wrappers, base = _wrappers(env), base_of(env)
    problems = base.load_envs(state.get("groups") or _groups_of_format_1(state["envs"]), again)
    base._seeds = list(state["seeds"])
    # In format 1, one more wrapper kept the counters.
    counter = SimpleNamespace()
    restore(state["wrappers"], {**wrappers, f"wrapper{len(wrappers)}": counter}, {**(live or {}), "base": base})
    base.total_steps, base.step_seconds = state.get("counters") or (counter.steps, getattr(counter, "seconds", 0.0))
    for wrapper in wrappers.values():
        keep_stack_in_planes(wrapper)
    return sorted({*problems, *(f"{name} can't be pickled" for name in state["wrappers"]["lost"])})
