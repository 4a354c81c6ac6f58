"""Recurrent PPO with action masks, on torch. The policy stays sb3-contrib's own, and its logits are masked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer

from rl_zoo.algos.policies import logits_masked, mask_argument
from rl_zoo.algos.rollouts import OwnRollouts, TorchActor


class _KeepsMasks:
    """Goes before a recurrent buffer. `batch_masks` are those of the last minibatch, padded like the rest of it."""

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

    def _get_samples(self: Any, rows: np.ndarray, *args: Any) -> Any:
        samples = super()._get_samples(rows, *args)  # type: ignore[misc]
        self.batch_masks = self.pad(self.action_masks[rows], padding_value=1.0)
        return samples


class MaskedBuffer(_KeepsMasks, RecurrentRolloutBuffer):
    pass


class MaskedDictBuffer(_KeepsMasks, RecurrentDictRolloutBuffer):
    pass


class RecurrentTorchActor(TorchActor):
    @torch.no_grad()
    def step(self, observations: Any, noise: Any, masks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
        model = self.model
        with logits_masked(model.policy, lambda: masks):
            starts = self._tensor(np.float32(model._last_episode_starts))
            actions, values, log_probs, memory = model.policy(
                self._tensor(observations), model._last_lstm_states, starts
            )
        return actions.cpu().numpy(), log_probs.cpu().numpy(), values.cpu().numpy().ravel(), memory

    @torch.no_grad()
    def values(self, observations: Any, memory: Any, starts: np.ndarray, envs: slice) -> np.ndarray:
        states = tuple(part[:, envs].contiguous() for part in memory.vf)
        values = self.model.policy.predict_values(self._tensor(observations), states, self._tensor(np.float32(starts)))
        return np.asarray(values.cpu().numpy().ravel())

    def _extras(self, masks: Any) -> dict[str, Any]:
        return {"lstm_states": self.model._last_lstm_states, **mask_argument(masks)}


class MaskedRecurrentPPO(OwnRollouts, RecurrentPPO):
    def extend(self, settings: Mapping[str, Any]) -> None:
        if settings.get("action_masks"):
            plain: Any = self.rollout_buffer
            kind = MaskedDictBuffer if isinstance(self.observation_space, spaces.Dict) else MaskedBuffer
            shapes = (self.n_steps, self.observation_space, self.action_space, plain.hidden_state_shape)
            self.rollout_buffer = kind(*shapes, self.device, self.gae_lambda, self.gamma, self.n_envs)

    def _has_masks(self) -> bool:
        return isinstance(self.rollout_buffer, _KeepsMasks)

    def _has_own_rollouts(self) -> bool:
        return self._has_masks()

    def _actor(self) -> Any:
        return RecurrentTorchActor(self)

    def _action_masks(self, env: Any, *args: Any) -> np.ndarray | None:
        return np.stack(env.env_method("action_masks")) if self._has_masks() else None

    def train(self) -> None:
        if not self._has_masks():
            return super().train()
        with logits_masked(self.policy, lambda: vars(self.rollout_buffer)["batch_masks"]):
            super().train()

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        with logits_masked(self.policy, lambda: action_masks):
            return super().predict(observation, state, episode_start, deterministic)
