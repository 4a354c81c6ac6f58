"""Python functions that a kernel calls."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64)
_thread = threading.local()


class CallbackFailed(Exception):
    """A kernel raises this in place of the callback's own exception, which can't pass through it."""


class Callback:
    """Makes a function callable at `address`, where it returns whether it succeeded."""

    def __init__(self, function: Callable[[], object]) -> None:
        def guarded() -> bool:
            try:
                function()
            except BaseException as error:
                _thread.error = error
                return False
            return True

        self._pointer = _SIGNATURE(guarded)
        self.address = address_of(self._pointer)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def real_error(failure: CallbackFailed) -> BaseException:
    return vars(_thread).pop("error", failure)


@intrinsic
def call_back(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], ir.FunctionType(values[0].type, []).as_pointer()), [])

    return types.int64(types.int64), generate
