"""MaskablePPO on the compiled engine."""

from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer

from rl_zoo.algos.compiled.on_policy import CompiledClipping


class CompiledMaskablePPO(CompiledClipping, MaskablePPO):
    buffer_classes = (MaskableRolloutBuffer, MaskableDictRolloutBuffer)

    def _action_masks(self, env: Any, use_masking: bool = True) -> np.ndarray | None:
        return np.stack(env.env_method("action_masks")) if use_masking else None

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:  # fmt: skip
        actions = self._compiled_actions(observation, deterministic, action_masks)
        if actions is None:
            return MaskablePPO.predict(self, observation, state, episode_start, deterministic, action_masks)
        return actions, state
