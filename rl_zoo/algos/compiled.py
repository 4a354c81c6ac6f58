"""What every compiled algorithm has in common."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm


class Compiled(BaseAlgorithm):
    """Goes before an SB3 class. Whenever the kernels can't serve the model as it is now, SB3's own method runs.

    `_compiled` is the kernels' view of the model. It holds no state, and has `capacity` and `is_bound_to(model)`.
    """

    _compiled: Any = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_compiled"]

    def why_not_compiled(self) -> str | None:
        raise NotImplementedError

    def _make_compiled(self, rows: int) -> Any:
        """A view that takes batches of at least `rows`, and those that training needs."""
        raise NotImplementedError

    def compile(self) -> None:
        """Compile or load the kernels now, changing no weight, so that a failure shows before the run starts."""
        raise NotImplementedError

    def _bind(self, rows: int = 1) -> Any:
        compiled = self._compiled
        if compiled is None or compiled.capacity < rows or not compiled.is_bound_to(self):
            self._compiled = None if self.why_not_compiled() else self._make_compiled(max(rows, self.n_envs))
        return self._compiled
