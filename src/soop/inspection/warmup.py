"""Compiles the kernels that explain trees."""

import numpy as np

from soop.model.explain.dependence import individual_sums
from soop.model.explain.permutation import PermutedSums
from soop.model.explain.quantiles import find_neighbours, neighbour_quantiles
from soop.model.explain.tree_shap import shapley_values
from soop.model.explain.truncation import TruncatedTrees
from soop.model.explain.weighted_trees import WeightedTrees
from soop.model.trees.nodes import NODE
from soop.model.trees.statistics import MERGE_VARIANCE, FittedTrees, Impurity
from soop.model.trees.trees import Trees


def explanations() -> None:
    """Use a tree of one leaf, since growing a real one would compile the tree engine in this step too."""
    trees = Trees(
        nodes=np.zeros(1, NODE),
        categories=np.empty(0, np.int32),
        vectors=np.empty((0, 1)),
        starts=np.array([[0, 0, 0], [1, 0, 0]]),
        output_columns=np.zeros(1, np.int64),
        has_categories=False,
    )
    X, one = np.zeros((1, 1)), np.ones(1)
    model = WeightedTrees(trees=trees, weights=one, sources=np.arange(1), n_outputs=1)
    for rows in (X, np.zeros((16, 1))):
        shapley_values(model, one, rows, 1, 1)
    individual_sums(model, X, np.arange(1), X)
    PermutedSums(model, X, None, 1).plain_sums()
    fitted = FittedTrees(trees, Impurity(MERGE_VARIANCE), one, one, one, one[:0], X[:0])
    TruncatedTrees(fitted, X, are_probabilities=False).sums(1)
    neighbour_quantiles(find_neighbours(trees, X, one, one, 1), X, one, 1)


STEPS = [explanations]
