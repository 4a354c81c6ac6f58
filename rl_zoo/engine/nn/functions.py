"""Functions of one float32 that vectorise, which the C library's don't. NaN stays NaN."""

import math

import numpy as np

from rl_zoo.engine.jit import F, inline


@inline
def clip(x: F, low: F, high: F) -> F:
    x = high if x > high else x
    return low if x < low else x


@inline
def rounded(x: float, to_single: bool) -> float:
    return np.float64(F(x)) if to_single else np.float64(x)


@inline
def tanh(x: F) -> F:
    """A rational function within 4e-7 of tanh. The coefficients are those of the Eigen library."""
    x = clip(x, F(-7.90531110763549805), F(7.90531110763549805))
    s = x * x
    p = (F(-2.76076847742355e-16) * s + F(2.00018790482477e-13)) * s + F(-8.60467152213735e-11)
    p = ((p * s + F(5.12229709037114e-08)) * s + F(1.48572235717979e-05)) * s + F(6.37261928875436e-04)
    q = ((F(1.19825839466702e-06) * s + F(1.18534705686654e-04)) * s + F(2.26843463243900e-03)) * s
    return x * (p * s + F(4.89352455891786e-03)) / (q + F(4.89352518554385e-03))


@inline
def sigmoid(x: F) -> F:
    return F(0.5) + F(0.5) * tanh(F(0.5) * x)


@inline
def exp(x: F) -> F:
    """A power of two, times the Taylor series of the rest. `x` is cut at 40 either way, so no product is subnormal."""
    x = clip(x, F(-40), F(40))
    power = np.floor(x * F(1 / math.log(2)) + F(0.5))
    r = x - power * F(math.log(2))
    series = (((F(1 / 720) * r + F(1 / 120)) * r + F(1 / 24)) * r + F(1 / 6)) * r + F(0.5)
    return ((series * r + F(1)) * r + F(1)) * np.int32((np.int32(power) + 127) << 23).view(F)


@inline
def normal_cdf(x: F) -> F:
    """Within 1e-7, by formula 7.1.26 of Abramowitz and Stegun."""
    t = F(1) / (F(1) + F(0.3275911 / math.sqrt(2)) * abs(x))
    series = (((F(1.061405429) * t - F(1.453152027)) * t + F(1.421413741)) * t - F(0.284496736)) * t + F(0.254829592)
    tail = F(0.5) * series * t * exp(F(-0.5) * x * x)
    return F(1) - tail if x > 0 else tail
