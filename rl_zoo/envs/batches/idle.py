"""Keeping idle slots out of a run's count of steps, its rollouts and its normalisation statistics."""

from collections.abc import Callable

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rl_zoo.core.info_keys import IDLE
from rl_zoo.core.state.listed import ListedState
from rl_zoo.envs.batches.vec_env import BatchVecEnv
from rl_zoo.envs.vector.stack import base_of, vec_layers


def may_idle(env: VecEnv) -> bool:
    """Whether some steps of this vector env hold no transition for some of its envs."""
    return isinstance(base := base_of(env), BatchVecEnv) and base.may_idle


def reached_multiple(env: VecEnv, steps: int, period: int) -> bool:
    """Whether the last step of `env` took the count of `steps` to a multiple of `period`, or past one."""
    base = base_of(env)
    return steps % period < (max(len(base.stepped), 1) if isinstance(base, BatchVecEnv) else 1)


class _MomentsOfSomeRows(RunningMeanStd):
    def __init__(self, moments: RunningMeanStd, rows: Callable[[], list[int]]) -> None:
        self.mean, self.var, self.count, self.rows = moments.mean, moments.var, moments.count, rows

    def update(self, arr: np.ndarray) -> None:
        super().update(arr[self.rows()])

    def __reduce__(self) -> tuple[object, ...]:
        # Saved statistics stay SB3's own.
        return RunningMeanStd, (), {"mean": self.mean, "var": self.var, "count": self.count}


def keep_idle_out_of_statistics(env: VecEnv) -> None:
    """Call it again once the env has been restored, which brings back SB3's plain running moments."""
    *wrappers, base = vec_layers(env)

    def playing() -> list[int]:
        return sorted(base.playing)

    for layer in wrappers:
        if not isinstance(layer, VecNormalize):
            continue
        layer.ret_rms = _MomentsOfSomeRows(layer.ret_rms, lambda: base.stepped)
        if isinstance(moments := vars(layer).get("obs_rms"), dict):
            vars(layer)["obs_rms"] = {key: _MomentsOfSomeRows(part, playing) for key, part in moments.items()}
        elif moments is not None:
            vars(layer)["obs_rms"] = _MomentsOfSomeRows(moments, playing)


class SkipIdleSteps(BaseCallback, ListedState, rebuilt="row"):
    """Takes the idle slots back out of SB3's count of steps, and marks their rows in a rollout buffer."""

    def _on_training_start(self) -> None:
        self._on_rollout_start()

    def _on_rollout_start(self) -> None:
        keep_idle_out_of_statistics(self.training_env)
        self.row = 0

    def _on_step(self) -> bool:
        idle = [IDLE in info for info in self.locals["infos"]]
        self.model.num_timesteps -= sum(idle)
        if (buffer := getattr(self.model, "rollout_buffer", None)) is not None:
            buffer.idle[self.row] = idle
            self.row += 1
        return True
