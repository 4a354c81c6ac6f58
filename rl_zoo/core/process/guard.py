"""The process that watches a run from outside, as an env stuck in native code may stop all of the run's threads.

It runs as a script, and imports only the standard library so that it starts at once.
"""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass, field

TICK_SECONDS = 0.25


@dataclass
class Guard:
    """Times are counted in ticks, so that those for which the machine slept or the job was suspended don't count.

    :param notice_file: where to leave the notice of a stall too, if anywhere
    :param signal_pipe: the descriptor that brings the run's signals. Without one, the guard ends no process.
    """

    name: str
    pid: int
    stall_seconds: float
    kill_seconds: float
    notice_file: str | None
    signal_pipe: int | None
    still_for: float = 0
    signalled_for: float | None = None
    place: str = ""
    workers: list[int] = field(default_factory=list)

    def _read_reports(self) -> None:
        for line in sys.stdin:
            self.place, self.workers = json.loads(line)
            if not self.place:
                self.still_for = 0

    def _read_signals(self, pipe: int) -> None:
        while number := os.read(pipe, 1):
            if number[0] in (signal.SIGINT, signal.SIGTERM) and self.signalled_for is None:
                self.signalled_for = 0

    def _say(self, message: str) -> None:
        with contextlib.suppress(OSError):
            os.write(2, f"{message}\n".encode())
            if self.notice_file:
                with open(self.notice_file, "a", encoding="utf-8") as file:
                    file.write(f"{message}\n")

    def _kill(self, pids: list[int]) -> None:
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def watch(self) -> None:
        reports = threading.Thread(target=self._read_reports, daemon=True)
        reports.start()
        if self.signal_pipe is not None:
            threading.Thread(target=self._read_signals, args=(self.signal_pipe,), daemon=True).start()
        next_notice = self.stall_seconds
        while reports.is_alive():
            reports.join(TICK_SECONDS)
            self.still_for += TICK_SECONDS
            cause = f"its env has not returned ({self.place})" if self.place else "native code has not returned"
            if self.still_for >= next_notice:
                self._say(f"{self.name} has stalled: {cause} for {self.still_for:.0f} s. Ctrl-C stops it.")
                # An env that is merely slow gets one notice, and not one for each step.
                next_notice *= 10
            if self.signalled_for is not None:
                self.signalled_for += TICK_SECONDS
                if self.signalled_for >= self.kill_seconds and self.still_for >= self.kill_seconds / 2:
                    self._say(f"{self.name} was killed, as {cause}. It can go on from its last resume point.")
                    return self._kill([*self.workers, self.pid])
        # The run was killed. Its workers end by themselves, unless they are stuck too.
        if self.workers and self.signal_pipe is not None:
            time.sleep(1)
            self._kill(self.workers)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Guard(**json.loads(sys.argv[1])).watch()
    os._exit(0)  # A thread may still be reading stdin, which a normal exit would wait to close.
