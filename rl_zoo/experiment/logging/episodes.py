"""The training episodes: `<i>.monitor.csv`, in the format of SB3's Monitor."""

import json
import math
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, BinaryIO

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.spaces import parts_of
from rl_zoo.envs.vector.episode_metrics import METRICS
from rl_zoo.report.csv_logs import LOST_EPISODES, MONITOR_COLUMNS, CsvLog, Row, cell_number, csv_lines, read_monitor
from rl_zoo.runs.run_dir import EPISODE_STEP, RunDir

WINDOW = 100


def extra_columns(config: RunConfig, env: VecEnv, frames_per_step: int) -> list[str]:
    keys = list(config.hyperparams.get("monitor_kwargs", {}).get("info_keywords", ()))
    keys += ["is_success"] if "desired_goal" in parts_of(env.observation_space) and "is_success" not in keys else []
    keys += [name for name in config.metrics if name not in keys]
    return [*keys, EPISODE_STEP] if frames_per_step > 1 else keys


class EpisodeLog:
    """A run's monitor files. The main process writes them all, so that a resume can cut them back to one moment."""

    def __init__(
        self, run: RunDir, n_envs: int, env_id: str, extra_keys: list[str], clock: Callable[[], float]
    ) -> None:
        self.paths = [run.monitor(index) for index in range(n_envs)]
        self.files: list[BinaryIO] = []
        self.n_rows = [0] * n_envs
        self.env_id = env_id
        self.keys = [*MONITOR_COLUMNS, *extra_keys]
        self.clock = clock
        self.count = 0
        self.recent_returns: deque[float] = deque(maxlen=WINDOW)
        self.recent_metrics: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self.best_mean = -math.inf

    def start_anew(self) -> None:
        start = time.time()
        for path in self.paths:
            path.write_bytes(self._content({"t_start": start}, []))
        self.files = [path.open("ab") for path in self.paths]

    def _content(self, heading: dict[str, Any], rows: list[Row]) -> bytes:
        lines: list[list[Any]] = [self.keys, *([row.get(key) for key in self.keys] for row in rows)]
        return f"#{json.dumps({**heading, 'env_id': self.env_id})}\n".encode() + csv_lines(lines, "\r\n")

    def add(self, index: int, info: dict[str, Any], step: int) -> None:
        metrics = info["episode"].get(METRICS, {})
        for name, value in metrics.items():
            self.recent_metrics[name].append(value)
        episode = {**info, **info["episode"], **metrics, "t": round(self.clock(), 6), EPISODE_STEP: step}
        self.files[index].write(csv_lines([[episode.get(key) for key in self.keys]], "\r\n"))
        self.files[index].flush()
        self.n_rows[index] += 1
        self.count += 1
        self.recent_returns.append(episode["r"])
        # The mean of a few episodes would make a lucky start the best for ever.
        mean = sum(self.recent_returns) / len(self.recent_returns)
        self.best_mean = max(self.best_mean, mean) if self.count > WINDOW else mean

    def scores(self) -> dict[str, float]:
        """The env's own return, over whole games: the last, the mean of the last 100, and the best such mean.

        Each of the user's metrics has its mean over the last 100.
        """
        if (mean := self.mean_return()) is None:
            return {}
        return {
            "score": self.recent_returns[-1],
            "score_mean_100": mean,
            "score_best_mean_100": max(self.best_mean, mean),
            **{f"mean_{name}": sum(values) / len(values) for name, values in self.recent_metrics.items()},
        }

    def mean_return(self, last: int = WINDOW) -> float | None:
        returns = list(self.recent_returns)[-last:]
        return sum(returns) / len(returns) if returns else None

    def state_dict(self) -> dict[str, Any]:
        for file in self.files:
            os.fsync(file.fileno())
        return {
            "sizes": [os.fstat(file.fileno()).st_size for file in self.files],
            "n_rows": list(self.n_rows),
            "keys": self.keys,
            "count": self.count,
            "recent_returns": list(self.recent_returns),
            "recent_metrics": {name: list(values) for name, values in self.recent_metrics.items()},
            "best_mean": self.best_mean,
        }

    def _cut_back(self, logs: list[CsvLog], counts: list[int | None], seconds: float) -> None:
        """Write the files again with the episodes up to `seconds`, and say which of those are gone."""
        kept = [
            [row for row in log.rows if (cell_number(row["t"]) or 0) <= round(seconds, 6)][:count]
            for log, count in zip(logs, counts, strict=True)
        ]
        # A column that the user has added stays.
        added = [name for log, rows in zip(logs, kept, strict=True) for name in log.used_columns(rows)]
        written, self.keys = self.keys, list(dict.fromkeys([*self.keys, *added]))
        start = min(filter(None, (log.heading_number("t_start") for log in logs)), default=time.time())
        for log, rows, count in zip(logs, kept, counts, strict=True):
            lost = 0 if count is None else count - len(rows)
            if lost or (count is None and log.faults):
                left = f"Its last is at {rows[-1]['t']} s" if rows else "It has none"
                share = f"{lost:,} of its {count:,} " if lost else ""
                log.report_loss(f"{log.path} lacks {share}episodes. {left}, and the run goes on from {seconds:.6f} s.")
            if rows and (gone := [key for key in written if key not in log.columns]):
                note(f"Warning: {log.path} lacks the columns {', '.join(gone)}, which stay empty in its rows so far.")
            lost += int(log.heading_number(LOST_EPISODES) or 0)
            heading = {"t_start": start, **({LOST_EPISODES: lost} if lost else {})}
            files.write_bytes(log.path, self._content(heading, rows))
        self.n_rows = [len(rows) for rows in kept]

    def load_state_dict(self, state: dict[str, Any], seconds: float) -> None:
        """:param seconds: the training time at the resume point. Unlike a file's size, it outlasts an editor."""
        # A run that began without the column of steps goes on without it.
        self.keys = state.get("keys", [key for key in self.keys if key != EPISODE_STEP])
        # Older resume points count the episodes of all the files together.
        counts = state.get("n_rows", [state["count"]] if len(self.paths) == 1 else [None] * len(self.paths))
        self._cut_back([read_monitor(path) for path in self.paths], counts, seconds)
        if None in counts and (lost := state["count"] - sum(self.n_rows)) > 0:
            rows = ", ".join(f"{path.name} has {n:,}" for path, n in zip(self.paths, self.n_rows, strict=True))
            note(f"Warning: the monitor files lack {lost:,} of their {state['count']:,} episodes: {rows}.")
        self.files = [path.open("ab") for path in self.paths]
        self.count, self.best_mean = state["count"], state.get("best_mean", -math.inf)
        self.recent_returns.extend(state["recent_returns"])
        for name, values in state.get("recent_metrics", {}).items():
            self.recent_metrics[name].extend(values)

    def close(self) -> None:
        for file in self.files:
            file.close()
