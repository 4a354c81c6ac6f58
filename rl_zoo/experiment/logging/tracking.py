"""`--track`: the run in Weights & Biases."""

import contextlib
import numbers
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from stable_baselines3.common.logger import KVWriter

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.console import without_password
from rl_zoo.core.errors import Interrupted, require
from rl_zoo.core.renames import map_strings
from rl_zoo.runs.run_dir import RunDir

STEP = "global_step"
# W&B shows the first as failed. The second is what it records for a Ctrl-C.
FAILED, STOPPED = 1, 255


def _wandb() -> ModuleType:
    return require("wandb", "wandb", "--track")


@contextlib.contextmanager
def placeholder_run(config: RunConfig) -> Iterator[None]:
    """A W&B run that records nothing, so that a callback which needs one can be checked before the run has a folder."""
    needed = config.track and _wandb().run is None
    try:
        with _wandb().init(mode="disabled") if needed else contextlib.nullcontext():
            yield
    except Exception as error:
        if config.track or "wandb.init()" not in str(error):
            raise
        raise config.error("callback", "callback: it needs a W&B run. Add --track, which starts one.") from None


@contextlib.contextmanager
def tracked(config: RunConfig, run: RunDir) -> Iterator[None]:
    """Start the W&B run, or go on with it, and tell W&B how it ended."""
    tracker = _wandb().init(
        id=run.record().get("wandb_id"),
        resume="allow",
        name=f"{config.env_name}__{config.algo}__{config.seed}__{run.path.name.rpartition('_')[2]}",
        project=config.wandb_project_name,
        entity=config.wandb_entity,
        group=config.wandb_group,
        tags=list(config.wandb_tags),
        config=map_strings(without_password, config.to_dict()),
        dir=str(run.path),
    )
    exit_code = FAILED
    try:
        tracker.define_metric("*", step_metric=STEP)
        run.update(wandb_id=tracker.id)
        yield
        exit_code = 0
    except (Interrupted, KeyboardInterrupt):
        exit_code = STOPPED
        raise
    finally:
        tracker.finish(exit_code=exit_code)


def upload_video(path: Path, step: int) -> None:
    wandb = _wandb()
    wandb.log({STEP: step, "videos": wandb.Video(str(path), caption=path.stem, format=path.suffix[1:])})


class WandbWriter(KVWriter):
    """Sends the numbers and text that go to TensorBoard to the open W&B run."""

    def __init__(self) -> None:
        self.run = _wandb().run

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        values = {
            key: value
            for key, value in key_values.items()
            if isinstance(value, numbers.Real | str) and "tensorboard" not in (key_excluded.get(key) or ())
        }
        self.run.log({STEP: step, **values})

    def close(self) -> None:
        pass
