"""Reading the arrays and numbers in a pickle without running any of its code."""

import collections
import contextlib
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.core.errors import ZooError, describe


class Inert:
    """Stands in for every class and function that a pickle names, and keeps the attributes it is given."""

    state: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> "Inert":
        return Inert()

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _refuse_objects(dtype: Any) -> None:
    # Raw bytes read as object pointers would let the file choose what the interpreter touches.
    if np.dtype(dtype).hasobject:
        raise pickle.UnpicklingError("an array of objects built from raw bytes")


def _empty_array(kind: Any, shape: Any, dtype: Any) -> np.ndarray:
    return np.zeros(0, np.uint8)


def _scalar(dtype: Any, content: bytes) -> Any:
    _refuse_objects(dtype)
    return np.frombuffer(content, dtype)[0]


def _from_buffer(content: Any, dtype: Any, shape: Any, order: Any, axis_order: Any = None) -> np.ndarray:
    _refuse_objects(dtype)
    if order == "K" and axis_order is not None:
        return np.frombuffer(content, dtype).reshape(shape).transpose(axis_order)
    return np.frombuffer(content, dtype).reshape(shape, order=order)


_BUILDERS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): _empty_array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("collections", "OrderedDict"): collections.OrderedDict,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A new class each time, since a pickle can set attributes on whatever it names.
        return _BUILDERS.get((module.replace("numpy._core", "numpy.core"), name)) or type("Inert", (Inert,), {})


def read_value(content: bytes) -> object:
    """A pickled array or other plain value, or None if it can't be read."""
    with contextlib.suppress(Exception):
        return _Unpickler(io.BytesIO(content)).load()
    return None


def read_attributes(path: Path) -> dict[str, Any]:
    """The attributes of the pickled object. Arrays and plain values are real; every other object is `Inert`."""
    try:
        with path.open("rb") as file:
            state = _Unpickler(file).load().state
        if not isinstance(state, dict):
            raise pickle.UnpicklingError("it holds no attributes")
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ZooError(f"{path} can't be read as plain arrays ({describe(error)}).") from None
    return state
