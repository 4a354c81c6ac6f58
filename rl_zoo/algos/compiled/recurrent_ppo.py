"""Recurrent PPO, with or without masks, on the compiled engine.

A row of the network's inputs ends with whether it starts a sequence, and the memories from which it would. So a
minibatch is any stretch of the rollout, and needs no padding.
"""

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from sb3_contrib.common.torch_layers import BatchRenorm
from torch import Tensor, nn

from rl_zoo.algos.compiled.networks.actor_critic import CompiledPolicy
from rl_zoo.algos.compiled.networks.features import batch_length
from rl_zoo.algos.compiled.on_policy import CompiledClipping
from rl_zoo.algos.compiled.tracing.sequences import SequenceLstm
from rl_zoo.algos.masked_recurrent import MaskedBuffer, MaskedDictBuffer, MaskedRecurrentPPO
from rl_zoo.algos.rollouts import Step, bounded

# The buffer's memories, in the order in which a row has them.
_MEMORIES = ("hidden_states_pi", "cell_states_pi", "hidden_states_vf", "cell_states_vf")


def _tensors(memory: np.ndarray) -> tuple[Tensor, Tensor]:
    """From (rows, layers, 2, size) to the hidden and the cell states, as torch's LSTM has them."""
    hidden, cell = memory.transpose(2, 1, 0, 3).copy()
    return torch.from_numpy(hidden), torch.from_numpy(cell)


