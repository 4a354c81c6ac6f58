"""What the on-policy algorithms share: the parts of a policy's work that are recorded, and the logs of training."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples, RolloutBufferSamples
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from rl_zoo.algos.collection.on_policy import RolloutChunks
from rl_zoo.algos.collection.rollout import Rollout
from rl_zoo.algos.extension import Extensible
from rl_zoo.algos.metrics import Means, Metrics
from rl_zoo.algos.minibatches import Minibatches
from rl_zoo.algos.policies import mask_argument
from rl_zoo.compiler.recording import Recording, map_leaves
from rl_zoo.core.libraries import is_stock
from rl_zoo.replay.columns import with_fields

_FIELDS = ("observations", "actions", "values", "log_probs", "advantages", "returns")


class OnPolicyLearner(Extensible, OnPolicyAlgorithm):
    """A `memory` is what a recurrent policy takes besides the observations. For the others it is None."""

    rollout_buffer: Any
    _chunks_class = RolloutChunks
    # The buffers whose work the engine does itself.
    _buffer_classes: tuple[type, ...] = (RolloutBuffer, DictRolloutBuffer)

    def _owns_buffer(self, *methods: str) -> bool:
        buffer = self.rollout_buffer
        return self._engine.setting.is_compiled and type(buffer) in self._buffer_classes and is_stock(buffer, *methods)

    def _buffer_fields(self) -> tuple[str, ...]:
        return (*_FIELDS, *vars(self.rollout_buffer).keys() & {"action_masks"})

    def _env_masks(self, env: VecEnv, *args: Any) -> np.ndarray | None:
        return None

    def _current_memory(self, starts: Any, envs: slice = slice(None)) -> Any:
        return None

    @torch.no_grad()
    def _act_and_value(self, observations: Any, noise: Any, masks: Any, memory: Any) -> tuple[Any, ...]:
        """Actions, values, log-probabilities, and the next states of a recurrent policy."""
        self._set_noise(noise)
        return *self.policy(observations, **mask_argument(masks)), None

    @torch.no_grad()
    def _estimate_values(self, observations: Any, memory: Any) -> Tensor:
        return self.policy.predict_values(observations)

    def _new_noise(self) -> tuple[Tensor, Tensor]:
        if is_stock(self.policy, "reset_noise") and is_stock(holder := self._noise_holder(), "sample_weights"):
            # In the order of the stored runs. The matrix for a lone observation is the first env's.
            std = holder.get_std(self.policy.log_std).detach()
            return (matrices := torch.randn(self.n_envs, *std.shape[::-1]).mT * std)[0], matrices
        self.policy.reset_noise(self.n_envs)
        return self._noise_holder().exploration_mat, self._noise_holder().exploration_matrices

    def _noise_draws(self, row: int) -> int:
        """SB3 draws gSDE's noise at the start of a rollout, and then again for its first step."""
        return (row == 0) + (self.sde_sample_freq > 0 and row % self.sde_sample_freq == 0) if self.use_sde else 0

    def _record_acting(self, observations: Any) -> Recording | None:
        masks = vars(self.rollout_buffer).get("action_masks")
        masks = None if masks is None else np.ones((self.n_envs, masks.shape[-1]), bool)
        redraw = self._engine.function(self._new_noise).recording() if self.use_sde else None
        arguments = (observations, redraw and redraw.outputs, masks, self._current_memory(np.zeros(self.n_envs)))
        return self._engine.function(self._act_and_value).recording(*arguments)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int, *args: Any
    ) -> bool:
        is_usual = rollout_buffer is self.rollout_buffer and n_rollout_steps == rollout_buffer.buffer_size
        if is_usual and self._is_stock_below("collect_rollouts"):
            return Rollout(self, env, callback).collect(*args)
        return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps, *args)

    def _record_updates(self) -> object:
        return Minibatches(self).record()

    def _draw_order(self, n: int, size: int) -> np.ndarray:
        # The order within a minibatch changes nothing but the rounding.
        return np.random.permutation(n) if n > size else np.arange(n)

    def _minibatch_of(self, data: dict[str, Any], rows: Tensor) -> Any:
        observations, actions, *columns = map_leaves(lambda part: part[rows], tuple(map(data.get, _FIELDS)))
        kind = DictRolloutBufferSamples if isinstance(observations, dict) else RolloutBufferSamples
        return kind(observations, actions.float(), *(column.flatten() for column in columns))

    def _update_rows(self, data: dict[str, Any], rows: Tensor) -> Metrics:
        columns = {name: column[rows] for name, column in data["columns"].items()}
        return self._logged_update(with_fields(self._minibatch_of(data, rows), columns))

    def _evaluate_actions(self, batch: Any, actions: Tensor) -> Any:
        masks = mask_argument(getattr(batch, "action_masks", None))
        return self.policy.evaluate_actions(batch.observations, actions, **masks)

    def _evaluate_batch(self, batch: Any) -> tuple[Any, Tensor, Tensor, Tensor]:
        """The batch, and the values, log-probabilities and entropies that the policy gives it now."""
        actions = batch.actions.long().flatten() if isinstance(self.action_space, spaces.Discrete) else batch.actions
        values, log_prob, entropy = self._evaluate_actions(batch, actions)
        return batch, values.flatten(), log_prob, -log_prob if entropy is None else entropy

    def _record_training(self, means: Means, **last: int) -> None:
        means.record(self.logger, self.num_timesteps, **last)
        self._has_run_extensions = True
        returns, values = self.rollout_buffer.returns.ravel(), self.rollout_buffer.values.ravel()
        squares = [(centred := part - part.sum() / len(part)) @ centred for part in (returns - values, returns)]
        self.logger.record("train/explained_variance", float(1 - squares[0] / squares[1]) if squares[1] else math.nan)
        if (log_std := getattr(self.policy, "log_std", None)) is not None:
            self.logger.record("train/std", float(np.exp(log_std.detach().cpu().numpy()).mean()))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
