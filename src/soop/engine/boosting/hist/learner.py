"""The Python side of growing trees: it allocates the grower's state, divides the work and calls the kernel."""

import math
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.gradients import BoostingObjective
from soop.engine.boosting.hist.bundling import BinnedData
from soop.engine.boosting.hist.dataset import HistDataset
from soop.engine.boosting.hist.feature_filter import FeatureFilter
from soop.engine.boosting.hist.grower import LeafSplits, TreeGrower, begin_tree, grow
from soop.engine.boosting.hist.histogram import BUNDLE_WORDS, HistogramBuilder, HistogramPool
from soop.engine.boosting.hist.params import MAX_ROWS, NONE, HistTreeParams, Quantizer
from soop.engine.boosting.hist.partition import MAX_TILE_ROWS, DataPartition
from soop.engine.boosting.hist.splitting import HistSplitter
from soop.engine.boosting.hist.tree import NODE_STATS, SPLIT, GrowingTree
from soop.engine.boosting.sampling import Purpose, seed_for
from soop.model.trees.bins import N_BINS
from soop.model.trees.nodes import NODE, Nodes
from soop.runtime.arrays import aligned
from soop.runtime.heap import new_heap
from soop.runtime.parallel.spin_pool import MAIN_THREAD, SpinPool

HISTOGRAM_BYTES = 2**28
_MIN_TILE_ROWS = 2048
_MAX_REPLICATED_ROWS_PER_BUNDLE = 1000
_MIN_ROW_WISE_ROWS = 1500  # For each thread. A row-wise histogram ends in a sum over every thread's cells.
_ROW_OVERHEAD = 3  # Fetching a row and rounding its gradient costs as much as this many additions to a cell.
_SMALLER_FRACTION = 0.3  # The smaller child's typical part of a leaf's rows.
_PADDING = 64  # It keeps different threads' rows of a table on different cache lines.


class GrownTree(NamedTuple):
    """Copies of the arrays of a `GrowingTree`. NumPy copies and joins small arrays of records several times slower."""

    nodes: bytes
    categories: bytes
    totals: bytes


class TreeLearner:
    """Grows one tree at a time on all the threads of `pool`."""

    def __init__(
        self, dataset: HistDataset, params: HistTreeParams, objective: BoostingObjective, pool: SpinPool
    ) -> None:
        self._objective, self._pool = objective, pool
        self.grower = _new_grower(dataset, params, objective, pool)
        self._updates_gradients = self.grower.updates_gradients

    def worker_loop(self, thread_id: int, last_batch: int) -> int:
        return grow(self.grower, thread_id, last_batch)

    def grow(self, round_number: int, output: int) -> Nodes:
        """The nodes are valid until the next call."""
        grower = self.grower
        begin_tree(grower, round_number, output)
        while not (n_nodes := grow(grower, MAIN_THREAD, 0)):
            self._pool.check()
            if not self._objective.comm.is_local:
                self._allreduce_histograms()
            grower.work, grower.must_pause = 0, False
        self._objective.has_fresh_gradients = self._updates_gradients
        return grower.tree.nodes[:n_nodes]

    def copy_tree(self, nodes: Nodes) -> GrownTree:
        """Keep the tree whose nodes `grow` has just returned."""
        tree = self.grower.tree
        categories = tree.categories[: tree.n_categories].tobytes() if len(tree.categories) else b""
        return GrownTree(nodes.tobytes(), categories, tree.totals[: len(nodes)].tobytes())

    def _allreduce_histograms(self) -> None:
        leaves = self.grower.leaves
        for leaf in (leaves.smaller, NONE if leaves.subtracts else leaves.larger):
            if leaf != NONE:
                histogram = self.grower.histograms.of(leaf)
                histogram[:] = self._objective.comm.allreduce(histogram.copy(), np.add)


