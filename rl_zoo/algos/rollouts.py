"""SB3's loop that collects an on-policy rollout, with the choice of actions left to an actor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.policies import mask_argument
from rl_zoo.core.spaces import map_parts

# A row of a rollout: observations, actions, rewards and episode starts.
Step = tuple[Any, np.ndarray, np.ndarray, Any]


def bounded(policy: Any, actions: np.ndarray) -> np.ndarray:
    """The actions that the env receives."""
    if not isinstance(policy.action_space, spaces.Box):
        return actions
    if policy.squash_output:
        return np.asarray(policy.unscale_action(actions))
    return np.asarray(np.minimum(np.maximum(actions, policy.action_space.low), policy.action_space.high))


class TorchActor:
    """Calls the policy as SB3's rollout would."""

    def __init__(self, model: Any) -> None:
        self.model = model
        model.policy.set_training_mode(False)
        if model.use_sde:
            model.policy.reset_noise(model.n_envs)

    def draw_noise(self, n: int) -> None:
        if self.model.use_sde and self.model.sde_sample_freq > 0:
            self.model.policy.reset_noise(n)

    def _tensor(self, values: Any) -> Any:
        return obs_as_tensor(values, self.model.device)

    @torch.no_grad()
    def step(self, observations: Any, noise: Any, masks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        """Actions, their log-probabilities, values, and a recurrent policy's next memory."""
        actions, values, log_probs = self.model.policy(self._tensor(observations), **mask_argument(masks))
        return actions.cpu().numpy(), log_probs.cpu().numpy(), values.cpu().numpy().ravel(), None

    @torch.no_grad()
    def values(self, observations: Any, memory: Any, starts: np.ndarray, envs: slice) -> np.ndarray:
        """:param envs: those whose observations these are, of all that `memory` is for"""
        return np.asarray(self.model.policy.predict_values(self._tensor(observations)).cpu().numpy().ravel())

    def store(self, buffer: Any, step: Step, values: np.ndarray, log_probs: np.ndarray, masks: Any) -> None:
        buffer.add(*step, torch.from_numpy(values[:, None]), torch.from_numpy(log_probs), **self._extras(masks))

    def _extras(self, masks: Any) -> dict[str, Any]:
        return mask_argument(masks)

    def finish_rollout(self, buffer: Any, last_values: np.ndarray, dones: np.ndarray) -> None:
        buffer.compute_returns_and_advantage(last_values=torch.from_numpy(last_values[:, None]), dones=dones)


class OwnRollouts(OnPolicyAlgorithm):
    """Goes before an SB3 class."""

    def _has_own_rollouts(self) -> bool:
        """Whether the next rollout needs this loop, and not SB3's own."""
        raise NotImplementedError

    def _actor(self) -> Any:
        return TorchActor(self)

    def _step_function(self, env: VecEnv) -> Callable[[np.ndarray], Any]:
        return env.step

    def _may_change_actor(self) -> bool:
        """Whether a callback may change the model so that the next step needs another actor."""
        return False

    def _action_masks(self, env: VecEnv, *args: Any) -> np.ndarray | None:
        return None

    def _noise_matrix(self) -> Any:
        """The kernels draw their own noise for gSDE. This tells when a callback has asked for new noise."""
        return getattr(self.policy.action_dist, "exploration_mat", None)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, *args: Any
    ) -> bool:
        # Callbacks read these variables by SB3's names and types.
        if not self._has_own_rollouts() or n_rollout_steps != rollout_buffer.buffer_size:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, *args)
        rollout_buffer.reset()
        callback.on_rollout_start()
        actor, reads_tensors = self._actor(), getattr(callback, "reads_tensors", True)
        noise_matrix, may_change, step_env = self._noise_matrix(), self._may_change_actor(), self._step_function(env)
        for n_steps in range(n_rollout_steps):
            observations: Any = self._last_obs
            if not self.use_sde or n_steps == 0 or (self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0):
                noise = actor.draw_noise(env.num_envs)
            action_masks = self._action_masks(env, *args)
            actions, step_log_probs, step_values, lstm_states = actor.step(observations, noise, action_masks)
            clipped_actions = bounded(self.policy, actions)
            new_obs, rewards, dones, infos = step_env(clipped_actions)
            self.num_timesteps += env.num_envs

            if reads_tensors:
                obs_tensor = obs_as_tensor(observations, self.device)
                values, log_probs = torch.from_numpy(step_values[:, None]), torch.from_numpy(step_log_probs)
                episode_starts = torch.tensor(self._last_episode_starts, dtype=torch.float32)
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            if may_change and not isinstance(actor, TorchActor):
                actor = self._actor()
                if self.use_sde and noise_matrix is not self._noise_matrix() and not isinstance(actor, TorchActor):
                    noise, noise_matrix = actor.draw_noise(env.num_envs), self._noise_matrix()

            ended = [index for index, done in enumerate(np.asarray(dones).tolist()) if done]
            if ended or reads_tensors or any("episode" in info for info in infos):
                self._update_info_buffer(infos, dones)
            for index in ended:
                info = infos[index]
                # A time limit is not a terminal state: keep bootstrapping from the last observation.
                if info.get("TimeLimit.truncated") and info.get("terminal_observation") is not None:
                    last = map_parts(lambda part: np.array([part]), info["terminal_observation"])
                    (value,) = actor.values(last, lstm_states, np.zeros(1, bool), slice(index, index + 1))
                    rewards[index] += self.gamma * value
            transition = (self._last_obs, actions.reshape(env.num_envs, -1), rewards, self._last_episode_starts)
            actor.store(rollout_buffer, transition, step_values, step_log_probs, action_masks)
            self._last_obs, self._last_episode_starts = new_obs, dones
            if lstm_states is not None:
                self._last_lstm_states = lstm_states

        last_values = actor.values(new_obs, lstm_states, dones, slice(None))
        actor.finish_rollout(rollout_buffer, last_values, dones)
        callback.update_locals({"values": torch.from_numpy(last_values[:, None]), "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True
