"""What every compiled algorithm has in common."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.torch_layers import NatureCNN

from rl_zoo.algos.compiled.networks import cnn
from rl_zoo.algos.compiled.tracing.builder import Unreadable
from rl_zoo.algos.compiled.watch import Snapshot, Watch
from rl_zoo.core.console import note
from rl_zoo.engine import observations, optimizers
from rl_zoo.engine.actions import to_bounds
from rl_zoo.engine.compiled_envs import run_until, step_envs
from rl_zoo.engine.jit import Kernel
from rl_zoo.engine.nn.layers.linear import LINEAR
from rl_zoo.engine.nn.network import LAYER_KERNELS
from rl_zoo.engine.programs.copying import copy_rows
from rl_zoo.engine.programs.program import CONTROL_KERNELS
from rl_zoo.engine.warm_up import warm_up

SHARED_KERNELS = (
    *CONTROL_KERNELS, copy_rows, to_bounds, step_envs, run_until, observations.check_finite, observations.normalize,
    observations.update_moments, observations.discount_returns, observations.replace_rows,
)  # fmt: skip


class Compiled(BaseAlgorithm):
    """Goes before an SB3 class. Whenever the kernels can't serve the model as it is now, SB3's own method runs.

    Which of the two runs depends on the model's state, and not on its past, so a resumed run chooses alike.

    `_compiled` is the kernels' view of the model. It is a BoundNetworks, and holds no state.
    """

    # Those that its learner calls, beside the layers'.
    kernels: tuple[Kernel[..., Any], ...] = ()
    # Its row in COLLECTORS, if programs can collect for it.
    _collector_name: str | None = None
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

    def compile(self, say: Callable[[str], None] = note) -> str | None:
        """Compile or load the kernels, and check the traced networks against torch's. No weight changes.

        Returns why the engine can't be used after all, if it can't.
        """
        has_cnn = any(type(module) is NatureCNN for module in self.policy.modules())
        needed = [
            *self.kernels,
            *(cnn.KERNELS if has_cnn else ()),
            *SHARED_KERNELS,
            optimizers.step,
            *LINEAR.kernels(),
        ]
        threaded = [optimizers.apply_gradients] if has_cnn else []
        warm_up([*needed, *threaded], LAYER_KERNELS, say)
        try:
            compiled = self._compiled = self._make_compiled(self.n_envs)
        except Unreadable as reason:
            return str(reason)
        self.watch.snapshot = Snapshot(self)
        if not all(network.agrees_with_torch() for network in compiled.networks):
            return "the traced network gives other results than torch on a trial batch"
        if names := compiled.left_to_torch():
            say(f"Engine: compiled, but torch runs {', '.join(names)}.")
        return None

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
        is_current = watch.snapshot is not None and watch.snapshot.is_current()
        return is_current and (compiled is None or compiled.has_same_settings())

    def _bind(self, rows: int = 1) -> Any:
        """The kernels' view of the model as it is now, or None if torch must do the work."""
        if not self._is_as_bound(rows):
            reason, self._compiled = self.why_not_compiled(), None
            try:
                self._compiled = None if reason else self._make_compiled(max(rows, self.n_envs))
            except Unreadable as error:
                reason = str(error)
            self.watch.snapshot = Snapshot(self)
            if reason:
                self.watch.report(self.num_timesteps, reason)
        return self._compiled

    def _bind_to_train(self, rows: int) -> Any:
        compiled = self._bind(rows)
        if compiled is None:
            return None
        is_first = not compiled.trained[0].is_shared
        for part in compiled.trained:
            part.share_with_torch(self._is_watched())
        if is_first:
            # The optimisers' new state is no change of the user's.
            self.watch.snapshot = Snapshot(self)
        return compiled
