"""Where RL Baselines3 Zoo is not installed, its modules' names lead to ours."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OURS = {
    "rl_zoo3": "rl_zoo.compat",
    "rl_zoo3.utils": "rl_zoo.compat",
    "rl_zoo3.wrappers": "rl_zoo.wrappers",
    "rl_zoo3.callbacks": "rl_zoo.callbacks",
}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _OURS or path:
            return None
        return ModuleSpec(name, _Finder, is_package="." not in name)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        ours = importlib.import_module(_OURS[module.__name__])
        vars(module).update({name: getattr(ours, name) for name in ours.__all__}, __all__=ours.__all__)


def alias_peer_modules() -> None:
    # Last in line, so that the real package goes first.
    if _Finder not in sys.meta_path:
        sys.meta_path.append(_Finder)
