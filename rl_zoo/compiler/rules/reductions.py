"""Operations along dimensions: sums, extremes, sorting, softmax and normalisation."""

import math
from collections.abc import Sequence

from rl_zoo.compiler.graph import Array
from rl_zoo.compiler.rules.entrywise import absolute, exp, log, power, sqrt
from rl_zoo.compiler.rules.indexing import gather, scatter
from rl_zoo.compiler.rules.table import RULES, require, rule

Dimensions = Sequence[int] | int | None
# Comparing all pairs vectorises, which beats sorting up to about this length.
_MAX_PAIRWISE = 256


def first_position(x: Array, extreme: Array, positions: Array, dimensions: Dimensions) -> Array:
    """The lowest of the positions at which `x` is that extreme, or NaN."""
    chosen = (x.equals(extreme) | ~x.equals(x)).where(positions.cast("int32"), 2**31 - 1)
    return chosen.reduce("minimum", dimensions).cast("int64")


def _extreme(op: str, x: Array, dim: int | None = None, keepdim: bool = False) -> Array | tuple[Array, Array]:
    value = x.reduce(op, dim)
    return value if dim is None else (value, first_position(x, value, x.indices(dim), dim))


def _position_of(op: str, x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    x, dim = (x.reshape(x.layout.size), 0) if dim is None else (x, dim)
    return first_position(x, x.reduce(op, dim), x.indices(dim), dim)


@rule("var")
def variance(x: Array, dim: Dimensions = None, correction: float | None = None, keepdim: bool = False) -> Array:
    squares = power(x - x.mean(dim), 2).sum(dim)
    return squares / float(max(x.layout.size // squares.layout.size - (1 if correction is None else correction), 0))


@rule("logsumexp")
def _logsumexp(x: Array, dim: Dimensions, keepdim: bool = False) -> Array:
    highest = x.reduce("maximum", dim)
    highest = absolute(highest).equals(math.inf).where(0, highest)
    return log(exp(x - highest).sum(dim)) + highest


@rule("_softmax")
def _softmax(x: Array, dim: int, half_to_float: bool = False) -> Array:
    powers = exp(x - x.reduce("maximum", dim))
    return powers * (1 / powers.sum(dim))


@rule("_log_softmax")
def _log_softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    shifted = x - x.reduce("maximum", dim)
    return shifted - log(exp(shifted).sum(dim))


@rule("linalg_vector_norm")
def _norm(x: Array, ord: float = 2, dim: Dimensions = None, keepdim: bool = False, dtype: object = None) -> Array:
    require(0 < ord < math.inf)
    return power(power(absolute(x), ord).sum(dim), 1 / ord)


def _pairs(x: Array, dim: int) -> tuple[Array, Array, Array]:
    """With two last dimensions in place of that one: each entry, each other, and how much later the other comes."""
    require(x.ndim and x.shape[dim] <= _MAX_PAIRWISE)
    own, other = x.move(dim, -1).unsqueeze(-1), x.move(dim, -1).unsqueeze(-2)
    return own, other, other.indices(-1).cast("int32") - own.indices(-2).cast("int32")


@rule("cumsum")
def _cumulative_sum(x: Array, dim: int, dtype: object = None) -> Array:
    own, other, later = _pairs(x, dim)
    return (later <= 0).where(other, 0).sum(-1).reshape(*own.shape[:-1]).move(-1, dim)


@rule("sort")
def _sort(x: Array, dim: int = -1, descending: bool = False, stable: bool = True) -> tuple[Array, Array]:
    # Each entry needs a rank of its own, and NaN compares with nothing.
    keys = x.equals(x).where(x, math.inf) if x.dtype.startswith("float") else x
    own, other, later = _pairs(keys, dim)
    is_before = (other > own if descending else other < own) | (other.equals(own) & (later < 0))
    ranks = is_before.cast("int32").reduce("add", -1).reshape(*own.shape[:-1]).move(-1, dim).cast("int64")
    zeros = x.graph.constant(0, x.dtype).expand(x.shape)
    return scatter(zeros, dim, ranks, x, is_safe=True), scatter(
        zeros.cast("int64"), dim, ranks, x.indices(dim), is_safe=True
    )


@rule("topk")
def _top(x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Array, ...]:
    require(sorted)
    return tuple(part.narrow(dim, 0, k) for part in _sort(x, dim, largest))


def _normalized(x: Array, mean: Array, scale: Array, weight: Array | None, bias: Array | None) -> Array:
    y = (x - mean) * scale
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _through_normalization(grad: Array, normalized: Array, scale: Array, dimensions: Sequence[int]) -> Array:
    return (grad - grad.mean(dimensions) - normalized * (grad * normalized).mean(dimensions)) * scale


@rule("native_layer_norm")
def _layer_norm(
    x: Array, shape: Sequence[int], weight: Array | None, bias: Array | None, eps: float
) -> tuple[Array, ...]:
    within = range(x.ndim - len(shape), x.ndim)
    mean, scale = x.mean(within), 1 / sqrt(variance(x, within, 0) + eps)
    return _normalized(x, mean, scale, weight, bias), mean, scale


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Array, x: Array, shape: Sequence[int], mean: Array, scale: Array, weight: Array | None, *_: object
) -> tuple[Array, ...]:
    require(x.ndim > len(shape))
    within, across, normalized = range(x.ndim - len(shape), x.ndim), range(x.ndim - len(shape)), (x - mean) * scale
    grad_x = _through_normalization(grad if weight is None else grad * weight, normalized, scale, within)
    return grad_x, (grad * normalized).sum(across), grad.sum(across)


def _by_channel(x: Array, *vectors: Array | None) -> list:
    return [part and part.reshape(x.shape[1], *[1] * (x.ndim - 2)) for part in vectors]


@rule("native_batch_norm")
def _batch_norm(x: Array, *arguments: Array) -> tuple[Array, ...]:
    *vectors, is_training, momentum, eps = arguments
    (weight, bias, mean, var), across = _by_channel(x, *vectors), [0, *range(2, x.ndim)]
    if is_training:
        require(mean is None or mean.node.op == var.node.op == "memory")
        running, mean, var, n = (mean, var), x.mean(across), variance(x, across, 0), x.layout.size // x.shape[1]
        for old, new in zip(running, (mean, var * (n / (n - 1))), strict=True) if running[0] else ():
            x.graph.store(old, (1 - momentum) * old + momentum * new.reshape(*old.shape))
    scale = 1 / sqrt(var + eps)
    return _normalized(x, mean, scale, weight, bias), mean, scale


@rule("native_batch_norm_backward")
def _batch_norm_backward(grad: Array, x: Array, *arguments: Array) -> tuple[Array, ...]:
    (weight, *statistics, is_training, eps, _), across = arguments, [0, *range(2, x.ndim)]
    weight, mean, scale = _by_channel(x, weight, *(statistics[2:] if is_training else statistics[:2]))
    scale = scale if is_training else 1 / sqrt(scale + eps)
    normalized, factor = (x - mean) * scale, scale if weight is None else scale * weight
    grad_x = _through_normalization(grad, normalized, factor, across) if is_training else grad * factor
    return grad_x, (grad * normalized).sum(across), grad.sum(across)


@rule("nll_loss_forward")
def _nll_loss(x: Array, target: Array, weight: Array | None, reduction: int, ignored: int) -> tuple[Array, Array]:
    require(x.ndim == 2 and weight is None)
    counts = ~target.equals(ignored)
    losses = counts.where(-gather(x, 1, counts.where(target, 0).unsqueeze(1)).reshape(*target.shape), 0)
    count = counts.cast(x.dtype).sum() * min(reduction, 1)
    return (losses, losses.sum() / count, losses.sum())[reduction], count


@rule("nll_loss_backward")
def _nll_loss_backward(
    grad: Array, x: Array, target: Array, weight: Array | None, reduction: int, _: int, count: Array
) -> Array:
    require(x.ndim == 2 and weight is None and not 0 <= _ < x.shape[1])
    slope = -(grad / count if reduction == 1 else grad).expand(target.shape)
    return x.indices(1).equals(target.unsqueeze(1)).where(slope.unsqueeze(1), 0)


RULES.update(
    sum=lambda x, dim=None, keepdim=False, dtype=None: x.sum(dim),
    mean=lambda x, dim=None, keepdim=False, dtype=None: x.mean(dim),
    std=lambda *arguments, **options: sqrt(variance(*arguments, **options)),
    amax=lambda x, dim=None, keepdim=False: x.reduce("maximum", dim),
    amin=lambda x, dim=None, keepdim=False: x.reduce("minimum", dim),
    any=lambda x, dim=None, keepdim=False: x.cast("bool").reduce("maximum", dim),
    all=lambda x, dim=None, keepdim=False: x.cast("bool").reduce("minimum", dim),
    max=lambda *arguments: _extreme("maximum", *arguments),
    min=lambda *arguments: _extreme("minimum", *arguments),
    argmax=lambda *arguments: _position_of("maximum", *arguments),
    argmin=lambda *arguments: _position_of("minimum", *arguments),
    _safe_softmax=lambda x, dim, dtype=None: x.reduce("maximum", dim).equals(-math.inf).where(0, _softmax(x, dim)),
    _softmax_backward_data=lambda grad, y, dim, dtype: y * (grad - (grad * y).sum(dim)),
    _log_softmax_backward_data=lambda grad, y, dim, dtype: grad - exp(y) * grad.sum(dim),
)
