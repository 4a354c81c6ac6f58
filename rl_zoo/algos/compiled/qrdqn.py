"""QR-DQN (Dabney et al. 2018) on the compiled engine."""

import numpy as np

from rl_zoo.algos.compiled.dqn import CompiledQLearner, QNetworks, best_actions
from rl_zoo.algos.compiled.networks.batches import Batch
from rl_zoo.algos.dqn.qrdqn import ExtendedQRDQN
from rl_zoo.engine.optimizers import polyak_update
from rl_zoo.engine.value_losses import quantile_loss


class CompiledQRDQN(CompiledQLearner, ExtendedQRDQN):
    kernels = (quantile_loss, polyak_update)

    def _set_gradients(self, networks: QNetworks, batch: Batch, weights: np.ndarray) -> tuple[float, np.ndarray]:
        n, n_quantiles = len(weights), self.n_quantiles
        rows, actions = np.arange(n), batch.actions[:, 0].astype(np.int64)
        next_quantiles = networks.target(batch.next_observations).reshape(n, n_quantiles, -1)
        best = best_actions(next_quantiles.mean(axis=1), batch.next_masks)
        targets = np.ascontiguousarray(batch.rewards + batch.discounts * next_quantiles[rows, :, best])

        outputs = networks.online(batch.observations)
        per_action = outputs.reshape(n, n_quantiles, -1)
        quantiles, losses = np.ascontiguousarray(per_action[rows, :, actions]), np.empty_like(weights)
        quantile_loss(quantiles, targets, weights / (n * n_quantiles), losses)
        gradient = np.zeros_like(per_action)
        gradient[rows, :, actions] = quantiles
        networks.online.backward(gradient.reshape(n, -1))
        losses /= n_quantiles
        return float((weights * losses).mean()), losses
