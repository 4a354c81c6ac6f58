"""Parts of SB3 that a recording could not follow, in forms that it can. They stand in only while one is made."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.torch_layers import BatchRenorm
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor, nn
from torch.nn import functional

from rl_zoo.compiler.errors import Unsupported
from rl_zoo.compiler.recorder import current_recorder
from rl_zoo.compiler.variables import Variable
from rl_zoo.core.libraries import is_stock
from rl_zoo.engine import lstm as kernels
from rl_zoo.engine.linalg.matmul import preferred_sgemm

_SCHEDULES = ("lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")


def _on_variables(schedule: Callable[[float], float], progress: Any) -> Any:
    return progress.derive(schedule, progress) if type(progress) is Variable else schedule(progress)


def _renormalize(layer: Any, x: Tensor) -> Tensor:
    """Batch renormalisation (Ioffe 2017), with the end of its warm-up as a factor in place of a branch."""
    if not layer.training:
        centred, shift, variance = x - layer.ra_mean, torch.zeros(()), layer.ra_var
    else:
        # The batch is centred once, by a constant. The mean's gradient passes through `shift`, a single row.
        centred, is_warm = x - (mean := x.mean(dim=0)).detach(), layer.steps > layer.warmup_steps
        variance = (centred * centred).sum(dim=0) / (len(x) - 1)
        with torch.no_grad():
            running_std = (layer.ra_var + layer.eps).sqrt()
            r = torch.where(is_warm, ((variance + layer.eps).sqrt() / running_std).clamp(1 / layer.rmax, layer.rmax), 1)
            d = torch.where(is_warm, ((mean - layer.ra_mean) / running_std).clamp(-layer.dmax, layer.dmax), 0)
            layer.ra_mean.add_(layer.momentum * (mean - layer.ra_mean))
            layer.ra_var.add_(layer.momentum * (variance - layer.ra_var))
            layer.steps.add_(1)
        shift, variance = mean - mean.detach() - d * torch.where(is_warm, variance, 1).sqrt() / r, variance / r**2
    scale = (variance + layer.eps).rsqrt() * (layer.scale if layer.affine else 1)
    return centred * scale + ((layer.bias if layer.affine else 0) - shift * scale)


class _Recurrence(torch.autograd.Function):
    """The engine's LSTM. A gradient flows back through the hidden states that it gives, and not through the cells."""

    @staticmethod
    def forward(context: Any, x: Tensor, begins: Tensor, hidden: Tensor, cells: Tensor, weight: Tensor) -> Any:
        recorder, state = current_recorder(), hidden.shape
        assert recorder is not None
        inputs, shapes = (x, begins, hidden, cells, weight), (state, state, x.shape, state, state)
        hidden, cells, gates, *before = recorder.run_kernel(kernels.forward, preferred_sgemm(), inputs, shapes)
        context.save_for_backward(begins, weight, cells, gates, *before)
        context.mark_non_differentiable(cells)
        return hidden, cells

    @staticmethod
    def backward(context: Any, grad_hidden: Tensor, _: Tensor) -> Any:
        begins, weight, cells, gates, hidden_before, cells_before = context.saved_tensors
        recorder = current_recorder()
        assert recorder is not None
        inputs = (grad_hidden, begins, weight, cells, gates, cells_before)
        (grad_x,) = recorder.run_kernel(kernels.backward, preferred_sgemm(), inputs, [gates.shape])
        return grad_x, None, None, None, grad_x.T @ hidden_before


def _process_rows(features: Tensor, memory: tuple[Tensor, ...], starts: Tensor, lstm: Any) -> tuple[Tensor, Any]:
    """sb3-contrib's `_process_sequence`, for sequences that are laid end to end with no padding.

    :param memory: each row's hidden and cell states, and then, unless all do, whether each row begins a sequence
    """
    is_plain = type(lstm) is nn.LSTM and not (lstm.dropout or lstm.bidirectional or lstm.proj_size)
    has_hooks = lstm._forward_hooks or lstm._forward_pre_hooks or lstm._backward_hooks or lstm._backward_pre_hooks
    if not (is_plain and is_stock(lstm, "forward")) or has_hooks or memory[0].shape[1] != len(features):
        raise Unsupported("the policy's LSTM has lstm_kwargs, a hook or a patch")
    begins, keeps, states = memory[2] if len(memory) > 2 else torch.ones_like(starts), 1 - starts[:, None], []
    for layer, (from_input, from_hidden, *biases) in enumerate(lstm.all_weights):
        x = functional.linear(features, from_input, biases[0] + biases[1] if biases else None)
        features, cells = _Recurrence.apply(x, begins, memory[0][layer] * keeps, memory[1][layer] * keeps, from_hidden)
        states.append((features, cells))
    return features, tuple(map(torch.stack, zip(*states, strict=True)))


@contextlib.contextmanager
def _shadowed(target: object, name: str, value: object) -> Iterator[None]:
    own = {name: vars(target)[name]} if name in vars(target) else {}
    vars(target)[name] = value
    try:
        yield
    finally:
        vars(target).update(own) if own else vars(target).pop(name)


@contextlib.contextmanager
def rewrites(model: BaseAlgorithm) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name in [name for name in _SCHEDULES if callable(vars(model).get(name))]:
            stack.enter_context(_shadowed(model, name, partial(_on_variables, vars(model)[name])))
        for module in model.policy.modules():
            if isinstance(module, BatchRenorm) and is_stock(module, "forward"):
                stack.enter_context(_shadowed(module, "forward", partial(_renormalize, module)))
            elif isinstance(module, RecurrentActorCriticPolicy) and is_stock(module, "_process_sequence"):
                stack.enter_context(_shadowed(module, "_process_sequence", _process_rows))
        yield
