"""Telling why a CompiledEnv's methods can't be compiled, and how to fix them."""

import dis
import itertools
import linecache
import os
import random
import re
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from rl_zoo.core.errors import ZooError

_READ_ONLY = "A compiled method can't change the env's attributes. Keep all that changes in `state`."
_GLOBAL_GENERATOR = (
    "It uses a global random generator, which compiled code can't seed or resume. "
    "Draw from the argument `rng`, as in rng.normal()."
)
_INSTEAD = {"state": "Use the argument `state`.", "np_random": "Use the argument `rng`."}


def _refusal(name: str, reason: str, places: list[tuple[str, int]]) -> ZooError:
    shown = (f"\n  {file}, line {line}: {linecache.getline(file, line).strip()}" for file, line in places[:1])
    return ZooError(f"{name} can't be compiled. {reason}{''.join(shown)}")


def _is_global_generator(value: Any, attribute: str) -> bool:
    is_draw = isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
    return is_draw or value is random or value is np.random or (value is np and attribute == "random")


def check_instructions(functions: list[Any]) -> None:
    """numba would take a global generator without a word, and has no message for setting an attribute."""
    for function in functions:
        for this, following in itertools.pairwise(dis.get_instructions(function)):
            value = function.__globals__.get(this.argval) if this.opname == "LOAD_GLOBAL" else None
            if this.opname == "STORE_ATTR" or _is_global_generator(value, following.argval):
                place = (function.__code__.co_filename, getattr(this.positions, "lineno", 0))
                raise _refusal(function.__qualname__, _READ_ONLY if value is None else _GLOBAL_GENERATOR, [place])
            # One that the user has given to numba already.
            if getattr(value, "py_func", function) is not function:
                check_instructions([value.py_func])  # type: ignore[union-attr]


def _reason(text: str, env: Any) -> str:
    if found := re.search(r"Unknown attribute '(\w+)' of type (\w+)\(", text):
        name, value = found[1], getattr(env, found[1], None)
        what = f"is a {type(value).__name__}" if hasattr(env, name) else "is not set"
        advice = "A compiled method can read numbers and numpy arrays, and call functions."
        if found[2] == type(env).__name__:
            return _INSTEAD.get(name, f"self.{name} {what}. {advice}")
    if "setitem(readonly" in text:
        return _READ_ONLY
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    calls = [line.lstrip("> ") for line in lines if line.startswith(">>>")]
    return f"numba says: {f'there is no {calls[-1]}' if calls else lines[0].rstrip(':.')}"[:200] + "."


def check_method(kind: Any, name: str, method: Any, arguments: tuple[Any, ...], env: Any, functions: list[Any]) -> None:
    """Compile it, and check what it returns.

    :param functions: all that are the env's own
    """
    name = f"{kind.__name__}.{name}"
    try:
        method.compile(arguments)
    except (NumbaError, UnsupportedBytecodeError) as error:
        text = re.sub(r"\x1b\[\d*m", "", str(error))
        files = {os.path.abspath(function.__code__.co_filename) for function in functions}
        places = [(file, int(line)) for file, line in re.findall(r'File "(.+?)", line (\d+)', text)]
        raise _refusal(name, _reason(text, env), [at for at in places if os.path.abspath(at[0]) in files]) from None
    result = method.overloads[arguments].signature.return_type
    parts = getattr(result, "types", ())
    if not name.endswith(".transition"):
        if result != types.none:
            target = "observation" if name.endswith(".observe") else "state"
            raise ZooError(f"{name} returns a value. It must write into `{target}` instead.")
    elif len(parts) != 3 + len(kind.info_keys) or not all(isinstance(x, types.Number | types.Boolean) for x in parts):
        wanted = ", ".join(["reward", "terminated", "truncated", *kind.info_keys])
        advice = " Name any further values in the class's `info_keys`." * (len(parts) > 3 + len(kind.info_keys))
        raise ZooError(f"{name} must always return these values: {wanted}. It returns {result}.{advice}")
