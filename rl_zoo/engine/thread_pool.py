"""Running kernels side by side. They release the interpreter's lock, so plain threads do."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThreadPool:
    """The calling thread and `size - 1` others."""

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._others = ThreadPoolExecutor(size - 1) if size > 1 else None

    def map(self, job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        if self._others is None or len(items) == 1:
            return [job(item) for item in items]
        started = {i: self._others.submit(job, item) for i, item in enumerate(items) if i % self.size}
        try:
            own = {i: job(items[i]) for i in range(0, len(items), self.size)}
        except BaseException:
            wait(started.values())
            raise
        return [own[i] if i in own else started[i].result() for i in range(len(items))]

    def split(self, total: int, smallest: int = 1) -> list[slice]:
        """Split `range(total)` into a slice for each thread, at multiples of `smallest`."""
        units = -(-total // smallest)
        count = min(self.size, units)
        ends = [min(units * i // count * smallest, total) for i in range(count + 1)]
        return list(map(slice, ends, ends[1:]))


SINGLE_THREAD = ThreadPool()
