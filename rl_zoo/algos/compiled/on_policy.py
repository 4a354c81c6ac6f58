"""PPO and A2C on the compiled engine. SB3's loop, buffer, callbacks and logs stay; the arithmetic moves to kernels."""

import math
import sys
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.networks.actor_critic import CompiledPolicy, TorchPolicy, bounded, why_not_policy
from rl_zoo.algos.compiled.networks.binding import clip_and_step
from rl_zoo.algos.compiled.networks.features import batch_length
from rl_zoo.core.spaces import map_parts
from rl_zoo.engine import actor_critic as kernels
from rl_zoo.engine.actor_critic import Objective, Rollout

_COLUMNS = ("values", "log_probs", "advantages", "returns")
# A kernel can't be interrupted, so it is given no more than this at once, beyond one epoch.
_JOINED_SAMPLES = 2**16


def _limit(value: float | None) -> float:
    return math.inf if value is None else float(value)


def _losses(statistics: np.ndarray, policy_name: str) -> dict[str, float]:
    """By SB3's names, of which the policy loss's differs between PPO and A2C."""
    columns = {"entropy_loss": kernels.ENTROPY_LOSS, policy_name: kernels.POLICY_LOSS, "value_loss": kernels.VALUE_LOSS}
    return {name: statistics[column] for name, column in columns.items()}


