"""Random numbers within a program: hashes of their positions and of a key that is drawn for each run, or inputs."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

# Where the numbers come from. With "torch", only the normal ones do, in torch's own order, and the others are hashes.
Source = Literal["hash", "numpy", "torch"]
# Gives uniform numbers between 0 and 1, or standard normal ones, in the shape of a tensor.
Draw = Callable[..., Tensor]


def from_numpy(arrays: list[np.ndarray], is_normal: bool, runs: int) -> list[np.ndarray]:
    """The arrays' contents for some runs. They are drawn row by row, so many runs at once get what each would alone."""
    rows = len(arrays[0]) if arrays[0].ndim and all(x.shape[:1] == arrays[0].shape[:1] for x in arrays) else 1
    sample: Any = np.random.standard_normal if is_normal else np.random.random_sample
    block, stop = sample((runs, rows, sum(x.size for x in arrays) // rows)), 0
    return [block[..., stop : (stop := stop + x.size // rows)].reshape(runs, *x.shape) for x in arrays]


def _mixed(word: Any, as_word: Callable[[int], Any]) -> Any:
    """The last step of MurmurHash3."""
    word = (word ^ (word >> 16)) * as_word(0x85EBCA6B)
    word = (word ^ (word >> 13)) * as_word(0xC2B2AE35)
    return word ^ (word >> 16)


def hashed(positions: Any, keys: tuple[Any, Any], as_word: Callable[[int], Any]) -> Any:
    """23 random bits for each position. It works on words of 32 bits, numpy's or the graph's."""
    return _mixed(_mixed(positions * as_word(0x9E3779B1) + keys[0], as_word) ^ keys[1], as_word) >> 9


def box_muller(uniform: Draw, like: Tensor) -> Tensor:
    """Normal numbers, with the sine as its Taylor series."""
    angle = (uniform(like) - 0.5) * math.pi
    series: Any = 1.0
    for k in range(12, 0, -2):
        series = 1 - angle * angle * series * (1 / (k * (k + 1)))
    return (-2 * uniform(like).log()).sqrt() * angle * series


def _choose(uniform: Draw, weights: Tensor, count: int, replacement: bool = False) -> Tensor:
    if count > 1:
        return NotImplemented
    totals = weights.cumsum(-1)
    return (totals < uniform(totals[..., -1:]) * totals[..., -1:]).sum(-1, keepdim=True)


# Torch's random operations in terms of such draws.
DISTRIBUTIONS: dict[str, Callable[..., Tensor]] = {
    "normal_": lambda draw, x, mean=0.0, std=1.0: x.copy_(draw(x, True) * std + mean),
    "normal": lambda draw, mean, std=1.0: draw(torch.as_tensor(mean + std), True) * std + mean,
    "randn_like": lambda draw, x, **_: draw(x, True),
    "randn": lambda draw, shape, **_: draw(torch.empty(shape), True),
    "rand_like": lambda uniform, x, **_: uniform(x),
    "rand": lambda uniform, shape, **_: uniform(torch.empty(shape)),
    "uniform_": lambda uniform, x, low=0.0, high=1.0: x.copy_(low + uniform(x) * (high - low)),
    "bernoulli_": lambda uniform, x, p=0.5: x.copy_(uniform(x) < p),
    "bernoulli": lambda uniform, x, p=None: (uniform(x) < (x if p is None else p)).to(x.dtype),
    "exponential_": lambda uniform, x, rate=1.0: x.copy_(-uniform(x).log() / rate),
    "multinomial": _choose,
}
