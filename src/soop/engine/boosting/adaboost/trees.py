"""soop's trees as the members of AdaBoost. The columns are ranked once, and one builder serves every round."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from soop.engine.boosting.adaboost.draws import draw_counts, draw_rows
from soop.engine.boosting.adaboost.rounds import Rounds
from soop.engine.boosting.cart_trees import CartTree, LeafFinder, grow_tree
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.feature_parallel import TASKS_PER_THREAD
from soop.engine.cart.params import TreeParams
from soop.engine.cart.pooled import PooledBuilder, count_search_threads
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.model.voting.trees import node_predictions
from soop.runtime.arrays import Floats, Int32s, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.parallel.threads import thread_count


class CartLearner:
    """Its methods `on_weights` and `on_draws` are learners for `rounds.boost`. `X` is a float matrix, dense or CSC."""

    def __init__(
        self, X: Any, n_categories: Ints | None, targets: TreeTargets, params: TreeParams, ccp_alpha: float
    ) -> None:
        self._X, self._n_categories, self._targets = X, n_categories, targets
        self._params, self._ccp_alpha = params, ccp_alpha
        self._leaves = LeafFinder(X)
        # In a regressor's resample, min_samples_leaf and the like count copies, for which weights cannot stand.
        self._copies_rows = not targets.n_classes and params.min_samples_split > 2

    def run(self, rounds: Callable[[], Rounds]) -> Rounds:
        """Call `rounds` while other threads wait to share the search of its trees."""
        n_threads = 1 if self._copies_rows else count_search_threads(self._X, self._params, thread_count())
        if n_threads == 1:
            return rounds()
        pool = SpinPool(n_threads, TASKS_PER_THREAD * n_threads)
        self._builder = builder = PooledBuilder(self._rank(self._X), self._targets, self._params, pool)
        return pool.run(rounds, builder.worker_loop)

    def on_weights(self, seed: int, weights: Floats) -> tuple[CartTree, Floats]:
        return self._with_predictions(grow_tree(self._builder, seed, weights, self._ccp_alpha), self._builder)

    def on_draws(self, discounts: Floats, seed: int, weights: Floats) -> tuple[CartTree, Floats]:
        """Fit a regression tree to a weighted resample. `discounts` are the factors of rows with extreme weights."""
        probabilities = weights / discounts
        if not self._copies_rows:
            return self.on_weights(seed, draw_counts(seed, probabilities) * discounts)
        drawn = draw_rows(seed, probabilities)
        X = self._leaves.rows[drawn]
        targets = TreeTargets.from_values(self._targets.values[:, drawn], self._targets.criterion)
        builder = CartBuilder(self._rank(X if isinstance(X, np.ndarray) else X.tocsc()), targets, self._params)
        return self._with_predictions(grow_tree(builder, seed, discounts[drawn], self._ccp_alpha), None)

    def _rank(self, X: Any) -> RankedColumns:
        return rank_columns(X, self._n_categories, thread_count(), for_random_splits=self._params.random_splits)

    @cached_property
    def _builder(self) -> CartBuilder:
        return CartBuilder(self._rank(self._X), self._targets, self._params)

    def _with_predictions(self, tree: CartTree, builder: CartBuilder | None) -> tuple[CartTree, Floats]:
        predictions = np.empty(self._X.shape[0])
        _look_up(node_predictions(tree.trees, self._targets.n_classes), self._leaves.find(tree, builder), predictions)
        return tree, predictions


@jit_entry
def _look_up(by_node: Floats, leaves: Int32s, by_row: Floats) -> None:
    """`by_node.take(leaves)` would first widen the indices."""
    for row in range(len(leaves)):
        by_row[row] = span(by_node)[leaves[row]]
