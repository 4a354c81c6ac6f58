"""Where SB3's logger writes: the console, CSV, TensorBoard and Weights & Biases. Each shows a step once."""

import csv
import io
import numbers
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import HParam, HumanOutputFormat, KVWriter, Logger, TensorBoardOutputFormat
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rl_zoo.core import files
from rl_zoo.core.config import RunConfig
from rl_zoo.core.errors import require
from rl_zoo.core.run_dir import RunDir
from rl_zoo.core.settings import flatten
from rl_zoo.report.tables import spreadsheet_text

STEP = "time/total_timesteps"

Values = dict[str, Any]
Exclusions = dict[str, tuple[str, ...]]


def _for(output: str, values: Values, excluded: Exclusions) -> Values:
    return {key: value for key, value in values.items() if output not in (excluded.get(key) or ())}


def _csv_lines(rows: list[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


class CsvWriter(KVWriter):
    """One row per step: a second dump at the same step is merged into the last row."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns = [STEP]
        self.n_rows = 0
        self.last_row: dict[str, str] = {}
        self.last_row_start = 0

    def _last_line(self) -> bytes:
        return _csv_lines([[self.last_row.get(column, "") for column in self.columns]])

    def _rewrite(self) -> None:
        """Write the file again with the present columns, cut to the present number of rows."""
        earlier = []
        if self.path.exists():
            with self.path.open(newline="", encoding="utf-8", errors="replace") as file:
                reader = zip(range(self.n_rows - 1), csv.DictReader(file), strict=False)
                earlier = [[row.get(column) or "" for column in self.columns] for _, row in reader]
        content = _csv_lines([self.columns, *earlier])
        self.last_row_start = len(content)
        files.write_bytes(self.path, content + (self._last_line() if self.n_rows else b""))

    def write(self, key_values: Values, key_excluded: Exclusions, step: int = 0) -> None:
        row = {STEP: str(step)}
        for key, value in _for("csv", key_values, key_excluded).items():
            if isinstance(value, str):
                row[key] = spreadsheet_text(value)
            elif isinstance(value, numbers.Number) or getattr(value, "ndim", None) == 0:
                row[key] = str(value.item() if hasattr(value, "requires_grad") else value)
        if self.last_row.get(STEP) != row[STEP]:
            self.last_row_start += len(self._last_line()) if self.n_rows else 0
            self.n_rows += 1
            self.last_row = {}
        self.last_row.update(row)
        if new := sorted(row.keys() - set(self.columns)):
            self.columns += new
            self._rewrite()
            return
        with self.path.open("r+b") as file:
            file.seek(self.last_row_start)
            file.write(self._last_line())
            file.truncate()

    def state_dict(self) -> Values:
        files.sync(self.path)
        return {"columns": list(self.columns), "n_rows": self.n_rows, "last_row": dict(self.last_row)}

    def load_state_dict(self, state: Values) -> None:
        vars(self).update(state)
        self._rewrite()

    def close(self) -> None:
        pass


class _EventFile:
    """In place of TensorBoard's writer thread, which reopens the file for each event and would hide a full disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = RecordWriter(path.open("ab", buffering=0))

    def get_logdir(self) -> str:
        return str(self.path.parent)

    def add_event(self, event: Any) -> None:
        self.records.write(event.SerializeToString())

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self.records.close()


class TensorBoardWriter(TensorBoardOutputFormat):
    def __init__(self, folder: Path, state: Values) -> None:
        # Events after the resume point are about to happen again.
        for path in folder.glob("events.out.tfevents.*"):
            if path.name in state.get("sizes", {}):
                os.truncate(path, min(state["sizes"][path.name], path.stat().st_size))
            else:
                path.unlink()
        earlier = set(folder.glob("events.out.tfevents.*"))
        super().__init__(str(folder))
        file_writer: Any = self.writer.file_writer
        file_writer.event_writer.close()
        file_writer.event_writer = _EventFile(max(set(folder.glob("events.out.tfevents.*")) - earlier))
        self.folder = folder
        self.step: int = state.get("step", -1)
        self.written: set[str] = set(state.get("written", ()))

    def write(self, key_values: Values, key_excluded: Exclusions, step: int = 0) -> None:
        if step != self.step:
            self.step, self.written = step, set()
        values = {
            key: value
            for key, value in _for("tensorboard", key_values, key_excluded).items()
            if key not in self.written
        }
        self.written.update(values)
        # One event for all the scalars is many times quicker than an event each.
        scalars = [
            Summary.Value(tag=key, simple_value=float(values.pop(key)))
            for key in list(values)
            if isinstance(values[key], numbers.Real)
        ]
        assert self.writer.file_writer is not None
        self.writer.file_writer.add_summary(Summary(value=scalars), step)
        if values:
            super().write(values, dict.fromkeys(values, ()), step)

    def state_dict(self) -> Values:
        sizes = {path.name: path.stat().st_size for path in self.folder.glob("events.out.tfevents.*")}
        return {"sizes": sizes, "step": self.step, "written": sorted(self.written)}


class WandbWriter(KVWriter):
    def __init__(self, config: RunConfig, run: RunDir) -> None:
        wandb = require("wandb", "wandb", "--track")
        self.run = wandb.init(
            id=run.record().get("wandb_id"),
            resume="allow",
            name=f"{config.env_name}__{config.algo}__{config.seed}__{run.path.name.rpartition('_')[2]}",
            project=config.wandb_project_name,
            entity=config.wandb_entity,
            group=config.wandb_group,
            tags=list(config.wandb_tags),
            config=config.to_dict(),
            dir=str(run.path),
        )
        self.run.define_metric("*", step_metric="global_step")
        run.update(wandb_id=self.run.id)

    def write(self, key_values: Values, key_excluded: Exclusions, step: int = 0) -> None:
        values = _for("tensorboard", key_values, key_excluded)
        self.run.log(
            {
                "global_step": step,
                **{key: value for key, value in values.items() if isinstance(value, numbers.Real | str)},
            }
        )

    def close(self) -> None:
        self.run.finish()


def _tensorboard_folder(config: RunConfig, run: RunDir, title: str) -> Path:
    if not config.tensorboard_log:
        return run.path / "tensorboard"
    if "tensorboard" not in run.record():
        run.update(
            tensorboard=str(
                files.claim_numbered_folder(Path(config.tensorboard_log).resolve() / config.env_name, title)
            )
        )
    return Path(run.record()["tensorboard"])


class RunLogger(Logger):
    """The logger of a run, continued from `state` if there is one."""

    def __init__(self, config: RunConfig, run: RunDir, title: str, tables: bool, state: Values | None) -> None:
        state = state or {}
        self.extra_metrics: Callable[[], Values] = dict
        self.csv = CsvWriter(run.progress_csv)
        self.csv.load_state_dict(state.get("csv", {}))
        self.tensorboard = TensorBoardWriter(_tensorboard_folder(config, run, title), state.get("tensorboard", {}))
        super().__init__(str(run.path), [self.csv, self.tensorboard])
        if tables:
            self.output_formats.append(HumanOutputFormat(sys.stdout))
        if config.track:
            self.output_formats.append(WandbWriter(config, run))
        for key, (value, excluded) in state.get("pending", {}).items():
            self.record(key, value, excluded)
        self.name_to_count.update(state.get("counts", {}))
        if not state:
            settings = flatten({"algo": config.algo, "env": config.env, "seed": config.seed, **config.hyperparams})
            plain = {
                key: value if isinstance(value, bool | int | float | str) else str(value)
                for key, value in settings.items()
            }
            self.tensorboard.write(
                {"hparams": HParam(plain, {"eval/mean_reward": 0.0, "rollout/ep_rew_mean": 0.0})}, {}
            )

    def dump(self, step: int = 0) -> None:
        for key, value in self.extra_metrics().items():
            self.record(key, value)
        super().dump(step)

    def state_dict(self) -> Values:
        scalars = {key: value for key, value in self.name_to_value.items() if isinstance(value, numbers.Number | str)}
        return {
            "csv": self.csv.state_dict(),
            "tensorboard": self.tensorboard.state_dict(),
            "pending": {key: (value, self.name_to_excluded.get(key)) for key, value in scalars.items()},
            "counts": dict(self.name_to_count),
        }
