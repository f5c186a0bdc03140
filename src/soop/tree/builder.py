"""The part of a fit that grows the trees. It holds no estimator, so it can run in batches and on other machines."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from soop.engine.cart.bootstrap import Bootstrap
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.forest import grow_forest
from soop.engine.cart.params import TreeParams
from soop.engine.cart.pruning import prune
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.estimator.weights import balancing_weights
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.runtime.arrays import Array, Floats, Ints
from soop.runtime.parallel.threads import thread_count

Advance: TypeAlias = Callable[[int], None]
# Lets fits on the same X share work: `cache(key, make)` returns `make()`, or what it returned before for that key.
Cache: TypeAlias = Callable[[Hashable, Callable[[], Any]], Any]

_MIN_CELLS_FOR_THREADS = 10_000  # below this, even counting the cores takes a noticeable part of the fit


class TrainingSet(NamedTuple):
    """Checked input, ready for the engine."""

    X: Any  # (n_rows, n_features): a float array or a CSC matrix
    y: Array  # (n_outputs, n_rows): numbers, or class indices
    weights: Floats | None  # (n_rows,): sample weight times class weight
    targets: TreeTargets
    params: TreeParams


class TreeBuilder(NamedTuple):
    """Everything that the trees of one fit depend on, except their seeds. It can be pickled.

    A tree depends on no seed but its own, so growing the seeds in batches and joining the results gives the same
    trees, to the bit, as growing them all at once.
    """

    data: TrainingSet
    n_categories: Ints | None  # (n_features,): -1 for a numeric feature
    ccp_alpha: float
    bootstrap: Bootstrap | None = None
    balances_each_sample: bool = False  # class_weight="balanced_subsample"
    n_jobs: int | None = None

    def rank(self, cache: Cache | None = None) -> RankedColumns:
        """Rank the columns of X, or take the ranks that an earlier fit left in `cache`."""
        X, n_categories, random_splits = self.data.X, self.n_categories, self.data.params.random_splits
        make = partial(rank_columns, X, n_categories, self._n_threads(1), for_random_splits=random_splits)
        if cache is None:
            return make()
        return cache(("ranks", random_splits, None if n_categories is None else n_categories.tobytes()), make)

    def grow(self, seeds: Ints, advance: Advance | None = None, columns: RankedColumns | None = None) -> FittedTrees:
        """Grow a tree for each seed. `advance` is called with each number of finished trees."""

        def grow_batch(builder: CartBuilder, first: int, stop: int) -> FittedTrees:
            grown = self._grow_batch(builder, seeds[first:stop])
            if advance is not None:
                advance(stop - first)
            return prune(grown, self.ccp_alpha) if self.ccp_alpha else grown

        targets, params, n_trees = self.data.targets, self.data.params, len(seeds)
        return grow_forest(columns or self.rank(), targets, params, n_trees, self._n_threads(n_trees), grow_batch)

    def _n_threads(self, n_trees: int) -> int:
        n_rows, n_features = self.data.X.shape
        return thread_count(self.n_jobs) if n_rows * n_features * n_trees > _MIN_CELLS_FOR_THREADS else 1

    def _grow_batch(self, builder: CartBuilder, seeds: Ints) -> FittedTrees:
        if self.bootstrap is None or not self.balances_each_sample:
            return builder.grow(seeds, self.bootstrap or self.data.weights)
        trees = []
        for seed in seeds:
            counts = self.bootstrap.counts(seed)
            trees.append(builder.grow([seed], counts * balancing_weights(self.data.y, counts)))
        return join_fitted(trees)
