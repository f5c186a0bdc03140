"""Applies a node's best split: finds its threshold, and partitions the samples between the children."""

import math

import numpy as np

from soop.engine.cart.categorical import key_by_side
from soop.engine.cart.columns import NO_KEY, NOT_STORED
from soop.engine.cart.scratch import low_half
from soop.engine.cart.sparse import densify, find_entries
from soop.engine.cart.state import NOT_KEPT, UNIT_WEIGHTS, Splitter
from soop.engine.cart.vectors import LANES, MAX_KEY, first_lanes
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, choose
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    compress,
    convert,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    splat,
    store,
    where,
)


@helper
def apply_split(splitter: Splitter) -> tuple[int, float, bool]:
    """Move the left child's samples to the front. Returns their number, the threshold, and whether NaN goes right."""
    node, best, columns = splitter.node, splitter.best, splitter.columns
    if best.keys_index != NOT_KEPT:
        splitter.keys_index = best.keys_index
    elif columns.is_sparse():
        densify(splitter, find_entries(splitter, best.feature)[0])
    else:  # of a dense matrix, only a categorical feature loses its keys
        columns.gather(best.feature, node.samples(), node.size, splitter.keys())
        key_by_side(splitter)
    has_midpoint = not (columns.info[best.feature].n_ids or splitter.params.random_splits)
    threshold = _midpoint(splitter) if has_midpoint else best.threshold
    n_left = _partition(splitter)
    missing_right = 2 * n_left <= node.size if best.missing_key == NO_KEY else best.missing_key > best.cut
    return n_left, threshold, missing_right


@inline
def _midpoint(splitter: Splitter) -> float:
    """The threshold halfway between the nearest values on either side of the cut."""
    keys, size = splitter.keys(), splitter.node.size
    below, above = splat(NO_KEY << 32, LANES), splat(MAX_KEY << 32, LANES)  # (key, position) pairs
    for i in range(0, size, LANES):
        block, inside = load(keys, i, LANES), first_lanes(size - i)
        goes_left, pairs = block <= splitter.best.cut, convert(block, np.int64) << 32 | (lane_numbers(LANES) + i)
        below = where(inside & goes_left, maximum(below, pairs), below)
        above = where(inside & ~goes_left, minimum(above, pairs), above)
    if lane_min(above) >> 32 == splitter.best.missing_key:
        return math.inf
    lower, upper = _value_of(splitter, lane_max(below)), _value_of(splitter, lane_min(above))
    middle = lower / 2 + upper / 2
    return choose((lower <= middle) & (middle < upper), middle, lower)


@inline
def _value_of(splitter: Splitter, pair: int) -> float:
    columns, feature = splitter.columns, splitter.best.feature
    if columns.info[feature].first_value != NOT_STORED:
        return columns.values[columns.info[feature].first_value + (pair >> 32)]
    return columns.source.value(low_half(splitter.node.samples()[low_half(pair)]), feature)


@inline
def _partition(splitter: Splitter) -> int:
    """The partition is stable, so each child's samples stay sorted by class and then by row."""
    node, keys, cut, size = splitter.node, splitter.keys(), splitter.best.cut, splitter.node.size
    samples, weights, has_weights = node.samples(), node.weights(), node.weight_kind != UNIT_WEIGHTS
    right_samples, right_weights = splitter.scratch.pairs, view_as(splitter.scratch.spare, np.float64)
    # Whole vectors are stored, which overwrites the start of the next node.
    next_samples, next_weights = load(samples, size, LANES), load(weights, size, LANES)
    n_left = n_right = 0
    for i in range(0, size, LANES):
        goes_left, block = (load(keys, i, LANES) <= cut) & first_lanes(size - i), load(samples, i, LANES)
        store(samples, n_left, compress(block, goes_left))
        store(right_samples, n_right, compress(block, ~goes_left))
        if has_weights:
            weight_block = load(weights, i, LANES)
            store(weights, n_left, compress(weight_block, goes_left))
            store(right_weights, n_right, compress(weight_block, ~goes_left))
        n_left += bit_count(mask_bits(goes_left))
        n_right = i + LANES - n_left
    for i in range(0, size - n_left, LANES):
        store(samples, n_left + i, load(right_samples, i, LANES))
        if has_weights:
            store(weights, n_left + i, load(right_weights, i, LANES))
    store(samples, size, next_samples)
    if has_weights:
        store(weights, size, next_weights)
    return n_left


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
