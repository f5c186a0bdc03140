"""Exact trees as members: the columns are ranked once, and one grower serves every round."""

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


class TreeLearner:
    """Makes the members for `rounds.boost`. `X` is a float matrix, dense or CSC."""

    def __init__(self, X: Any, n_levels: Ints | None, task: TreeTargets, rules: TreeParams, ccp_alpha: float) -> None:
        self._X, self._n_levels, self._task, self._rules, self._ccp_alpha = X, n_levels, task, rules, ccp_alpha
        self._is_dense = isinstance(X, np.ndarray)

    def on_weights(self, seed: int, weights: Floats) -> tuple[FittedTrees, Floats]:
        return self._with_ballots(self._grower.grow([seed], weights))

    def on_draws(self, discounts: Floats, seed: int, weights: Floats) -> tuple[FittedTrees, Floats]:
        """A regression tree on rows drawn by weight. A row is drawn `discounts` times less, and weighs that much."""
        odds = weights / discounts
        if self._rules.min_samples_split == 2:
            return self.on_weights(seed, draw_counts(seed, odds) * discounts)
        drawn = draw_rows(seed, odds)  # limits on rows count each copy, which weights cannot express
        X = self._rows[drawn] if self._is_dense else self._rows[drawn].tocsc()
        task = TreeTargets.from_values(self._task.values[:, drawn], self._task.criterion)
        grown = self._new_grower(X, task).grow([seed], discounts[drawn])
        return self._with_ballots(grown)

    def _new_grower(self, X: Any, task: TreeTargets) -> CartBuilder:
        columns = rank_columns(X, self._n_levels, thread_count(), for_random_splits=self._rules.random_splits)
        return CartBuilder(columns, task, self._rules)

    @cached_property
    def _grower(self) -> CartBuilder:
        return self._new_grower(self._X, self._task)

    @cached_property
    def _rows(self) -> Any:
        """`X` as prediction reads it."""
        return np.ascontiguousarray(self._X, np.float64) if self._is_dense else self._X.tocsr()

    def _with_ballots(self, grown: FittedTrees) -> tuple[FittedTrees, Floats]:
        fitted = prune(grown, self._ccp_alpha) if self._ccp_alpha else grown
        nodes, by_node = fitted.trees.nodes, node_predictions(fitted.trees, self._task.n_classes)
        test = int(nodes["test"][0])
        if len(nodes) != 3 or not test & THRESHOLD:
            return fitted, by_node.take(find_leaves(fitted.trees, self._rows)[0])
        ballots = self._column(test >> FEATURE_SHIFT)
        _cast_stump(read_only(nodes), by_node[1], by_node[2], ballots)
        return fitted, ballots

    def _column(self, feature: int) -> Floats:
        if self._is_dense:
            return self._X[:, feature].astype(np.float64)
        column, entries = np.zeros(self._X.shape[0]), slice(*self._X.indptr[feature : feature + 2])
        column[self._X.indices[entries]] = self._X.data[entries]
        return column


@jit_entry
def _cast_stump(nodes: Nodes, left: float, right: float, column: Floats) -> None:
    """Replace each value by its ballot, several times sooner than a walk down the tree would."""
    for row in range(len(column)):
        column[row] = right if threshold_side(nodes[0], column[row]) else left
