"""Several off-policy learners on one replay buffer.

The run's own model keeps SB3's loop, the envs and the buffer. It leaves acting and learning to the members, and holds
the weights of the one that tested best, so that evaluations, checkpoints and the final zip are all of that member.
"""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.save_util import recursive_getattr

from rl_zoo.addons import Addon
from rl_zoo.algos.managed import Managed
from rl_zoo.algos.state import load_model_state, model_state
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.batches.idle import reached_multiple
from rl_zoo.experiment.building.models import make_model
from rl_zoo.experiment.loading.archive import check_weights
from rl_zoo.experiment.manager import ExperimentManager
from rl_zoo.experiment.resolution.population import Population, derived_seed
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.players import ModelPlayer
from rl_zoo.experiment.scoring.score import play
from rl_zoo.experiment.training import Parts

# Where the run stands, which a member needs in order to act and to follow its schedules.
_FOLLOWED = ("num_timesteps", "_current_progress_remaining", "_last_obs")
_STATE = ("interval", "best", "gatherer", "chances", "generator", "untested")


def gathering_chances(scores: np.ndarray, temperature: float) -> np.ndarray:
    """The softmax of the scores in units of their standard deviation, so that one temperature suits every env."""
    weights = np.exp((scores - scores.max()) / (scores.std() or 1.0) / temperature)
    return weights / weights.sum()


def _copy_learner(source: Any, target: Any) -> None:
    target.set_parameters(copy.deepcopy(source.get_parameters()), device=target.device)
    for name in source._get_torch_save_params()[1]:
        recursive_getattr(target, name).data.copy_(recursive_getattr(source, name).data)


class _Delegating(BaseAlgorithm):
    """A mixin for the run's model, which hands acting and learning to the members."""

    population: "SharedReplay"

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "population"]

    def _sample_action(self, *args: Any, **kwargs: Any) -> Any:
        return self.population.member(self.population.gatherer)._sample_action(*args, **kwargs)

    def _on_step(self) -> None:
        """DQN moves its target network and its exploration rate here."""
        super()._on_step()  # type: ignore[misc]
        for index in range(len(self.population.members)):
            self.population.member(index)._on_step()

    def train(self, *args: Any, **kwargs: Any) -> None:
        self.population.train(*args, **kwargs)


class SharedReplay(BaseCallback):
    def __init__(self, config: RunConfig, population: Population, model: Any, addons: Sequence[Addon]) -> None:
        super().__init__()
        self.config, self.population, self.addons = config, population, addons
        self.model: Any = model
        self.interval = max(config.n_timesteps // population.rounds // config.n_envs, 1) * config.n_envs
        self.best = self.gatherer = 0
        self.chances = np.full(population.size, 1 / population.size)
        self.generator = np.random.default_rng(derived_seed(config.seed))
        # Whether the members have learnt since their last test.
        self.untested = False
        with random_state_kept():
            self.members = [self._make_member(index) for index in range(population.size)]
            # Each new model has seeded the env.
            model.set_random_seed(config.seed)
        # Member 0 is the learner that a single run would have had. All start from a parent's weights, if there is one.
        for member in self.members if self.config.trained_agent else self.members[:1]:
            _copy_learner(model, member)
        model.population = self

    def _on_training_start(self) -> None:
        self._connect_loggers()

    def _make_member(self, index: int) -> Any:
        config = dataclasses.replace(self.config, seed=derived_seed(self.config.seed, index))
        member: Any = make_model(config.with_hyperparams(buffer_size=config.n_envs), self.model.env, mixins=())
        member.replay_buffer = self.model.replay_buffer
        return member

    def _connect_loggers(self) -> None:
        """The `train/` metrics are the best member's."""
        for index, member in enumerate(self.members):
            member.set_logger(self.logger if index == self.best else Logger(None, []))

    def member(self, index: int) -> Any:
        member = self.members[index]
        for name in _FOLLOWED:
            setattr(member, name, getattr(self.model, name))
        return member

    def train(self, *args: Any, **kwargs: Any) -> None:
        for index in range(len(self.members)):
            self.member(index).train(*args, **kwargs)
        self.model._n_updates, self.untested = self.members[self.best]._n_updates, True

    def _on_step(self) -> bool:
        is_due = reached_multiple(self.training_env, self.num_timesteps, self.interval)
        if is_due and self.num_timesteps < self.config.n_timesteps:
            self._test()
        if self.locals["dones"][0]:
            self.gatherer = int(self.generator.choice(len(self.members), p=self.chances))
            self.logger.record("population/gatherer", self.gatherer)
        return True

    def _on_training_end(self) -> None:
        self._test()

    def _score(self, member: Any) -> float:
        """Every member gets the same episodes, so that luck has less say in the ranking."""
        config = self.config.for_evaluation()
        check_weights(member)
        seed = derived_seed(config.seed, self.model.num_timesteps, 0)
        plan = Plan(config.eval_episodes, seed, config.n_eval_envs, seeds_episodes=False)
        return play(ModelPlayer.in_training(member, self.model.env, self.addons), config, plan).mean_return

    def _test(self) -> None:
        if not self.untested:
            return
        step, scores = self.model.num_timesteps, np.array([self._score(member) for member in self.members])
        self.best, self.untested = int(scores.argmax()), False
        self.chances = gathering_chances(scores, self.population.temperature)
        _copy_learner(self.members[self.best], self.model)
        self._connect_loggers()
        for index, score in enumerate(scores):
            self.logger.record(f"population/score_{index}", float(score), exclude="stdout")
        self.logger.record("population/best", self.best, exclude="stdout")
        self.logger.dump(step)
        self.config.say(
            f"Step {step:,}: member {self.best} is the best of {', '.join(f'{score:.1f}' for score in scores)}"
        )

    def state_dict(self) -> dict[str, Any]:
        members = [model_state(member) for member in self.members]
        return {"members": members, **{name: getattr(self, name) for name in _STATE}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _STATE})
        for member, saved in zip(self.members, state["members"], strict=True):
            load_model_state(member, saved)
        self._connect_loggers()


class SharedReplayManager(ExperimentManager):
    mixins = (Managed, _Delegating)

    def _extended(self, parts: Parts) -> Parts:
        population = Population(**parts.config.hyperparams["population"])
        members = SharedReplay(parts.config, population, parts.model, parts.addons)
        return dataclasses.replace(parts, own_callbacks=[members, *parts.own_callbacks])
