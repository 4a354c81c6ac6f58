"""A gradient step, on torch or in a recording."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim import optimizer as torch_optimizer

from rl_zoo.compiler.errors import Unsupported
from rl_zoo.compiler.lowering import output_node
from rl_zoo.compiler.reads import Reads
from rl_zoo.compiler.recorder import Recorder, current_recorder
from rl_zoo.core.libraries import is_library, is_stock
from rl_zoo.engine import optimizers as kernels
from rl_zoo.engine.programs.program import Program, call, python_call, repeat
from rl_zoo.engine.programs.threads import shares, side_by_side

KERNELS = (kernels.clipping_scale, kernels.count_step, kernels.step)
_KINDS = {"Adam": kernels.ADAM, "AdamW": kernels.ADAMW, "RMSprop": kernels.RMSPROP, "RMSpropTFLike": kernels.RMSPROP_TF}
_OTHER_METHODS = ("amsgrad", "momentum", "centered", "maximize")
_HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")
_GLOBAL_HOOKS = (torch_optimizer._global_optimizer_pre_hooks, torch_optimizer._global_optimizer_post_hooks)


def parameters_of(optimizers: Iterable[Optimizer]) -> list[Tensor]:
    return [part for optimizer in optimizers for group in optimizer.param_groups for part in group["params"]]


def _has_kernel(optimizer: Optimizer) -> bool:
    is_known = type(optimizer).__name__ in _KINDS and is_library(type(optimizer).__module__)
    has_hooks = any([*_GLOBAL_HOOKS, *(getattr(optimizer, name) for name in _HOOKS)])
    has_options = any(group.get(name) for group in optimizer.param_groups for name in _OTHER_METHODS)
    is_plain = all(part.dtype == torch.float32 and part.is_contiguous() for part in parameters_of([optimizer]))
    return is_known and is_plain and is_stock(optimizer, "step", "zero_grad") and not (has_hooks or has_options)


def watch_optimizer(reads: Reads, optimizer: Optimizer) -> None:
    """All but the settings, which are read before each step."""
    reads.watch(optimizer, "step", *_HOOKS, *["state"] * _has_kernel(optimizer))
    reads.watch(_GLOBAL_HOOKS)
    reads.watch_items(vars(optimizer), ["param_groups"], optimizer)
    reads.watch_items(optimizer.param_groups, range(len(optimizer.param_groups)))
    for group in optimizer.param_groups:
        reads.watch_items(group, group.keys() & {"params", "decoupled_weight_decay", *_OTHER_METHODS})
        reads.watch(group["params"])


class _Group:
    """One of an optimiser's parameter groups, as the kernel sees it."""

    def __init__(self, optimizer: Optimizer, group: dict[str, Any], gradients: dict[Tensor, np.ndarray]) -> None:
        self.optimizer, self.group, self.settings = optimizer, group, np.zeros(5)
        kind = _KINDS[type(optimizer).__name__]
        self.kind = kernels.ADAMW if group.get("decoupled_weight_decay") else kind
        self.parameters = [part for part in group["params"] if part in gradients]
        self.table = np.zeros((len(self.parameters), 7), np.int64)
        for row, part in zip(self.table, self.parameters, strict=True):
            row[: kernels.MEAN] = 0, part.numel(), gradients[part].ctypes.data, part.data_ptr()
        self.splits = shares(1024, 4 * int(self.table[:, kernels.STOP].sum()))
        self.tables = np.zeros((len(self.splits), *self.table.shape), np.int64)

    def program(self, scale: np.ndarray) -> Program:
        jobs = [call(kernels.step, self.kind, table, self.settings, scale) for table in self.tables]
        return Program(call(kernels.count_step, self.table), side_by_side(jobs))

    def attach(self) -> None:
        """Give the optimiser the state that its own first step would, and find that state in memory."""
        is_adam, self.kept_alive = self.kind <= kernels.ADAMW, []
        for row, parameter in zip(self.table, self.parameters, strict=True):
            state = self.optimizer.state[parameter]
            state["step"] = torch.as_tensor(state.get("step", 0), dtype=torch.float32)
            for name in ("exp_avg", "exp_avg_sq") if is_adam else ("square_avg",):
                start = state[name] if name in state else torch.full_like(parameter, self.kind == kernels.RMSPROP_TF)
                state[name] = start.to(torch.float32).contiguous()
            mean = state["exp_avg"] if is_adam else torch.zeros_like(parameter)
            moments = (mean, state["exp_avg_sq" if is_adam else "square_avg"])
            if any(part.shape != parameter.shape for part in moments):
                raise RuntimeError("An optimiser's state does not have the shape of its parameter.")
            row[kernels.MEAN :] = [part.data_ptr() for part in (*moments, state["step"])]
            self.kept_alive += [*moments, state["step"]]
        for table, part in zip(self.tables, self.splits, strict=True):
            table[:] = self.table
            table[:, : kernels.GRADIENT] = np.outer(self.table[:, kernels.STOP], (part.start, part.stop)) // 1024

    def read_settings(self) -> None:
        group = self.group
        decays = group["betas"] if self.kind <= kernels.ADAMW else (0, group["alpha"])
        self.settings[:] = (group["lr"], *decays, group["eps"], group["weight_decay"])


