"""Letting the kernels collect a run's experience, where no code of the user's has to see each step."""

from typing import Any

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.collection.choice import Collection
from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.envs.registry import family_of


def collect_by_kernels(config: RunConfig, model: Any) -> None:
    """For a run with no callbacks and no add-ons."""
    if not isinstance(model, Compiled) or algorithm_of(config).subclass or family_of(config.env).is_shared:
        return
    model.control.collector = Collection(model, config.compiled_env).collector  # type: ignore[attr-defined]
    if env_engine_of(model) == "compiled":
        is_stand_in = family_of(config.env).name != "compiled"
        note = " in place of Gymnasium's, which is still used to evaluate" if is_stand_in else ""
        config.say(f"Env: {config.env_name} is compiled{note}. --compiled-env false turns that off.")


def env_engine_of(model: Any) -> str:
    collector = model.control.collector and model.control.collector()
    return "compiled" if collector and collector.runner.is_compiled else "python"
