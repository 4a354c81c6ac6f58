"""TQC with a delayed actor, on torch."""

from sb3_contrib import TQC
from sb3_contrib.common.utils import quantile_huber_loss
from torch import Tensor

from rl_zoo.algos.delayed import Delayed


class DelayedTQC(Delayed, TQC):
    def _next_estimates(self, outputs: Tensor) -> Tensor:
        pooled = outputs.flatten(1).sort(dim=1).values
        return pooled[:, : pooled.shape[1] - self.top_quantiles_to_drop_per_net * self.critic.n_critics]

    def _critic_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return quantile_huber_loss(outputs, targets[:, None], sum_over_quantiles=False)

    def _value_to_maximise(self, outputs: Tensor) -> Tensor:
        return outputs.mean(dim=(1, 2))[:, None]
