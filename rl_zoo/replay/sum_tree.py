"""Drawing items in proportion to their weights, in O(log n) time."""

import numpy as np

# A wide tree is shallow, and each level costs a few numpy calls for the whole batch.
_FAN_OUT = 32


class SumTree:
    """Each node is summed afresh from its children, so the tree never drifts, and its leaves alone restore it."""

    def __init__(self, weights: np.ndarray) -> None:
        self.levels: list[np.ndarray] = []
        while len(weights) > 1 or not self.levels:
            level = np.zeros((-(-len(weights) // _FAN_OUT), _FAN_OUT))
            level.flat[: len(weights)] = weights
            self.levels.append(level)
            weights = level.sum(axis=1)

    def set(self, items: np.ndarray, weights: np.ndarray) -> None:
        for level in self.levels:
            level.reshape(-1)[items] = weights
            items = items // _FAN_OUT
            weights = level[items].sum(axis=1)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """The items that lie at these shares, from 0 to 1, of the total weight. None of them has weight 0."""
        nodes, rows = np.zeros(len(shares), np.int64), np.arange(len(shares))
        remaining = shares * self.levels[-1].sum()
        for level in reversed(self.levels):
            children = level[nodes]
            ends = children.cumsum(axis=1)
            # Rounding may leave a share just outside its node.
            remaining = np.minimum(np.maximum(remaining, 0), np.nextafter(ends[:, -1], 0))
            child = (ends > remaining[:, None]).argmax(axis=1)
            remaining -= ends[rows, child] - children[rows, child]
            nodes = nodes * _FAN_OUT + child
        return nodes
