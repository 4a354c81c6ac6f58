"""A learner whose losses an add-on's `Extension` can change."""

from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from rl_zoo.algos.learner import Learner
from rl_zoo.core.process.startup import torch_compiler_skipped
from rl_zoo.replay.columns import add_columns


class Extensible(Learner):
    extensions: Any = ()
    # Whether `train` has applied them, which a subclass's own might not.
    _has_run_extensions = False

    @torch_compiler_skipped()
    def attach(self, extension: Any) -> None:
        """A later extension's losses wrap those of an earlier one."""
        extension.model, policy = self, self.policy
        self.extensions = nn.ModuleList([*self.extensions, extension.to(self.device)])
        if trained := [part for part in extension.parameters() if part.requires_grad]:
            extension.optimizer = policy.optimizer_class(trained, lr=self.lr_schedule(1), **policy.optimizer_kwargs)
            # Resume points hold the optimisers that are attributes of the model.
            setattr(self, f"_extension{len(self.extensions)}_optimizer", extension.optimizer)
        add_columns(self._buffer(), extension.columns)

    def _buffer(self) -> Any:
        return getattr(self, "replay_buffer" if self._is_off_policy else "rollout_buffer")

    def _extension_optimizers(self) -> dict[str, Optimizer]:
        return {name: part for name, part in vars(self).items() if name.startswith("_extension")}

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "extensions", "_has_run_extensions", *self._extension_optimizers()]

    def _update_learning_rate(self, optimizers: Any) -> None:
        own = self._extension_optimizers().values() if self.extensions else ()
        super()._update_learning_rate([*(optimizers if isinstance(optimizers, list) else [optimizers]), *own])

    def _loss_named(self, name: str, batch: Any) -> Tensor:
        loss = partial(super()._loss_named, name)
        for extension in self.extensions:
            # Each algorithm has just one other loss, with which its gradient step starts.
            if name != "actor_loss":
                extension.update(batch)
            loss = partial(extension.loss, name, inner=loss)
        return loss(batch)
