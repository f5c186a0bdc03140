"""Updates the categorical splits of earlier trees when a warm start meets new categories."""

import numpy as np

from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, FEATURE_SHIFT, MASK_BITS, right_categories
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.model.trees.trees import CATEGORIES
from soop.runtime.arrays import Ints


def with_new_categories_as_missing(fitted: FittedTrees, n_before: Ints, n_now: Ints) -> FittedTrees:
    """Send the new categories where missing values go, since the trees were fitted without them.

    `n_before` and `n_now` count the categories of each column.
    """
    if np.array_equal(n_before, n_now):
        return fitted
    return join_fitted([_extend_splits(fitted.select(i, i + 1), n_before, n_now) for i in range(fitted.trees.n_trees)])


def _extend_splits(fitted: FittedTrees, n_before: Ints, n_now: Ints) -> FittedTrees:
    """Update one tree. Categories that a node does not list go left, so only nodes that send id 0 right change."""
    tree = fitted.trees
    nodes, lists, n_listed = tree.nodes.copy(), [tree.categories], len(tree.categories)
    features, bits = nodes["test"] >> FEATURE_SHIFT, nodes["value"].view(np.uint64)
    for index in np.flatnonzero((nodes["test"] & (CATEGORY_MASK | CATEGORY_LIST) != 0) & (n_now > n_before)[features]):
        ids, feature = right_categories(nodes, int(index), tree.categories), features[index]
        if ids[0] > 0:
            continue
        ids = np.concatenate([ids, np.arange(n_before[feature], n_now[feature]) + 1])
        if ids[-1] < MASK_BITS:
            bits[index] = sum(1 << category for category in ids.tolist())
        else:
            nodes["test"][index], bits[index] = feature << FEATURE_SHIFT | CATEGORY_LIST, n_listed << 32 | len(ids)
            lists.append(ids)
            n_listed += len(ids)
    tree.nodes, tree.categories, tree.starts[1, CATEGORIES] = nodes, np.concatenate(lists, dtype=np.int32), n_listed
    return fitted
