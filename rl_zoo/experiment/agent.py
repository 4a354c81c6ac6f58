"""A saved agent, opened to play, and the context through which add-ons open one."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon, Context
from rl_zoo.algos.state import load_model_state, model_state
from rl_zoo.algos.table import algorithm_name, algorithm_of, uses_masks
from rl_zoo.config import objects
from rl_zoo.config.run_config import RunConfig, env_folder_name
from rl_zoo.config.settings import Settings, components, override
from rl_zoo.core.console import note, note_once
from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.core.spaces import check_same_spaces
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.normalization import set_statistics
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.experiment.acting import Actor
from rl_zoo.experiment.building.addons import build_addons
from rl_zoo.experiment.building.envs import completed, make_env
from rl_zoo.experiment.building.models import make_model, make_player
from rl_zoo.experiment.evaluation import Evaluation, PlayedStep, is_deterministic, start_playing
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.experiment.loading.trust import admit_run, admit_zip
from rl_zoo.experiment.resolution.resolve import Request, resolve_lone_zip, with_env_resolved
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.players import ModelPlayer, checker_silenced
from rl_zoo.experiment.scoring.score import play, score
from rl_zoo.runs.run_dir import RunDir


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


def _describe_env(config: RunConfig) -> str:
    arguments = ", ".join(f"{key}={value!r}" for key, value in config.hyperparams.get("env_kwargs", {}).items())
    return f"{config.env_name}({arguments})"


class Agent:
    """One model of a run, or a lone zip, with the env and the statistics that belong to it."""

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
        hyperparams: Settings | None = None,
    ) -> None:
        path = Path(path).expanduser()
        is_zip = path.suffix == ".zip" and path.is_file()
        # For a lone zip, this is only the folder that it lies in.
        self.run = RunDir(path.parent) if is_zip else RunDir.open(path)
        if is_zip and which is not None:
            raise ZooError(f"{path} is already one model. Give its run folder to choose another.")
        self.path = path if is_zip else choose_model(self.run, which)
        self._archive = Archive(self.path)
        options = {"gym_packages": tuple(gym_packages), "trust": trust, **({"env": env} if env else {})}
        overrides = [(key, value, "-params") for key, value in (hyperparams or {}).items()]
        request = Request(options, overrides + ([("env_kwargs", env_kwargs, "--env-kwargs")] if env_kwargs else []))
        if not self.run.exists():
            objects.find_in(self.run.path, trust)
            # The env's name is settled, and its module among the packages.
            saved, env, gym_packages = resolve_lone_zip(self._archive, request), None, ()
        elif (hyperparams or {}).keys() - {"max_items"}:
            raise ConfigError(f"-params is for a zip outside a run, and {self.run.path} has its own settings.")
        else:
            saved = admit_run(self.run, request, note, to_play=True)
        hyperparams = dict(saved.hyperparams)
        for key, value, place in request.overrides if self.run.exists() else ():
            override(hyperparams, key, value, place)
        override(hyperparams, "env_kwargs", env_kwargs or {}, "--env-kwargs")
        config = RunConfig(
            algo=algorithm_name(saved.algo),
            algo_class=saved.algo_class,
            env=env or saved.env,
            hyperparams=hyperparams,
            gym_packages=(*saved.gym_packages, *gym_packages),
            import_paths=(*saved.import_paths, str(Path.cwd())),
            max_episode_steps=max_episode_steps or saved.max_episode_steps,
            device=device,
            trust=trust,
            metrics=saved.metrics,
            baselines=saved.baselines,
            env_format=min(saved.env_format, self._archive.env_format),
            key_orders=saved.key_orders or self._archive.key_orders(),
        )
        config = with_env_resolved(config, note, upgrade=True)
        has_own_eval_env = saved.eval_env not in ("", saved.env)
        if env is None or not has_own_eval_env or config.env_name == env_folder_name(saved.eval_env):
            eval_env = saved.eval_env if has_own_eval_env and env is None else ""
            config = dataclasses.replace(config, eval_env=eval_env, eval_env_kwargs=saved.eval_env_kwargs)
            config = dataclasses.replace(config, eval_sets=saved.eval_sets, test_set=saved.test_set)
        # RL Baselines3 Zoo's evaluation arguments replace the training env's, as those of another env do.
        self._inherits_env_kwargs = not config.eval_env_kwargs or (self.run.is_ours and not has_own_eval_env)
        self._env_kwargs = {key: hyperparams["env_kwargs"][key] for key in env_kwargs or {}}
        if self.run.exists() and not self.run.is_ours:
            config = admit_zip(self._archive, self._archive.describe_policy(config, to_train=False), config)
        self.config = config
        self.addons = make_addons(self.config, self.path)
        self._model: BaseAlgorithm | None = None
        self._actor: Actor | None = None

    def predict(self, observation: Any, *, action_mask: Any = None, deterministic: bool | None = None) -> Any:
        """The action for one observation, both in the env's own units. Call it once a step, and `reset` each episode.

        Normalisation, frame stacking and a recurrent policy's memory happen in here. `env_wrapper` does not: the
        observation is one of the wrapped env, as `make_gym_env` gives it.

        :param action_mask: the actions that are allowed, for an agent that was trained with masks
        :param deterministic: by default true, except on Atari and MiniGrid
        """
        if self._actor is None:
            if wrappers := ", ".join(path for path, _ in components(self.config.hyperparams, "env_wrapper")):
                note_once(f"predict takes the observations of an env in {wrappers}, as make_gym_env() makes it.")
            with random_state_kept(), contextlib.closing(self.make_env()) as env:
                self._actor = Actor(self.model, env, uses_masks(self.config))
        return self._actor.predict(observation, action_mask, is_deterministic(self.config, deterministic))

    def reset(self) -> None:
        """Begin an episode: forget the frames and the memory that `predict` has kept."""
        if self._actor is not None:
            self._actor.reset()

    def make_gym_env(self, render_mode: str | None = None) -> gym.Env[Any, Any]:
        """One Gymnasium env for `predict`, with the run's `env_kwargs` and `env_wrapper`. Close it after use."""
        env = self.make_env(render_mode=render_mode)
        if not isinstance(base := base_of(env), LocalVecEnv):
            env.close()
            raise ZooError(
                f"{self.config.env_name} steps many envs or agents at once. Make it yourself, or use make_env()."
            )
        return base.envs[0]

    def _evaluation_config(self, eval_set: str | None = None) -> RunConfig:
        """The env of the run's own evaluations, under the arguments that the agent was opened with."""
        config = self.config if self._inherits_env_kwargs else self.config.with_hyperparams(env_kwargs={})
        config = config.for_evaluation(eval_set)
        return config.with_hyperparams(env_kwargs={**config.hyperparams["env_kwargs"], **self._env_kwargs})

    def make_env(
        self, n_envs: int = 1, seed: int = 0, render_mode: str | None = None, monitor_dir: Path | None = None
    ) -> VecEnv:
        """A vec env as the model expects it: wrapped, stacked, and normalised with frozen statistics.

        Close it after use.
        """
        return self._make_env(self.config, n_envs, seed, render_mode=render_mode, monitor_dir=monitor_dir)

    def _make_env(self, config: RunConfig, n_envs: int, seed: int, **options: Any) -> VecEnv:
        env = make_env(config, "evaluate", n_envs, seed, self.addons, **options)
        with contextlib.ExitStack() as on_error:
            on_error.callback(env.close)
            check_same_spaces(self.run.record().get("spaces", {}), env, str(self.path), config.env_name)
            if config.hyperparams.get("normalize"):
                set_statistics(env, self._archive.statistics(config.env_name))
            if self._model is None:
                model = make_player(completed(config, env), env)
                self._archive.load_policy(model, config.trust)
                if algorithm_of(config).subclass:
                    self._load_own_state(model)
                model.env = None
                self._model = model
            env.seed(seed)
            on_error.pop_all()
        return env

    def _load_own_state(self, model: BaseAlgorithm) -> None:
        """A user's algorithm may act on what it has learnt outside its policy."""
        self._archive.load_training_state(model, self.config.trust)
        saved = self._archive.data
        vars(model).update(
            {key: saved[key] for key in vars(model) if key != "n_envs" and isinstance(saved.get(key), int | float)}
        )

    @property
    def model(self) -> BaseAlgorithm:
        """The bare SB3 model. It takes only the normalised and stacked observations that `make_env` gives."""
        if self._model is None:
            self.make_env().close()
        assert self._model is not None
        return self._model

    def play(self, env: VecEnv, seed: int = 0, deterministic: bool | None = None) -> Iterator[PlayedStep]:
        """Reset an env from `make_env`, and return an endless iterator of the agent's steps in it."""
        set_random_seed(seed)
        self.model.action_space.seed(seed)
        return start_playing(self.model, env, self.config, deterministic)

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        seed: int | None = None,
        deterministic: bool | None = None,
        n_envs: int | None = None,
        eval_set: str | None = None,
    ) -> Evaluation:
        """Play whole episodes, in the env of the run's own evaluations. By default they are those of the run's score.

        :param episodes: 10 for a model that has no score
        :param seed: episode k begins with `reset(seed=seed + k)`
        :param deterministic: by default true, except on Atari and MiniGrid
        :param eval_set: one of the run's named sets of scenarios to play in
        """
        plan = Plan.of_run(self.run, episodes, seed, n_envs, deterministic)
        if eval_set is None:
            note_evaluation_env(self)
        return score(player_of(self), {"": evaluation_config(self, eval_set)}, plan).results[""]


