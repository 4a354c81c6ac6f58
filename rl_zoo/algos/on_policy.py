"""PPO and A2C on the compiled engine. SB3's loop, buffer, callbacks and logs stay; the arithmetic moves to kernels."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.compiled_policy import CompiledPolicy, why_not_policy
from rl_zoo.engine import actor_critic as kernels
from rl_zoo.engine.actor_critic import Objective, Rollout

_SAMPLE_FIELDS = ("observations", "actions", "values", "log_probs", "advantages", "returns")


def _limit(value: float | None) -> float:
    return math.inf if value is None else float(value)


class CompiledOnPolicy(OnPolicyAlgorithm):
    """Acting and advantages. Whenever the kernels can't serve the model as it is now, SB3's own method runs."""

    _compiled: CompiledPolicy | None = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_compiled"]

    def why_not_compiled(self) -> str | None:
        if type(self.rollout_buffer) is not RolloutBuffer and type(self.policy).__name__ == "ActorCriticPolicy":
            return f"the rollout buffer is {type(self.rollout_buffer).__name__}"
        return why_not_policy(self.policy)

    def _minibatch_size(self) -> int:
        return self.n_steps * self.n_envs

    def _bind(self, rows: int = 1) -> CompiledPolicy | None:
        compiled = self._compiled
        if compiled is None or compiled.capacity < rows or not compiled.parameters.is_bound_to(self.policy.optimizer):
            capacity = max(rows, self.n_envs, self._minibatch_size())
            self._compiled = None if self.why_not_compiled() else CompiledPolicy(self.policy, capacity)
        return self._compiled

    def compile(self) -> None:
        """Compile or load every kernel now, on empty batches, so that a failure shows before the run starts."""
        compiled = self._bind()
        assert compiled is not None
        one, table = np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
        compiled.act(compiled.inputs[:1], None)
        compiled.values(compiled.inputs[:1])
        kernels.estimate_advantages(table, table, table, one, np.zeros(1, bool), 1.0, 1.0, table)
        data = Rollout(table, table, one, one, one, one)
        self._train_epoch(compiled, Objective(False, False, 0.0, 0.0, 0.0), data, np.zeros(0, np.int64))

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        # Callbacks read these variables by SB3's names and types.
        if self._bind() is None:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        rollout_buffer.reset()
        callback.on_rollout_start()
        compiled = self._bind() or CompiledPolicy(self.policy, env.num_envs)
        noise_lifetime = (
            1 if not self.use_sde else self.sde_sample_freq if self.sde_sample_freq > 0 else n_rollout_steps
        )
        for n_steps in range(n_rollout_steps):
            observations: Any = self._last_obs
            if n_steps % noise_lifetime == 0:
                noise = compiled.draw_noise(env.num_envs)
            features = compiled.features(observations, compiled.inputs)
            actions, step_log_probs = compiled.act(features, noise)
            step_values = compiled.values(features)
            clipped_actions = compiled.bounded(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs

            obs_tensor = torch.from_numpy(observations)
            values, log_probs = torch.from_numpy(step_values[:, None]), torch.from_numpy(step_log_probs)
            callback.update_locals(locals())
            if not callback.on_step():
                return False

            self._update_info_buffer(infos, dones)
            for info_index, info in enumerate(infos):
                # A time limit is not a terminal state: keep bootstrapping from the last observation.
                if (
                    info.get("TimeLimit.truncated")
                    and dones[info_index]
                    and info.get("terminal_observation") is not None
                ):
                    last = compiled.features(np.array([info["terminal_observation"]]), compiled.inputs)
                    rewards[info_index] += self.gamma * compiled.values(last)[0]
            rollout_buffer.observations[n_steps] = observations.reshape(rollout_buffer.observations.shape[1:])
            rollout_buffer.actions[n_steps] = actions.reshape(env.num_envs, -1)
            rollout_buffer.rewards[n_steps] = rewards
            rollout_buffer.episode_starts[n_steps] = self._last_episode_starts
            rollout_buffer.values[n_steps] = step_values
            rollout_buffer.log_probs[n_steps] = step_log_probs
            rollout_buffer.pos += 1
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]

        last_values = compiled.values(compiled.features(new_obs, compiled.inputs))  # type: ignore[arg-type]
        self._finish_rollout(rollout_buffer, last_values, dones)
        callback.update_locals({"values": torch.from_numpy(last_values[:, None]), "n_steps": n_rollout_steps})
        callback.on_rollout_end()
        return True

    @staticmethod
    def _finish_rollout(buffer: RolloutBuffer, last_values: np.ndarray, dones: np.ndarray) -> None:
        kernels.estimate_advantages(
            buffer.rewards, buffer.values, buffer.episode_starts, last_values, np.asarray(dones, bool),
            float(buffer.gamma), float(buffer.gae_lambda), buffer.advantages,
        )  # fmt: skip
        buffer.returns = buffer.advantages + buffer.values
        buffer.full = True

    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        is_batch = (
            isinstance(observation, np.ndarray)
            and observation.ndim > 0
            and observation.shape[1:] == self.observation_space.shape
        )
        compiled = self._bind(len(observation)) if is_batch else None
        if compiled is None:
            return super().predict(observation, state, episode_start, deterministic)
        noise = None if deterministic else compiled.draw_noise(len(observation))
        return compiled.bounded(compiled.act(compiled.features(observation, compiled.inputs), noise)[0]), state

    def _samples(self, compiled: CompiledPolicy) -> Rollout:
        """The rollout in SB3's order, which also leaves the buffer as its `get` would."""
        buffer = self.rollout_buffer
        if not buffer.generator_ready:
            for name in _SAMPLE_FIELDS:
                setattr(buffer, name, buffer.swap_and_flatten(getattr(buffer, name)))
            buffer.generator_ready = True
        columns = (np.ascontiguousarray(getattr(buffer, name), np.float32).ravel() for name in _SAMPLE_FIELDS[2:])
        return Rollout(
            compiled.features(buffer.observations), np.ascontiguousarray(buffer.actions, np.float32), *columns
        )

    def _train_epoch(
        self, compiled: CompiledPolicy, objective: Objective, data: Rollout, order: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """The statistics of each minibatch, and whether the KL limit ended the epoch."""
        size = self._minibatch_size()
        statistics = np.empty((-(-len(order) // size), kernels.N_STATISTICS))
        scratch = compiled.inputs[:size]
        optimizer = compiled.parameters.optimizer()
        steps = kernels.train_epoch(
            compiled.actor, compiled.critic, compiled.head, optimizer, objective, data, order, scratch, statistics
        )
        return statistics[: steps + 1], steps < len(statistics)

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


class CompiledPPO(CompiledOnPolicy, PPO):
    def _minibatch_size(self) -> int:
        return min(self.batch_size, self.n_steps * self.n_envs)

    def train(self) -> None:
        compiled = self._bind(self._minibatch_size())
        if compiled is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        progress = self._current_progress_remaining
        clips = {"clip_range": self.clip_range(progress)}  # type: ignore[operator]
        if self.clip_range_vf is not None:
            clips["clip_range_vf"] = self.clip_range_vf(progress)  # type: ignore[operator]
        objective = Objective(
            True, bool(self.normalize_advantage), float(self.ent_coef), float(self.vf_coef), _limit(self.max_grad_norm),
            float(clips["clip_range"]), _limit(clips.get("clip_range_vf")), 1.5 * _limit(self.target_kl),
        )  # fmt: skip
        data = self._samples(compiled)
        epochs = []
        for _ in range(self.n_epochs):
            statistics, is_cut = self._train_epoch(compiled, objective, data, np.random.permutation(len(data.returns)))
            epochs.append(statistics)
            self._n_updates += 1
            if is_cut:
                break
        means = np.concatenate(epochs).mean(axis=0)
        self._record_update(
            compiled,
            data,
            entropy_loss=means[kernels.ENTROPY_LOSS],
            policy_gradient_loss=means[kernels.POLICY_LOSS],
            value_loss=means[kernels.VALUE_LOSS],
            clip_fraction=means[kernels.CLIP_FRACTION],
            approx_kl=epochs[-1][:, kernels.APPROX_KL].mean(),
            loss=epochs[-1][-1, kernels.LOSS],
            **clips,
        )


class CompiledA2C(CompiledOnPolicy, A2C):
    def train(self) -> None:
        compiled = self._bind(self._minibatch_size())
        if compiled is None:
            return super().train()
        self._update_learning_rate(self.policy.optimizer)
        objective = Objective(
            False, bool(self.normalize_advantage), float(self.ent_coef), float(self.vf_coef), _limit(self.max_grad_norm)
        )
        data = self._samples(compiled)
        (statistics,), _ = self._train_epoch(compiled, objective, data, np.arange(len(data.returns)))
        self._n_updates += 1
        self._record_update(
            compiled,
            data,
            entropy_loss=statistics[kernels.ENTROPY_LOSS],
            policy_loss=statistics[kernels.POLICY_LOSS],
            value_loss=statistics[kernels.VALUE_LOSS],
        )
