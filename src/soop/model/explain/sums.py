"""A weighted sum of trees, as the kernels of this package see it."""

import numpy as np

from soop.model.trees.nodes import Nodes
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Floats, Int32s, Ints, read_only
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.struct import Struct


class WeightedTrees(Struct):
    trees: Trees
    weights: Floats  # by tree
    sources: Ints  # for each column that the trees see, the table's column from which it stems
    n_outputs: int


def node_depths(trees: Trees) -> Int32s:
    """A root has depth 0."""
    depths = np.zeros(len(trees.nodes), np.int32)
    _count_down(read_only(trees.nodes), depths)
    return depths


@jit_entry
def _count_down(nodes: Nodes, depths: Int32s) -> None:
    for node in range(len(nodes)):
        if nodes[node].jump:
            left = node + np.int64(nodes[node].jump)
            depths[left] = depths[left + 1] = depths[node] + 1