class CompiledOnPolicy(Compiled, OnPolicyAlgorithm):
    """Acting and advantages."""

    buffer_classes: tuple[type, ...] = (RolloutBuffer, DictRolloutBuffer)

    def _why_not_covered(self) -> str | None:
        if type(self.rollout_buffer) not in self.buffer_classes:
            return why_not_policy(self) or f"the rollout buffer is {type(self.rollout_buffer).__name__}"
        return why_not_policy(self)

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.policy.optimizer]

    def _minibatch_size(self) -> int:
        return self.rollout_buffer.buffer_size * self.n_envs

    def _make_compiled(self, rows: int) -> CompiledPolicy:
        return CompiledPolicy(self.policy, max(rows, self._minibatch_size()))

    def compile(self) -> None:
        compiled, one, table = self._bind(), np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
        features = compiled.features(compiled.features.blank())
        compiled.act(features, None)
        compiled.values(features)
        kernels.estimate_advantages(table, table, table, one, np.zeros(1, bool), 1.0, 1.0, table)
        if compiled.features.has_weights:
            compiled.features.backward(features)
        data = Rollout(table, table, one, one, one, one)
        self._train_epoch(compiled, Objective(False, False, 0.0, 0.0, 0.0), data, table, np.zeros(0, np.int64))

    def _action_masks(self, env: VecEnv, *args: Any) -> np.ndarray | None:
        return None

    def _noise_matrix(self) -> Any:
        """The kernels draw their own noise for gSDE. This tells when a callback has asked for new noise."""
        return getattr(self.policy.action_dist, "exploration_mat", None)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, *args: Any
    ) -> bool:
        # Callbacks read these variables by SB3's names and types.
        if self._bind() is None or n_rollout_steps != rollout_buffer.buffer_size:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, *args)
        rollout_buffer.reset()
        callback.on_rollout_start()
        actor = self._bind() or TorchPolicy(self)
        reads_tensors, is_watched = getattr(callback, "reads_tensors", True), self._is_watched()
        noise_matrix = self._noise_matrix()
        for n_steps in range(n_rollout_steps):
            observations: Any = self._last_obs
            if not self.use_sde or n_steps == 0 or (self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0):
                noise = actor.draw_noise(env.num_envs)
            features, action_masks = actor.features(observations), self._action_masks(env, *args)
            actions, step_log_probs, step_values = actor.step(features, noise, action_masks)
            clipped_actions = bounded(self.policy, actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs

            if reads_tensors:
                obs_tensor = map_parts(torch.from_numpy, observations)
                values, log_probs = torch.from_numpy(step_values[:, None]), torch.from_numpy(step_log_probs)
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            if is_watched and not isinstance(actor, TorchPolicy):
                actor = self._bind() or TorchPolicy(self)
                if self.use_sde and noise_matrix is not self._noise_matrix() and self._compiled:
                    noise, noise_matrix = actor.draw_noise(env.num_envs), self._noise_matrix()

            self._update_info_buffer(infos, dones)
            for info_index, info in enumerate(infos):
                # A time limit is not a terminal state: keep bootstrapping from the last observation.
                is_cut = dones[info_index] and info.get("TimeLimit.truncated")
                if is_cut and info.get("terminal_observation") is not None:
                    last = actor.features(map_parts(lambda part: np.array([part]), info["terminal_observation"]))
                    rewards[info_index] += self.gamma * actor.values(last)[0]
            transition = (self._last_obs, actions.reshape(env.num_envs, -1), rewards, self._last_episode_starts)
            actor.store(rollout_buffer, transition, step_values, step_log_probs, action_masks)
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]

        last_values = actor.values(actor.features(new_obs))
        actor.finish_rollout(rollout_buffer, last_values, dones)
        callback.update_locals({"values": torch.from_numpy(last_values[:, None]), "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True

    def _compiled_actions(self, observation: Any, deterministic: bool, masks: Any = None) -> np.ndarray | None:
        n = batch_length(observation, self.observation_space)
        if not n or (compiled := self._bind(n)) is None:
            return None
        noise = None if deterministic else compiled.draw_noise(n)
        return bounded(self.policy, compiled.act(compiled.features(observation), noise, masks)[0])

    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        actions = self._compiled_actions(observation, deterministic)
        if actions is None:
            return super().predict(observation, state, episode_start, deterministic)
        return actions, state

    def _samples(self, compiled: CompiledPolicy) -> tuple[Rollout, np.ndarray]:
        """The rollout in SB3's order, and its images or features. This leaves the buffer as its `get` would."""
        buffer: Any = self.rollout_buffer
        assert buffer.full, "n_steps is not the size of the rollout buffer"
        if not buffer.generator_ready:
            for name in vars(buffer).keys() & {"observations", "actions", "action_masks", *_COLUMNS}:
                setattr(buffer, name, map_parts(buffer.swap_and_flatten, getattr(buffer, name)))
            buffer.generator_ready = True
        n, inputs = len(buffer.actions), buffer.observations
        tables = (buffer.actions, getattr(buffer, "action_masks", np.zeros((n, 0))))
        columns = (getattr(buffer, name).ravel() for name in _COLUMNS)
        if not compiled.features.has_weights:
            inputs = compiled.features(inputs, np.empty((n, compiled.features.n_inputs), np.float32))
        return Rollout(*(np.ascontiguousarray(part, np.float32) for part in (*tables, *columns))), inputs

    def _train_epoch(
        self, compiled: CompiledPolicy, objective: Objective, data: Rollout, inputs: np.ndarray, order: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """The statistics of each minibatch, and whether the KL limit ended the epoch."""
        size, features = self._minibatch_size(), compiled.features
        statistics = np.empty((-(-len(order) // size), kernels.N_STATISTICS))
        networks = (compiled.actor, compiled.critic, compiled.head)
        if not features.has_weights:
            optimizer, scratch = compiled.parameters.optimizer(), features.rows[:size]
            steps = kernels.train_epoch(*networks, optimizer, objective, data, order, inputs, scratch, statistics)
            return statistics[: steps + 1], steps < len(statistics)
        for index, row in enumerate(statistics):
            rows = order[index * size : (index + 1) * size]
            grad_features = kernels.set_gradients(*networks, objective, data, rows, features(inputs[rows]), True, row)
            if row[kernels.APPROX_KL] > objective.max_kl:
                return statistics[: index + 1], True
            features.backward(np.add(*grad_features))
            clip_and_step([compiled.parameters], objective.max_grad_norm, features.pool)
        return statistics, False

    def _record_update(self, compiled: CompiledPolicy, data: Rollout, **metrics: float) -> None:
        returns, errors = data.returns - data.returns.sum() / len(data.returns), data.returns - data.values
        errors -= errors.sum() / len(errors)
        variance = float(returns @ returns)
        metrics["explained_variance"] = 1 - float(errors @ errors) / variance if variance else math.nan
        if compiled.head.log_std.size:
            metrics["std"] = np.exp(compiled.head.log_std).mean()
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", float(value))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


class CompiledClipping(CompiledOnPolicy):
    """PPO's update, which MaskablePPO shares."""

    batch_size: Any
    n_epochs: int
    clip_range: Any
    clip_range_vf: Any
    normalize_advantage: bool
    target_kl: float | None

    def _minibatch_size(self) -> int:
        return min(self.batch_size or sys.maxsize, super()._minibatch_size())

    def train(self) -> None:
        if (compiled := self._bind_to_train(self._minibatch_size())) is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        progress = self._current_progress_remaining
        clips = {"clip_range": self.clip_range(progress)}
        if self.clip_range_vf is not None:
            clips["clip_range_vf"] = self.clip_range_vf(progress)
        objective = Objective(
            True, bool(self.normalize_advantage), float(self.ent_coef), float(self.vf_coef), _limit(self.max_grad_norm),
            float(clips["clip_range"]), _limit(clips.get("clip_range_vf")), 1.5 * _limit(self.target_kl),
        )  # fmt: skip
        data, inputs = self._samples(compiled)
        n, epochs = len(data.returns), list[np.ndarray]()
        # Short epochs of whole minibatches are laid end to end, as each call of a kernel has a fixed cost.
        can_join = self.target_kl is None and n % self._minibatch_size() == 0 and n * self.n_epochs <= _JOINED_SAMPLES
        # The order within a minibatch changes nothing but the rounding.
        order_of: Any = np.random.permutation if n > self._minibatch_size() else np.arange
        for count in [self.n_epochs] if can_join else [1] * self.n_epochs:
            order = np.concatenate([order_of(n) for _ in range(count)])
            statistics, is_cut = self._train_epoch(compiled, objective, data, inputs, order)
            epochs.extend(statistics.reshape(count, -1, kernels.N_STATISTICS))
            self._n_updates += count
            if is_cut:
                break
        means = np.concatenate(epochs).mean(axis=0)
        metrics = _losses(means, "policy_gradient_loss")
        metrics["clip_fraction"] = means[kernels.CLIP_FRACTION]
        metrics["approx_kl"] = epochs[-1][:, kernels.APPROX_KL].mean()
        self._record_update(compiled, data, **metrics, loss=epochs[-1][-1, kernels.LOSS], **clips)


class CompiledPPO(CompiledClipping, PPO):
    pass


class CompiledA2C(CompiledOnPolicy, A2C):
    def train(self) -> None:
        if (compiled := self._bind_to_train(self._minibatch_size())) is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        objective = Objective(
            False, bool(self.normalize_advantage), float(self.ent_coef), float(self.vf_coef), _limit(self.max_grad_norm)
        )
        data, inputs = self._samples(compiled)
        (statistics,), _ = self._train_epoch(compiled, objective, data, inputs, np.arange(len(data.returns)))
        self._n_updates += 1
        self._record_update(compiled, data, **_losses(statistics, "policy_loss"))