class RecurrentPolicy(CompiledPolicy):
    """Its networks also give the next memories, after their other outputs."""

    def __init__(self, model: Any, capacity: int) -> None:
        self.model, policy = model, model.policy
        self.lstm_actor = SequenceLstm(policy.lstm_actor)
        self.lstm_critic = SequenceLstm(policy.lstm_critic or policy.lstm_actor)
        self.memory_shape = (policy.lstm_actor.num_layers, 2, policy.lstm_actor.hidden_size)
        self.n_memory = 1 + 2 * int(np.prod(self.memory_shape))
        super().__init__(model, capacity)

    def _root(self) -> nn.Module:
        return nn.ModuleList([self.policy, self.lstm_actor, self.lstm_critic])

    def _examples(self) -> np.ndarray:
        features = super()._examples()
        memories = np.random.default_rng(0).uniform(-1, 0.5, (len(features), self.n_memory))
        return np.hstack([features, memories], dtype=np.float32)

    def _extract(self, extractor: nn.Module, rows: Tensor) -> Tensor:
        return self.features.extract(extractor, rows[:, : -self.n_memory])

    def _recur(self, lstm: SequenceLstm, features: Tensor, rows: Tensor, which: int) -> Tensor:
        tail = rows[:, -self.n_memory :]
        return lstm(features, tail[:, :1], tail[:, 1:].unflatten(1, (2, *self.memory_shape))[:, which])

    def _value(self, latent: Tensor) -> Tensor:
        return self.policy.value_net(self.policy.mlp_extractor.forward_critic(latent))

    def _act_on(self, features: Tensor, rows: Tensor) -> list[Tensor]:
        memory = self._recur(self.lstm_actor, features, rows, 0)
        return [*self._heads(self.policy.mlp_extractor.forward_actor(memory[:, -1, 0])), memory]

    def _actor(self, rows: Tensor) -> list[Tensor]:
        return self._act_on(self._extract(self.policy.pi_features_extractor, rows), rows)

    def _critic(self, rows: Tensor) -> list[Tensor]:
        features = self._extract(self.policy.vf_features_extractor, rows)
        if self.policy.critic is not None:
            return [self._value(self.policy.critic(features))]
        return [self._value(self._recur(self.lstm_critic, features, rows, 1)[:, -1, 0])]

    def _both(self, rows: Tensor) -> list[Tensor]:
        policy = self.policy
        features = self._extract(policy.pi_features_extractor, rows)
        *heads, memory = self._act_on(features, rows)
        if not policy.share_features_extractor:
            features = self._extract(policy.vf_features_extractor, rows)
        if policy.lstm_critic is not None:
            critics = self._recur(self.lstm_critic, features, rows, 1)
            return [*heads, self._value(critics[:, -1, 0]), memory, critics]
        latent = memory[:, -1, 0].detach() if policy.shared_lstm else policy.critic(features)
        return [*heads, self._value(latent), memory, memory]

    def rows(self, features: np.ndarray, begins: Any, starts: np.ndarray, memories: list[Any]) -> np.ndarray:
        """
        :param begins: whether each row begins a sequence
        :param starts: whether each row starts an episode, and so forgets its memories
        :param memories: those of _MEMORIES, each as (rows, layers, size)
        """
        n, width = features.shape
        rows = np.empty((n, width + self.n_memory), np.float32)
        rows[:, :width], rows[:, width] = features, begins
        tail = rows[:, width + 1 :].reshape(n, 2, *self.memory_shape)
        for index, part in enumerate(memories):
            tail[:, index // 2, :, index % 2] = part
        tail[np.asarray(starts, bool)] = 0
        return rows

    def step_rows(self, observations: Any, starts: np.ndarray, states: Any) -> np.ndarray:
        """:param states: those of _MEMORIES, each as torch's LSTM has it"""
        return self.rows(self.features(observations), 1, starts, [np.asarray(part).swapaxes(0, 1) for part in states])

    def unpack(self, memory: np.ndarray) -> tuple[Tensor, Tensor]:
        return _tensors(memory.reshape(len(memory), *self.memory_shape))

    def step(self, observations: Any, noise: np.ndarray, masks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        before = self.model._last_lstm_states
        rows = self.step_rows(observations, self.model._last_episode_starts, [*before.pi, *before.vf])
        outputs, latent, values, *memories = self.acting(rows)
        return *self.choose(outputs, latent, noise, masks), values[:, 0].copy(), RNNStates(*map(self.unpack, memories))

    def values(self, observations: Any, memory: Any, starts: np.ndarray, envs: slice) -> np.ndarray:
        rows = self.step_rows(observations, starts, [part[:, envs] for part in (*memory.pi, *memory.vf)])
        return self.critic(rows)[0][:, 0].copy()

    def store(self, buffer: Any, step: Step, values: np.ndarray, log_probs: np.ndarray, masks: Any) -> None:
        before = self.model._last_lstm_states
        for name, part in zip(_MEMORIES, (*before.pi, *before.vf), strict=True):
            getattr(buffer, name)[buffer.pos] = part.numpy()
        super().store(buffer, step, values, log_probs, masks)


class CompiledRecurrentPPO(CompiledClipping, MaskedRecurrentPPO):
    buffer_classes = (RecurrentRolloutBuffer, RecurrentDictRolloutBuffer, MaskedBuffer, MaskedDictBuffer)
    policy: Any

    def _why_not_covered(self) -> str | None:
        if any(isinstance(part, nn.modules.batchnorm._BatchNorm | BatchRenorm) for part in self.policy.modules()):
            return "sb3-contrib's batch statistics include the padding of its sequences"
        if self.policy.squash_output or self.policy.lstm_kwargs.keys() - {"bias"}:
            return "the recurrent policy has squash_output or lstm_kwargs"
        return super()._why_not_covered()

    def _make_compiled(self, rows: int) -> RecurrentPolicy:
        return RecurrentPolicy(self, max(rows, self._minibatch_size()))

    def _has_own_rollouts(self) -> bool:
        return super()._has_own_rollouts() or self._has_masks()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        n = batch_length(observation, self.observation_space)
        if not n or (compiled := self._bind(n)) is None:
            return MaskedRecurrentPPO.predict(self, observation, state, episode_start, deterministic, action_masks)
        n_layers, _, size = compiled.memory_shape
        state = [np.zeros((n_layers, n, size))] * 2 if state is None else state
        starts = np.zeros(n, bool) if episode_start is None else episode_start
        outputs, latent, memory = compiled.actor(compiled.step_rows(observation, starts, [*state, *state]))
        actions, _ = compiled.choose(outputs, latent, None if deterministic else compiled.draw_noise(n), action_masks)
        return bounded(self.policy, actions), tuple(part.numpy() for part in compiled.unpack(memory))

    def _flatten_buffer(self, buffer: Any) -> None:
        for name in _MEMORIES:
            setattr(buffer, name, buffer.swap_and_flatten(getattr(buffer, name).swapaxes(1, 2)))
        buffer.episode_starts = buffer.swap_and_flatten(buffer.episode_starts)
        super()._flatten_buffer(buffer)

    def _inputs(self, compiled: Any, rows: Any) -> np.ndarray:
        buffer: Any = self.rollout_buffer
        starts = buffer.episode_starts[rows, 0] > 0
        is_new_env = np.arange(len(buffer.actions))[rows] % buffer.buffer_size == 0
        memories = [getattr(buffer, name)[rows] for name in _MEMORIES]
        return compiled.rows(super()._inputs(compiled, rows), starts | is_new_env, starts, memories)

    def _draw_order(self, n: int) -> np.ndarray:
        """The steps keep their order, and only the place where the epoch starts is drawn."""
        return np.roll(np.arange(n), -np.random.randint(n))
