"""Grows many trees on threads, and makes their out-of-bag predictions."""

from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from soop.engine.cart.bootstrap import Bootstrap
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.parallel import new_builder
from soop.engine.cart.params import TreeParams
from soop.engine.cart.targets import TreeTargets
from soop.model.trees.predict import add_predictions
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.model.trees.trees import Trees
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import run_blocks, run_tasks, thread_count

_ROWS_PER_THREAD = 12_000  # rows times trees; less work is finished before another thread could help
_ROWS_PER_BATCH = 100_000
_ESTIMATE_MARGIN = 0.8  # the memory estimated from the first trees may be too high
_MASK_BYTES = 2**25


def grow_forest(
    columns: RankedColumns,
    targets: TreeTargets,
    params: TreeParams,
    n_trees: int,
    n_threads: int,
    grow_batch: Callable[[CartBuilder, int, int], FittedTrees],
    rows_per_tree: int | None = None,
) -> FittedTrees:
    """Call `grow_batch(builder, first, stop)` for batches of the trees and join the results. Threads reuse builders."""
    threads_per_tree, n_rows = max(1, n_threads // n_trees), rows_per_tree or columns.n_rows
    if n_trees == 1:
        return grow_batch(new_builder(columns, targets, params, threads_per_tree), 0, 1)
    n_threads = max(1, min(n_threads, n_trees, n_trees * n_rows // _ROWS_PER_THREAD))
    builders: SimpleQueue[CartBuilder | None] = SimpleQueue()
    for _ in range(n_threads):
        builders.put(None)

    def run_batch(first: int, stop: int) -> FittedTrees:
        builder = builders.get()
        try:
            builder = builder or new_builder(columns, targets, params, threads_per_tree)
            grown = grow_batch(builder, first, stop)
        finally:
            builders.put(builder)
        if first == 0:  # the other trees will be about as large, and joining them makes a second copy
            n_copies = 2 * n_trees - stop - n_threads if stop < n_trees else 0
            require_memory(
                _ESTIMATE_MARGIN * grown.n_bytes() / stop * n_copies, f"an ensemble of {n_trees:,} such trees"
            )
        return grown

    batch_size = n_trees if n_threads == 1 else n_trees // (5 * n_threads)
    batches = run_blocks(run_batch, n_trees, max(1, min(batch_size, _ROWS_PER_BATCH // n_rows)), n_threads)
    builders = SimpleQueue()  # frees their memory before the join needs as much again as the trees
    return join_fitted(batches)


def out_of_bag_means(trees: Trees, X: Any, bootstrap: Bootstrap, seeds: Ints, n_jobs: int | None) -> FloatTable:
    """Each row's mean prediction by the trees that did not draw it, or NaN if every tree did."""
    n_rows = X.shape[0]
    sums, n_votes = np.zeros((n_rows, trees.width)), np.zeros(n_rows)
    trees_at_once = max(1, _MASK_BYTES // n_rows)
    for first in range(0, trees.n_trees, trees_at_once):
        stop = min(trees.n_trees, first + trees_at_once)
        in_bag = _in_bag(bootstrap, seeds[first:stop], thread_count(n_jobs) if n_rows > _ROWS_PER_THREAD else 1)
        add_predictions(trees.select(first, stop), X, sums, n_jobs, left_out=in_bag)
        n_votes += len(in_bag) - in_bag.sum(axis=0)
    return sums / np.where(n_votes > 0, n_votes, np.nan)[:, None]


def _in_bag(bootstrap: Bootstrap, seeds: Ints, n_threads: int) -> Any:
    in_bag = np.zeros((len(seeds), bootstrap.n_rows), np.uint8)
    run_tasks(lambda tree: in_bag[tree].put(bootstrap.drawn_rows(seeds[tree]), 1), len(seeds), n_threads)
    return in_bag
