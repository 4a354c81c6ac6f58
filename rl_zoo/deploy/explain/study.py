"""The plays from which an explanation is made. They are all on the episodes of the run's own score."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from rl_zoo.algos.table import uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scenarios import scenarios_of
from rl_zoo.config.scoring import RANDOM
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.deploy.explain.columns import Columns, Input, flat
from rl_zoo.deploy.explain.tree import Tree
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.vector.view import below_view, insert_below_view
from rl_zoo.experiment.agent import Agent, evaluation_config, player_of
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.players import BaselinePlayer, checker_silenced
from rl_zoo.experiment.scoring.score import play
from rl_zoo.report import statistics
from rl_zoo.report.tables import Estimate

# The steps that all the shuffles may take together, unless the user gives the number of episodes.
SHUFFLED_STEPS, MIN_EPISODES = 200_000, 3
# At most so many observations are kept to draw shuffled values from.
POOL = 2000
# The tree also learns from the states that it reaches itself, in so many rounds (Bastani et al. 2018).
TREE_ROUNDS, TREE_STEPS, TREE_SEED = 3, 3000, 77_000_000
Change = Callable[[Any], Any]


@dataclass
class Trace:
    """One episode, with a row for each step. The actions are the agent's own, and `taken` those in the env's units."""

    values: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)
    taken: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class _Probe(VecEnvWrapper):
    """Follows the first env. It can also change what the agent sees, or act in its place."""

    def __init__(
        self, env: VecEnv, study: "Study", traces: list[Trace] | None, see: Change | None, act: Change | None
    ) -> None:
        super().__init__(below_view(env))
        self.study, self.traces, self.see, self.act, self.trace = study, traces, see, act, Trace()
        self.has_rule = self.venv.has_attr("rule_action")

    def _shown(self, observations: Any) -> Any:
        self.observations = observations
        return self.see(map_parts(np.copy, observations)) if self.see else observations

    def reset(self) -> Any:
        return self._shown(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions
        self.venv.step_async(self.act(self) if self.act else actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        if self.traces is not None:
            columns, trace = self.study.columns, self.trace
            trace.values.append(columns.values(self.observations)[0])
            trace.actions.append(np.ravel(self.actions[0]))
            own = self.venv.get_attr("rule_action", 0)[0] if self.has_rule else None
            trace.taken.append(columns.in_env_units(self.actions[0]) if own is None else flat(*own))
            trace.rewards.append(float(rewards[0]))
            self.study.remember(self.observations)
            if "episode" in infos[0]:
                self.traces.append(trace)
                self.trace = Trace()
        return self._shown(observations), rewards, dones, infos


class Study:
    """:param episodes: the number for every play, where the user has given one"""

    def __init__(self, agent: Agent, episodes: int | None) -> None:
        self.agent, self.config = agent, evaluation_config(agent)
        if family_of(self.config.env).is_shared:
            raise ZooError("A running game can't play one episode twice, which explain needs.")
        own = Plan.of_run(agent.run, episodes, None, 1, None)
        self.plan = dataclasses.replace(own, episodes=episodes or min(own.episodes, 20))
        with contextlib.closing(agent.make_env()) as env:
            self.columns = Columns(env)
            if env.num_envs > 1:
                raise ZooError(f"{self.config.env_name} has many agents or envs, and explain follows a single one.")
        self._pool: list[Any] | None = []
        self._random, self._seen = np.random.default_rng(0), 0
        self.traces: dict[str, list[Trace]] = {"agent": []}
        self.returns = {"agent": self._play(self.config, self.plan, self.traces["agent"])}
        self.pool, self._pool = map_parts(lambda *rows: np.concatenate(rows), *self._pool), None
        for name in (*self.config.baselines, RANDOM):
            wrap = self._probing(self.traces.setdefault(name, []))
            self.returns[name] = np.array(
                play(BaselinePlayer(name, agent.addons, wrap), self.config, self.plan).returns
            )
        self.importance = self._importance(episodes)
        self.tree, self.tree_returns = self._tree()

    def remember(self, observations: Any) -> None:
        """An even sample of the agent's own observations."""
        if self._pool is not None:
            self._seen += 1
            if (place := len(self._pool) if self._seen <= POOL else self._random.integers(self._seen)) < POOL:
                self._pool[place : place + 1] = [map_parts(np.copy, observations)]

    def _probing(
        self, traces: list[Trace] | None = None, see: Change | None = None, act: Change | None = None
    ) -> Change:
        return lambda env: insert_below_view(env, _Probe(env, self, traces, see, act))

    def _play(self, config: RunConfig, plan: Plan, traces: list[Trace] | None = None, **changes: Change) -> np.ndarray:
        own = player_of(self.agent)

        @contextlib.contextmanager
        def open_env(*args: Any, **kwargs: Any) -> Iterator[VecEnv]:
            with own.open_env(*args, **kwargs) as env:
                yield self._probing(traces, **changes)(env)

        with checker_silenced():
            return np.array(play(dataclasses.replace(own, open_env=open_env), config, plan).returns)

    def _shuffling(self, part: Input) -> Change:
        random, pool = np.random.default_rng(1), parts_of(self.pool)[part.key]

        def see(observations: Any) -> Any:
            own = parts_of(observations)[part.key]
            drawn = pool[random.integers(len(pool), size=len(own))]
            if part.entry is None:
                own[...] = drawn
            else:
                own.reshape(len(own), -1)[:, part.entry] = drawn.reshape(len(own), -1)[:, part.entry]
            return observations

        return see

    def _importance(self, episodes: int | None) -> list[tuple[Input, Estimate]]:
        """The return that is lost when an input is drawn anew at each step from its own values, the largest first."""
        # Other items in place of those that actions pick would make the actions invalid.
        inputs = [part for part in self.columns.inputs if part.key is None or part.key != self.columns.picks]
        length = np.mean([len(trace.rewards) for trace in self.traces["agent"]])
        affordable = max(int(SHUFFLED_STEPS / length / max(len(inputs), 1)), MIN_EPISODES)
        count = min(episodes or affordable, self.plan.episodes)
        plan, found = dataclasses.replace(self.plan, episodes=count, n_envs=min(count, 10), is_count_given=False), []
        usual = self.returns["agent"] if scenarios_of(self.config) else self._play(self.config, plan, see=lambda x: x)
        self.n_shuffled = len(usual)
        if (steps := int(len(usual) * length * len(inputs))) > SHUFFLED_STEPS / 2:
            note(f"Shuffling each of {len(inputs)} inputs takes {steps:,} steps. Fewer --episodes take less.")
        for part in inputs:
            losses = usual - self._play(self.config, plan, see=self._shuffling(part))
            found.append((part, statistics.mean(losses)._replace(caution="")))
        return sorted(found, key=lambda pair: -pair[1].value)

    def _tree(self) -> tuple[Tree | None, np.ndarray]:
        """It learns, and is chosen, on other episodes than those on which it is scored."""
        if not self.columns.numbers or self.columns.picks:
            return None, np.zeros(0)

        def acting(tree: Tree) -> Change:
            has_masks = uses_masks(self.config)
            return lambda env: tree(env.observations, np.stack(env.env_method("action_masks")) if has_masks else None)

        traces, tried = list[Trace](), list[tuple[float, Tree]]()
        plan = Plan(1000, TREE_SEED, deterministic=True, max_steps=TREE_STEPS, min_episodes=MIN_EPISODES)
        self._play(self.agent.config, plan, traces)
        for _ in range(TREE_ROUNDS):
            rows = (
                np.array([row for trace in traces for row in getattr(trace, name)]) for name in ("values", "actions")
            )
            tree = Tree(self.columns, *rows)
            tried.append((self._play(self.agent.config, plan, traces, act=acting(tree)).mean(), tree))
        best = max(tried, key=lambda pair: pair[0])[1]
        return best, self._play(self.config, self.plan, act=acting(best))
