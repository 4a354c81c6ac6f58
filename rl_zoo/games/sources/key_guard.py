"""A small process that releases a game's keys if the one that pressed them is killed."""

import os
import subprocess
import sys

from rl_zoo.games.keyboard import KeyPresser, Keys


class KeyGuard:
    """A pressed key stays down after its presser has died, and no handler runs on SIGKILL or a crash."""

    def __init__(self, keys: Keys) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, *keys],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            # Out of reach of a signal to our process group.
            start_new_session=True,
        )

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


if __name__ == "__main__":
    sys.stdin.read()  # It ends when the other end of the pipe dies.
    presser = KeyPresser()
    presser.held = frozenset(sys.argv[1:])
    presser.release()