def player_of(agent: Agent) -> ModelPlayer:
    """The agent, ready to be scored."""

    def open_env(config: RunConfig, n_envs: int, seed: int, **options: bool) -> contextlib.closing[VecEnv]:
        return contextlib.closing(agent._make_env(config, n_envs, seed, **options))

    return ModelPlayer(lambda: agent.model, open_env, agent.addons, agent.path.name)


def evaluation_config(agent: Agent, eval_set: str | None = None) -> RunConfig:
    if eval_set and eval_set not in (sets := agent.config.eval_sets):
        raise ConfigError(f"{agent.run.path} has no set '{eval_set}'. It has: {', '.join(sets) or 'none'}.")
    return agent._evaluation_config(eval_set)


def note_evaluation_env(agent: Agent, *, is_used: bool = True) -> None:
    """Where the run was evaluated in another env than it was trained in, say which of the two is played."""
    trained, evaluated = _describe_env(agent.config), _describe_env(agent._evaluation_config())
    if trained != evaluated:
        note(
            f"Scoring in {evaluated}, as the run's evaluations did. It trained in {trained}."
            if is_used
            else f"Playing in {trained}, as in training. The run's evaluations, and `evaluate`, use {evaluated}."
        )


def _evaluate_in_training(context: Context, steps: int, seed: int) -> Evaluation:
    player = ModelPlayer.in_training(context.model, context.model.env, context.addons)
    with checker_silenced():
        return play(player, context.config.for_training(), Plan(max(steps, 1), seed, max_steps=steps))


def make_addons(config: RunConfig, source: Path | None, is_resumed: bool = False) -> list[Addon]:
    """A config's add-ons with their context. It holds the harness's tools, so that they never import the harness."""
    addons, make_another_model = build_addons(config), random_state_kept()(make_model)
    tools = (make_env, make_another_model, Agent, model_state, load_model_state, _evaluate_in_training)
    context = Context(config, source, is_resumed, addons, *tools)
    for addon in addons:
        addon.context = context
    return addons
