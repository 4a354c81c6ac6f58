"""QR-DQN (Dabney et al. 2018) on the compiled engine."""

from rl_zoo.algos.compiled.dqn import CompiledQLearner
from rl_zoo.algos.dqn.qrdqn import ExtendedQRDQN
from rl_zoo.engine.jit import Kernel
from rl_zoo.engine.value_losses import quantile_loss


class CompiledQRDQN(CompiledQLearner, ExtendedQRDQN):
    kernels = (*CompiledQLearner.kernels, quantile_loss)

    def _loss_kernel(self) -> Kernel[..., None]:
        return quantile_loss
