"""The global random generators of Python, numpy and torch."""

import contextlib
import random
import sys
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

# Python's generator is slow to swap, and few envs use it. So it is swapped for this many calls, and at each reset,
# and otherwise only once it has been used.
_WATCHED_CALLS = 256
_NO_BITS = SimpleNamespace(state={"bit_generator": "MT19937", "state": None})


def _torch_generators() -> list[Any]:
    """That of the CPU, and one for each GPU once CUDA has started."""
    torch = sys.modules.get("torch")
    return [torch.default_generator, *torch.cuda.default_generators] if torch else []


def get_random_state() -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state()}
    if generators := _torch_generators():
        state["torch"], *state["cuda"] = (generator.get_state().numpy() for generator in generators)
    return state


def set_random_state(state: Mapping[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    saved = [state["torch"], *state.get("cuda", ())] if "torch" in state else []
    for generator, content in zip(_torch_generators(), saved, strict=False):
        generator.set_state(sys.modules["torch"].from_numpy(content.copy()))


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """Let a side job, such as an evaluation, draw random numbers without moving training's."""
    state = get_random_state()
    try:
        yield
    finally:
        set_random_state(state)


def _env_seed(seed: int) -> int:
    # Hashed, so that the numbers are unrelated to those of an agent with the same seed.
    return int(np.random.SeedSequence([seed, 1]).generate_state(1)[0])


def seed_global_generators(seed: int) -> None:
    """For an env that draws from them."""
    random.seed(hashed := _env_seed(seed))
    np.random.seed(hashed)
    for generator in _torch_generators():
        generator.manual_seed(hashed)


def _swap_numpy(bits: Any, spare: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Exchange numpy's global bit generator, and the spare normal number that numpy keeps beside it.

    `get_state` alone would take longer than most env steps. With a stand-in for the bits, it copies only the spare.
    """
    shared: Any = np.random.mtrand._rand
    old_bits, shared._bit_generator = shared._bit_generator, _NO_BITS
    _NO_BITS.state = {"bit_generator": "MT19937", "state": None}
    old_spare = shared.get_state(legacy=False)
    np.random.mtrand.set_bit_generator(bits)
    if spare.get("has_gauss"):
        shared._bit_generator = _NO_BITS
        shared.set_state(spare)
        shared._bit_generator = bits
    return old_bits, old_spare


class OwnGenerators:
    """A second set of global generators, which takes the place of the first inside a `with` block."""

    def __init__(self) -> None:
        self._outer_python: Any = None
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._seed = _env_seed(seed)
        self._python = random.Random(self._seed).getstate()
        self._numpy: tuple[Any, dict[str, Any]] = (np.random.MT19937(self._seed), {})
        self._torch: dict[int, Any] = {}
        self._calls, self._uses_python = 0, False

    def _swap(self) -> None:
        self._numpy = _swap_numpy(*self._numpy)
        for index, generator in enumerate(_torch_generators()):
            other, self._torch[index] = self._torch.get(index), generator.get_state()
            if other is None:
                generator.manual_seed(self._seed)
            else:
                generator.set_state(other)

    def include_python(self) -> None:
        """Swap Python's generator too, until this block ends."""
        if self._outer_python is None:
            self._outer_python = random.getstate()
            random.setstate(self._python)

    def __enter__(self) -> None:
        self._swap()
        self._calls += 1
        if self._uses_python or self._calls <= _WATCHED_CALLS:
            self.include_python()

    def __exit__(self, *error: object) -> None:
        self._swap()
        if self._outer_python is not None:
            before, self._python = self._python, random.getstate()
            self._uses_python = self._uses_python or before != self._python
            random.setstate(self._outer_python)
            self._outer_python = None

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "python": (self._python, self._calls, self._uses_python),
            "numpy": (self._numpy[0].state, self._numpy[1]),
            "torch": {index: state.numpy() for index, state in self._torch.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seed, (self._python, self._calls, self._uses_python) = state["seed"], state["python"]
        self._numpy = (np.random.MT19937(), state["numpy"][1])
        self._numpy[0].state = state["numpy"][0]
        self._torch = {index: sys.modules["torch"].from_numpy(part.copy()) for index, part in state["torch"].items()}
