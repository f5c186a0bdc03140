"""The step of a fit that grows the trees, apart from the estimator, so that it can run in parts and elsewhere."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from soop.engine.cart.bootstrap import Bootstrap
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.forest import grow_forest
from soop.engine.cart.params import TreeParams
from soop.engine.cart.pruning import prune
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.runtime.arrays import Array, Floats, Ints
from soop.runtime.parallel.threads import thread_count

Advance: TypeAlias = Callable[[int], None]

_FEW_CELLS = 10_000  # for fewer, counting the cores would be a good part of the fit


class TrainingSet(NamedTuple):
    """Checked input, ready for the engine."""

    X: Any
    y: Array  # a row per output: numbers, or class numbers
    weights: Floats | None  # those of the rows times those of their classes
    targets: TreeTargets
    params: TreeParams


class TreeBuilder(NamedTuple):
    """All that trees depend on, except their seeds. It can be pickled.

    A tree follows from its own seed alone, so `join_fitted` of the trees for consecutive runs of the seeds equals
    the trees for all of them, to the bit.
    """

    problem: TrainingSet
    n_levels: Ints | None
    ccp_alpha: float
    bootstrap: Bootstrap | None = None
    balances_each_sample: bool = False
    n_jobs: int | None = None

    def rank(self) -> RankedColumns:
        """The result serves any planting with the same `X`, `n_levels` and `rules.random_splits`."""
        X, random_splits = self.problem.X, self.problem.params.random_splits
        return rank_columns(X, self.n_levels, self._n_threads(1), for_random_splits=random_splits)

    def grow(self, seeds: Ints, advance: Advance | None = None, columns: RankedColumns | None = None) -> FittedTrees:
        """A tree for each of one or more seeds. `advance` is told of finished trees; `columns` come from `rank`."""

        def grow_batch(grower: CartBuilder, first: int, stop: int) -> FittedTrees:
            grown = self._grow_batch(grower, seeds[first:stop])
            if advance is not None:
                advance(stop - first)
            return prune(grown, self.ccp_alpha) if self.ccp_alpha else grown

        task, rules = self.problem.targets, self.problem.params
        return grow_forest(columns or self.rank(), task, rules, len(seeds), self._n_threads(len(seeds)), grow_batch)

    def _n_threads(self, n_trees: int) -> int:
        n_rows, n_columns = self.problem.X.shape
        return thread_count(self.n_jobs) if n_rows * n_columns * n_trees > _FEW_CELLS else 1

    def _grow_batch(self, grower: CartBuilder, seeds: Ints) -> FittedTrees:
        if self.bootstrap is None or not self.balances_each_sample:
            return grower.grow(seeds, self.bootstrap or self.problem.weights)
        counts = ((seed, self.bootstrap.counts(seed)) for seed in seeds)
        return join_fitted(
            [grower.grow([seed], drawn * balancing_weights(self.problem.y, drawn)) for seed, drawn in counts]
        )


# Stand-ins for the two methods, which `BaseTreeModel._fit` takes.
Rank: TypeAlias = Callable[[TreeBuilder], RankedColumns]
Grow: TypeAlias = Callable[[TreeBuilder, Ints, Advance], FittedTrees]


def balancing_weights(labels: Array, weights: Floats | None = None) -> Floats:
    """Factors that give every class of each output the same total weight."""
    factors = np.ones(labels.shape[1])
    for output in labels:
        totals = np.bincount(output, weights)
        factors *= (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))[output]
    return factors
