"""A saved agent, opened to play."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.core.config import RunConfig
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.core.generators import random_state_kept
from rl_zoo.core.run_dir import RunDir
from rl_zoo.core.settings import Settings, override
from rl_zoo.core.spaces import check_same_spaces
from rl_zoo.envs.normalization import set_statistics
from rl_zoo.envs.registry import plays_deterministically
from rl_zoo.experiment.addon_context import make_addons
from rl_zoo.experiment.algorithms import ALGORITHMS, uses_masks
from rl_zoo.experiment.archive import Archive
from rl_zoo.experiment.evaluation import Evaluation, PlayedStep, evaluate, make_env, start_playing
from rl_zoo.experiment.models import make_player
from rl_zoo.experiment.resolve import with_env_resolved


def choose_model(run: RunDir, which: str | int | None) -> Path:
    """:param which: `final`, `best`, `last-checkpoint`, a checkpoint's step, or None for the latest there is"""
    checkpoints = run.checkpoints()
    choices: dict[str | int | None, Path | None] = {
        None: next(iter(run.models()), None),
        "final": run.final_model,
        "best": run.best_model,
        "last-checkpoint": checkpoints[max(checkpoints)] if checkpoints else None,
        **checkpoints,  # type: ignore[dict-item]
    }
    path = choices.get(which)
    if path is None or not path.exists():
        wanted = (
            "model" if which is None else f"checkpoint at step {which}" if isinstance(which, int) else f"{which} model"
        )
        names = ", ".join(path.name for path in run.models()[:12])
        raise ZooError(
            f"{run.path} has no {wanted}. " + (f"It has: {names}." if names else "Resume the run to get one.")
        )
    return path


class Agent:
    """One model of a run, with the env and the statistics that belong to it."""

    def __init__(
        self,
        path: str | Path,
        which: str | int | None = None,
        *,
        env: str | None = None,
        env_kwargs: Settings | None = None,
        gym_packages: Sequence[str] = (),
        device: str = "auto",
        trust: bool = False,
        max_episode_steps: int | None = None,
    ) -> None:
        self.run = RunDir.open(path)
        is_zip = Path(path).suffix == ".zip" and Path(path).is_file()
        if is_zip and which is not None:
            raise ZooError(f"{path} is already one model. Give its run folder to choose another.")
        self.path = Path(path) if is_zip else choose_model(self.run, which)
        self._archive = Archive(self.path)
        saved = self.run.config()
        hyperparams = dict(saved.hyperparams)
        override(hyperparams, "env_kwargs", env_kwargs or {}, "--env-kwargs")
        config = RunConfig(
            algo=saved.algo,
            env=env or saved.env,
            hyperparams=hyperparams,
            gym_packages=(*saved.gym_packages, *gym_packages),
            import_paths=(*saved.import_paths, str(Path.cwd())),
            max_episode_steps=max_episode_steps or saved.max_episode_steps,
            device=device,
            trust=trust,
        )
        config = with_env_resolved(config, note, upgrade=True)
        self.config = config if self.run.is_ours else self._archive.describe_policy(config)
        self.addons = make_addons(self.config, self.path, Agent)
        self._masks = uses_masks(config)
        self._model: BaseAlgorithm | None = None

    def make_env(
        self, n_envs: int = 1, seed: int = 0, render_mode: str | None = None, monitor_dir: Path | None = None
    ) -> VecEnv:
        """A vec env as the model expects it: wrapped, stacked, and normalised with frozen statistics.

        Close it after use.
        """
        config = self.config
        env = make_env(config, "evaluate", n_envs, seed, render_mode, monitor_dir, self.addons)
        with contextlib.ExitStack() as on_error:
            on_error.callback(env.close)
            check_same_spaces(self.run.record().get("spaces", {}), env, str(self.path), config.env_name)
            if config.hyperparams.get("normalize"):
                set_statistics(env, self._archive.statistics(config.env_name))
            if self._model is None:
                policy = config.hyperparams.get("policy") or ALGORITHMS[config.algo].default_policy(
                    env.observation_space
                )
                model = make_player(config.with_hyperparams(policy=policy), env)
                self._archive.load_policy(model, config.trust)
                model.env = None
                self._model = model
            env.seed(seed)
            on_error.pop_all()
        return env

    @property
    def model(self) -> BaseAlgorithm:
        """The SB3 model, for `predict` on observations from `make_env`."""
        if self._model is None:
            self.make_env().close()
        assert self._model is not None
        return self._model

    def _is_deterministic(self, asked: bool | None) -> bool:
        return plays_deterministically(self.config.env) if asked is None else asked

    def play(self, env: VecEnv, seed: int = 0, deterministic: bool | None = None) -> Iterator[PlayedStep]:
        """Reset an env from `make_env`, and return an endless iterator of the agent's steps in it."""
        set_random_seed(seed)
        self.model.action_space.seed(seed)
        return start_playing(self.model, env, deterministic=self._is_deterministic(deterministic), masks=self._masks)

    def evaluate(
        self, episodes: int = 10, *, seed: int = 0, deterministic: bool | None = None, n_envs: int = 1
    ) -> Evaluation:
        """Play whole episodes. Actions are deterministic by default, except on Atari and MiniGrid."""
        if episodes < 1:
            raise ZooError(f"episodes must be at least 1, not {episodes}.")
        with random_state_kept(), contextlib.closing(self.make_env(n_envs, seed)) as env:
            return evaluate_in(env, self, episodes, seed, deterministic)


def evaluate_in(env: VecEnv, agent: Agent, episodes: int, seed: int, deterministic: bool | None) -> Evaluation:
    """:param env: from the agent's `make_env`"""
    set_random_seed(seed)
    agent.model.action_space.seed(seed)
    return evaluate(
        agent.model, env, episodes, deterministic=agent._is_deterministic(deterministic), masks=agent._masks
    )
