"""TQC (Kuznetsov et al. 2020) on the compiled engine."""

from typing import Any

import numpy as np

from rl_zoo.algos.compiled.networks.critics import Critics
from rl_zoo.algos.compiled.networks.update import Update
from rl_zoo.algos.compiled.sac import CompiledWithTargets
from rl_zoo.algos.delayed_tqc import DelayedTQC
from rl_zoo.engine.jit import aligned_zeros
from rl_zoo.engine.programs.copying import copy
from rl_zoo.engine.programs.program import Program, call
from rl_zoo.engine.value_losses import keep_lowest, quantile_loss


class CompiledTQC(CompiledWithTargets, DelayedTQC):
    kernels = (*CompiledWithTargets.kernels, quantile_loss, keep_lowest)
    _maximises_lowest = False

    def _update_settings(self) -> tuple[Any, ...]:
        return *super()._update_settings(), self.top_quantiles_to_drop_per_net

    def _next_values(self, values: np.ndarray) -> tuple[Program, np.ndarray]:
        # Dropping the highest of the pooled quantiles is what curbs overestimation.
        n_critics, n, n_quantiles = values.shape
        pooled = aligned_zeros(n, n_critics * n_quantiles)
        kept = aligned_zeros(n, n_critics * (n_quantiles - self.top_quantiles_to_drop_per_net))
        return Program(*map(copy, values, np.hsplit(pooled, n_critics)), call(keep_lowest, pooled, kept)), kept

    def _fit_critics(self, critics: Critics, update: Update, targets: np.ndarray) -> Program:
        return critics.fit(update, targets, quantile_loss, 1 / self.critic.quantiles_total)
