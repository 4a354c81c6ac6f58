"""Those who can be scored: a model, in training or saved, and a baseline. Each opens an env and plays on in it."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon
from rl_zoo.algos.table import uses_masks
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scenarios import scenarios_of
from rl_zoo.config.scoring import RANDOM
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.baselines import rule_of
from rl_zoo.envs.random_play import random_steps
from rl_zoo.experiment.building.envs import make_env, temporary_env
from rl_zoo.experiment.evaluation import EpisodeEnds, episode_ends, exploration_kept, sized_for
from rl_zoo.experiment.scoring.plan import FINAL_SEED, Plan, set_names

# An open env, and the endless play in it.
Playing = tuple[VecEnv, Iterator[EpisodeEnds]]


@contextlib.contextmanager
def checker_silenced() -> Iterator[None]:
    """Gymnasium's checker repeats its warnings for each new env, and a score may make hundreds."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"gymnasium\.utils\.passive_env_checker")
        yield


@dataclass(frozen=True)
class ModelPlayer:
    """
    :param model: is asked only once an env is open, from which a saved model learns its spaces
    :param open_env: takes a config, `n_envs`, `seed` and the options of `build_env`
    :param name: that of the model's file
    """

    model: Callable[[], BaseAlgorithm]
    open_env: Callable[..., contextlib.AbstractContextManager[VecEnv]]
    addons: Sequence[Addon] = ()
    name: str = ""

    @classmethod
    def in_training(cls, model: BaseAlgorithm, env: VecEnv, addons: Sequence[Addon], name: str = "") -> "ModelPlayer":
        """:param env: the training env, whose statistics each new env gets"""

        def open_env(
            config: RunConfig, n_envs: int, seed: int, **options: bool
        ) -> contextlib.AbstractContextManager[VecEnv]:
            return temporary_env(config, env, n_envs, seed, addons, **options)

        return cls(lambda: model, open_env, addons, name)

    @contextlib.contextmanager
    def playing(self, config: RunConfig, plan: Plan) -> Iterator[Playing]:
        opened = self.open_env(config, plan.n_envs, plan.seed, seeds_episodes=plan.seeds_episodes)
        with random_state_kept(), opened as env, exploration_kept(model := self.model()), sized_for(model, env):
            set_random_seed(plan.seed)
            model.action_space.np_random.bit_generator.state = np.random.PCG64(plan.seed).state
            yield env, episode_ends(model, env, config, plan.deterministic)


@dataclass(frozen=True)
class BaselinePlayer:
    """Random play, or the rule of this name."""

    name: str
    addons: Sequence[Addon]
    wrap: Callable[[VecEnv], VecEnv] = lambda env: env

    @contextlib.contextmanager
    def playing(self, config: RunConfig, plan: Plan) -> Iterator[Playing]:
        bare = config.with_hyperparams(normalize=False, frame_stack=None)
        rule = None if self.name == RANDOM else rule_of(config, self.name)
        with random_state_kept(), checker_silenced():
            set_random_seed(plan.seed)
            env = make_env(bare, "evaluate", plan.n_envs, plan.seed, self.addons, seeds_episodes=True, rule=rule)
            with contextlib.closing(env := self.wrap(env)):
                env.reset()
                yield env, (enumerate(infos) for *_, infos in random_steps(env, uses_masks(config), plan.seed))


def rehearse(config: RunConfig, addons: Sequence[Addon]) -> None:
    """Take a step in each set with each baseline, so that a mistake shows before training and not after it."""
    if config.is_candidate:
        return
    if (listed := scenarios_of(config.for_evaluation())) and config.eval_episodes != RunConfig.eval_episodes:
        config.say(f"Each evaluation plays the {len(listed):,} listed scenarios, whatever eval_episodes is.")
    if not (config.baselines or config.eval_sets or listed):
        return
    for name in set_names(config):
        for env in scenarios_of(config.for_evaluation(name)) or [config.for_evaluation(name)]:
            for rival in config.baselines or [RANDOM]:
                with BaselinePlayer(rival, addons).playing(env, Plan(1, FINAL_SEED)) as (_, ends):
                    next(ends)
