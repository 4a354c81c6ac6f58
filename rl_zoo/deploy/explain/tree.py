"""A small decision tree that imitates a policy."""

from typing import Any, NamedTuple

import numpy as np

from rl_zoo.deploy.explain.columns import Columns

MAX_LEAVES = 8


class Branch(NamedTuple):
    """A question with the branches for yes and for no, or a leaf with an action and its share of the steps."""

    text: str
    children: tuple["Branch", ...] = ()
    share: float = 0


class Tree:
    """One regression serves every kind of action, as the squared error of one-hot choices is their Gini impurity.

    :param actions: the agent's own, a flat row for each row of `values`
    """

    def __init__(self, columns: Columns, values: np.ndarray, actions: np.ndarray) -> None:
        from sklearn.tree import DecisionTreeRegressor

        self.columns, n = columns, len(columns.counts)
        self.scale = actions[:, n:].std(axis=0) + 1e-9
        hot = [actions[:, k, None] == np.arange(count) for k, count in enumerate(columns.counts)]
        fitted = DecisionTreeRegressor(max_leaf_nodes=MAX_LEAVES, min_impurity_decrease=1e-4, random_state=0)
        self.nodes: Any = fitted.fit(values, np.hstack([*hot, actions[:, n:] / self.scale])).tree_

    def _actions(self, leaves: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        means = self.nodes.value[leaves, :, 0]
        if masks is not None:
            means = np.where(masks.reshape(len(means), -1), means, -1)
        *shares, continuous = np.split(means, np.cumsum(self.columns.counts, dtype=int), axis=1)
        return np.column_stack([*(part.argmax(axis=1) for part in shares), continuous * self.scale])

    def __call__(self, observations: Any, masks: np.ndarray | None) -> np.ndarray:
        space, leaves = self.columns.space, self.nodes.apply(self.columns.values(observations).astype(np.float32))
        return self._actions(leaves, masks).reshape(-1, *space.shape or ()).astype(space.dtype)

    def branch(self, node: int = 0) -> Branch:
        nodes, columns = self.nodes, self.columns
        share = nodes.n_node_samples[node] / nodes.n_node_samples[0]
        if nodes.children_left[node] < 0:
            pairs = zip(columns.action_names, columns.in_env_units(self._actions(np.array([node]))[0]), strict=True)
            return Branch(", ".join(f"{name} = {value:.4g}" for name, value in pairs), share=share)
        children = self.branch(nodes.children_left[node]), self.branch(nodes.children_right[node])
        if not (children[0].children or children[1].children) and children[0].text == children[1].text:
            return children[0]._replace(share=share)
        return Branch(f"{columns.numbers[nodes.feature[node]].name} ≤ {nodes.threshold[node]:.4g}", children)
