"""The tables from torch's functions and modules to the engine's layers.

A reader takes the builder, and then the arguments of the call, with each traced tensor as its places.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_zoo.algos.compiled.tracing.builder import GraphBuilder, Places, Unreadable, array_of
from rl_zoo.algos.compiled.tracing.sequences import SequenceLstm
from rl_zoo.engine.linalg.matmul import NO_FLOOR, preferred_sgemm
from rl_zoo.engine.nn.layers import activation, batch_norm
from rl_zoo.engine.nn.layers.dropout import DROPOUT
from rl_zoo.engine.nn.layers.layer_norm import LAYER_NORM
from rl_zoo.engine.nn.layers.linear import LINEAR
from rl_zoo.engine.nn.layers.lstm import lstm

Reader = Callable[..., Any]


def _weights(tensor: Any, size: int, default: float) -> np.ndarray:
    if isinstance(tensor, Places):
        raise Unreadable("it computes its weights")
    return np.full(size, default, np.float32) if tensor is None else array_of(tensor)


def _linear(graph: GraphBuilder, input: Places, weight: Tensor, bias: Tensor | None = None) -> Places:
    n_out, _ = weight.shape
    return graph.apply(
        LINEAR, input, (*input.shape[1:-1], n_out), math.prod(input.shape[1:-1]), weight=_weights(weight, 0, 0),
        bias=_weights(bias, n_out, 0), a=NO_FLOOR, option=preferred_sgemm(), state=np.zeros(n_out + 1, np.int64),
    )  # fmt: skip


def _layer_norm(
    graph: GraphBuilder, input: Places, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Places:
    width = math.prod(normalized_shape)
    weights = {"weight": _weights(weight, width, 1), "bias": _weights(bias, width, 0)}
    return graph.apply(LAYER_NORM, input, input.shape[1:], input[0].size // width, a=eps, **weights)


def _dropout(
    graph: GraphBuilder, input: Places, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Places:
    if not training or p == 0:
        return input
    if p == 1:
        raise Unreadable("it drops everything")
    return graph.apply(DROPOUT, input, input.shape[1:], a=p, state=np.zeros(1, np.int64))


def _activation(kind: int, graph: GraphBuilder, input: Places, a: float = 0, b: float = 0) -> Places:
    return graph.apply(activation.ACTIVATION, input, input.shape[1:], option=kind, a=float(a), b=float(b))


def _plain(kind: int) -> Reader:
    return lambda graph, input, inplace=False: _activation(kind, graph, input)


def _elu(graph: GraphBuilder, input: Places, alpha: float = 1.0, inplace: bool = False) -> Places:
    return _activation(activation.ELU, graph, input, alpha)


def _leaky_relu(graph: GraphBuilder, input: Places, negative_slope: float = 0.01, inplace: bool = False) -> Places:
    return _activation(activation.LEAKY_RELU, graph, input, negative_slope)


def _gelu(graph: GraphBuilder, input: Places, approximate: str = "none") -> Places:
    return _activation(activation.GELU if approximate == "none" else activation.GELU_TANH, graph, input)


def _hardtanh(graph: GraphBuilder, input: Places, min_val: Any = -1, max_val: Any = 1, inplace: bool = False) -> Places:
    return _activation(activation.CLAMP, graph, input, _number(min_val), _number(max_val))


def _number(value: Any) -> float:
    if not isinstance(value, int | float):
        raise Unreadable("it has arithmetic other than sums and constant factors")
    return float(value)


def _sum(first: float, second: float, graph: GraphBuilder, input: Any, other: Any, *, alpha: float = 1) -> Places:
    """first * input + second * other."""
    terms = [(first, input), (second * alpha, other)]
    shift = sum(factor * _number(part) for factor, part in terms if not isinstance(part, Places))
    return graph.weighted_sum([term for term in terms if isinstance(term[1], Places)], shift)


def _named(names: str, reader: Reader) -> dict[Any, Reader]:
    """Under each of these names that torch has, as a function or a method."""
    owners = (torch, Tensor, functional)
    return {getattr(owner, name): reader for name in names.split() for owner in owners if hasattr(owner, name)}


FUNCTIONS: dict[Any, Reader] = {
    functional.linear: _linear,
    functional.layer_norm: _layer_norm,
    functional.dropout: _dropout,
    **_named("tanh tanh_", _plain(activation.TANH)),
    **_named("relu relu_", _plain(activation.RELU)),
    **_named("sigmoid sigmoid_", _plain(activation.SIGMOID)),
    functional.silu: _plain(activation.SILU),
    functional.mish: _plain(activation.MISH),
    functional.elu: _elu,
    functional.leaky_relu: _leaky_relu,
    functional.gelu: _gelu,
    functional.hardtanh: _hardtanh,
    **_named("add add_ __add__ __radd__ __iadd__", partial(_sum, 1, 1)),
    **_named("sub sub_ __sub__ __isub__", partial(_sum, 1, -1)),
    Tensor.__rsub__: partial(_sum, -1, 1),
    **_named("mul mul_ __mul__ __rmul__", lambda graph, input, other: graph.weighted_sum([(_number(other), input)])),
    **_named("div div_ __truediv__", lambda graph, input, other: graph.weighted_sum([(1 / _number(other), input)])),
    **_named("neg __neg__", lambda graph, input: graph.weighted_sum([(-1, input)])),
    **_named("detach", GraphBuilder.detached),
    **_named("clone contiguous float", lambda graph, input: input),
}
_REARRANGING = """
    __getitem__ narrow select split chunk unbind cat concat concatenate hstack stack
    view reshape flatten unflatten squeeze unsqueeze permute transpose swapaxes flip
