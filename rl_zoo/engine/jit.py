"""How kernels are compiled, and the arrays that they work on.

numba would copy the code of each function into all of its callers, and optimise it again there. Here a kernel calls
another through a pointer. So each is compiled once, in any order and in any process.
"""

import ctypes
import math
import typing
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import make_concrete_template
from numba.extending import lower_builtin
from numpy.typing import DTypeLike

from rl_zoo.engine.cache import KernelCache

# Kernels cast their constants with this, or numba would compute in double precision.
F = np.float32
# A kernel is compiled for the types that it is annotated with. All arrays are in C order.
Vector = Annotated[np.ndarray, types.float32[::1]]
Matrix = Annotated[np.ndarray, types.float32[:, ::1]]
Indices = Annotated[np.ndarray, types.int64[::1]]
Table = Annotated[np.ndarray, types.int64[:, ::1]]
Doubles = Annotated[np.ndarray, types.float64[::1]]
DoubleMatrix = Annotated[np.ndarray, types.float64[:, ::1]]
Flags = Annotated[np.ndarray, types.boolean[::1]]

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SCALARS = {int: types.int64, float: types.float64, F: types.float32, bool: types.boolean, type(None): types.none}
# Enough freedom to vectorise, but NaN and infinity keep their meaning, so that a diverged run is noticed.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz"}
_jit: Any = partial(cast(Any, numba.njit), fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)


def _numba_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if typing.get_origin(annotation) is tuple:
        return types.BaseTuple.from_types(list(map(_numba_type, typing.get_args(annotation))))
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    return types.BaseTuple.from_types(list(map(_numba_type, annotation.__annotations__.values())), annotation)


def call_address(context: Any, builder: Any, address: Any, signature: Any, values: Sequence[Any]) -> Any:
    """Write a call of the kernel at `address`, which passes its exceptions on."""
    convention = context.call_conv
    callee = builder.inttoptr(address, convention.get_function_type(signature.return_type, signature.args).as_pointer())
    status, result = convention.call_function(builder, callee, signature.return_type, signature.args, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


class Kernel(Generic[Arguments, Result]):
    """A function that is compiled on first use, and whose machine code is kept for later runs.

    :param for_python: whether Python may call it too, which takes longer to compile
    :param options: numba's
    """

    def __init__(self, function: Callable[Arguments, Result], for_python: bool = True, **options: Any) -> None:
        self.function, self.for_python, self.options = function, for_python, options
        self.name = f"{function.__module__}.{function.__name__}"
        self._address = ctypes.c_int64()
        self._call: Any = self._load_and_call
        binding.add_symbol(self.name, ctypes.addressof(self._address))

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._call(*args)

    def _load_and_call(self, *args: Any) -> Any:
        assert self.for_python
        self.load()
        return self._call(*args)

    @cached_property
    def signature(self) -> Any:
        *arguments, result = map(_numba_type, typing.get_type_hints(self.function, include_extras=True).values())
        return result(*arguments)

    @cached_property
    def _dispatcher(self) -> Any:
        return _jit(nogil=True, no_cpython_wrapper=not self.for_python, **self.options)(self.function)

    @cached_property
    def cache(self) -> KernelCache:
        return KernelCache(self.function, self.signature)

    @cached_property
    def _numba_type_(self) -> Any:
        """What numba makes of this object where another kernel names it."""

        @lower_builtin(self, *self.signature.args)
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = builder.load(context.get_c_value(builder, ir.IntType(64), self.name))
            return call_address(context, builder, address, signature, values)

        return types.Function(make_concrete_template(self.name, self, [self.signature]))

    def with_callees(self) -> Iterator["Kernel[..., Any]"]:
        for name in self.function.__code__.co_names:
            if isinstance(callee := self.function.__globals__.get(name), Kernel):
                yield from callee.with_callees()
        yield self

    @property
    def is_built(self) -> bool:
        return bool(self._address.value)

    @global_compiler_lock
    def build(self, may_compile: bool = True) -> None:
        """Take this kernel's own code from the cache, or else compile it."""
        if self.is_built:
            return
        dispatcher = self._dispatcher
        if (code := self.cache.load()) is None:
            if not may_compile:
                return
            dispatcher.compile(self.signature)
            code = dispatcher.overloads[self.signature.args]
            self.cache.save(code)
        else:
            dispatcher.add_overload(code)
        dispatcher.disable_compile()
        self._address.value = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)  # type: ignore[union-attr]

    def load(self) -> int:
        """Get ready to be called. Returns the address of the code."""
        if self._call is not self._dispatcher:
            for part in self.with_callees():
                part.build()
            self._call = self._dispatcher
        return self._address.value

    def direct(self) -> Callable[Arguments, Result]:
        """The same function with one call less in front of it, for a hot loop."""
        self.load()
        return cast(Callable[Arguments, Result], self._dispatcher.overloads[self.signature.args].entry_point)


def kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    return Kernel(function)


def inner_kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    """One that only other kernels call."""
    return Kernel(function, for_python=False)


def exact_kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    """An inner kernel that rounds after each operation, in the order written, as numpy does."""
    return Kernel(function, for_python=False, fastmath=False)


def inline(function: Function) -> Function:
    """A small function that becomes part of each kernel that calls it. It may call no kernel itself."""
    return cast(Function, _jit(no_cpython_wrapper=True, forceinline=True)(function))


@inline
def rounded(x: float, to_single: bool) -> float:
    return np.float64(F(x)) if to_single else np.float64(x)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """On a cache line, as BLAS may round differently elsewhere. A kernel may read 64 floats past their end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 320, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
