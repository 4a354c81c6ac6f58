"""The training episodes: `<i>.monitor.csv`, in the format of SB3's Monitor."""

import csv
import io
import json
import math
import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rl_zoo.core.run_dir import EPISODE_STEP, RunDir

WINDOW = 100


class EpisodeLog:
    """Written by the main process, so that a resume can cut all the files back to one moment."""

    def __init__(
        self, run: RunDir, n_envs: int, env_id: str, extra_keys: list[str], clock: Callable[[], float]
    ) -> None:
        self.files = [run.monitor(index).open("ab") for index in range(n_envs)]
        self.header = f"#{json.dumps({'t_start': time.time(), 'env_id': env_id})}\n"
        self.keys = ["r", "l", "t", *extra_keys]
        self.clock = clock
        self.count = 0
        self.recent_returns: deque[float] = deque(maxlen=WINDOW)
        self.best_mean = -math.inf

    def start_anew(self) -> None:
        for index, file in enumerate(self.files):
            file.truncate(0)
            self._write(index, self.keys, self.header)

    def _write(self, index: int, row: list[Any], before: str = "") -> None:
        line = io.StringIO()
        csv.writer(line).writerow(row)
        self.files[index].write((before + line.getvalue()).encode())
        self.files[index].flush()

    def add(self, index: int, info: dict[str, Any], step: int) -> None:
        episode = {**info, **info["episode"], "t": round(self.clock(), 6), EPISODE_STEP: step}
        self._write(index, [episode.get(key) for key in self.keys])
        self.count += 1
        self.recent_returns.append(episode["r"])
        # The mean of a few episodes would make a lucky start the best for ever.
        mean = sum(self.recent_returns) / len(self.recent_returns)
        self.best_mean = max(self.best_mean, mean) if self.count > WINDOW else mean

    def scores(self) -> dict[str, float]:
        """The env's own return, over whole games: the last, the mean of the last 100, and the best such mean."""
        if (mean := self.mean_return()) is None:
            return {}
        return {
            "score": self.recent_returns[-1],
            "score_mean_100": mean,
            "score_best_mean_100": max(self.best_mean, mean),
        }

    def mean_return(self, last: int = WINDOW) -> float | None:
        returns = list(self.recent_returns)[-last:]
        return sum(returns) / len(returns) if returns else None

    def state_dict(self) -> dict[str, Any]:
        for file in self.files:
            os.fsync(file.fileno())
        sizes = [os.fstat(file.fileno()).st_size for file in self.files]
        return {
            "sizes": sizes,
            "keys": self.keys,
            "count": self.count,
            "recent_returns": list(self.recent_returns),
            "best_mean": self.best_mean,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # A run that began without the column of steps goes on without it.
        self.keys = state.get("keys", [key for key in self.keys if key != EPISODE_STEP])
        for index, (file, size) in enumerate(zip(self.files, state["sizes"], strict=True)):
            present = os.fstat(file.fileno()).st_size
            file.truncate(min(size, present))
            if present == 0:
                self._write(index, self.keys, self.header)
        self.count, self.best_mean = state["count"], state.get("best_mean", -math.inf)
        self.recent_returns.extend(state["recent_returns"])

    def close(self) -> None:
        for file in self.files:
            file.close()
