"""Applies a node's best split: partitions the samples between the children, and finds the threshold.

The best threshold lies halfway between the nearest values on either side of the cut. Reading those would miss the cache
and stall the growth at every split. So a split first holds its *neighbours*, ``below << 32 | above``, which tell where
the two values are. `place_midpoints` reads them all once the tree is grown, and the misses overlap.
"""

import math

import numpy as np

from soop.engine.cart.categorical import key_by_side
from soop.engine.cart.columns import NO_KEY, NOT_STORED, RankedColumns
from soop.engine.cart.scratch import low_half
from soop.engine.cart.sparse import densify, find_entries
from soop.engine.cart.state import NOT_KEPT, UNIT_WEIGHTS, Splitter
from soop.engine.cart.vectors import LANES, MAX_KEY, first_keys
from soop.model.trees.nodes import FEATURE_SHIFT, LOW_HALF, THRESHOLD, Nodes
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, choose
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    Vector,
    convert,
    lane_max,
    lane_min,
    load,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    where,
)
from soop.runtime.simd.packing import store_compressed

_ONLY_MISSING = LOW_HALF  # as the neighbour above


@helper
def apply_split(splitter: Splitter) -> tuple[int, float, bool]:
    """Move the left child's samples to the front.

    Returns their number, the threshold or the bits of the neighbours, and whether NaN goes right.
    """
    node, best, columns = splitter.node, splitter.best, splitter.columns
    if best.keys_index != NOT_KEPT:
        splitter.keys_index = best.keys_index
    elif columns.is_sparse():
        densify(splitter, find_entries(splitter, best.feature)[0])
    else:  # of a dense matrix, only a categorical feature loses its keys
        columns.gather(best.feature, node.samples(), node.size, splitter.keys())
        key_by_side(splitter)
    n_left, below, above = _partition(splitter)
    threshold = best.threshold if splitter.params.random_splits else _neighbours(splitter, below, above)
    missing_right = 2 * n_left <= node.size if best.missing_key == NO_KEY else best.missing_key > best.cut
    return n_left, threshold, missing_right


@inline
def _neighbours(splitter: Splitter, below: int, above: int) -> float:
    """From (key, row) pairs. A value is found by its key if the feature's values are stored, and else by its row."""
    shift = 32 * (splitter.columns.info[splitter.best.feature].first_value != NOT_STORED)
    upper = choose(above >> 32 == splitter.best.missing_key, _ONLY_MISSING, low_half(above >> shift))
    return reinterpret(low_half(below >> shift) << 32 | upper, np.float64)


@helper
def place_midpoints(splitter: Splitter, nodes: Nodes) -> None:
    """Replace the neighbours in the numeric splits of a grown tree by thresholds."""
    columns, splits, n_splits = splitter.columns, splitter.scratch.pairs, 0
    for index in range(len(nodes)):
        splits[n_splits] = index
        n_splits += nodes[index].test & THRESHOLD
    for index in range(n_splits):
        split = nodes[splits[index]]
        neighbours, feature = reinterpret(split.value, np.int64), split.test >> FEATURE_SHIFT
        if low_half(neighbours) == _ONLY_MISSING:
            split.value = math.inf
        else:
            lower, upper = (
                _value_at(columns, feature, neighbours >> 32),
                _value_at(columns, feature, low_half(neighbours)),
            )
            middle = lower / 2 + upper / 2
            split.value = choose((lower <= middle) & (middle < upper), middle, lower)
    splitter.work_left -= len(nodes)


@inline
def _value_at(columns: RankedColumns, feature: int, place: int) -> float:
    if columns.info[feature].first_value != NOT_STORED:
        return columns.values[columns.info[feature].first_value + place]
    return columns.source.value(place, feature)


@inline
def _partition(splitter: Splitter) -> tuple[int, int, int]:
    """Returns the size of the left child, and the (key, row) pairs that are nearest to the cut on either side.

    The partition is stable, so each child's samples stay sorted by class and then by row.
    """
    node, keys, cut, size = splitter.node, splitter.keys(), splitter.best.cut, splitter.node.size
    samples, weights, has_weights = node.samples(), node.weights(), node.weight_kind != UNIT_WEIGHTS
    right_samples, right_weights = splitter.scratch.pairs, view_as(splitter.scratch.spare, np.float64)
    # Whole vectors are stored, which overwrites the start of the next node.
    next_samples, next_weights = (
        load(samples, size, LANES),
        load(weights, size, LANES) if has_weights else splat(0.0, LANES),
    )
    # Keys and rows are kept apart until the end, since AVX2 has no minimum or maximum of 64-bit lanes.
    below, above = splat(np.int32(NO_KEY), LANES), splat(np.int32(MAX_KEY), LANES)
    rows_below = rows_above = splat(np.uint32(0), LANES)
    n_left, n_right, has_midpoint = 0, 0, not splitter.params.random_splits
    for i in range(0, size, LANES):
        key_block, block, inside = load(keys, i, LANES), load(samples, i, LANES), first_keys(size - i)
        goes_left = (key_block <= cut) & inside
        if has_midpoint:
            rows = convert(block, np.uint32)
            left_keys, right_keys = where(goes_left, key_block, below), where(inside & ~goes_left, key_block, above)
            rows_below, below = where(left_keys > below, rows, rows_below), maximum(below, left_keys)
            rows_above, above = where(right_keys < above, rows, rows_above), minimum(above, right_keys)
        store_compressed(samples, n_left, block, goes_left)
        store_compressed(right_samples, n_right, block, ~goes_left)
        if has_weights:
            weight_block = load(weights, i, LANES)
            store_compressed(weights, n_left, weight_block, goes_left)
            store_compressed(right_weights, n_right, weight_block, ~goes_left)
        n_left += bit_count(mask_bits(goes_left))
        n_right = i + LANES - n_left
    for i in range(0, size - n_left, LANES):
        store(samples, n_left + i, load(right_samples, i, LANES))
        if has_weights:
            store(weights, n_left + i, load(right_weights, i, LANES))
    store(samples, size, next_samples)
    if has_weights:
        store(weights, size, next_weights)
    return n_left, lane_max(_pairs(below, rows_below)), lane_min(_pairs(above, rows_above))


@inline
def _pairs(keys: Vector, rows: Vector) -> Vector:
    return convert(keys, np.int64) << 32 | convert(rows, np.int64)


@helper
def undo_partition(splitter: Splitter, start: int, n_left: int, size: int) -> None:
    """Merge the sorted samples of two children, so that their parent can be a leaf after all."""
    samples, weights = splitter.node.tree_samples[start:], splitter.node.tree_weights[start:]
    left_samples, left_weights = splitter.scratch.pairs, view_as(splitter.scratch.spare, np.float64)
    for i in range(n_left):
        left_samples[i], left_weights[i] = samples[i], weights[i]
    left, right = 0, n_left
    while left < n_left:
        i = left + right - n_left
        if right < size and samples[right] < left_samples[left]:
            samples[i], weights[i], right = samples[right], weights[right], right + 1
        else:
            samples[i], weights[i], left = left_samples[left], left_weights[left], left + 1