def count_tiles(n_rows: int, n_threads: int) -> int:
    if n_rows < _MIN_TILE_ROWS * n_threads:
        return max(1, n_rows // _MIN_TILE_ROWS)
    return n_threads * -(-n_rows // (MAX_TILE_ROWS * n_threads))


def _group_starts(data: BinnedData, n_threads: int) -> list[int]:
    """Cut the bands into groups of bundles, so that the threads get equal numbers of them."""
    n_bundles, width, n_bands = len(data.n_bundle_bins), data.band_width, len(data.bands)
    n_pieces = 1 if n_bands >= 4 * n_threads else n_threads // math.gcd(n_bands, n_threads)
    starts = {band * width + piece * width // n_pieces for band in range(n_bands) for piece in range(n_pieces)}
    return [*sorted(start for start in starts if start < n_bundles), n_bundles]


def _max_partial_rows(data: BinnedData, max_features: float) -> int:
    """The size of a leaf below which two partial histograms cost less than a whole one and a subtraction.

    Costs are counted in additions to a cell. Finishing a histogram takes about one for each bin.
    """
    fraction = np.mean(1 - (1 - max_features) ** np.diff(data.bundle_starts))  # of the bundles, in a partial one
    n_bundles, n_bins = len(data.n_bundle_bins), data.n_bundle_bins.sum()
    row_overhead = _ROW_OVERHEAD * len(data.bands)
    extra_for_row = fraction * n_bundles + row_overhead - _SMALLER_FRACTION * (n_bundles + row_overhead)
    saved = max(0.0, 1 - 1.4 * fraction) * n_bins
    return int(saved / extra_for_row) if extra_for_row > 0 else MAX_ROWS


def _new_grower(
    dataset: HistDataset, params: HistTreeParams, objective: BoostingObjective, pool: SpinPool
) -> TreeGrower:
    data, n_threads, n_nodes, is_local = dataset.binned, pool.n_threads, params.max_nodes, objective.comm.is_local
    (n_features, n_rows), n_bundles, group_starts = (
        data.bins.shape,
        len(data.n_bundle_bins),
        _group_starts(data, n_threads),
    )
    is_wide = len(data.bands) >= 2 * n_threads
    is_short = n_rows <= min(MAX_TILE_ROWS, _MAX_REPLICATED_ROWS_PER_BUNDLE * n_bundles)
    is_replicated = is_local and n_threads > 1 and is_short and not is_wide
    n_tiles = len(group_starts) - 1 if is_replicated else count_tiles(n_rows, n_threads)
    partition = _new_partition(params, objective, n_tiles, n_threads, is_replicated)
    quantizer = Quantizer(count_bits=objective.n_global_rows.bit_length())
    keeps_leaves = params.linear_leaves or objective.loss.leaf_quantile is not None
    cells = aligned((n_threads, (data.band_width if is_wide else n_bundles) * BUNDLE_WORDS), np.int64, np.zeros)
    scratch = aligned((n_threads, 3 * BUNDLE_WORDS), np.int64, np.zeros)
    filter_seed = seed_for(params.seed, Purpose.FEATURES)
    return TreeGrower(
        data=data,
        gradients=objective.state,
        tree=_new_tree(data, params, quantizer),
        partition=partition,
        builder=HistogramBuilder(
            data=data,
            partition=partition,
            quantizer=quantizer,
            cells=cells,
            scratch=scratch,
            bundles=np.arange(n_bundles),
            picked_bundles=np.empty((n_threads, data.band_width + _PADDING), np.int64),
        ),
        histograms=_new_pool(n_nodes, int(data.histogram_offsets[-1])),
        splitter=HistSplitter(
            data=data,
            params=params,
            quantizer=quantizer,
            candidates=aligned(2 * len(group_starts), SPLIT, np.zeros),
            goes_right=np.empty((2 * len(group_starts), N_BINS), np.uint8),
            cells=scratch,
            keys=np.empty((n_threads, 2 * N_BINS)),
        ),
        features=FeatureFilter(columns=dataset.columns, path=np.empty(n_features + 1, np.int64), seed=filter_seed),
        leaves=LeafSplits(is_allowed=np.empty((2, n_features), np.uint8)),
        splittable=new_heap(n_nodes // 2 + 1),
        queue=pool.queue,
        group_starts=np.array(group_starts),
        max_column_wise_rows=MAX_ROWS if is_wide or is_replicated else _MIN_ROW_WISE_ROWS * n_threads,
        max_partial_rows=_max_partial_rows(data, params.max_features) if is_local else 0,
        is_local=is_local,
        leaf_of_row=np.empty(n_rows if keeps_leaves else 0, np.int32),
        updates_gradients=len(objective.scores) == 1 and not keeps_leaves,
    )


def _new_partition(
    params: HistTreeParams, objective: BoostingObjective, n_tiles: int, n_threads: int, is_replicated: bool
) -> DataPartition:
    roles = objective.samples.roles
    tile_rows = len(roles) if is_replicated else max(1, -(-len(roles) // n_tiles))
    return DataPartition(
        indices=aligned((n_tiles, tile_rows + _PADDING), np.uint16, np.zeros),
        bounds=np.empty((n_tiles, 4 * params.max_nodes), np.int32),
        scratch=np.empty((n_threads, tile_rows + _PADDING), np.int32),
        tile_rows=tile_rows,
        is_replicated=is_replicated,
        roles=roles,
        subsample=params.subsample,
        seed=seed_for(params.seed, Purpose.BAG),
        row_numbers=objective.comm.row_numbers(len(roles)) if params.subsample < 1 else np.empty(0, np.int64),
    )


def _new_tree(data: BinnedData, params: HistTreeParams, quantizer: Quantizer) -> GrowingTree:
    n_nodes = params.max_nodes
    return GrowingTree(
        params=params,
        quantizer=quantizer,
        stats=np.empty(n_nodes, NODE_STATS),
        splits=np.empty(n_nodes, SPLIT),
        goes_right=np.empty((n_nodes, N_BINS), np.uint8),
        nodes=np.empty(n_nodes, NODE),
        categories=np.empty(N_BINS * (n_nodes // 2 + 1) if data.is_categorical.any() else 0, np.int32),
        totals=np.empty((n_nodes, 2)),
    )


def _new_pool(n_nodes: int, n_words: int) -> HistogramPool:
    n_slots = max(3, min(n_nodes // 2 + 1, HISTOGRAM_BYTES // (8 * n_words)))
    histograms, (owners, free_slots) = aligned((n_slots, n_words), np.int64, np.zeros), np.empty((2, n_slots), np.int64)
    return HistogramPool(histograms=histograms, slots=np.empty(n_nodes, np.int64), owners=owners, free_slots=free_slots)
