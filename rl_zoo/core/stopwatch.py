"""Where a run's time goes."""

import contextlib
import time
from collections.abc import Iterator


class Stopwatch:
    """Seconds by phase. A phase inside another counts only for the inner one."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("learning", "evaluation", "saving"), 0.0)
        self._phase: str | None = None
        self._since = 0.0

    def switch(self, phase: str | None) -> str | None:
        """Returns the phase that it ends."""
        now, ended = time.monotonic(), self._phase
        if ended is not None:
            self.seconds[ended] += now - self._since
        self._phase, self._since = phase, now
        return ended

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        outer = self.switch(phase)
        try:
            yield
        finally:
            self.switch(outer)

    def split(self, total: float, env: float) -> dict[str, float]:
        """Acting is the rest of `total`: choosing actions, storing them, callbacks and logs."""
        self.switch(self._phase)
        return {"env": env, "acting": max(total - env - sum(self.seconds.values()), 0), **self.seconds}
