"""PPO with an LSTM, with or without action masks. The policy stays sb3-contrib's own, and its logits are masked."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import sb3_contrib
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from sb3_contrib.common.torch_layers import BatchRenorm
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor, nn

from rl_zoo.algos.collection.rollout import MEMORIES
from rl_zoo.algos.learner import in_mode
from rl_zoo.algos.policies import logits_masked
from rl_zoo.algos.ppo import ClippedLearner
from rl_zoo.compiler.errors import Unsupported
from rl_zoo.compiler.function import as_arrays
from rl_zoo.compiler.recorder import current_recorder
from rl_zoo.compiler.recording import map_leaves
from rl_zoo.core.libraries import is_stock


class RecurrentSamples(NamedTuple):
    """sb3-contrib's, with the masks of the actions. `mask` is 0 for the padding of a sequence."""

    observations: Any
    actions: Tensor
    old_values: Tensor
    old_log_prob: Tensor
    advantages: Tensor
    returns: Tensor
    lstm_states: RNNStates
    episode_starts: Tensor
    mask: Tensor
    action_masks: Tensor | None


class _KeepsMasks:
    """Goes before a recurrent buffer."""

    def reset(self: Any) -> None:
        super().reset()  # type: ignore[misc]
        self.action_masks = np.ones((self.buffer_size, self.n_envs, spaces.flatdim(self.action_space)), np.float32)

    def add(self: Any, *args: Any, **kwargs: Any) -> None:
        self.action_masks[self.pos] = kwargs.pop("action_masks").reshape(self.n_envs, -1)
        super().add(*args, **kwargs)  # type: ignore[misc]

    def get(self: Any, batch_size: int | None = None) -> Any:
        if not self.generator_ready:
            self.action_masks = self.swap_and_flatten(self.action_masks)
        return super().get(batch_size)  # type: ignore[misc]

    def _get_samples(self: Any, *args: Any, **kwargs: Any) -> Any:
        samples = super()._get_samples(*args, **kwargs)  # type: ignore[misc]
        return RecurrentSamples._make([*samples, self.pad(self.action_masks[args[0]], padding_value=1.0).flatten(0, 1)])


class MaskedBuffer(_KeepsMasks, RecurrentRolloutBuffer):
    pass


class MaskedDictBuffer(_KeepsMasks, RecurrentDictRolloutBuffer):
    pass


class RecurrentPPO(ClippedLearner, sb3_contrib.RecurrentPPO):  # type: ignore[misc]
    """`sb3_contrib.RecurrentPPO` on the compiled engine. Override `loss` to change what it learns."""

    _buffer_classes = (RecurrentRolloutBuffer, RecurrentDictRolloutBuffer, MaskedBuffer, MaskedDictBuffer)
    _is_memoryless = False
    _last_lstm_states: Any

    def extend(self, settings: Mapping[str, Any]) -> Self:
        if settings.get("action_masks"):
            kind = MaskedDictBuffer if isinstance(self.observation_space, spaces.Dict) else MaskedBuffer
            shapes = (self.n_steps, self.observation_space, self.action_space, self.rollout_buffer.hidden_state_shape)
            self.rollout_buffer = kind(*shapes, self.device, self.gae_lambda, self.gamma, self.n_envs)
        return self

    def _env_masks(self, env: VecEnv, *args: Any) -> np.ndarray | None:
        return np.stack(env.env_method("action_masks")) if isinstance(self.rollout_buffer, _KeepsMasks) else None

    def _current_memory(self, starts: Any, envs: slice = slice(None)) -> Any:
        states = map_leaves(lambda part: np.ascontiguousarray(part[:, envs]), as_arrays(self._last_lstm_states))
        return states, np.asarray(starts, np.float32)

    @torch.no_grad()
    def _act_and_value(self, observations: Any, noise: Any, masks: Any, memory: Any) -> Any:
        self._set_noise(noise)
        with logits_masked(self.policy, lambda: masks):
            return self.policy(observations, *memory)

    @torch.no_grad()
    def _estimate_values(self, observations: Any, memory: Any) -> Tensor:
        return self.policy.predict_values(observations, memory[0].vf, memory[1])

    def _buffer_fields(self) -> tuple[str, ...]:
        return (*super()._buffer_fields(), *MEMORIES, "episode_starts")

    def _draw_order(self, n: int, size: int) -> np.ndarray:
        """The steps keep their order, and only the place where the epoch starts is drawn."""
        return np.roll(np.arange(n), -np.random.randint(n))

    def _minibatch_of(self, data: dict[str, Any], rows: Tensor) -> RecurrentSamples:
        """The sequences lie end to end, so a minibatch needs no padding, and always has the same shape."""
        if any(isinstance(part, nn.modules.batchnorm._BatchNorm | BatchRenorm) for part in self.policy.modules()):
            raise Unsupported("sb3-contrib's batch statistics include the padding of its sequences")
        if not is_stock(self.policy, "evaluate_actions", "_process_sequence"):
            raise Unsupported("the policy has its own way through a sequence")
        starts, masks = data["episode_starts"][rows].flatten(), data.get("action_masks")
        begins = ((starts > 0) | (rows % self.n_steps == 0)).float()
        memories = [data[name][rows].transpose(0, 1) for name in MEMORIES]
        states = RNNStates((*memories[:2], begins), (*memories[2:], begins))
        rest = (states, starts, torch.ones_like(starts), None if masks is None else masks[rows])
        return RecurrentSamples._make([*super()._minibatch_of(data, rows), *rest])

    def _evaluate_actions(self, batch: Any, actions: Tensor) -> Any:
        with logits_masked(self.policy, lambda: getattr(batch, "action_masks", None)):
            return self.policy.evaluate_actions(batch.observations, actions, batch.lstm_states, batch.episode_starts)

    def _evaluate_batch(self, batch: Any) -> tuple[Any, Tensor, Tensor, Tensor]:
        batch, *outputs = super()._evaluate_batch(batch)
        if current_recorder() is None:
            is_real, names = batch.mask > 1e-8, ("old_values", "old_log_prob", "advantages", "returns")
            batch = batch._replace(**{name: getattr(batch, name)[is_real] for name in names})
            outputs = [part[is_real] for part in outputs]
        return batch, *outputs  # type: ignore[return-value]

    @torch.no_grad()
    def _choose_with_memory(self, observations: Any, noise: Any, deterministic: bool, masks: Any, *memory: Any) -> Any:
        self._set_noise(noise)
        with in_mode(self.policy, training=False), logits_masked(self.policy, lambda: masks):
            return self.policy._predict(observations, *memory, deterministic=deterministic)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        n, (layers, _, size) = self._predicted_length(observation), self.policy.lstm_hidden_state_shape
        states = tuple(
            np.asarray(part, np.float32) for part in (np.zeros((2, layers, n, size)) if state is None else state)
        )
        starts = np.zeros(n, np.float32) if episode_start is None else np.asarray(episode_start, np.float32)
        masks = None if action_masks is None else np.asarray(action_masks, bool)
        noise = None if deterministic else self._sde_noise()
        arguments = (observation, noise, bool(deterministic), masks, states, starts)
        if (result := self._compiled_call(self._choose_with_memory, *arguments)) is not None:
            return self._to_env_actions(result[0]), tuple(part.copy() for part in result[1])
        with logits_masked(self.policy, lambda: action_masks):
            return sb3_contrib.RecurrentPPO.predict(self, observation, state, episode_start, deterministic)
