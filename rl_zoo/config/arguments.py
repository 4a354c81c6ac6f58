"""A config's keyword arguments, checked against the env, wrapper or callback that gets them."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rl_zoo.config.imports import build_objects
from rl_zoo.config.values import boolean, parse_number
from rl_zoo.core.errors import BadValue, did_you_mean


def _parameters(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter] | None:
    try:
        return inspect.signature(target).parameters
    except (TypeError, ValueError):
        return None


def check_arguments(target: Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Refuse keyword arguments that `target` does not take, with a suggestion."""
    parameters = _parameters(target)
    if parameters is not None and not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        known = [name for name in parameters if name not in ("env", "venv")]
        for key in arguments.keys() - parameters.keys():
            advice = did_you_mean(key, known) or f" It takes: {', '.join(known) or 'none'}."
            raise BadValue(f"{getattr(target, '__name__', target)} has no argument '{key}'.{advice}")


def arguments_for(target: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with imports built. Text and lists are read as the numbers, switches or arrays that are due."""
    built, parameters = build_objects(arguments), _parameters(target) or {}
    for key in [key for key, value in built.items() if isinstance(value, str) and key in parameters]:
        annotation, default = parameters[key].annotation, parameters[key].default
        kind = type(default) if annotation is inspect.Parameter.empty else annotation
        with contextlib.suppress(BadValue, ValueError):
            if kind in (bool, "bool"):
                built[key] = boolean(built[key])
            elif kind in (int, float, "int", "float"):
                built[key] = parse_number(built[key])
    for key in [key for key, value in built.items() if isinstance(value, list) and key in parameters]:
        if parameters[key].annotation in (np.ndarray, "np.ndarray"):
            built[key] = np.array(built[key])
    return dict(built)