"""
# These are run on the places themselves.
REARRANGING = _named(_REARRANGING, lambda: None).keys()
# These tell of a tensor without reading its numbers.
DESCRIBING = {
    *_named("size dim numel __len__ is_contiguous is_floating_point", lambda: None),
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "device", "dtype", "is_cuda")),
}


def _batch_norm(graph: GraphBuilder, module: Any, input: Places) -> Places:
    if input.ndim != 2:
        raise Unreadable("it normalises a batch of sequences")
    width, is_tracked = module.num_features, module.running_mean is not None
    return graph.apply(
        batch_norm.BATCH_NORM, input, (width,), weight=_weights(module.weight, width, 1),
        bias=_weights(module.bias, width, 0), mean=_weights(module.running_mean, width, 0),
        variance=_weights(module.running_var, width, 1),
        state=array_of(module.num_batches_tracked) if is_tracked else np.zeros(1, np.int64),
        option=batch_norm.RUNNING if is_tracked and not module.training else batch_norm.BATCH,
        a=module.eps, b=-1 if module.momentum is None else module.momentum,
    )  # fmt: skip


def _batch_renorm(graph: GraphBuilder, module: Any, input: Places) -> Places:
    if input.ndim != 2:
        raise Unreadable("it normalises a batch of sequences")
    width, (weight, bias) = input.shape[1], (module.scale, module.bias) if module.affine else (None, None)
    return graph.apply(
        batch_norm.BATCH_NORM, input, (width,), weight=_weights(weight, width, 1), bias=_weights(bias, width, 0),
        mean=array_of(module.ra_mean), variance=array_of(module.ra_var), state=array_of(module.steps),
        option=batch_norm.RENORMALIZED if module.training else batch_norm.RUNNING, a=module.eps, b=module.momentum,
        c=module.rmax, d=module.dmax, count=min(module.warmup_steps, 2**62),
    )  # fmt: skip


def _lstm_layer(graph: GraphBuilder, module: Any, name: str, steps: Places, memory: Places | None = None) -> Places:
    """From (samples, steps, inputs) to (samples, steps, 2, size): the hidden and the cell states."""
    if module.proj_size or (module.dropout and module.training and module.num_layers > 1):
        raise Unreadable("its LSTM has a projection, or dropout")
    size, length = module.hidden_size, steps.shape[1]
    gates = _linear(graph, steps, getattr(module, f"weight_ih_{name}"), getattr(module, f"bias_ih_{name}", None))
    return graph.apply(
        lstm(size), gates, (length, 2, size), length, weight=array_of(getattr(module, f"weight_hh_{name}")),
        bias=_weights(getattr(module, f"bias_hh_{name}", None), 4 * size, 0), option=preferred_sgemm(),
        state=0 if memory is None else graph.slot(memory),
    )  # fmt: skip


def _lstm(graph: GraphBuilder, module: Any, input: Places, hx: None = None) -> tuple[Places, tuple[Places, Places]]:
    """Over a window of steps in each sample."""
    if hx is not None or input.ndim != 3:
        raise Unreadable("its LSTM is given a state, or a single sequence")
    steps, ends = input if module.batch_first else input.swapaxes(0, 1), []
    for index in range(module.num_layers):
        directions = [_lstm_layer(graph, module, f"l{index}", steps)]
        ends.append(directions[0][:, -1])
        if module.bidirectional:
            directions.append(_lstm_layer(graph, module, f"l{index}_reverse", steps[:, ::-1])[:, ::-1])
            ends.append(directions[1][:, 0])
        steps = np.concatenate([states[:, :, 0] for states in directions], axis=2)
    return steps if module.batch_first else steps.swapaxes(0, 1), (np.array(ends)[:, :, 0], np.array(ends)[:, :, 1])


def _sequence_lstm(graph: GraphBuilder, module: Any, features: Places, starts: Places, memory: Places) -> Places:
    steps, layers = features[:, None], []
    for index in range(module.lstm.num_layers):
        before = np.concatenate([starts, memory[:, index].reshape(len(memory), -1)], axis=1)
        layers.append(_lstm_layer(graph, module.lstm, f"l{index}", steps, before))
        steps = layers[-1][:, :, 0]
    return np.concatenate(layers, axis=1)


# By the name of the class, so that sb3-contrib need not be imported. These take the module after the builder.
MODULES: dict[str, Reader] = {
    f"{nn.BatchNorm1d.__module__}.BatchNorm1d": _batch_norm,
    "sb3_contrib.common.torch_layers.BatchRenorm": _batch_renorm,
    "sb3_contrib.common.torch_layers.BatchRenorm1d": _batch_renorm,
    f"{nn.LSTM.__module__}.LSTM": _lstm,
    f"{SequenceLstm.__module__}.SequenceLstm": _sequence_lstm,
}
