"""The callbacks that a config can name as `rl_zoo.callbacks.<Name>` or `rl_zoo3.callbacks.<Name>`."""

import io
import time
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

from rl_zoo.core import files
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.core.state.listed import ListedState
from rl_zoo.core.stopwatch import Stopwatch

__all__ = ["ParallelTrainCallback", "RawStatisticsCallback", "SaveVecNormalizeCallback"]


class SaveVecNormalizeCallback(BaseCallback, ListedState, state="save_freq save_path name_prefix"):
    """Saves the VecNormalize wrapper in the folder `save_path` every `save_freq` calls.

    With `name_prefix`, each save is a new file, `<prefix>_<steps>_steps.pkl`.
    """

    def __init__(self, save_freq: int, save_path: str, name_prefix: str | None = None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.save_freq, self.save_path, self.name_prefix = save_freq, save_path, name_prefix

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0 and (normalizer := self.model.get_vec_normalize_env()) is not None:
            name = f"{self.name_prefix}_{self.num_timesteps}_steps" if self.name_prefix else "vecnormalize"
            with files.replacing(Path(self.save_path) / f"{name}.pkl") as scratch:
                normalizer.save(str(scratch))
        return True


class RawStatisticsCallback(BaseCallback, ListedState, state="total_length"):
    """Writes the return and length of every episode to TensorBoard, against the total length of the episodes so far."""

    def __init__(self, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.total_length = 0

    def _on_step(self) -> bool:
        for episode in [info["episode"] for info in self.locals.get("infos", ()) if "episode" in info]:
            self.total_length += episode["l"]
            for output in self.logger.output_formats:
                if isinstance(output, TensorBoardOutputFormat):
                    output.writer.add_scalar("raw/rollouts/episodic_return", episode["r"], self.total_length)
                    output.writer.add_scalar("raw/rollouts/episodic_length", episode["l"], self.total_length)
        return True


class ParallelTrainCallback(BaseCallback):
    """Trains a twin of an off-policy model in a thread, so that a real-time env never waits for an update.

    Between rollouts, once the twin has made `gradient_steps` steps, the acting model takes its weights. Results depend
    on timing, so such a run does not resume exactly.

    :param sleep_time: seconds to wait at each env step, to leave the learner more of the processor
    """

    resumes_exactly = False

    def __init__(self, gradient_steps: int = 100, verbose: int = 0, sleep_time: float = 0.0) -> None:
        super().__init__(verbose)
        self.gradient_steps, self.sleep_time = gradient_steps, sleep_time
        self.job: Future[None] | None = None

    def _on_training_start(self) -> None:
        model: Any = self.model
        if getattr(model, "replay_buffer", None) is None:
            raise ConfigError("ParallelTrainCallback needs an algorithm with a replay buffer, such as sac or tqc.")
        saved = io.BytesIO()
        model.save(saved)
        with random_state_kept():
            self.twin = type(model).load(saved, env=model.env, device=model.device, buffer_size=1, seed=None)
        # Its updates overlap with everything else, so they stay out of the run's split of time.
        vars(self.twin)["control"] = (
            replace(model.control, stopwatch=Stopwatch()) if hasattr(model, "control") else None
        )
        if hasattr(model, "options"):
            self.twin.take_options(model.options)
        self.twin.replay_buffer = model.replay_buffer
        self.twin.set_logger(Logger(None, []))
        self.thread = ThreadPoolExecutor(1)
        model.gradient_steps = 0

    def _on_step(self) -> bool:
        time.sleep(self.sleep_time)
        return True

    def _take_weights(self) -> None:
        if self.job is None:
            return
        self.job.result()
        self.model.set_parameters(deepcopy(self.twin.get_parameters()))
        for name in self.model._get_torch_save_params()[1]:
            getattr(self.model, name).data.copy_(getattr(self.twin, name).data)
        self.model._n_updates = self.twin._n_updates
        for key, value in self.twin.logger.name_to_value.items():
            self.logger.record(key, value, self.twin.logger.name_to_excluded[key])

    def _on_rollout_end(self) -> None:
        if self.num_timesteps > self.twin.learning_starts and (self.job is None or self.job.done()):
            self._take_weights()
            self.twin.num_timesteps = self.num_timesteps
            self.twin._current_progress_remaining = self.model._current_progress_remaining
            self.job = self.thread.submit(
                self.twin.train, gradient_steps=self.gradient_steps, batch_size=self.twin.batch_size
            )

    def _on_training_end(self) -> None:
        self._take_weights()
        self.thread.shutdown()
        vars(self.model)["gradient_steps"] = self.gradient_steps

    def state_dict(self) -> dict[str, Any]:
        """Nothing: a resumed run makes a new twin from the acting model."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
