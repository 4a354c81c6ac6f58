"""A vector env's `step` for a loop that shows each step to callbacks, with the kernels' normalisation."""

import contextlib
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.collection.stages import Stages
from rl_zoo.algos.engine import Engine
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.core.spaces import parts_of
from rl_zoo.engine.programs.program import Program
from rl_zoo.envs.runners.python import VecRunner
from rl_zoo.envs.vector.view import below_view


def _normalizing_stages(env: VecEnv) -> Stages | None:
    with contextlib.suppress(Unsupported):
        Stages.check_size(env)
        if (stages := Stages(env, VecRunner(below_view(env), is_wrapped=True))).normalizing:
            stages.runner.prepare(Program(), stages.program)
            return stages
    return None


def single_step(engine: Engine, env: VecEnv, actions: np.ndarray) -> Any:
    """The wrappers have their state back after each step, and a change to their settings counts from the next."""
    if not engine.setting.is_compiled or engine.model.get_vec_normalize_env() is None:
        return env.step(actions)
    if engine.stages is None or engine.stages[0] is not env or (engine.stages[1] and not engine.stages[1].is_current()):
        engine.stages = env, _normalizing_stages(env)
    if (stages := engine.stages[1]) is None:
        return env.step(actions)
    runner = stages.runner
    runner.reports.clear()
    dones, infos = runner.step(actions)
    for stage in stages.stages:
        stage.check_out()
    runner.receive(runner.after)
    for index in np.flatnonzero(runner.has_final).tolist() if runner.any_done[0] else ():
        last = parts_of(infos[index]["terminal_observation"])
        last |= {key: part.final(index) for key, part in stages.parts.items() if part is not runner.parts[key]}
        infos[index]["terminal_observation"] = last.get(None, last)
    return stages.check_in(), stages.normalizing.rewards[:, 0].astype(np.float32), dones, infos
