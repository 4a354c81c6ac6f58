"""The live parts of a run, which its callbacks and resume points share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.addons import Addon
from rl_zoo.algos.managed import TrainingLoopControl
from rl_zoo.algos.step_budget import NO_LIMIT
from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import files
from rl_zoo.envs.batches.idle import reached_multiple
from rl_zoo.envs.vector.stack import base_of
from rl_zoo.experiment.evaluation import Evaluation
from rl_zoo.experiment.loading.archive import save_model
from rl_zoo.experiment.logging.episodes import EpisodeLog
from rl_zoo.experiment.stopping import Stopper
from rl_zoo.runs.run_dir import RunDir


@dataclass
class LiveRun:
    config: RunConfig
    run: RunDir
    model: Any
    env: VecEnv
    eval_env: VecEnv | None
    episodes: EpisodeLog
    stopper: Stopper
    addons: list[Addon]
    frames_per_step: int = 0
    wants_resume_point: bool = False
    # The step, the training time and the result of each evaluation.
    evaluations: list[tuple[int, float, Evaluation]] = field(default_factory=list)

    @property
    def control(self) -> TrainingLoopControl:
        return cast(TrainingLoopControl, self.model.control)

    def save_model(self, path: Path) -> None:
        """Write the model, and the add-ons' files beside it."""
        with self.control.stopwatch.timing("saving"):
            save_model(self.model, self.run, path)
            for addon in self.addons:
                for name, content in addon.files().items():
                    files.write_bytes(self.run.companion(path, name), content)

    def time_split(self) -> dict[str, float]:
        """Seconds spent on the env, acting, learning, evaluation and saving."""
        return self.control.stopwatch.split(self.stopper.elapsed(), base_of(self.env).step_seconds)

    def progress(self) -> dict[str, Any]:
        """Where the run stands, for its record."""
        return {
            "steps": self.model.num_timesteps,
            "updates": self.model._n_updates,
            "seconds": round(self.stopper.elapsed(), 3),
            "time_split": {phase: round(seconds, 3) for phase, seconds in self.time_split().items()},
            "train_return": self.episodes.mean_return(),
            "evaluation": self.evaluations[-1][2].to_dict() if self.evaluations else None,
        }

    def extra_metrics(self) -> dict[str, float]:
        """What each dump of the logs holds, beside the algorithm's own metrics."""
        metrics = {f"time/{phase}_seconds": round(seconds, 3) for phase, seconds in self.time_split().items()}
        if self.frames_per_step:
            metrics["time/total_frames"] = self.model.num_timesteps * self.frames_per_step
        return {**metrics, **{f"rollout/{name}": score for name, score in self.episodes.scores().items()}}

    def steps_until(self, frequency: int) -> int:
        """The steps of all the envs together, up to the next at which something of this frequency is due."""
        period = max(frequency // self.env.num_envs, 1)
        return int(period - self.model.num_timesteps // self.env.num_envs % period) if frequency > 0 else NO_LIMIT

    def is_due(self, frequency: int) -> bool:
        """Whether this step is a multiple of `frequency`, rounded down to whole steps of all the envs."""
        period = max(frequency // self.env.num_envs, 1) * self.env.num_envs
        return frequency > 0 and reached_multiple(self.env, self.model.num_timesteps, period)

    def stop(self, reason: str) -> None:
        """End the run once this rollout is over, with the weights as they are now."""
        self.stopper.reason = self.stopper.reason or reason
        self.control.train_from = float("inf")
