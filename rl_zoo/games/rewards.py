"""From the values read in each frame to rewards that a misreading can't blow up."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any

from rl_zoo.config.imports import extend_import_path, import_object
from rl_zoo.core.errors import BadValue, ConfigError, brief, errors_at
from rl_zoo.games.game_file import GameFile, Value
from rl_zoo.games.sources.base import Frame, GameError
from rl_zoo.games.vision.reading import Readings

# A jump, or a zero that ends the episode, is believed once this many frames in a row show it.
FRAMES_TO_BELIEVE = 3


class Tracker:
    """Follows one value. Rises and falls both count, so a small misreading is paid back by the next good one."""

    def __init__(self, value: Value, reading: float | None) -> None:
        self.value = value
        self.believed = reading
        self._doubts = self._zeros = 0

    def update(self, reading: float | None) -> float:
        """The change to reward. A jump over `max_change` earns nothing, even once it is believed."""
        if reading is None:
            return 0
        self._zeros = self._zeros + 1 if reading <= 0 else 0
        change = 0 if self.believed is None else reading - self.believed
        is_jump = abs(change) > self.value.max_change
        self._doubts += 1
        if not is_jump or self._doubts == FRAMES_TO_BELIEVE:
            self.believed, self._doubts = reading, 0
        return 0 if is_jump else change

    @property
    def has_run_out(self) -> bool:
        return self.value.ends_at_zero and self._zeros >= (1 if self.value.sent else FRAMES_TO_BELIEVE)


def _load_function(file: GameFile, path: str) -> Callable[..., Any]:
    extend_import_path([str(file.path.parent)])
    with errors_at(f"{file.path}: reward_function"):
        function = import_object(path)
        try:
            inspect.signature(function).bind("frame", "values", "previous")
        except (TypeError, ValueError):
            raise BadValue(f"{path} must be a function of (frame, values, previous).") from None
    return function


class Scorer:
    def __init__(self, file: GameFile) -> None:
        if not (file.reward_function or file.death_penalty or any(value.reward for value in file.values)):
            raise ConfigError(
                f"{file.path} gives no reward. Set 'reward' on one of its values, death_penalty or reward_function."
            )
        self.file = file
        self._function = _load_function(file, file.reward_function) if file.reward_function else None
        self.start({})

    def start(self, readings: Readings) -> None:
        """Count changes from these readings on."""
        self._trackers = [Tracker(value, readings.get(value.name)) for value in self.file.values]

    @property
    def values(self) -> Readings:
        return {tracker.value.name: tracker.believed for tracker in self._trackers}

    @property
    def is_dead(self) -> bool:
        return any(tracker.has_run_out for tracker in self._trackers)

    def reward(self, frame: Frame, readings: Readings) -> float:
        previous = self.values
        reward = sum(part.value.reward * part.update(readings[part.value.name]) for part in self._trackers)
        if self._function is None:
            return reward
        own = self._function(frame.pixels, self.values, previous)
        if not isinstance(own, numbers.Real):
            raise GameError(f"{self.file.path}: reward_function returned {brief(own)}. It must return a number.")
        return reward + float(own)
