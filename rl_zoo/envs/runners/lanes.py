"""One env of a vector, stepped past the stock wrappers that only count its steps and rewards."""

import sys
import time
from collections import deque
from typing import Any

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.monitor import Monitor

from rl_zoo.core.libraries import is_unpatched
from rl_zoo.envs.adapters import layers_of

_STOCK = (Monitor, TimeLimit, OrderEnforcing, PassiveEnvChecker)


class Lane:
    """Does the work of those wrappers, where the env has no others above them, and keeps their state up to date."""

    def __init__(self, env: Any) -> None:
        layers, stock = layers_of(env), dict[type, Any]()
        is_plain = type(env) is Monitor and not (env.info_keywords or env.reset_keywords or env.results_writer)
        for kind in _STOCK if is_plain else ():
            if type(layers[0]) is kind and is_unpatched(layers[0]):
                stock[kind] = layers.pop(0)
        self.env, self.inner = env, layers[0]
        self.monitor: Any = stock.get(Monitor)
        self.timer: Any = stock.get(TimeLimit)
        self.checker: Any = stock.get(PassiveEnvChecker)
        # The steps that the wrappers have been told of, and the next at which they have something to do.
        self.counted = self.next_look = 0

    def begin(self) -> None:
        """Before a run of steps. Gymnasium's checker sees the first steps of an env."""
        self.is_direct = bool(self.monitor) and (self.checker is None or self.checker.checked_data_reuse)
        self.step, self.counted = (self.inner if self.is_direct else self.env).step, 0
        self.log = (self.monitor.rewards if self.is_direct else deque(maxlen=0)).append

    def steps_left(self) -> int:
        """Until the time limit."""
        timer = self.timer if self.is_direct else None
        return int(timer._max_episode_steps - timer._elapsed_steps) if timer else sys.maxsize

    def count(self, steps: int) -> None:
        if self.is_direct:
            self.monitor.total_steps += steps
            if self.timer:
                self.timer._elapsed_steps += steps
        self.counted += steps

    def end_episode(self) -> dict[str, Any]:
        """What the Monitor would put in the info."""
        monitor = self.monitor
        total, length, seconds = sum(monitor.rewards), len(monitor.rewards), time.time() - monitor.t_start
        monitor.episode_returns.append(total)
        monitor.episode_lengths.append(length)
        monitor.episode_times.append(seconds)
        return {"r": round(total, 6), "l": length, "t": round(seconds, 6)}
