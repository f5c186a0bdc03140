"""Minimal cost-complexity pruning (Breiman and others, 1984), in O(n log n) for n nodes.

Pruning keeps the subtree that minimises the total impurity of its leaves plus alpha times their number. As alpha
grows, splits are pruned in groups: a split, and those below it that would otherwise outlast it. A group is pruned when
alpha reaches its mean decrease in impurity. Working upwards, each split absorbs the strongest groups below it for as
long as they raise its mean. Those groups are kept in skew heaps, which unlike a binary heap can be merged quickly.
"""

import numpy as np

from soop.model.trees.nodes import Nodes
from soop.model.trees.statistics import FittedTrees, NodeTable, with_statistics
from soop.model.trees.trees import NODES, VECTORS, Trees
from soop.runtime.arrays import Bools, Floats, Ints, IntTable, read_only
from soop.runtime.jit.decorators import helper, jit_entry

_NONE = -1
_LEFT, _RIGHT, _TOP = range(3)  # a node's children in a skew heap, and the heap of the groups below it


def pruning_path(fitted: FittedTrees) -> tuple[Floats, Floats]:
    """The alphas at which one tree loses a group of splits, and the total impurity of its leaves after each."""
    table = fitted.node_table()
    alphas, decreases = _groups(fitted.trees, table)
    order = np.argsort(alphas, kind="stable")[: np.isfinite(alphas).sum()]
    full_impurity = (table.weights * table.impurities)[fitted.trees.nodes["jump"] == 0].sum() / table.weights[0]
    return np.r_[0.0, alphas[order]], full_impurity + np.r_[0.0, decreases[order].cumsum()]


def prune(fitted: FittedTrees, alpha: float) -> FittedTrees:
    """Replace each group whose alpha is at most `alpha` by a leaf."""
    trees, table = fitted.trees, fitted.node_table()
    stays_split = (_groups(trees, table)[0] > alpha) & (trees.nodes["jump"] > 0)
    is_kept = np.ones(len(trees.nodes), np.bool_)
    _drop_descendants(read_only(trees.nodes), stays_split, is_kept)
    kept, new_indices = np.flatnonzero(is_kept), np.r_[0, is_kept.cumsum()]
    nodes, table, starts = trees.nodes[kept], NodeTable(*(column[kept] for column in table)), trees.starts.copy()
    is_leaf = ~stays_split[kept]
    nodes["jump"] = np.where(is_leaf, 0, new_indices[kept + nodes["jump"]] - new_indices[kept])
    nodes["test"][is_leaf] = 0
    starts[:, NODES] = new_indices[starts[:, NODES]]
    values, vectors = table.values[is_leaf], trees.vectors
    if trees.width == 1:
        nodes["value"][is_leaf] = values[:, 0]
    else:
        is_unit = (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
        vectors, with_vector = values[~is_unit], np.flatnonzero(is_leaf)[~is_unit]
        starts[:, VECTORS] = np.searchsorted(with_vector, starts[:, NODES])
        nodes["value"][is_leaf] = values.argmax(axis=1)
        first_of_tree = np.repeat(starts[:-1, VECTORS], np.diff(starts[:, VECTORS]))
        nodes["value"][with_vector] = trees.width + np.arange(len(vectors)) - first_of_tree
    pruned = Trees(
        nodes=nodes,
        categories=trees.categories,
        vectors=vectors,
        starts=starts,
        output_columns=trees.output_columns,
        has_categories=trees.has_categories,
    )
    return with_statistics(pruned, fitted.impurity, table)


def _groups(trees: Trees, table: NodeTable) -> tuple[Floats, Floats]:
    """For each node, the alpha and the total decrease of the group that it heads. Alpha is inf if it heads none."""
    n_nodes, starts = len(trees.nodes), trees.starts[:, NODES]
    costs = table.impurities * (table.weights / np.repeat(table.weights[starts[:-1]], np.diff(starts)))
    alphas, decreases = np.full(n_nodes, np.inf), np.zeros(n_nodes)
    heaps = np.full((3, n_nodes), _NONE)
    _form_groups(read_only(trees.nodes), costs, alphas, decreases, np.ones(n_nodes, np.int64), heaps)
    return alphas, decreases


@jit_entry
def _form_groups(nodes: Nodes, costs: Floats, alphas: Floats, decreases: Floats, sizes: Ints, heaps: IntTable) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        left = node + np.int64(nodes[node].jump)
        if left == node:
            continue
        decreases[node] = max(costs[node] - costs[left] - costs[left + 1], 0.0)
        top = _merge(heaps, alphas, heaps[_TOP, left], heaps[_TOP, left + 1])
        while top != _NONE and alphas[top] >= decreases[node] / sizes[node]:
            decreases[node] += decreases[top]
            sizes[node] += sizes[top]
            alphas[top] = np.inf
            top = _merge(heaps, alphas, heaps[_LEFT, top], heaps[_RIGHT, top])
        alphas[node] = decreases[node] / sizes[node]
        heaps[_LEFT, node], heaps[_TOP, node] = top, node


@helper
def _merge(heaps: IntTable, alphas: Floats, one: int, other: int) -> int:
    """Merge two skew heaps by their right spines, and return the root."""
    top = last = _NONE
    while one != _NONE or other != _NONE:
        if one == _NONE or (other != _NONE and alphas[other] > alphas[one]):
            one, other = other, one
        if last == _NONE:
            top = one
        else:
            heaps[_LEFT, last] = one
        if other == _NONE:
            break
        last, one = one, heaps[_RIGHT, one]
        heaps[_RIGHT, last] = heaps[_LEFT, last]
    return top


@jit_entry
def _drop_descendants(nodes: Nodes, stays_split: Bools, is_kept: Bools) -> None:
    for node in range(len(nodes)):
        left = node + np.int64(nodes[node].jump)
        if left > node:
            is_kept[left] = is_kept[left + 1] = is_kept[node] and stays_split[node]
