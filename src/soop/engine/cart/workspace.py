"""Allocates the `Splitter` of one thread. Pages that a fit never touches cost nothing."""

import numpy as np

from soop.engine.cart import state
from soop.engine.cart.categorical import MAX_EXHAUSTIVE_CATEGORIES, MAX_UNGUARDED_IDS
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.params import TreeParams
from soop.engine.cart.scan import MAX_SUBSETS, MAX_WINDOWS
from soop.engine.cart.scratch import MAX_DIGIT_BITS, Scratch
from soop.engine.cart.small_node_splitter import LANE_FIELDS
from soop.engine.cart.sorting_network import sorting_network
from soop.engine.cart.sum_left import MAX_BINS
from soop.engine.cart.targets import TreeTargets
from soop.engine.cart.vectors import KEY_LANES, LANES, PADDING
from soop.runtime.arrays import aligned
from soop.runtime.random import Stream

_EXTRA_SUMS = 3  # beside the channels: the weight, the count and a spare
_SAMPLES_PER_LANE = 24  # eight times this must be at most `MAX_SORTED_SAMPLES`
MAX_SMALL_NODE = LANES * _SAMPLES_PER_LANE  # a larger node is searched one feature at a time


def new_splitter(columns: RankedColumns, targets: TreeTargets, params: TreeParams) -> state.Splitter:
    n_rows, n_features, n_ids = (
        (columns.n_rows + PADDING + KEY_LANES) & -KEY_LANES,
        len(columns.info),
        int(columns.info["n_ids"].max()),
    )
    n_channels = len(targets.values) or targets.n_classes
    n_sums, n_slots, n_cuts = n_channels + _EXTRA_SUMS, 0, 64
    if n_ids:
        n_slots = min(n_ids, max(n_rows // 2, MAX_UNGUARDED_IDS)) + PADDING
        n_cuts = max(n_slots, 2 ** (MAX_EXHAUSTIVE_CATEGORIES - 1))
    terms = _new_terms(n_rows, targets, has_counts=params.min_samples_leaf > 1)
    n_cuts = max(n_cuts, min(terms.first_free, MAX_BINS), min(n_rows, MAX_SMALL_NODE) * LANES) + PADDING
    sums_left = aligned((n_sums + len(targets.values)) * n_cuts, np.int64)
    bases = np.empty((MAX_WINDOWS + 1, n_sums), np.int64)
    bases[0] = 0
    return state.Splitter(
        columns=columns,
        params=params,
        random=Stream(seed=0),
        node=state.Node(
            tree_samples=np.zeros(n_rows, np.int64), tree_weights=np.zeros(n_rows), values=np.empty(n_channels)
        ),
        terms=terms,
        totals=state.Totals(sums=np.empty(n_sums, state.SUM)),
        sampler=state.FeatureSampler(
            features=np.empty(n_features, np.int32),
            swaps=np.empty(n_features, np.int32),
            constant_in=np.empty(n_features, np.int64),
        ),
        candidates=state.Candidates(keys=np.empty(n_cuts, np.int32), gains=np.empty(n_cuts), table=sums_left),
        best=state.SplitRecord(right_categories=np.empty(n_slots, np.int64)),
        lanes=_new_lanes(columns, targets, params),
        sparse=_new_sparse_index(columns, params) if columns.is_sparse() else _NO_SPARSE_INDEX,
        categories=_new_category_sums(n_slots, n_ids, n_channels) if n_ids else _NO_CATEGORY_SUMS,
        stack=state.WindowStack(
            windows=np.empty(len(bases), state.WINDOW), bases=bases, subset_ranges=np.empty((MAX_SUBSETS, 2), np.int64)
        ),
        scratch=Scratch(
            pairs=aligned(terms.first_free, np.int64),
            spare=aligned(max(n_rows, n_slots), np.int64),
            counters=np.empty(2**MAX_DIGIT_BITS, np.int64),
        ),
        key_buffers=aligned((2, terms.table.shape[1]), np.int32),
    )


def _new_terms(n_rows: int, targets: TreeTargets, *, has_counts: bool) -> state.Terms:
    n_copies = max(1, len(targets.labels))
    n_terms = n_copies * n_rows
    table = aligned((1 + len(targets.values) + has_counts, 3 * n_terms), np.int64)  # two thirds are for subsets
    if has_counts:
        table[-1, :n_rows] = 1
    return state.Terms(
        table=table,
        first_free=n_terms,
        edges=np.zeros((MAX_SUBSETS, max(targets.n_classes, 1) + 1 + LANES), np.int64),
        has_counts=has_counts,
        n_copies=n_copies,
        labels=targets.labels,
        origins=np.empty(n_terms if n_copies > 1 else 0, np.int32),
    )


def _new_lanes(columns: RankedColumns, targets: TreeTargets, params: TreeParams) -> state.FeatureLanes:
    memory = aligned((3, (_SAMPLES_PER_LANE + 2) * LANES * LANES), np.int64, np.zeros)
    is_usable = not (columns.is_sparse() or len(params.monotonic_cst) or len(targets.labels))
    return state.FeatureLanes(
        samples_per_lane=_SAMPLES_PER_LANE if is_usable else 0,
        network=sorting_network(),
        info=np.zeros((LANE_FIELDS, LANES), np.int64),
        fractions=np.zeros(LANES),
        keys=memory[0].view(np.int32),
        items=memory[1].view(np.uint32),
        prefix_sums=memory[2],
    )


def _new_category_sums(n_slots: int, n_ids: int, n_channels: int) -> state.CategorySums:
    return state.CategorySums(
        ids=np.empty(n_slots, np.int32),
        sums=np.empty((n_channels + _EXTRA_SUMS, n_slots), np.int64),
        order=np.empty(n_slots, np.int64),
        marks=np.zeros(n_ids, np.int32),
        scores=np.empty(n_slots),
        axis=np.empty(n_channels),
        moments=np.empty((2, n_slots)),
    )


def _new_sparse_index(columns: RankedColumns, params: TreeParams) -> state.SparseIndex:
    n_entries, n_features = len(columns.csc.indices), len(columns.info)
    # In nanoseconds: looking up a node's entries in one feature, and scattering the entries of one sample.
    feature_time, sample_time = 20 + 1.5 * n_entries / n_features, 5 + 2 * n_entries / columns.n_rows
    return _sparse_index(columns.n_rows, n_features, n_entries, int(params.max_features * feature_time / sample_time))


def _sparse_index(n_rows: int, n_features: int, n_entries: int, max_scattered_samples: int) -> state.SparseIndex:
    return state.SparseIndex(
        positions=np.zeros(n_rows, np.int64),
        row_costs=np.zeros(n_rows),
        max_scattered_samples=max_scattered_samples,
        scattered=np.empty(n_entries + PADDING, np.int64),
        counts=np.zeros(n_features, state.ENTRY_COUNT),
    )


# Compiled code never writes to these, so all threads share them.
_NO_CATEGORY_SUMS, _NO_SPARSE_INDEX = _new_category_sums(0, 0, 0), _sparse_index(0, 0, 0, 0)
