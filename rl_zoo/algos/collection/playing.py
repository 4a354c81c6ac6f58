"""Playing whole episodes with the likeliest actions, in chunks."""

from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.collection.pipeline import Pipeline
from rl_zoo.algos.engine import COUNTERS
from rl_zoo.algos.learner import Learner
from rl_zoo.algos.step_budget import NO_LIMIT
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.compiler.recording import Recording
from rl_zoo.core.libraries import is_stock
from rl_zoo.engine.programs.program import Program

EpisodeEnds = Iterator[list[tuple[int, dict[str, Any]]]]


def _episode_ends(model: Learner, env: VecEnv, pipeline: Pipeline, choice: Recording) -> EpisodeEnds:
    runner, prepared = pipeline.runner, None
    pipeline.check_out(env.reset())
    while True:
        if runner.must_pause and runner.must_pause():
            choice = model._greedy_recording(env.num_envs) or choice
        if choice is not prepared:
            sending, prepared = pipeline.send(choice.outputs, model.policy.squash_output), choice
            runner.prepare(Program(pipeline.show(choice.inputs[0]), choice.program, sending), pipeline.program)
        choice.feed_numbers()
        runner.must_pause = choice.alarm(COUNTERS)
        runner.run(NO_LIMIT, 1, None)
        pipeline.check_in()
        yield [(index, info) for index, info, _ in runner.reports]


def play_greedily(model: BaseAlgorithm, env: VecEnv) -> EpisodeEnds | None:
    """The index and the info of each env whose episode has ended, a few steps at a time. None if it can't be done."""
    if not (isinstance(model, Learner) and model._engine.setting.is_compiled and model._is_memoryless):
        return None
    try:
        pipeline = Pipeline(env, may_compile=False)
    except Unsupported:
        return None
    is_plain = is_stock(model, "predict") and model._can_compile_predict()
    choice = model._greedy_recording(env.num_envs) if is_plain else None
    if choice is None or len(choice.feeds) > len(choice.numbers) or not choice.can_plan_ahead(COUNTERS):
        return None
    return _episode_ends(model, env, pipeline, choice)
