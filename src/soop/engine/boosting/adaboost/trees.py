"""soop's trees as the members of AdaBoost. The columns are ranked once, and one builder serves every round."""

from functools import cached_property
from typing import Any

import numpy as np

from soop.engine.boosting.adaboost.draws import draw_counts, draw_rows
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.params import TreeParams
from soop.engine.cart.pruning import prune
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.model.trees.nodes import FEATURE_SHIFT, THRESHOLD, Nodes, threshold_side
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import FittedTrees
from soop.model.voting.trees import node_predictions
from soop.runtime.arrays import Floats, Ints, read_only
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.parallel.threads import thread_count


class CartLearner:
    """Its methods `on_weights` and `on_draws` are learners for `rounds.boost`. `X` is a float matrix, dense or CSC."""

    def __init__(
        self, X: Any, n_categories: Ints | None, targets: TreeTargets, params: TreeParams, ccp_alpha: float
    ) -> None:
        self._X, self._n_categories, self._targets = X, n_categories, targets
        self._params, self._ccp_alpha = params, ccp_alpha
        self._is_dense = isinstance(X, np.ndarray)

    def on_weights(self, seed: int, weights: Floats) -> tuple[FittedTrees, Floats]:
        return self._with_predictions(self._builder.grow([seed], weights))

    def on_draws(self, discounts: Floats, seed: int, weights: Floats) -> tuple[FittedTrees, Floats]:
        """Fit a regression tree to a weighted resample. `discounts` are the factors of rows with extreme weights."""
        probabilities = weights / discounts
        if self._params.min_samples_split == 2:
            return self.on_weights(seed, draw_counts(seed, probabilities) * discounts)
        drawn = draw_rows(seed, probabilities)  # min_samples_leaf and the like count copies, but not weights
        X = self._rows[drawn] if self._is_dense else self._rows[drawn].tocsc()
        targets = TreeTargets.from_values(self._targets.values[:, drawn], self._targets.criterion)
        return self._with_predictions(self._new_builder(X, targets).grow([seed], discounts[drawn]))

    def _new_builder(self, X: Any, targets: TreeTargets) -> CartBuilder:
        columns = rank_columns(X, self._n_categories, thread_count(), for_random_splits=self._params.random_splits)
        return CartBuilder(columns, targets, self._params)

    @cached_property
    def _builder(self) -> CartBuilder:
        return self._new_builder(self._X, self._targets)

    @cached_property
    def _rows(self) -> Any:
        """`X` in the layout that prediction reads."""
        return np.ascontiguousarray(self._X, np.float64) if self._is_dense else self._X.tocsr()

    def _with_predictions(self, grown: FittedTrees) -> tuple[FittedTrees, Floats]:
        fitted = prune(grown, self._ccp_alpha) if self._ccp_alpha else grown
        nodes, by_node = fitted.trees.nodes, node_predictions(fitted.trees, self._targets.n_classes)
        test = int(nodes["test"][0])
        if len(nodes) != 3 or not test & THRESHOLD:
            return fitted, by_node.take(find_leaves(fitted.trees, self._rows)[0])
        predictions = self._column(test >> FEATURE_SHIFT)
        _predict_stump(read_only(nodes), by_node[1], by_node[2], predictions)
        return fitted, predictions

    def _column(self, feature: int) -> Floats:
        if self._is_dense:
            return self._X[:, feature].astype(np.float64)
        column, entries = np.zeros(self._X.shape[0]), slice(*self._X.indptr[feature : feature + 2])
        column[self._X.indices[entries]] = self._X.data[entries]
        return column


@jit_entry
def _predict_stump(nodes: Nodes, left: float, right: float, column: Floats) -> None:
    """Replace each value by the stump's prediction, which is several times faster than the general traversal."""
    for row in range(len(column)):
        column[row] = right if threshold_side(nodes[0], column[row]) else left
