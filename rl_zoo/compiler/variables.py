"""Python numbers that change between runs of a recording, such as the weight of a term that a callback anneals."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rl_zoo.compiler.errors import place_of


def is_number(value: object) -> bool:
    return type(value) in (int, float) or (isinstance(value, np.floating | np.integer) and type(value) is not Variable)


class Condition(NamedTuple):
    """A recording holds as long as `compute` gives `value`."""

    compute: Callable[[], object]
    value: object
    # The names of the numbers that it depends on.
    names: frozenset[str]
    # If the very value counts, and not only a comparison, the line that used it.
    place: str = ""


def all_hold(conditions: list[Condition]) -> bool:
    try:
        return all(condition.compute() == condition.value for condition in conditions)
    except (ArithmeticError, TypeError, ValueError):
        return False


def _value(operand: Any) -> Any:
    return operand.compute() if type(operand) is Variable else operand


class Variable:
    """Stands in for such a number while a function is recorded.

    Arithmetic gives another Variable, and where one meets a tensor it becomes an input of the program. Any other use
    sees its present value, and adds a condition.
    """

    def __init__(self, compute: Callable[[], Any], names: frozenset[str], conditions: list[Condition]) -> None:
        self.compute, self.names, self.conditions = compute, names, conditions

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` sees a number."""
        return type(self.compute())

    @classmethod
    def __torch_function__(cls, *_: object, **__: object) -> Any:
        """It lets torch pass this in place of a tensor, to the recorder."""
        return NotImplemented

    def derive(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(type(part) is Variable or is_number(part) or type(part) is bool for part in operands):
            if any(hasattr(part, "__torch_function__") for part in operands if type(part) is not Variable):
                return NotImplemented
            return function(*(part.fixed() if type(part) is Variable else part for part in operands))
        names = frozenset().union(*(part.names for part in operands if type(part) is Variable))
        return Variable(lambda: function(*map(_value, operands)), names, self.conditions)

    def fixed(self, is_test: bool = False) -> Any:
        """The present value, on which the recording then depends."""
        self.conditions.append(Condition(self.compute, self.compute(), self.names, "" if is_test else place_of()))
        return self.conditions[-1].value

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return self.derive(function, *operands) if method == "__call__" and not options else NotImplemented

    def __getattr__(self, name: str) -> Any:
        getattr(self.compute(), name)
        return getattr(self.fixed(), name)


def _define(name: str, function: Any, kind: str) -> None:
    def method(self: Variable, *others: Any) -> Any:
        if kind == "conversion":
            return function(self.fixed(), *others)
        result = self.derive(function, *((*others, self) if kind == "reflected" else (self, *others)))
        return result.fixed(is_test=True) if kind == "test" and type(result) is Variable else result

    setattr(Variable, f"__{name}__", method)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    _define(_name, getattr(operator, _name), "arithmetic")
    _define(f"r{_name}", getattr(operator, _name), "reflected")
for _function in (operator.neg, abs, round, math.floor, math.ceil):
    _define(_function.__name__, _function, "arithmetic")
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _define(_name, getattr(operator, _name), "test")
_define("bool", bool, "test")
for _conversion in (float, int, operator.index, hash, format, repr):
    _define(_conversion.__name__, _conversion, "conversion")
_define("array", np.asarray, "conversion")
