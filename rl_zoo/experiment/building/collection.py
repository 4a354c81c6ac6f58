"""Telling the engine how much of the user's code a run has between its steps."""

from typing import Any

from rl_zoo.algos.learner import Learner
from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.envs.registry import family_of


def allow_chunks(config: RunConfig, model: Any, has_callbacks: bool) -> None:
    """For a run whose add-ons allow it."""
    if not isinstance(model, Learner) or family_of(config.env).is_shared:
        return
    engine = model._engine
    engine.takes_chunks, engine.compiles_env = True, config.compiled_env and not has_callbacks
    engine.is_sealed = not (has_callbacks or algorithm_of(config).subclass)
    if env_engine_of(model) == "compiled":
        is_stand_in = bool(family_of(config.env).twins)
        note = " in place of Gymnasium's, which is still used to evaluate" if is_stand_in else ""
        config.say(f"Env: {config.env_name} is compiled{note}. --compiled-env false turns that off.")
    if engine.why_no_chunks and config.verbose > 1:
        config.say(f"Engine: each step is taken in Python, because {engine.why_no_chunks}.")


def env_engine_of(model: Any) -> str:
    chunks = isinstance(model, Learner) and model._engine.compiles_env and model._chunks_class.of(model, model.env)
    return "compiled" if chunks and chunks.runner.is_compiled else "python"
