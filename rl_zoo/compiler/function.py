"""A torch function that is recorded on first use, and again whenever something that it read has changed."""

import contextlib
import gc
import random
import time
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_zoo.compiler.errors import Unsupported, raised
from rl_zoo.compiler.noise import Source
from rl_zoo.compiler.reads import Reads, Slot
from rl_zoo.compiler.recorder import Recorder
from rl_zoo.compiler.recording import Recording, map_leaves
from rl_zoo.compiler.variables import Condition, Variable, all_hold, is_number
from rl_zoo.core.errors import describe
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.engine.jit import aligned_zeros

# Rounding may put a ReLU on the other side of 0, so a recording is given up only if it differs on this many batches.
_TRIALS = 3
_MAX_SHAPES = 128
# A function with code of the user's is recorded again at its next use, and must then be the same. So it is from then
# on, with at least so many seconds between, and in at most this share of the time.
_AUDIT_SECONDS, _AUDIT_SHARE = 5.0, 0.01


@dataclass
class Setting:
    """What the functions of one model share."""

    # Told why torch runs a function, or what slows a compiled one.
    on_refusal: Callable[[str], None] = lambda reason: None
    on_slow_part: Callable[[str], None] = lambda what: None
    # In force while a function is recorded.
    rewrites: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
    is_scratch: Callable[[object], bool] = lambda owner: False
    # The numbers that are known to change, by the identity of their slots.
    variables: dict[Hashable, Slot] = field(default_factory=dict)
    # The names of those that change too often for a recording to depend on their very values.
    restless: frozenset[str] = frozenset()
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    is_compiled: bool = True
    # Each stands for a period in which a function is checked only once: `sealed` for one in which nothing can reach
    # the libraries' objects, and `quiet` for one in which nothing but the functions runs.
    sealed: object = None
    quiet: object = None

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        self.quiet = object()
        try:
            yield
        finally:
            self.quiet = None


@dataclass
class _Attempt:
    """A recording, or the reason why there is none, and what must stay as it is for either to hold."""

    reads: Reads
    conditions: list[Condition]
    recording: Recording | None = None
    reason: str = ""
    audit_at: float = 0.0
    # The last period of the setting in which it was checked.
    checked_in: object = None
    variables: list[Slot] = field(default_factory=list)


def _signature(tree: Any) -> Hashable:
    if isinstance(tree, np.ndarray):
        return tree.shape, tree.dtype
    if isinstance(tree, tuple | dict):
        return type(tree), *map(_signature, tree), *(map(_signature, tree.values()) if isinstance(tree, dict) else ())
    return tree


def as_arrays(tree: Any) -> Any:
    return map_leaves(lambda part: part.detach().cpu().numpy() if isinstance(part, Tensor) else part, tree)


def _own_copy(part: Any, jitter: float) -> Any:
    if not isinstance(part, np.ndarray):
        return part
    copy = aligned_zeros(*part.shape, dtype=part.dtype)
    copy[...] = part
    if jitter and part.dtype.kind == "f":
        copy += jitter * (copy - copy.round())
    return copy


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector would run other objects' finalisers in the midst of a recording."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def _generators() -> object:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2:]


def _call_recorded(function: Callable[..., Any], arguments: Any) -> Any:
    """`errors.place_of` looks no further up than this."""
    return function(*arguments)


