"""What each of torch's operations is in terms of the graph.

A rule takes the arguments of the operation of its name, with an Array for each tensor. The recorder gives its result
the type and the shape that torch gave, so a rule need not mind `keepdim`.
"""

from rl_zoo.compiler.rules import convolution, entrywise, indexing, products, reductions
from rl_zoo.compiler.rules.table import RULES, NoRule

__all__ = ["RULES", "NoRule", "convolution", "entrywise", "indexing", "products", "reductions"]
