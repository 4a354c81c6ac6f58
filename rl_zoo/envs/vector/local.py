"""A vector env in this process."""

import contextlib
import pickle
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.core.errors import ConfigError
from rl_zoo.core.libraries import is_library
from rl_zoo.core.spaces import is_set, leaves_of
from rl_zoo.core.state.generators import OwnGenerators, random_state_kept, seed_global_generators
from rl_zoo.core.state.modules import ModuleState
from rl_zoo.core.state.snapshot import pickled
from rl_zoo.envs.adapters import EpisodeEnds, frames_per_step, layers_of
from rl_zoo.envs.families.table import family_of_class
from rl_zoo.envs.snapshot import load_env, needs_trial, save_env, trial_steps
from rl_zoo.envs.vector import sets, standard_spaces
from rl_zoo.envs.vector.action_parts import ActionParts
from rl_zoo.envs.vector.base import VecOptions, WatchedVecEnv
from rl_zoo.envs.vector.episode_metrics import EpisodeMetrics
from rl_zoo.envs.vector.mistakes import NO_MASKS, EnvFault, check_reset, diagnose
from rl_zoo.envs.wrappers.general import Env

_IMMUTABLE = frozenset({bool, int, float, str, np.bool_, np.int64, np.float32, np.float64})
# Their wrappers draw only from the env's own generator.
_NO_GLOBAL_DRAWS = ("gymnasium.wrappers.common", "stable_baselines3.", "rl_zoo.envs.families.", "rl_zoo.envs.recorder")
_SHARED = contextlib.nullcontext()


def _declaring(env: Env, observation_space: gym.Space[Any]) -> Env:
    stand_in: Env = gym.Wrapper(env)
    stand_in.observation_space = observation_space
    return stand_in