class Function:
    """Takes and gives arrays, in tuples and dicts, where `function` has tensors. Other arguments are constants."""

    def __init__(self, function: Callable[..., Any], setting: Setting, source: Source = "hash") -> None:
        self.function, self.setting, self.source = function, setting, source
        self._attempts: dict[Hashable, _Attempt] = {}
        self._distrust = ""

    @contextlib.contextmanager
    def _variables_in_place(self, conditions: list[Condition]) -> Iterator[None]:
        with contextlib.ExitStack() as cleanup:
            for slot in self.setting.variables.values():
                if is_number(value := slot.get()):

                    def compute(slot: Slot = slot, value: float = value) -> float:
                        return value if type(now := slot.get()) is Variable else now

                    cleanup.callback(slot.set, value)
                    slot.set(Variable(compute, frozenset([str(slot.key)]), conditions))
            yield

    def _record(self, arguments: tuple[Any, ...], has_variables: bool, jitter: float = 0) -> _Attempt:
        """Nothing of the model changes. The recording is not yet built."""
        setting, attempt = self.setting, _Attempt(Reads(self.setting.is_scratch), [])
        reads, recorder = attempt.reads, Recorder(attempt.reads, self.source)
        inputs = map_leaves(lambda part: _own_copy(part, jitter), arguments)
        tensors = map_leaves(lambda part: torch.from_numpy(part) if isinstance(part, np.ndarray) else part, inputs)
        variables = self._variables_in_place(attempt.conditions) if has_variables else contextlib.nullcontext()
        with random_state_kept(), warnings.catch_warnings(), setting.rewrites(), variables:
            before = _generators()
            try:
                with torch.enable_grad(), recorder.recording(), reads.noting():
                    result = _call_recorded(self.function, tensors)
                attempt.recording = Recording(recorder, inputs, result)
            except Unsupported as refusal:
                attempt.reason = str(refusal)
            except Exception as error:  # If it is the function's own, torch raises it again, with its own frames.
                attempt.reason = f"recording failed ({describe(error)[:160]})"
            finally:
                for memory, contents in recorder.tensors.overwritten.values():
                    memory[:] = contents
                first, writes = vars(raised).pop("first", None), reads.undo_writes()
                attempt.reason = str(first or writes or attempt.reason)
            if before != _generators() and not attempt.reason:
                attempt.reason = f"{reads.last_place or 'it'} draws from numpy's or Python's generator"
        for condition in attempt.conditions:
            if condition.place and (names := condition.names & setting.restless):
                attempt.reason = attempt.reason or f"{condition.place} needs {min(names)} as a plain number"
        for identity in reads.slots.keys() & setting.variables.keys() if has_variables else ():
            if is_number((slot := setting.variables[identity]).get()):
                attempt.variables.append(reads.slots.pop(identity))
                attempt.conditions.append(Condition(lambda slot=slot: is_number(slot.get()), True, frozenset()))  # type: ignore[misc]
        attempt.recording = None if attempt.reason else attempt.recording
        return attempt

    @_without_collection()
    def _compile(self, arguments: tuple[Any, ...]) -> _Attempt:
        has_variables = True
        for trial in range(_TRIALS):
            attempt = self._record(arguments, has_variables, trial / 100)
            if attempt.reason.startswith("recording failed") and has_variables:
                attempt = self._record(arguments, has_variables := False)
            try:
                with random_state_kept():
                    if attempt.recording is None or attempt.recording.build():
                        break
            except IndexError as error:  # Torch will say it in its own words.
                attempt.recording, attempt.reason = None, str(error)
                break
        else:
            attempt.recording, attempt.reason = None, "its recording gives other results than torch"
        if attempt.recording is not None:
            recording = attempt.recording
            recording.conditions, recording.has_variables = attempt.conditions, has_variables
            by_torch = [f"{type(part).__name__}.step" for step in recording.steps for part in step.by_torch]
            recording.variables, key = attempt.variables, _signature(arguments)
            recording.is_current = lambda: self._find(key, recording.inputs) is recording
            for operation in dict.fromkeys([*recording.foreign, *by_torch]):
                self.setting.on_slow_part(f"torch runs {operation}")
            for condition in [condition for condition in attempt.conditions if condition.place]:
                need = f"{condition.place} needs {min(condition.names)} as a plain number"
                self.setting.on_slow_part(f"{need}, so each change takes a new recording")
        attempt.reads.remember()
        return attempt

    @_without_collection()
    def _audit(self, attempt: _Attempt, arguments: tuple[Any, ...]) -> None:
        """Torch is the judge of whether the user's code has read something that no check sees."""
        assert attempt.recording is not None
        started, again = time.monotonic(), self._record(arguments, attempt.recording.has_variables).recording
        if again is not None and again.description != attempt.recording.description:
            self._distrust = f"{attempt.reads.last_place} reads something that changes unseen"
        attempt.audit_at = time.monotonic() + max(_AUDIT_SECONDS, (time.monotonic() - started) / _AUDIT_SHARE)

    def recording(self, *arguments: Any) -> Recording | None:
        """The one that holds now for such arguments, or None if torch must run the function."""
        return self._find(_signature(arguments), arguments) if self.setting.is_compiled else None

    def _holds(self, attempt: _Attempt) -> bool:
        period = self.setting.quiet or (None if attempt.reads.has_users_code else self.setting.sealed)
        is_checked, attempt.checked_in = period is not None and attempt.checked_in is period, period
        return (is_checked or attempt.reads.are_unchanged()) and all_hold(attempt.conditions)

    def _find(self, key: Hashable, arguments: tuple[Any, ...]) -> Recording | None:
        attempt = self._attempts.get(key)
        if attempt is not None and not self._holds(attempt):
            self.setting.variables.update({slot.identity: slot for slot in attempt.reads.changed_numbers()})
            attempt = None
        if attempt is None and not self._distrust:
            if len(self._attempts) >= _MAX_SHAPES:
                self._attempts.clear()
            attempt = self._attempts[key] = self._compile(arguments)
        elif attempt and attempt.recording and attempt.reads.has_users_code and time.monotonic() > attempt.audit_at:
            self._audit(attempt, arguments)
        if attempt is None or self._distrust or attempt.recording is None:
            self.setting.on_refusal(self._distrust or (attempt.reason if attempt else ""))
            return None
        return attempt.recording

    def on_torch(self, *arguments: Any) -> Any:
        device = self.setting.device
        tensors = map_leaves(lambda x: torch.as_tensor(x, device=device) if isinstance(x, np.ndarray) else x, arguments)
        return as_arrays(self.function(*tensors))

    def __call__(self, *arguments: Any) -> Any:
        recording = self.recording(*arguments)
        return self.on_torch(*arguments) if recording is None else recording(*arguments)
