"""Extensions: changes to the losses of whichever algorithm runs, with networks and columns of data of their own."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from rl_zoo.compiler import descent

# A NamedTuple of tensors, whose fields depend on the algorithm and on the columns.
Batch = Any


class Extension(nn.Module):
    """Its methods are compiled with the algorithm's update, so they follow the rules for a loss.

    Resume points hold its parameters, its buffers and its optimiser. A model's zip does not.

    :cvar columns: the name and the shape of each number or array to keep from a step's info. A batch has it as a
        float32 field of that name, which is 0 for a step whose info lacked it.
    """

    columns: Mapping[str, tuple[int, ...]] = {}
    # False if its add-on fills the columns by itself.
    reads_infos = True
    # Both are set when it is attached. The optimiser has the parameters that then require gradients, if there are any.
    model: Any
    optimizer: Optimizer

    def loss(self, name: str, batch: Batch, inner: Callable[[Batch], Tensor]) -> Tensor:
        """What the algorithm descends in place of `inner(batch)`. `name` is `loss`, `actor_loss` or `critic_loss`."""
        return inner(batch)

    def update(self, batch: Batch) -> None:
        """Train its own networks, with `descend`. It is called at each gradient step, before the algorithm's losses."""

    def descend(self, loss: Tensor) -> None:
        """One step of its own optimiser, which is of the policy's kind and follows the run's learning rate."""
        descent.backward(loss, [self.optimizer])
        descent.step([self.optimizer])
