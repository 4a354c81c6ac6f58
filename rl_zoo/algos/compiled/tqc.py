"""TQC (Kuznetsov et al. 2020) on the compiled engine."""

import numpy as np

from rl_zoo.algos.compiled.networks.batches import Batch
from rl_zoo.algos.compiled.networks.critics import Critics
from rl_zoo.algos.compiled.sac import CompiledWithTargets
from rl_zoo.algos.delayed_tqc import DelayedTQC
from rl_zoo.engine.value_losses import quantile_loss


class CompiledTQC(CompiledWithTargets, DelayedTQC):
    kernels = (*CompiledWithTargets.kernels, quantile_loss)

    def _next_values(self, values: np.ndarray) -> np.ndarray:
        # Dropping the highest of the pooled quantiles is what curbs overestimation.
        pooled = np.sort(np.concatenate(values, axis=1), axis=1)
        return pooled[:, : pooled.shape[1] - self.top_quantiles_to_drop_per_net * len(values)]

    def _fit_critics(self, critics: Critics, features: np.ndarray, batch: Batch, targets: np.ndarray) -> float:
        scale = 1 / (targets.size * self.critic.quantiles_total)
        scales, targets = np.full(len(targets), scale, np.float32), np.ascontiguousarray(targets)

        def loss(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            losses, gradient = np.empty_like(scales), quantiles.copy()
            quantile_loss(gradient, targets, scales, losses)
            return losses, gradient

        return scale * float(critics.fit(features, batch.actions, loss).sum())

    def _shares_in_value(self, values: np.ndarray) -> np.ndarray:
        return np.full_like(values, 1 / self.critic.quantiles_total)
