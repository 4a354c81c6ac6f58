"""When a run stops before its budget: a limit, a rule or a signal."""

import contextlib
import os
import signal
import time
from types import FrameType
from typing import Any

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core.errors import Interrupted
from rl_zoo.core.process import watchdog
from rl_zoo.core.process.children import interrupt_main_thread
from rl_zoo.envs.registry import family_of

# How long a signalled run may take to finish its rollout, where it can be saved exactly. Job schedulers allow 30 s.
GRACE_SECONDS = 15
# How long it waits for one call to its env. The rest of the grace is for recording the stop.
HUNG_SECONDS = 8.0


class TrainingOver(Exception):
    """Leaves SB3's loop between two updates."""


class Stopper:
    def __init__(self, config: RunConfig) -> None:
        self.config = config
        self.reason: str | None = None
        self.signal_number: int | None = None
        self._signalled_at = 0.0
        self._is_env_hung = False
        self._others_children = watchdog.child_processes()
        self._earlier_seconds = 0.0
        self._started = time.monotonic()

    def start_clock(self) -> None:
        self._started = time.monotonic()

    def elapsed(self) -> float:
        """Seconds of training, over all the parts of a resumed run."""
        return self._earlier_seconds + time.monotonic() - self._started

    def check_limits(self, n_updates: int) -> None:
        config = self.config
        if self.reason is None and config.max_updates is not None and n_updates >= config.max_updates:
            self.reason = f"it made {n_updates:,} updates (--max-updates)"
        if self.reason is None and config.max_time is not None and self.elapsed() >= config.max_time:
            self.reason = f"it trained for {config.max_time:g} s (--max-time)"

    def interruption(self) -> Interrupted:
        assert self.signal_number is not None
        return Interrupted(f"Stopped by {signal.Signals(self.signal_number).name}.", self.signal_number)

    def poll(self) -> None:
        """Give up a rollout or an evaluation that is taking too long after a signal."""
        if self.signal_number is not None and time.monotonic() - self._signalled_at > GRACE_SECONDS:
            raise self.interruption()

    def watching_env(self) -> contextlib.AbstractContextManager[None]:
        """Report an env that hangs, and give it up after a signal. A shared env has its own timeouts."""
        if family_of(self.config.env).is_shared:
            return contextlib.nullcontext()
        return watchdog.watching(self.config.title, self._on_env_wait)

    def _on_env_wait(self, seconds: float) -> None:
        if self.signal_number is None or signal.getsignal(signal.SIGTERM) != self.on_signal:
            return
        is_late = time.monotonic() - self._signalled_at > HUNG_SECONDS
        if seconds >= (HUNG_SECONDS / 2 if is_late else HUNG_SECONDS):
            self._is_env_hung = True
            interrupt_main_thread()

    def _leave_hung_env(self) -> None:
        # Closing the env would wait for each worker in turn.
        for child in watchdog.child_processes() - self._others_children:
            if child.daemon:
                child.kill()
        error = self.interruption()
        error.add_note(f"{self.config.env_name} did not return, so the rollout was given up.")
        raise error

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_env_hung and number == signal.SIGTERM and watchdog.is_in_env(frame):
            self._leave_hung_env()
        if self.signal_number is None:
            self.signal_number, self._signalled_at = number, time.monotonic()
            with contextlib.suppress(OSError):
                os.write(2, b"\nSaving before stopping. Press Ctrl-C again to exit at once.\n")
        # `timeout` and similar launchers pass one signal on twice.
        elif number == signal.SIGINT and time.monotonic() - self._signalled_at > 0.05:
            if os.isatty(2):
                os.write(2, b"\x1b[?25h\n")  # The progress bar hid the cursor.
            os._exit(128 + number)

    def _limits(self) -> tuple[Any, ...]:
        return self.config.n_timesteps, self.config.max_updates, self.config.max_time

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.elapsed(), "reason": self.reason, "limits": self._limits()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._earlier_seconds = state["seconds"]
        # Whoever raises a limit wants the run to go on.
        self.reason = state["reason"] if state["limits"] == self._limits() else None
