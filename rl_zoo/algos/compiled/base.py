"""What every compiled algorithm has in common."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.algos.compiled.watch import Snapshot, Watch


class Compiled(BaseAlgorithm):
    """Goes before an SB3 class. Whenever the kernels can't serve the model as it is now, SB3's own method runs.

    Which of the two runs depends on the model's state, and not on its past, so a resumed run chooses alike.

    `_compiled` is the kernels' view of the model. It holds no state, and has `capacity`, `is_bound_to(model)` and
    `trained`, the parameters of each optimiser.
    """

    _compiled: Any = None
    _watch: Watch | None = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_compiled", "_watch"]

    @property
    def watch(self) -> Watch:
        """Made on first use, which must come before a user's code can change the policy."""
        self._watch = self._watch or Watch(self)
        return self._watch

    def _setup_model(self) -> None:
        super()._setup_model()  # type: ignore[safe-super]
        self._watch = Watch(self)

    def _setup_learn(self, total_timesteps: int, callback: Any = None, *args: Any, **kwargs: Any) -> Any:
        result = super()._setup_learn(total_timesteps, callback, *args, **kwargs)
        self.watch.idle_until = 0
        self._bind()
        has_user_code = getattr(callback, "reads_tensors", callback is not None)
        self.watch.idle_until = 0 if has_user_code else self._total_timesteps
        # A snapshot does not cover classes, so look at everything again once the callbacks have started.
        self.watch.is_due = has_user_code
        return result

    def why_not_compiled(self) -> str | None:
        return self.watch.why_not(self) or self._why_not_covered()

    def _why_not_covered(self) -> str | None:
        """Why the kernels lack this policy, optimiser or buffer."""
        raise NotImplementedError

    def _make_compiled(self, rows: int) -> Any:
        """A view that takes batches of at least `rows`, and those that training needs."""
        raise NotImplementedError

    def compile(self) -> None:
        """Compile or load the kernels now, changing no weight, so that a failure shows before the run starts."""
        raise NotImplementedError

    def _is_watched(self) -> bool:
        return self.num_timesteps >= self.watch.idle_until

    def _is_as_bound(self, rows: int) -> bool:
        watch, compiled = self.watch, self._compiled
        if compiled is not None and compiled.capacity < rows:
            return False
        if compiled is not None and not self._is_watched():
            return bool(compiled.is_bound_to(self))
        if watch.is_due:
            watch.is_due = False
            if self.why_not_compiled() or compiled is None:
                return False
        return watch.snapshot is not None and watch.snapshot.is_current()

    def _bind(self, rows: int = 1) -> Any:
        """The kernels' view of the model as it is now, or None if torch must do the work."""
        if not self._is_as_bound(rows):
            reason = self.why_not_compiled()
            self._compiled = None if reason else self._make_compiled(max(rows, self.n_envs))
            self.watch.snapshot = Snapshot(self)
            if reason:
                self.watch.report(self.num_timesteps, reason)
        return self._compiled

    def _bind_to_train(self, rows: int) -> Any:
        compiled = self._bind(rows)
        for part in compiled.trained if compiled else ():
            part.share_with_torch(self._is_watched())
        return compiled
