"""An agent's actions in the env's own units, for an env that the caller steps."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.algos.policies import adapt, mask_argument
from rl_zoo.core.errors import ZooError
from rl_zoo.core.spaces import map_parts, parts_of, set_sizes
from rl_zoo.envs.vector.mistakes import EnvFault
from rl_zoo.envs.vector.stack import base_of, vec_layers
from rl_zoo.envs.vector.standard_spaces import agent_actions, observation_reader


class ActionTap(VecEnvWrapper):
    """Goes beneath all of an env's vec wrappers, and keeps the action that reaches the first env."""

    def __init__(self, env: VecEnv) -> None:
        super().__init__(base := base_of(env))
        self.facts, options = base.describe_env(), base.options
        self._convert = agent_actions(self.facts["action_space"], options.rescale_actions, options.discrete_integers)[1]
        self.action: Any = None
        # The whole env, with this in it.
        self.env: VecEnv = self if env is base else env
        if env is not base:
            vec_layers(env)[-2].venv = self

    def keep(self, actions: np.ndarray) -> None:
        self.action = self._convert(actions[0]) if self._convert else actions[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.keep(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()

    def reset(self) -> VecEnvObs:
        return self.venv.reset()


class _Relay(ActionTap):
    """Stands in for the envs, and gives the observation that it was handed."""

    observations: VecEnvObs

    def step_async(self, actions: np.ndarray) -> None:
        self.keep(actions)

    def step_wait(self) -> VecEnvStepReturn:
        # The reward is not known. As NaN, it shows if a wrapper puts it into the observation.
        rewards, infos = np.full(self.num_envs, np.nan, np.float32), [dict[str, Any]() for _ in range(self.num_envs)]
        return self.observations, rewards, np.zeros(self.num_envs, bool), infos

    def reset(self) -> VecEnvObs:
        return self.observations


def _is_finite(observations: VecEnvObs) -> bool:
    return all(np.isfinite(part).all() for part in parts_of(observations).values())


class Actor:
    """Passes each observation up through the very vec wrappers of `env`, and each action down through them.

    :param env: one from `Agent.make_env`, whose own envs are never stepped
    """

    def __init__(self, model: BaseAlgorithm, env: VecEnv, needs_mask: bool) -> None:
        self.model, self.needs_mask, self.relay = model, needs_mask, _Relay(env)
        sizes = set_sizes(self.relay.observation_space)
        self._read = observation_reader(self.relay.facts["observation_space"], sizes)
        self.reset()

    def reset(self) -> None:
        self._is_first = True
        self._memory: tuple[np.ndarray, ...] | None = None

    def _rows(self, observation: object) -> VecEnvObs:
        """The same for each env, as one with many agents has a row for each."""
        space = self.relay.observation_space
        try:
            parts = self._read(observation)
        except EnvFault as fault:
            raise ZooError(
                f"predict got {fault.what}. It takes one observation in {self.relay.facts['observation_space']}, "
                "as the env of make_gym_env() gives it."
            ) from None
        rows: VecEnvObs = map_parts(
            lambda part, value: np.array([value] * self.relay.num_envs, part.dtype), space, parts
        )
        if not _is_finite(rows):
            raise ZooError("predict got an observation that is NaN or infinite.")
        return rows

    def _masks(self, mask: object) -> np.ndarray | None:
        if self.needs_mask != (mask is not None):
            raise ZooError(
                "This agent was trained with action masks. Pass the env's: predict(observation, action_mask=mask)"
                if self.needs_mask
                else "This agent was trained without action masks, and can't use one. Leave out action_mask."
            )
        if mask is None:
            return None
        allowed = np.asarray(mask).astype(bool).ravel()
        space: Any = self.model.action_space
        size = np.sum(space.nvec) if hasattr(space, "nvec") else 2 * space.shape[0] if space.shape else space.n
        if allowed.size != size or not allowed.any():
            raise ZooError(f"action_mask needs {size} entries, and must allow an action. It is {allowed.tolist()}.")
        return np.array([allowed] * self.relay.num_envs)

    def _with_items(self, mask: Any) -> object:
        """An agent that picks items needs the env's own mask only where the env has one."""
        space, parts = vars(self.relay.action_space), parts_of(self.relay.observations)
        present = np.concatenate([parts[space["picks"]][0, :, 0] > 0, np.ones(space["n_ordinary"], bool)])
        return present if mask is None else np.ravel(mask) * present if np.size(mask) == len(present) else mask

    def predict(self, observation: object, mask: object, deterministic: bool) -> Any:
        relay, env = self.relay, self.relay.env
        relay.observations = self._rows(observation)
        masks = self._masks(self._with_items(mask) if self.needs_mask and hasattr(env.action_space, "picks") else mask)
        seen: Any = env.reset() if self._is_first else env.step_wait()[0]
        if self._is_first and self.model.use_sde and not deterministic:
            adapt(self.model.policy).reset_noise(env.num_envs)
        relay.action = None
        if _is_finite(seen):
            starts = np.full(env.num_envs, self._is_first)
            actions, self._memory = self.model.predict(
                seen, self._memory, starts, deterministic, **mask_argument(masks)
            )
            env.step_async(actions)
        if relay.action is None:
            raise ZooError(
                "A vec wrapper of this agent reads the reward or steps the env itself, so an observation is not "
                "enough to act on. Step the env of make_env(), and act with model.predict."
            )
        self._is_first = False
        return relay.action
