"""What the harness tells a collector that takes many steps at once."""

import sys
from typing import NamedTuple

NO_LIMIT = sys.maxsize


class Leeway(NamedTuple):
    """How far a run may go before Python has work to do."""

    # Before a callback must be called. Steps are those of all the envs together.
    steps: int = NO_LIMIT
    episodes: int = NO_LIMIT
    # Before the run must pause between two updates. Timesteps count those of each env, from the run's start.
    updates: int = NO_LIMIT
    timesteps: int = NO_LIMIT
