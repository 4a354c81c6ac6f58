"""Operations on each entry by itself: arithmetic, activations and their derivatives, and simple losses."""

import math
from operator import methodcaller

from rl_zoo.compiler.graph import Array, Operand
from rl_zoo.compiler.rules.table import RULES, require, rule

_GELU_ROOT, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
exp, expm1, log, sqrt, tanh = (methodcaller("apply", op) for op in ("exp", "expm1", "log", "sqrt", "tanh"))


def _scaled(x: Operand, factor: float) -> Operand:
    return x if factor == 1 else x * factor


def _rounding(op: str) -> object:
    return lambda x: x.apply(op) if x.dtype.startswith("float") else x


def absolute(x: Array) -> Array:
    return x.apply("abs") if x.dtype.startswith("float") else x.maximum(-x)


def sign(x: Array) -> Array:
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + exp(-x))


def log1p(x: Array) -> Array:
    """The last factor corrects for the rounding of 1 + x (Goldberg 1991)."""
    total = 1 + x
    return (total.equals(1) | total.equals(math.inf)).where(x, log(total) * (x / (total - 1)))


def erf(x: Array) -> Array:
    """Within 2e-7, by formula 7.1.26 of Abramowitz and Stegun."""
    require(x.dtype == "float32")
    t = 1 / (1 + 0.3275911 * absolute(x))
    series = (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592
    return sign(x) * (1 - series * t * exp(-x * x))


@rule("clamp", "hardtanh", "clamp_min")
def clamp(x: Array, min: Operand = None, max: Operand = None) -> Array:
    x = x if min is None else x.maximum(min)
    return x if max is None else x.minimum(max)


@rule("div")
def divide(a: Array, b: Operand, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return a / b
    require(not a.dtype.startswith("float"))
    return (a.cast("float64") / b).apply(rounding_mode).cast(a.dtype)


@rule("remainder")
def _remainder(a: Array, b: Operand) -> Array:
    if not a.dtype.startswith("float"):
        return a - b * divide(a, b, "floor")
    rest = a.apply("fmod", b)
    return (rest * b < 0).where(rest + b, rest)


@rule("pow")
def power(x: Operand, exponent: Operand) -> Array:
    if isinstance(x, Array) and not isinstance(exponent, Array):
        if exponent < 0:
            return 1 / power(x, -exponent)
        if exponent in (0, 0.5, 1):
            return x.graph.constant(1, x.dtype) if exponent == 0 else sqrt(x) if exponent == 0.5 else x
        if exponent in (2, 3, 4):
            return power(x, exponent - 1) * x
    array = x if isinstance(x, Array) else exponent
    require(array.dtype.startswith("float"))
    return array.graph.apply("pow", x, exponent)


def softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    return (_scaled(x, beta) > threshold).where(x, _scaled(log1p(exp(_scaled(x, beta))), 1 / beta))


def _gelu_gate(x: Array, approximate: str) -> Array:
    is_exact = approximate == "none"
    return 0.5 + 0.5 * (erf(x * math.sqrt(0.5)) if is_exact else tanh(_GELU_ROOT * (x + _GELU_CUBIC * x * x * x)))


@rule("gelu_backward")
def _gelu_backward(grad: Array, x: Array, approximate: str = "none") -> Array:
    gate = _gelu_gate(x, approximate)
    if approximate == "none":
        return grad * (gate + x * (0.5 * _GELU_ROOT) * exp(-0.5 * x * x))
    return grad * (gate + x * gate * (1 - gate) * (2 * _GELU_ROOT) * (1 + 3 * _GELU_CUBIC * x * x))


@rule("elu_backward")
def _elu_backward(grad: Array, alpha: float, scale: float, input_scale: float, is_result: bool, x: Array) -> Array:
    below = x + alpha * scale if is_result else alpha * scale * exp(_scaled(x, input_scale))
    return grad * (x > 0).where(float(scale), _scaled(below, input_scale))


def _reduced(losses: Array, reduction: int) -> Array:
    """By torch's codes for none, mean and sum."""
    return losses.mean() if reduction == 1 else losses.sum() if reduction == 2 else losses


def _spread(grad: Array, x: Array, reduction: int) -> Array:
    return grad / x.layout.size if reduction == 1 else grad


def _huber(error: Array, delta: float) -> Array:
    slope = clamp(error, -delta, delta)
    return slope * (error - 0.5 * slope)


RULES.update({op: methodcaller("apply", op) for op in ("exp", "expm1", "log", "sqrt", "tanh", "sin", "cos")})
RULES.update({op: _rounding(op) for op in ("floor", "ceil", "trunc", "round")})  # type: ignore[misc]
RULES.update(
    add=lambda a, b, alpha=1: a + _scaled(b, alpha),
    sub=lambda a, b, alpha=1: a - _scaled(b, alpha),
    rsub=lambda a, b, alpha=1: b - _scaled(a, alpha),
    mul=lambda a, b: a * b,
    floor_divide=lambda a, b: divide(a, b, "floor"),
    addcmul=lambda x, a, b, value=1: x + _scaled(a * b, value),
    addcdiv=lambda x, a, b, value=1: x + _scaled(a / b, value),
    lerp=lambda a, b, weight: a + weight * (b - a),
    neg=lambda x: -x,
    reciprocal=lambda x: 1 / x,
    rsqrt=lambda x: 1 / sqrt(x),
    abs=absolute,
    sign=sign,
    sgn=sign,
    log1p=log1p,
    log2=lambda x: log(x) / math.log(2),
    erf=erf,
    maximum=Array.maximum,
    minimum=Array.minimum,
    clamp_max=Array.minimum,
    eq=Array.equals,
    ne=lambda a, b: ~a.equals(b),
    lt=lambda a, b: a < b,
    le=lambda a, b: a <= b,
    gt=lambda a, b: a > b,
    ge=lambda a, b: a >= b,
    isnan=lambda x: ~x.equals(x),
    isinf=lambda x: absolute(x).equals(math.inf),
    isneginf=lambda x: x.equals(-math.inf),
    bitwise_and=lambda a, b: a & b,
    bitwise_or=lambda a, b: a | b,
    bitwise_xor=lambda a, b: a ^ b,
    bitwise_not=lambda x: ~x,
    logical_and=lambda a, b: a.cast("bool") & b.cast("bool"),
    logical_or=lambda a, b: a.cast("bool") | b.cast("bool"),
    logical_not=lambda x: ~x.cast("bool"),
    where=Array.where,
    masked_fill=lambda x, mask, value: mask.where(value, x),
    clone=lambda x, **_: x,
    _to_copy=lambda x, **_: x,
    copy=lambda _, source, non_blocking=False: source,
    relu=lambda x: x.maximum(0),
    threshold_backward=lambda grad, x, threshold: (x <= threshold).where(0, grad),
    tanh_backward=lambda grad, y: grad * (1 - y * y),
    sigmoid=sigmoid,
    sigmoid_backward=lambda grad, y: grad * (1 - y) * y,
    hardtanh=lambda x, low=-1, high=1: clamp(x, low, high),
    hardtanh_backward=lambda grad, x, low, high: ((x <= low) | (x >= high)).where(0, grad),
    leaky_relu=lambda x, slope=0.01: (x > 0).where(x, x * slope),
    leaky_relu_backward=lambda grad, x, slope, is_result: (x > 0).where(grad, grad * slope),
    elu=lambda x, alpha=1, scale=1, input_scale=1: _scaled(
        (x > 0).where(x, _scaled(expm1(_scaled(x, input_scale)), alpha)), scale
    ),
    silu=lambda x: x * sigmoid(x),
    silu_backward=lambda grad, x: grad * sigmoid(x) * (1 + x * (1 - sigmoid(x))),
    gelu=lambda x, approximate="none": x * _gelu_gate(x, approximate),
    softplus=softplus,
    softplus_backward=lambda grad, x, beta, threshold: (x * beta > threshold).where(grad, grad * sigmoid(x * beta)),
    mish=lambda x: x * tanh(softplus(x)),
    mish_backward=lambda grad, x: grad * (tanh(softplus(x)) + x * sigmoid(x) * (1 - power(tanh(softplus(x)), 2))),
    mse_loss=lambda x, target, reduction=1: _reduced(power(x - target, 2), reduction),
    mse_loss_backward=lambda grad, x, target, reduction: (x - target) * (2 * _spread(grad, x, reduction)),
    huber_loss=lambda x, target, reduction=1, delta=1.0: _reduced(_huber(x - target, delta), reduction),
    huber_loss_backward=lambda grad, x, target, reduction, delta: (
        clamp(x - target, -delta, delta) * _spread(grad, x, reduction)
    ),
    smooth_l1_loss=lambda x, target, reduction=1, beta=1.0: _reduced(
        _scaled(_huber(x - target, beta), 1 / beta), reduction
    ),
    smooth_l1_loss_backward=lambda grad, x, target, reduction, beta: (
        clamp(_scaled(x - target, 1 / beta), -1, 1) * _spread(grad, x, reduction)
    ),
)
