"""A builder for boosting, whose trees are shallow and follow each other. Its threads share each node's features."""

from typing import Any

import numpy as np

from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.feature_parallel import SharedSearch
from soop.engine.cart.growth import grow
from soop.engine.cart.params import TreeParams
from soop.engine.cart.targets import TreeTargets
from soop.engine.cart.workspace import MAX_SMALL_NODE
from soop.runtime.parallel.spin_pool import SpinPool

# In visits of a sample.
_WORK_PER_THREAD = 15_000  # in one tree
_MIN_SHARED_WORK = 4_000

_NANOSECONDS_PER_BATCH = 200_000_000  # by the criterion's estimate, which is generous
_FEATURES_PER_THREAD = 4  # Each worker repeats the work of about two features, and needs the memory of five.
_SHALLOW_DEPTH = 5


def count_search_threads(X: Any, params: TreeParams, n_threads: int) -> int:
    """How many threads should share the features of `X`. Deep trees are better shared by subtrees."""
    n_rows, n_features = X.shape
    n_useful = min(n_threads, n_features // _FEATURES_PER_THREAD + 1)
    has_large_nodes = params.max_depth <= (n_rows // MAX_SMALL_NODE).bit_length()
    is_shallow = params.max_depth <= _SHALLOW_DEPTH or (has_large_nodes and 2 * n_useful > n_threads)
    searches_all = isinstance(X, np.ndarray) and params.max_features >= n_features and not params.random_splits
    if not (searches_all and (is_shallow or params.max_leaf_nodes) and n_rows > MAX_SMALL_NODE):
        return 1
    work = X.size * min(params.max_depth, _SHALLOW_DEPTH)
    return max(1, min(n_useful, work // _WORK_PER_THREAD))


class PooledBuilder(CartBuilder):
    """Call it within ``pool.run(work, builder.worker_loop)``. Its trees use every feature."""

    def __init__(self, columns: RankedColumns, targets: TreeTargets, params: TreeParams, pool: SpinPool) -> None:
        super().__init__(columns, targets, params)
        own, n_features = self._growth.splitter, len(columns.info)
        self._growth.shared = SharedSearch(
            queue=pool.queue,
            min_samples=max(MAX_SMALL_NODE + 1, _MIN_SHARED_WORK // n_features),
            work_per_batch=_NANOSECONDS_PER_BATCH // self._criterion.work_per_sample,
            node=own.node,
            draws=np.empty(n_features, np.int32),
            scores=np.empty(n_features),
        )
        self._workers = [CartBuilder(columns, targets, params) for _ in range(pool.n_threads - 1)]
        for worker in self._workers:
            theirs, worker._growth.shared = worker._growth.splitter, self._growth.shared
            theirs.node.tree_samples, theirs.node.tree_weights = own.node.tree_samples, own.node.tree_weights
            theirs.sampler.constant_in = own.sampler.constant_in

    def cancel(self) -> None:
        super().cancel()
        for worker in self._workers:
            worker.cancel()

    def worker_loop(self, thread_id: int, last_batch: int) -> int:
        worker = self._workers[thread_id - 1]
        return grow(worker._growth, worker._criterion, thread_id, last_batch)
