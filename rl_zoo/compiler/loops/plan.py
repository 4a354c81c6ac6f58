"""Choosing the order of a fused loop's dimensions, and the one along which it takes whole vectors."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from rl_zoo.compiler.layout import Shape
from rl_zoo.compiler.loops.instructions import LANES
from rl_zoo.compiler.loops.nest import Nest, Term, function_text
from rl_zoo.engine.linalg.tiles import HAS_MASKS
from rl_zoo.engine.machine_code import link
from rl_zoo.engine.programs.program import Program

# Rough costs in cycles, of a load or store whose lanes lie apart, and of combining a vector's lanes.
_APART, _ACROSS = 24, 12
_COSTS = {
    "exp": 10,
    "expm1": 10,
    "tanh": 16,
    "log": 16,
    "div": 4,
    "sqrt": 6,
    "sin": 200,
    "cos": 200,
    "pow": 200,
    "fmod": 200,
}

# A size, and each operand's stride.
Dimension = tuple[int, tuple[int, ...]]


def cost_of(op: str) -> float:
    return _COSTS.get(op, 0.5)


def _joined(dimensions: list[Dimension]) -> list[Dimension]:
    """With neighbours as one, where every operand runs through both in step."""
    joined: list[Dimension] = []
    for size, strides in dimensions:
        if joined and joined[-1][1] == tuple(stride * size for stride in strides):
            size *= joined.pop()[0]
        joined.append((size, strides))
    return joined


@functools.lru_cache(4096)
def _plan(
    shape: Shape, terms: tuple[Term, ...], strides: tuple[Shape, ...], combine: str, peels: bool
) -> tuple[Nest, list[int], list[Shape]]:
    """The nest, its sizes, and each operand's strides."""
    is_indexed = len(terms[-1].arguments) > 1
    given = [(size, steps) for size, steps in zip(shape, zip(*strides, strict=True), strict=True) if size != 1]
    # Stores at an index keep their order, as a later one may overwrite an earlier.
    given.sort(key=lambda part: 0 if is_indexed else -part[1][-1] or 1 / (1 + sum(part[1])))
    dimensions, one = _joined(given), (1, (0,) * len(strides))
    work = sum(cost_of(term.op) for term in terms)
    total, results = (math.prod(size for size, steps in dimensions if keep or steps[-1]) for keep in (True, False))

    def cost(dimension: Dimension) -> float:
        size, steps = dimension
        per_vector = work + sum(_APART * min(size, LANES) / LANES for step in steps if step > 1)
        return total / size * -(-size // LANES) * per_vector + (0 if steps[-1] else _ACROSS * results)

    # Lanes that store at an index must not meet, and they can't where the store's own stride keeps them apart.
    candidates = [index for index, (_, steps) in enumerate(dimensions) if steps[-1] or not is_indexed]
    vector = dimensions.pop(min(reversed(candidates), key=lambda k: cost(dimensions[k]))) if candidates else one
    kept = [part for part in dimensions if part[1][-1] or is_indexed]
    reduced = [part for part in dimensions if not (part[1][-1] or is_indexed)]
    (kept if vector[1][-1] or vector is one else reduced).append(vector)
    dimensions, vector_loop = kept + reduced, len(kept) - 1 + (len(reduced) if reduced and reduced[-1] is vector else 0)

    by_operand = list(zip(*(steps for _, steps in dimensions), strict=True))
    kinds = tuple(
        "".join("0" if not step else "1" if step == 1 and k == vector_loop else "s" for k, step in enumerate(steps))
        for steps in by_operand
    )
    nest = Nest(terms, kinds, len(kept), vector_loop, combine if reduced or is_indexed else "", peels)
    return nest, [size for size, _ in dimensions], by_operand


def fused_loop(
    shape: Shape, terms: Sequence[Term], addresses: Sequence[int], strides: Sequence[Shape], combine: str
) -> Program:
    """The store is the last of the terms and of the operands. It reduces the dimensions in which its stride is 0."""
    nest, sizes, steps = _plan(shape, tuple(terms), tuple(strides), combine, not HAS_MASKS)
    operands = [word for address, own in zip(addresses, steps, strict=True) for word in (address, *own)]
    return Program.of(link(nest, function_text), np.array([*sizes, *operands], np.int64))
