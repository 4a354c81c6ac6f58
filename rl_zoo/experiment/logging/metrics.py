"""Where SB3's logger writes: the console, CSV, TensorBoard and Weights & Biases. Each shows a step once."""

import contextlib
import copy
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import HParam, HumanOutputFormat, KVWriter, Logger, TensorBoardOutputFormat
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import flatten
from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.renames import with_public_paths
from rl_zoo.experiment.logging.tracking import WandbWriter
from rl_zoo.report.csv_logs import STEP, Row, cell_number, csv_lines, read_log
from rl_zoo.report.tables import spreadsheet_text
from rl_zoo.runs.run_dir import RunDir

Values = dict[str, Any]
Exclusions = dict[str, tuple[str, ...]]


def _for(output: str, values: Values, excluded: Exclusions) -> Values:
    return {key: value for key, value in values.items() if output not in (excluded.get(key) or ())}


class CsvWriter(KVWriter):
    """One row per step: a second dump at the same step is merged into the last row."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns = [STEP]
        self.n_rows = 0
        self.last_row: Row = {}
        self.last_row_start = 0
        self.size = 0

    def _last_line(self) -> bytes:
        return csv_lines([[self.last_row.get(column, "") for column in self.columns]]) if self.n_rows else b""

    def _earlier_rows(self) -> list[Row]:
        """The file's rows before the last one, which is held here. Says what the file has lost of them."""
        if self.n_rows < 2:
            return []
        log, wanted, step = read_log(self.path, [STEP]), self.n_rows - 1, float(self.last_row[STEP])
        rows = log.rows
        # A callback may dump at any step, so steps pick the rows only where their places have changed.
        if [cell_number(row[STEP]) for row in rows[wanted : wanted + 1]] != [step]:
            rows = [row for row in rows if (cell_number(row[STEP]) or 0) < step]
        rows = rows[:wanted]
        if len(rows) < wanted:
            left = f"Its last is of step {rows[-1][STEP]}" if rows else "It has none"
            log.report_loss(
                f"{self.path} lacks {wanted - len(rows):,} of its {wanted:,} rows before step {step:.0f}. {left}."
            )
        if rows and (gone := [column for column in self.columns if column not in log.columns]):
            note(f"Warning: {self.path} lacks the columns {', '.join(gone)}, which stay empty in its rows so far.")
        # A column that the user has added stays.
        self.columns = list(dict.fromkeys([*self.columns, *log.used_columns(rows)]))
        self.n_rows = len(rows) + 1
        return rows

    def _rewrite(self, new_columns: Iterable[str] = ()) -> None:
        """Write the file again, up to the last row."""
        rows = self._earlier_rows()
        self.columns = list(dict.fromkeys([*self.columns, *new_columns]))
        content = csv_lines([self.columns, *([row.get(column) for column in self.columns] for row in rows)])
        self.last_row_start = len(content)
        self.size = len(content) + len(self._last_line())
        files.write_bytes(self.path, content + self._last_line())

    def write(self, key_values: Values, key_excluded: Exclusions, step: int = 0) -> None:
        row = {STEP: str(step)}
        for key, value in _for("csv", key_values, key_excluded).items():
            if isinstance(value, str):
                row[key] = spreadsheet_text(value)
            elif isinstance(value, numbers.Number) or getattr(value, "ndim", None) == 0:
                row[key] = str(value.item() if hasattr(value, "requires_grad") else value)
        new = sorted(row.keys() - set(self.columns))
        # Another size means that someone else has saved the file, and the place of the last row is no longer known.
        if new or not self.path.exists() or self.path.stat().st_size != self.size:
            self._rewrite(new)
        if self.last_row.get(STEP) != row[STEP]:
            self.last_row_start, self.last_row = self.size, {}
            self.n_rows += 1
        self.last_row.update(row)
        with self.path.open("r+b") as file:
            file.seek(self.last_row_start)
            file.write(self._last_line())
            self.size = file.truncate()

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
        for name, size in state.get("sizes", {}).items():
            if not (folder / name).exists() or (folder / name).stat().st_size < size:
                note(f"Warning: {folder / name} is cut short or gone, so TensorBoard lacks some of the steps so far.")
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


def _tensorboard_folder(config: RunConfig, run: RunDir, title: str) -> Path:
    if not config.tensorboard_log:
        return run.path / "tensorboard"
    if "tensorboard" not in run.record():
        folder = files.claim_numbered_folder(Path(config.tensorboard_log).resolve() / config.env_name, title)
        run.update(tensorboard=str(folder))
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
            self.output_formats.append(WandbWriter())
        for key, (value, excluded) in state.get("pending", {}).items():
            self.record(key, value, excluded)
        self.name_to_count.update(state.get("counts", {}))
        if not state:
            named = {"algo": config.algo, "env": config.env, "seed": config.seed}
            settings = flatten({**named, **with_public_paths(dict(config.hyperparams))})
            plain = {
                key: value if isinstance(value, bool | int | float | str) else str(value)
                for key, value in settings.items()
            }
            self.tensorboard.write(
                {"hparams": HParam(plain, {"eval/mean_reward": 0.0, "rollout/ep_rew_mean": 0.0})}, {}
            )

    @contextlib.contextmanager
    def own_row(self) -> Iterator[None]:
        """For values of an earlier step, which must not take the present ones along."""
        names = ("name_to_value", "name_to_count", "name_to_excluded", "extra_metrics")
        kept = {name: getattr(self, name) for name in names}
        vars(self).update({name: copy.copy(kept[name]) for name in names[:3]}, extra_metrics=dict)
        self.name_to_value.clear()
        self.name_to_excluded.clear()
        try:
            yield
        finally:
            vars(self).update(kept)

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
