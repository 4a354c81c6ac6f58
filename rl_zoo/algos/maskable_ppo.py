"""PPO with masks of the actions that are allowed (Huang and Ontañón 2022)."""

from typing import Any

import numpy as np
import sb3_contrib
from sb3_contrib.common.maskable import buffers
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from rl_zoo.algos.ppo import ClippedLearner


class MaskablePPO(ClippedLearner, sb3_contrib.MaskablePPO):  # type: ignore[misc]
    """`sb3_contrib.MaskablePPO` on the compiled engine. Override `loss` to change what it learns."""

    _buffer_classes = (buffers.MaskableRolloutBuffer, buffers.MaskableDictRolloutBuffer)
    _is_memoryless = False

    def _env_masks(self, env: VecEnv, use_masking: bool = True) -> np.ndarray | None:
        if use_masking and self.rollout_buffer.pos == 0 and not is_masking_supported(env):
            raise ValueError("MaskablePPO needs an env with the method action_masks(), or use_masking=False.")
        return get_action_masks(env) if use_masking else None

    def _minibatch_of(self, data: dict[str, Any], rows: Tensor) -> Any:
        batch, is_dict = super()._minibatch_of(data, rows), isinstance(data["observations"], dict)
        kind = buffers.MaskableDictRolloutBufferSamples if is_dict else buffers.MaskableRolloutBufferSamples
        return kind._make([*batch, data["action_masks"][rows]])

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        masks = None if action_masks is None else np.asarray(action_masks, bool)
        actions = self._compiled_call(self._choose_actions, observation, None, bool(deterministic), masks)
        if actions is None:
            return sb3_contrib.MaskablePPO.predict(self, observation, state, episode_start, deterministic, action_masks)
        return self._to_env_actions(actions), state
