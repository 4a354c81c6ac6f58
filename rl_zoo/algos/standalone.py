"""What a compiled algorithm needs in a plain SB3 script, where no harness has checked or compiled it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algos.compiled.base import Compiled
from rl_zoo.algos.compiled.collection.choice import Collection
from rl_zoo.algos.compiled.watch import shadowed_methods
from rl_zoo.algos.leeway import Leeway
from rl_zoo.algos.managed import Managed
from rl_zoo.core.errors import describe
from rl_zoo.core.machine import gains_from_threads
from rl_zoo.core.process.startup import torch_compiler_skipped


class _NoCallback(BaseCallback):
    reads_tensors = False

    def _on_step(self) -> bool:
        return True

    def leeway(self) -> Leeway:
        return Leeway()


def _documented_as(original: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
    """With the signature and the docstring of `original`."""
    return wraps(original)(lambda *args, **kwargs: method(*args, **kwargs))


class Standalone(Managed, Compiled):
    """Goes before a compiled algorithm. The kernels start with the first `learn`, so playing alone compiles nothing."""

    _has_learnt = False
    _why_never_compiled: str | None = None

    def __init_subclass__(cls) -> None:
        for name in ("learn", "predict") if Standalone in cls.__bases__ else ():
            setattr(cls, name, _documented_as(getattr(cls.__bases__[-1], name), getattr(Standalone, name)))

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_has_learnt", "_why_never_compiled"]

    @torch_compiler_skipped()
    def _setup_model(self) -> None:
        super()._setup_model()

    @torch_compiler_skipped()
    def get_parameters(self) -> dict[str, dict[Any, Any]]:
        return super().get_parameters()

    def why_not_compiled(self) -> str | None:
        if self.device.type != "cpu":
            return f"the device is {self.device.type} (the kernels need device='cpu')"
        return self._why_never_compiled or super().why_not_compiled()

    def _bind(self, rows: int = 1) -> Any:
        return super()._bind(rows) if self._has_learnt else None

    def _make_compiled(self, rows: int) -> Any:
        """The script's thread count is torch's default, which only a large network gains from."""
        threads = torch.get_num_threads()
        torch.set_num_threads(threads if gains_from_threads(self.policy) else 1)
        try:
            return super()._make_compiled(rows)
        finally:
            torch.set_num_threads(threads)

    def _is_as_shipped(self) -> bool:
        """Whether none of its methods is the user's."""
        return Standalone in type(self).__bases__ and not shadowed_methods(self)

    def _init_callback(self, callback: Any, progress_bar: bool = False) -> BaseCallback:
        if callback is None and not progress_bar and self._is_as_shipped():
            callback, self.control.collector = _NoCallback(), Collection(self, may_compile=False).collector
        return super()._init_callback(callback, progress_bar)

    def _check_once(self) -> None:
        if not self._has_learnt and self.why_not_compiled() is None:
            try:
                self._why_never_compiled = self.compile()
            except Exception as error:  # numba, LLVM and the cache each fail in their own ways.
                self._why_never_compiled = f"compiling failed ({describe(error)[:160]})"
        self._has_learnt, self._compiled, self.watch.snapshot = True, None, None

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._check_once()
        result = super()._setup_learn(*args, **kwargs)
        if not isinstance(result[1], _NoCallback):
            self.watch.idle_until = 0
        return result

    def learn(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().learn(*args, **kwargs)  # type: ignore[safe-super]
        finally:
            # The script may now change anything.
            self.watch.idle_until = 0
            vars(self).pop("control", None)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        # Within `learn` and with no callback, only the env can be calling. It must see the model as SB3's loop has it.
        if self.control.is_collecting:
            self.control.collector, self.watch.idle_until = None, 0
        return super().predict(*args, **kwargs)
