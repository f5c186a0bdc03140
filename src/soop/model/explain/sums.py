"""A weighted sum of trees, as the kernels of this package see it."""

from typing import Any

import numpy as np

from soop.model.trees.nodes import LEVEL_LIST, Nodes, level_of, list_side, mask_side, threshold_side
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Floats, Int32s, Ints, read_only
from soop.runtime.kernel import inline, kernel
from soop.runtime.struct import Struct


class WeightedTrees(Struct):
    trees: Trees
    weights: Floats  # by tree
    sources: Ints  # for each column that the trees see, the table's column from which it stems
    n_outputs: int


@inline
def side_of(node: Any, x: float, has_levels: bool, levels: Int32s) -> int:
    """1 if `x` goes right at the node. `levels` holds the lists of the node's tree."""
    if not has_levels:
        return threshold_side(node, x)
    if node.test & LEVEL_LIST:
        return list_side(node, level_of(x), levels)
    return threshold_side(node, x) | mask_side(node, level_of(x))


def node_depths(trees: Trees) -> Int32s:
    """A root has depth 0."""
    depths = np.zeros(len(trees.nodes), np.int32)
    _count_down(read_only(trees.nodes), depths)
    return depths


@kernel
def _count_down(nodes: Nodes, depths: Int32s) -> None:
    for node in range(len(nodes)):
        if nodes[node].jump:
            left = node + np.int64(nodes[node].jump)
            depths[left] = depths[left + 1] = depths[node] + 1
