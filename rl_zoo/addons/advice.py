"""What a teacher, which is a rule or a saved agent, would do in each state of an env that someone else steps."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.addons.base import Refusal
from rl_zoo.algos.table import uses_masks
from rl_zoo.config.imports import import_object
from rl_zoo.config.settings import Settings, is_saved_agent
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.adapters import layers_of
from rl_zoo.envs.baselines import Rule, RuleSpec
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.envs.vector.standard_spaces import agent_action_of
from rl_zoo.envs.wrappers.general import Env, Reset, Step, Wrapper


class _Advised(Wrapper, ListedState, state="advice"):
    """Asks the teacher once for each state in which an action is taken, as it may have a memory."""

    advice: Any = None

    def _ask(self, observation: Any, info: dict[str, Any], is_first: bool) -> Any:
        raise NotImplementedError

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        self.advice = self._ask(observation, info, True)
        return observation, info

    def step(self, action: Any) -> Step:
        observation, _, terminated, truncated, info = result = self.env.step(action)
        if not (terminated or truncated):
            self.advice = self._ask(observation, info, False)
        return result


class AdvisedByRule(_Advised, state="choose", rebuilt="rule"):
    def __init__(self, env: Env, spec: RuleSpec) -> None:
        super().__init__(env)
        self.rule = Rule(spec, env.action_space, "teacher")
        self.choose = self.rule.choose

    def _ask(self, observation: Any, info: dict[str, Any], is_first: bool) -> Any:
        self.rule.choose, self.rule.observation = self.choose, observation
        if is_first:
            self.rule.begin(observation)
        return self.rule.act()


class AdvisedByAgent(_Advised, state="episode", rebuilt="agent told has_memory"):
    """A resumed teacher gets its memory back by seeing the episode again."""

    def __init__(self, env: Env, agent: Any) -> None:
        super().__init__(env)
        settings = agent.config.hyperparams
        self.agent, self.episode, self.told = agent, list[Any](), list[Any]()
        self.has_memory = any(map(settings.get, ("frame_stack", "vec_env_wrapper"))) or "lstm" in agent.config.algo

    def _ask(self, observation: Any, info: dict[str, Any], is_first: bool) -> Any:
        mask = None
        if uses_masks(self.agent.config):
            has_method = self.has_wrapper_attr("action_masks")
            mask = self.get_wrapper_attr("action_masks")() if has_method else info.get("action_mask")
        if is_first or not self.has_memory:
            self.episode = []
        if self.told is not self.episode:
            self.agent.reset()
            for earlier, allowed in self.episode:
                self.agent.predict(earlier, action_mask=allowed, deterministic=True)
        self.told = self.episode
        self.episode.append(copy.deepcopy((observation, mask)))
        return self.agent.predict(observation, action_mask=mask, deterministic=True)


def advised(env: Env, spec: RuleSpec, settings: Settings) -> Env:
    """`env` with the teacher inside it. A rule sees the bare env, and an agent sees it in its own wrappers."""
    layers = layers_of(env)
    inner = next(layer for layer in layers if isinstance(layer, Monitor))
    agent = import_object("rl_zoo.load")(spec[0]) if is_saved_agent(spec[0]) else None
    if agent and (wrappers := agent.config.hyperparams.get("env_wrapper")):
        if wrappers != settings.get("env_wrapper", [])[: len(wrappers)]:
            raise Refusal(f"it was trained with env_wrapper: {wrappers}. Begin this run's env_wrapper with the same.")
        with contextlib.closing(agent.make_gym_env()) as own:
            inner = layers[max(len(layers) - len(layers_of(own)), 0)]
    if inner.action_space != env.action_space:
        raise Refusal(
            f"it acts in {inner.action_space}, and an env_wrapper has changed the actions to {env.action_space}. "
            "Move that wrapper into the env, or use rescale_actions in its place."
        )
    wrapped = AdvisedByAgent(inner, agent) if agent else AdvisedByRule(inner, spec)
    if inner is env:
        return wrapped
    layers[layers.index(inner) - 1].env = wrapped
    return env


class Advice(VecEnvWrapper, ListedState, rebuilt="base declared rescaling asked column"):
    """Puts into each step's info, as `teacher_actions`, what the teacher would have done in the agent's place."""

    def __init__(self, env: VecEnv) -> None:
        super().__init__(env)
        self.base = base_of(env)
        # The rows of a rollout's column that are still to be filled.
        self.column: Iterator[np.ndarray] = iter(())
        self.declared, self.rescaling = self.base.describe_env()["action_space"], self.base.rescaling()
        if env.action_space != self.base.action_space:
            raise Refusal("a vec_env_wrapper has changed the actions, so the teacher's don't fit. Remove it.")

    def rows(self) -> np.ndarray:
        """For each env's present state, the teacher's action in the agent's space, flat and in floats."""
        options = (self.declared, self.rescaling, self.base.options.discrete_integers)
        return np.array([agent_action_of(action, *options) for action in self.base.get_attr("advice")])

    def actions(self) -> np.ndarray:
        return self.rows().reshape(self.num_envs, *self.action_space.shape or ()).astype(self.action_space.dtype)

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self.asked = self.rows()
        for row in itertools.islice(self.column, 1):
            row[...] = self.asked
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info, row in zip(infos, self.asked, strict=True):
            info["teacher_actions"] = row
        return observations, rewards, dones, infos