class LocalVecEnv(WatchedVecEnv, DummyVecEnv):
    """DummyVecEnv with checks of what the envs return, and with global generators that are theirs alone."""

    def __init__(self, env_fns: list[Callable[[], Env]], options: VecOptions | None = None) -> None:
        envs = [make() for make in env_fns]
        self.options, env = options or VecOptions(), envs[0]
        declared = standard_spaces.in_key_order(env.observation_space, self.options.key_order)
        actions, self.convert_action = standard_spaces.agent_actions(
            env.action_space, self.options.rescale_actions, self.options.discrete_integers
        )
        own_most = env.get_wrapper_attr("max_items") if env.has_wrapper_attr("max_items") else None
        has_sets = any(map(is_set, leaves_of(declared).values()))
        sizes = sets.stated_sizes(declared, self.options.max_items or (own_most if has_sets else None))
        # The set that actions pick from, and how many items it now has in each env.
        self._picked = self.options.action_items and sets.table_named(
            self.options.action_items, declared, "action_items"
        )
        self._n_items = [0] * len(envs)
        if self._picked:
            sets.mark_picked(actions, self._picked, sizes, self.options.ordinary_actions)
        # DummyVecEnv lays its buffers out by the envs' own space, and refuses a nested one.
        standard = standard_spaces.standard_space(declared, self.options.widens_float16, sizes)
        super().__init__([partial(_declaring, part, standard) for part in envs])
        self.envs, self.action_space = envs, actions
        self.read_observation = standard_spaces.observation_reader(declared, sizes)
        parts = self.convert_action
        if self.options.masks and isinstance(parts, ActionParts) and not parts.is_in_declared_order:
            # The env would most likely give its mask in its own order.
            raise ConfigError(
                f"A mask covers the action's parts in the order {', '.join(map(str, parts.parts))}. "
                "List them in that order in the env's action_space and in its mask."
            )
        self.episode_ends = [EpisodeEnds(env, self.options.cap) for env in self.envs]
        self.metrics = EpisodeMetrics(self.options.metrics, self.num_envs) if self.options.metrics else None
        self._episode_seeds: list[int | None] = [None] * self.num_envs
        # Those of an env that gives them in Gymnasium's way, in its info. sb3-contrib asks for a method.
        self._masks: dict[int, Any] = {}
        self._keeps_masks = bool(self.options.masks or self._picked) and not env.has_wrapper_attr("action_masks")
        *wrappers, base = layers_of(env)
        self._family = family_of_class(type(base))
        is_known = self._family.has_own_generator and all(
            type(part).__module__.startswith(_NO_GLOBAL_DRAWS) for part in wrappers
        )
        self._may_draw, self._generators = not is_known, None if is_known else OwnGenerators()
        self._module_state = ModuleState(layers_of(env))
        self._was_reset = False

    @property
    def shares_generators(self) -> bool:
        """Whether the envs may draw from the agent's, as those of a run that began in format 1 do."""
        return self._may_draw and self._generators is None

    @contextlib.contextmanager
    def own_generators(self, runs_python: bool = True) -> Iterator[None]:
        """Around many steps, for which even the slowest generator is worth swapping."""
        with (generators := self._generators if runs_python else None) or _SHARED:
            if generators is not None:
                generators.include_python()
            yield

    def _keep_mask(self, index: int, info: dict[str, Any]) -> None:
        if "action_mask" not in info:
            if self._picked and self._masks.get(index) is None:
                return
            raise ConfigError(NO_MASKS)
        # Whether it allows anything matters only once the agent asks for it.
        self.check_mask(info["action_mask"], index, is_last=True)
        self._masks[index] = np.array(info["action_mask"], dtype=bool)

    def _count_items(self, index: int, observation: Any, *, is_last: bool = False) -> None:
        self._n_items[index] = int(observation[self._picked][:, 0].sum())
        if not (is_last or self._n_items[index] or vars(self.action_space)["n_ordinary"]):
            advice = "No action is left. Add one that waits, after those that pick, and state max_items."
            raise EnvFault(f"no items in '{self._picked}'", advice, index)

    def has_own_masks(self) -> bool:
        """Whether envs that have been reset say which actions are valid."""
        return self.envs[0].has_wrapper_attr("action_masks") or self._masks.get(0) is not None

    def _item_mask(self, index: int) -> np.ndarray:
        """The items that are present and the ordinary actions, less any that the env's own mask forbids."""
        space = vars(self.action_space)
        mask = np.ones(space["n"], bool)
        mask[self._n_items[index] : len(mask) - space["n_ordinary"]] = False
        own = self._masks.get(index) if self._keeps_masks else self.envs[index].get_wrapper_attr("action_masks")()
        if own is not None:
            self._mask_check(own, index, is_last=True)
            mask &= np.asarray(own, bool).ravel()
        return mask

    @staticmethod
    def blame(error: Exception, index: int, is_reset: bool) -> None:
        if fault := diagnose(error, is_reset):
            raise EnvFault(fault.what, fault.advice, index) from None

    def _seed_episode(self, index: int, seed: int | None) -> int | None:
        """Make an episode depend on its number alone, and not on how those before it were played."""
        last = self._episode_seeds[index]
        if seed is None and last is not None:
            seed = (last + self.options.seed_step) % 2**32
        self._episode_seeds[index] = seed
        if seed is not None and self._may_draw:
            seed_global_generators(seed)
        return seed

    def _reset_env(self, index: int, **arguments: Any) -> Any:
        if self._generators is not None:
            self._generators.include_python()
        if self.options.seed_step and self.episode_ends[index].is_game_over():
            arguments["seed"] = self._seed_episode(index, arguments.get("seed"))
        self.episode_ends[index].begin()
        try:
            observation, self.reset_infos[index] = check_reset(self.envs[index].reset(**arguments))
            observation = self.read_observation(observation)
        except Exception as error:
            self.blame(error, index, is_reset=True)
            raise
        if self._keeps_masks:
            self._keep_mask(index, self.reset_infos[index])
        if self._picked:
            self._count_items(index, observation)
        return observation

    def _reset_envs(self) -> VecEnvObs:
        if self._generators is not None and self._seeds[0] is not None:
            self._generators.seed(self._seeds[0])
        with self._generators or _SHARED:
            for index, (seed, options) in enumerate(zip(self._seeds, self._options, strict=True)):
                if self.options.cap is not None:
                    self.episode_ends[index].abandon_game()
                if self.metrics:
                    self.metrics.clear(index)
                self._save_obs(index, self._reset_env(index, seed=seed, **({"options": options} if options else {})))
        self._reset_seeds()
        self._reset_options()
        self._was_reset = True
        return self._obs_from_buf()

    def _step_env(self, index: int, action: Any) -> tuple[Any, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.envs[index].step(action)
        self.buf_rews[index], observation = reward, self.read_observation(observation)
        observation, info, self.buf_dones[index] = self.step_taken(index, observation, terminated, truncated, info)
        self.buf_infos[index] = info.copy()
        return observation, info

    def step_taken(
        self, index: int, observation: Any, terminated: Any, truncated: Any, own_info: Any
    ) -> tuple[Any, dict[str, Any], bool]:
        """Complete a step's info, and reset an env whose episode has ended. Returns the observation, info and done."""
        info = own_info
        info = {key: x if type(x) in _IMMUTABLE else deepcopy(x) for key, x in info.items()} if info.keys() else {}
        # The last info of an episode that has terminated needs no mask.
        if self._keeps_masks and not terminated:
            self._keep_mask(index, info)
        if self._picked:
            self._count_items(index, observation, is_last=terminated or truncated)
        if self.options.next_masks:
            # A reset at a time limit would lose the mask of the next state.
            (mask,) = [np.ones(self.action_space.n)] if terminated else self._call("action_masks", index)  # type: ignore[attr-defined]
            self.check_mask(mask, index, is_last=True)
            info["action_mask"] = np.array(mask, bool).ravel()
        if self.options.cap is not None and self.episode_ends[index].is_cut(info):
            truncated = True
        info["TimeLimit.truncated"] = truncated and not terminated
        if done := bool(terminated or truncated):
            # An env may return one dict at every step, and Monitor has written into it.
            own_info.pop("episode", None)
            self.episode_ends[index].report(info)
        if self.metrics:
            self.metrics.add(index, info)
            if isinstance(info.get("episode"), dict):
                self.metrics.report(index, info)
        if done:
            info["terminal_observation"] = deepcopy(observation)
            observation = self._reset_env(index)
        return observation, info, done

    def _step_each(self, actions: Any) -> list[dict[str, Any]]:
        """Fill the buffers. Returns the infos."""
        observations, infos = self.buf_obs.get(None), []  # type: ignore[call-overload]
        actions = actions if self.convert_action is None else list(map(self.convert_action, actions))
        with self._generators or _SHARED:
            for index in range(self.num_envs):
                try:
                    observation, info = self._step_env(index, actions[index])
                except Exception as error:
                    self.blame(error, index, is_reset=False)
                    raise
                if observations is None:
                    self._save_obs(index, observation)
                else:
                    observations[index] = observation
                infos.append(info)
        return infos

    def _step_envs(self) -> VecEnvStepReturn:
        infos, observations = self._step_each(self.actions), self.buf_obs.get(None)  # type: ignore[call-overload]
        observations = self._obs_from_buf() if observations is None else observations.copy()
        return observations, self.buf_rews.copy(), self.buf_dones.copy(), infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if self._picked and (attr_name == "item_masks" or (attr_name == "action_masks" and self.options.masks)):
            return [partial(self._item_mask, index % self.num_envs) for index in self._get_indices(indices)]
        if attr_name == "action_masks" and self._keeps_masks and self.options.masks:
            return [partial(self._masks.get, index % self.num_envs) for index in self._get_indices(indices)]
        return super().get_attr(attr_name, indices)

    def _call(self, name: str, indices: VecEnvIndices, /, *args: Any, **kwargs: Any) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(name, indices)]

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        with self.faults_explained():
            return self.call_method(method_name, indices, *args, **kwargs)

    def call_method(self, name: str, indices: VecEnvIndices, /, *args: Any, **kwargs: Any) -> list[Any]:
        """`env_method`, which leaves an EnvFault for its caller to explain."""
        with self._generators or _SHARED:
            results = self._call(name, indices, *args, **kwargs)
        for index, mask in zip(self._get_indices(indices), results, strict=True) if name == "action_masks" else ():
            self.check_mask(mask, index)
        return results

    def describe_env(self) -> dict[str, Any]:
        env = self.envs[0]
        return {
            "frames_per_step": frames_per_step(env, self._family.counts_frames),
            "mujoco_xml": vars(env.unwrapped).get("fullpath"),
            "observation_space": env.observation_space,
            "action_space": env.action_space,
            "key_order": standard_spaces.key_order(env.unwrapped.observation_space),
        }

    def save_envs(self) -> list[dict[str, Any]]:
        if not self._was_reset:
            # It has no state yet, and its own `state_dict` may well need a reset first.
            return [{"envs": []}]
        shared = self._module_state.shared()
        state = {
            "envs": [save_env(env, shared) for env in self.envs],
            "episode_steps": [ends.steps for ends in self.episode_ends],
            "masks": dict(self._masks),
            "n_items": list(self._n_items),
            "metrics": self.metrics and deepcopy(self.metrics.totals),
            "reset_infos": pickled(self.reset_infos),
            "generators": self._generators and self._generators.state_dict(),
            "modules": self._module_state.changes(),
        }
        return [state]

    def _load(self, state: dict[str, Any], modules: dict[str, bytes], again: bool) -> Iterator[str]:
        shared = partial(self._rewind_modules, modules)
        for index, (env, saved) in enumerate(zip(self.envs, state["envs"], strict=True)):
            with self._generators or _SHARED:
                problems, old = load_env(env, saved, shared, again)
            self.episode_ends[index].steps = state["episode_steps"][index] if "masks" in state else old.get("steps", 0)
            self._masks[index] = state["masks"].get(index) if "masks" in state else old.get("mask")
            yield from problems
        self._n_items = list(state.get("n_items", self._n_items))
        if self.metrics:
            self.metrics.totals = deepcopy(state["metrics"])
        if state.get("reset_infos"):
            self.reset_infos = pickle.loads(state["reset_infos"])
        # A run that began in format 1 goes on sharing the agent's generators, and so ends as it would have.
        self._generators = self._generators if state.get("generators") else None
        if self._generators is not None:
            self._generators.load_state_dict(state["generators"])

    def _rewind_modules(self, contents: dict[str, bytes]) -> dict[str, object]:
        self._module_state.restore(contents)
        return self._module_state.shared()

    def load_envs(self, states: list[dict[str, Any]], again: bool) -> list[str]:
        (state,) = states
        if not state["envs"]:
            return []
        self._was_reset = True
        # A replay moves these too, so all of them are put back, and not only those that had changed.
        modules = {**self._module_state.contents(), **state.get("modules", {})}
        problems = list(self._load(state, modules, again))
        problems += [f"the position of {name} can't be saved" for name in self._module_state.streams()]
        env = self.envs[0]
        own_code = [type(layer).__name__ for layer in layers_of(env) if not is_library(type(layer).__module__)]
        if own_code and not again and not problems and needs_trial(env, state["envs"][0]):
            trials = []
            for _ in range(2):
                with random_state_kept():
                    with self._generators or _SHARED:
                        trials.append(trial_steps(env))
                    problems += self._load(state, modules, again)
            if trials[0] != trials[1]:
                problems.append(
                    f"{' or '.join(own_code)} has state that a pickle misses: restored twice, it played differently "
                    "(draw from self.np_random, or give it state_dict and load_state_dict methods)"
                )
        return problems
