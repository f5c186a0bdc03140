"""scikit-learn's node numbers, which `apply` and `decision_path` report, and the paths from roots to leaves.

Nodes are stored with siblings side by side. scikit-learn numbers a depth-first tree in preorder instead.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import Bools, Int32s, Int32Table, Ints, IntTable
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

_STEPS_PER_CALL = 10_000_000


class Numbering(Struct):
    """The preorder number and the depth of each stored node. Its methods take leaves as `find_leaves` returns them."""

    trees: Trees
    in_preorder: Bools  # (n_trees,): False for a best-first tree, whose numbers are its storage order
    preorder: Int32s
    depths: Int32s

    def numbers(self, leaves: Int32Table) -> IntTable:
        """Return the numbers of the leaves, with shape (n_rows, n_trees)."""
        roots = self.trees.starts[:-1, NODES]
        return np.where(self.in_preorder, self.preorder.take(leaves.T + roots), leaves.T).astype(np.int64, order="C")

    def paths(self, leaves: Int32Table) -> Any:
        """Return a CSR matrix of shape (n_rows, n_nodes of all trees) that marks the nodes that each row passes."""
        lengths = self.depths.take(leaves + self.trees.starts[:-1, :1]).sum(axis=0, dtype=np.int64) + len(leaves)
        starts = np.concatenate([[0], lengths.cumsum()])
        require_memory(16 * starts[-1], "the decision paths' matrix")
        visited, leaves = np.empty(starts[-1], np.int64), np.ascontiguousarray(leaves)
        rows_at_once = max(1, _STEPS_PER_CALL // lengths.max())
        for first in range(0, len(lengths), rows_at_once):
            checkpoint()
            _list_paths(self, leaves, first, starts[first : min(first + rows_at_once, len(lengths))].copy(), visited)
        parts = (np.ones(len(visited), np.intp), visited, starts)
        return csr_matrix(parts, shape=(len(lengths), len(self.trees.nodes)))


def number_nodes(trees: Trees, in_preorder: Any) -> Numbering:
    """Number the nodes. `in_preorder` is one flag for each tree, or one for all of them."""
    preorder, depths = np.empty((2, len(trees.nodes)), np.int32)
    in_preorder = np.full(trees.n_trees, in_preorder, np.bool_)
    numbering = Numbering(trees=trees, in_preorder=in_preorder, preorder=preorder, depths=depths)
    for tree in range(trees.n_trees):
        _number_tree(numbering, tree)
    return numbering


@jit_entry
def _number_tree(numbering: Numbering, tree: int) -> None:
    """Fill in one tree. A backward pass leaves subtree sizes in `depths`, and a forward pass turns them into both."""
    nodes, preorder, depths = numbering.trees.nodes, numbering.preorder, numbering.depths
    root, stop = numbering.trees.starts[tree, NODES], numbering.trees.starts[tree + 1, NODES]
    for node in range(stop - 1, root - 1, -1):
        left = node + np.int64(nodes[node].jump)
        depths[node] = 1 + depths[left] + depths[left + 1] if left > node else 1
    preorder[root] = depths[root] = 0
    for node in range(root, stop):
        left = node + np.int64(nodes[node].jump)
        if left > node:
            preorder[left], preorder[left + 1] = preorder[node] + 1, preorder[node] + 1 + depths[left]
            depths[left] = depths[left + 1] = depths[node] + 1


@jit_entry
def _list_paths(numbering: Numbering, leaves: Int32Table, first_row: int, ends: Ints, visited: Ints) -> None:
    """Write out the paths. A leaf is in the right subtree exactly if its preorder number is at least that child's."""
    nodes, preorder = numbering.trees.nodes, numbering.preorder
    for tree in range(len(leaves)):
        root, in_preorder = numbering.trees.starts[tree, NODES], numbering.in_preorder[tree]
        for row in range(len(ends)):
            leaf, node, end = root + leaves[tree, first_row + row], root, ends[row]
            visited[end] = root
            while node != leaf:
                node += np.int64(nodes[node].jump)
                node += preorder[leaf] >= preorder[node + 1]
                end += 1
                visited[end] = root + preorder[node] if in_preorder else node
            ends[row] = end + 1
