"""Keeps trees true when a warm start gives their columns more categories."""

import numpy as np

from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, FEATURE_SHIFT, MASK_BITS, right_categories
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.model.trees.trees import CATEGORIES
from soop.runtime.arrays import Ints


def with_new_categories_as_missing(fitted: FittedTrees, n_before: Ints, n_now: Ints) -> FittedTrees:
    """The trees never saw the further categories, so these must go where missing ones go. Counts are by column."""
    if np.array_equal(n_before, n_now):
        return fitted
    return join_fitted([_widened(fitted.select(i, i + 1), n_before, n_now) for i in range(fitted.trees.n_trees)])


def _widened(fitted: FittedTrees, n_before: Ints, n_now: Ints) -> FittedTrees:
    """Levels that a node does not list go left, so only nodes that send missing ones right change."""
    tree = fitted.trees
    nodes, lists, n_listed = tree.nodes.copy(), [tree.categories], len(tree.categories)
    features, bits = nodes["test"] >> FEATURE_SHIFT, nodes["value"].view(np.uint64)
    for index in np.flatnonzero((nodes["test"] & (CATEGORY_MASK | CATEGORY_LIST) != 0) & (n_now > n_before)[features]):
        levels, feature = right_categories(nodes, int(index), tree.categories), features[index]
        if levels[0] > 0:
            continue
        levels = np.concatenate([levels, np.arange(n_before[feature], n_now[feature]) + 1])
        if levels[-1] < MASK_BITS:
            bits[index] = sum(1 << level for level in levels.tolist())
        else:
            nodes["test"][index], bits[index] = feature << FEATURE_SHIFT | CATEGORY_LIST, n_listed << 32 | len(levels)
            lists.append(levels)
            n_listed += len(levels)
    tree.nodes, tree.categories, tree.starts[1, CATEGORIES] = nodes, np.concatenate(lists, dtype=np.int32), n_listed
    return fitted
