"""Saving and restoring a whole vector env: its envs and its wrappers."""

from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize, VecTransposeImage

from rl_zoo.core.state import capture, restore
from rl_zoo.envs.atari import keep_stack_in_planes

_NOT_STATE = ("venv", "class_attributes", "on_episode", "obs_spaces")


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


def _parts(env: VecEnv) -> tuple[dict[str, Any], Any]:
    *wrappers, base = vec_layers(env)
    return {f"wrapper{index}": wrapper for index, wrapper in enumerate(wrappers)}, base


def save_vec_env(env: VecEnv, live: Mapping[str, object] | None = None) -> dict[str, Any]:
    """:param live: objects outside the env that its wrappers may refer to, and that are not saved with them"""
    wrappers, base = _parts(env)
    saved = capture(wrappers, {**(live or {}), "base": base}, _NOT_STATE)
    return {"wrappers": saved, "envs": base.save_envs(), "seeds": base._seeds}


def load_vec_env(env: VecEnv, state: dict[str, Any], live: Mapping[str, object] | None = None) -> list[str]:
    """Restore a vector env that was never reset. Returns the reasons why the result is not exact."""
    wrappers, base = _parts(env)
    problems = base.load_envs(state["envs"])
    base._seeds = state["seeds"]
    restore(state["wrappers"], wrappers, {**(live or {}), "base": base})
    for wrapper in wrappers.values():
        keep_stack_in_planes(wrapper)
    return sorted({*filter(None, problems), *(f"{name} can't be pickled" for name in state["wrappers"].lost)})
