"""Whether programs can collect for a model or play it, and which."""

from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled.collection.collector import Collector
from rl_zoo.algos.compiled.collection.off_policy import ContinuousCollector, GreedyCollector
from rl_zoo.algos.compiled.collection.on_policy import RolloutCollector
from rl_zoo.algos.compiled.collection.pipeline import Pipeline
from rl_zoo.algos.compiled.collection.stages import NotCovered
from rl_zoo.algos.leeway import NO_LIMIT
from rl_zoo.engine.programs.program import Program

COLLECTORS = {"rollouts": RolloutCollector, "continuous": ContinuousCollector, "greedy": GreedyCollector}


class Collection:
    """A compiled model's collector, made again whenever the model is bound anew, as after a load.

    :param may_compile: whether compiled envs may be stepped within the kernels
    """

    def __init__(self, model: Any, may_compile: bool) -> None:
        self.model, self.may_compile = model, may_compile
        self._networks: Any = None
        self._collector: Collector | None = None

    def collector(self) -> Collector | None:
        """None if the ordinary loop must collect."""
        model = self.model
        networks = model._bind(model.n_envs) if model._collector_name else None
        if networks is not self._networks:
            self._networks = networks
            try:
                self._collector = networks and COLLECTORS[model._collector_name](model, networks, self.may_compile)
            except NotCovered:
                self._collector = None
        return self._collector


def _episode_ends(pipeline: Pipeline, env: VecEnv) -> Iterator[list[tuple[int, dict[str, Any]]]]:
    pipeline.check_out(env.reset())
    while True:
        pipeline.runner.run(NO_LIMIT, 1, None)
        pipeline.check_in()
        yield [(index, info) for index, info, _ in pipeline.runner.reports]


def play_greedily(model: Any, env: VecEnv) -> Iterator[list[tuple[int, dict[str, Any]]]] | None:
    """The index and the info of each env whose episode has ended, a few steps at a time. None if it can't be done."""
    networks = model._bind(env.num_envs) if getattr(model, "_collector_name", None) else None
    if networks is None:
        return None
    try:
        pipeline = Pipeline(env, networks, may_compile=False)
    except NotCovered:
        return None
    acting = networks.player.acting(env.num_envs)
    sending = pipeline.send(acting.actions, model.policy.squash_output)
    pipeline.runner.prepare(Program(pipeline.show(acting.inputs), acting.program, sending), pipeline.program)
    return _episode_ends(pipeline, env)