class Step:
    """A recorded step of some optimisers. Those that have no kernel take their own step, between two kernels."""

    def __init__(
        self, recorder: Recorder, optimizers: Sequence[Optimizer], max_norm: Tensor | None, only_if: Tensor | None
    ) -> None:
        graph, read = recorder.graph, recorder.tensors.read
        self.optimizers, self.groups = optimizers, list[_Group]()
        self.expected = {part: part.grad.clone() for part in parameters_of(optimizers) if part.grad is not None}
        self.nodes = [output_node(read(part.grad)) for part in self.expected]  # type: ignore[arg-type]
        # The program is checked with its steps left out.
        self.is_enabled = np.zeros(1, np.int64)
        self.by_torch = [optimizer for optimizer in optimizers if not _has_kernel(optimizer)]
        self.clips = max_norm is not None
        limit = graph.constant(0, "float64") if max_norm is None else read(max_norm)
        is_due = graph.constant(1, "int64") if only_if is None else read(only_if).cast("int64")
        weights = [read(part).node for part in self.expected]
        inputs = [limit, is_due, *(node.whole() for node in self.nodes)]
        graph.call(("step", len(recorder.steps)), self._bind, inputs, [], has_effects=True)
        time = len(graph.nodes) - 1
        for node in weights:
            graph.overwrite(node, time=time)

    def _bind(self, max_norm: np.ndarray, only_if: np.ndarray, *memories: np.ndarray) -> Program:
        gradients, scale = dict(zip(self.expected, memories, strict=True)), np.ones(1)
        self.gradients = {part: torch.from_numpy(memory).view(part.shape) for part, memory in gradients.items()}
        compiled = [optimizer for optimizer in self.optimizers if optimizer not in self.by_torch]
        self.groups = [_Group(part, group, gradients) for part in compiled for group in part.param_groups]
        sizes = np.array([(0, part.size, part.ctypes.data) for part in memories], np.int64).reshape(-1, 3)

        def step_on_torch() -> None:
            for part in parameters_of(self.by_torch):
                part.grad = self.gradients[part].mul_(scale[0]) if part in self.gradients else None
            for optimizer in self.by_torch:
                optimizer.step()

        clipping = call(kernels.clipping_scale, sizes, max_norm, scale) if self.clips else None
        steps = [*(group.program(scale) for group in self.groups), *[python_call(step_on_torch)] * bool(self.by_torch)]
        return repeat(self.is_enabled, repeat(only_if, clipping, *steps))

    def attach(self) -> None:
        self.is_enabled[0] = 1
        for group in self.groups:
            group.attach()

    def prepare(self) -> None:
        for group in self.groups:
            group.read_settings()
        for parameter, gradient in self.gradients.items():
            if parameter.grad is not gradient:
                parameter.grad = gradient


def backward(loss: Tensor, optimizers: Sequence[Optimizer]) -> None:
    """Set the gradients of the optimisers' parameters."""
    if (recorder := current_recorder()) is None:
        for optimizer in optimizers:
            optimizer.zero_grad()
        return loss.backward()
    with recorder.unseen():
        for optimizer in optimizers:
            watch_optimizer(recorder.reads, optimizer)
        for parameter in parameters_of(optimizers):
            recorder.cleanup.callback(setattr, parameter, "grad", parameter.grad)
            parameter.grad = None
        trained = [part for part in parameters_of(optimizers) if part.requires_grad]
    return loss.backward(inputs=trained)


def step(
    optimizers: Sequence[Optimizer], clipped: Iterable[Tensor] = (), max_norm: Any = None, only_if: Tensor | None = None
) -> None:
    """:param clipped: parameters whose gradients, with the optimisers' own, get a joint norm of at most `max_norm`"""
    own = dict.fromkeys(parameters_of(optimizers))
    if (recorder := current_recorder()) is None:
        if only_if is None or only_if:
            if max_norm is not None:
                torch.nn.utils.clip_grad_norm_(list(dict.fromkeys(clipped) | own), max_norm)
            for optimizer in optimizers:
                optimizer.step()
        return
    # In torch, nothing would clear such a gradient, and it would count in the norm.
    if max_norm is not None and any(part.requires_grad and part not in own for part in clipped):
        raise Unsupported("the network has a parameter that its optimiser lacks")
    limit = None if max_norm is None else recorder.number(max_norm, torch.float64)
    with recorder.unseen():
        recorder.steps.append(Step(recorder, optimizers, limit, only_if))
