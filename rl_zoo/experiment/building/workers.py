"""Whether worker processes would step a run's envs sooner. Its results are the same either way."""

import contextlib
from typing import Any

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.libraries import is_library
from rl_zoo.core.machine import allowed_cores
from rl_zoo.core.process.forks import spare_cores
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.builder import build_env
from rl_zoo.envs.random_play import step_seconds
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.experiment.building.collection import env_engine_of

# What workers cost: to start anew, or as forks; for each step of all the envs; and for each step of one.
_START_SECONDS, _FORK_SECONDS, _ROUND_SECONDS, _ENV_SECONDS = 3.0, 0.5, 250e-6, 30e-6
# The least of the envs' time that they must save.
_WORTHWHILE_SHARE = 0.15
# These may reach into the envs, and so need them in this process.
_OWN_CODE = ("callback", "addons", "vec_env_wrapper", "constraints", "teacher", "population", "replay_buffer_class")


def seconds_saved(seconds_per_step: float, steps: int, n_envs: int, n_workers: int, forks: bool = False) -> float:
    """An estimate, or 0 if it would be little."""
    each_round = -(-n_envs // n_workers) * (seconds_per_step + _ENV_SECONDS) + _ROUND_SECONDS
    saved = steps * (seconds_per_step - each_round / n_envs) - (_FORK_SECONDS if forks else _START_SECONDS)
    return saved if saved > _WORTHWHILE_SHARE * steps * seconds_per_step else 0.0


def automatic_workers(config: RunConfig, has_callbacks: bool) -> int:
    """For a new run: how many to use although the user has asked for none."""
    family, count = family_of(config.env), min(allowed_cores(), config.n_envs)
    wrappers = components(config.for_training().hyperparams, "env_wrapper")
    has_own_code = has_callbacks or algorithm_of(config).subclass or any(map(config.hyperparams.get, _OWN_CODE))
    is_open = config.vec_env == "auto" and not has_own_code and all(is_library(path) for path, _ in wrappers)
    # Twins step on threads.
    is_compiled = family.twins and config.compiled_env and config.engine != "sb3" and not wrappers
    if (
        count < 2
        or config.has_workers
        or not (is_open and family.is_simulator and family.has_own_generator)
        or is_compiled
    ):
        return 0
    bare = config.with_hyperparams(normalize=False, frame_stack=None)
    with random_state_kept(), contextlib.closing(build_env(bare, "train", n_envs=1, seed=0)) as env:
        seconds = step_seconds(env)
    return count if seconds_saved(seconds, config.n_timesteps, config.n_envs, count, spare_cores() > 0) else 0


def resumed_workers(config: RunConfig, point: dict[str, Any]) -> int:
    """Envs that were saved from workers go back to workers, on as many cores as there are now."""
    was_automatic = not config.has_workers and len(point["env"].get("groups", ())) > 1
    return min(allowed_cores(), config.n_envs) if was_automatic and family_of(config.env).is_simulator else 0


def say_if_workers_would_help(config: RunConfig, model: Any, seconds: float) -> None:
    base, steps = base_of(model.env), model.num_timesteps
    if type(base) is not LocalVecEnv or family_of(config.env).is_shared or env_engine_of(model) == "compiled":
        return
    n_envs = config.n_envs if config.n_envs > 1 or algorithm_of(config).single_env else allowed_cores()
    count = min(allowed_cores(), n_envs)
    saved = seconds_saved(base.step_seconds / max(steps, 1), steps, n_envs, count)
    if saved > _WORTHWHILE_SHARE * seconds:
        flags = f"--n-workers {count}" + f" -params n_envs:{n_envs}" * (n_envs > config.n_envs)
        change = " More envs change how it learns." * (n_envs > config.n_envs)
        config.say(
            f"  Speed:     {flags} would save about {saved:,.0f} s, by stepping the envs on {count} cores.{change}"
        )
