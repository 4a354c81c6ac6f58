"""Extensions: changes to the losses of whichever algorithm runs, with networks and columns of data of their own."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from rl_zoo.algos.columns import add_columns
from rl_zoo.algos.learner import Learner
from rl_zoo.compiler import descent
from rl_zoo.core.process.startup import torch_compiler_skipped

# A NamedTuple of tensors, whose fields depend on the algorithm and on the columns.
Batch = Any


class Extension(nn.Module):
    """Its methods are compiled with the algorithm's update, so they follow the rules for a loss.

    Resume points hold its parameters, its buffers and its optimiser. A model's zip does not.
    """

    # The name and the shape of each number or array to keep from a step's info. A batch has it as a float32 field of
    # that name, which is 0 for a step whose info lacked it.
    columns: Mapping[str, tuple[int, ...]] = {}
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


class Extensible(Learner):
    extensions: Any = ()
    # Whether `train` has applied them, which a subclass's own might not.
    _has_run_extensions = False

    @torch_compiler_skipped()
    def attach(self, extension: Extension) -> None:
        """A later extension's losses wrap those of an earlier one."""
        extension.model, policy = self, self.policy
        self.extensions = nn.ModuleList([*self.extensions, extension.to(self.device)])
        if trained := [part for part in extension.parameters() if part.requires_grad]:
            extension.optimizer = policy.optimizer_class(trained, lr=self.lr_schedule(1), **policy.optimizer_kwargs)
            # Resume points hold the optimisers that are attributes of the model.
            setattr(self, f"_extension{len(self.extensions)}_optimizer", extension.optimizer)
        add_columns(self._buffer(), extension.columns)
        self._engine.takes_chunks = False

    def _buffer(self) -> Any:
        return getattr(self, "replay_buffer" if self._is_off_policy else "rollout_buffer")

    def _extension_optimizers(self) -> dict[str, Optimizer]:
        return {name: part for name, part in vars(self).items() if name.startswith("_extension")}

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "extensions", "_has_run_extensions", *self._extension_optimizers()]

    def _update_learning_rate(self, optimizers: Any) -> None:
        own = self._extension_optimizers().values() if self.extensions else ()
        super()._update_learning_rate([*(optimizers if isinstance(optimizers, list) else [optimizers]), *own])

    def _loss_named(self, name: str, batch: Batch) -> Tensor:
        loss = partial(super()._loss_named, name)
        for extension in self.extensions:
            # Each algorithm has just one other loss, with which its gradient step starts.
            if name != "actor_loss":
                extension.update(batch)
            loss = partial(extension.loss, name, inner=loss)
        return loss(batch)
