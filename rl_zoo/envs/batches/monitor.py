"""What SB3's Monitor does for one env, for each slot of a batch."""

import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stable_baselines3.common.monitor import ResultsWriter

from rl_zoo.envs.batches.base import Info, Outcome
from rl_zoo.envs.batches.parallel import AGENT, GAME
from rl_zoo.envs.vector.episode_metrics import METRICS, EpisodeMetrics
from rl_zoo.envs.vector.mistakes import EnvFault


class SlotMonitor:
    """:param keywords: the entries of an episode's last info that are reported with it
    :param folder: where to write monitor files, if anywhere
    """

    def __init__(
        self, size: int, keywords: tuple[str, ...], metrics: Mapping[str, str], folder: Path | None, env_id: str
    ) -> None:
        self.metrics = EpisodeMetrics(metrics, size)
        # The metrics of each agent that has finished in a game that goes on.
        self.finished: dict[int, dict[str, float]] = {}
        self.keywords, self.started = keywords, time.time()
        self.returns, self.lengths = [0.0] * size, [0] * size
        header: dict[str, Any] = {"t_start": self.started, "env_id": env_id}
        self.writers = [ResultsWriter(str(folder / str(slot)), header, keywords) for slot in range(size) if folder]

    def clear(self, slot: int) -> None:
        self.returns[slot], self.lengths[slot] = 0.0, 0
        self.metrics.clear(slot)

    def add(self, slot: int, reward: float, info: Info) -> None:
        self.metrics.add(slot, info)
        self.returns[slot] += reward
        self.lengths[slot] += 1

    def report(self, slot: int, info: Info) -> None:
        """Put the slot's episode in its last info. The return and length that are there already stand."""
        for key in set(self.keywords) - info.keys():
            advice = "info_keywords names it. Give it at each episode's last step, or take it out of monitor_kwargs."
            raise EnvFault(f"no '{key}' in its info, which has {sorted(map(str, info))},", advice, slot)
        given = info["episode"] if isinstance(info.get("episode"), dict) else {}
        info["episode"] = {
            "r": round(float(given.get("r", self.returns[slot])), 6),
            "l": int(given.get("l", self.lengths[slot])),
            "t": round(time.time() - self.started, 6),
            **{key: info[key] for key in self.keywords},
        }
        if self.writers:
            self.writers[slot].write_row(info["episode"])
        if self.metrics.reductions:
            self.metrics.report(slot, info)
            if AGENT in info:
                self.finished[slot] = info["episode"][METRICS]
        self.clear(slot)

    def report_games(self, outcomes: Mapping[int, Outcome]) -> None:
        """As with its return, a game's metric is the mean over its agents."""
        for slot, step in outcomes.items() if self.finished else ():
            if game := step.info.get(GAME):
                own = [other for other in self.finished if other // game["agents"] == slot // game["agents"]]
                agents = [self.finished.pop(other) for other in own]
                names = self.metrics.reductions if agents else ()
                game["episode"][METRICS] = {name: statistics.fmean(part[name] for part in agents) for name in names}

    def close(self) -> None:
        for writer in self.writers:
            writer.close()
