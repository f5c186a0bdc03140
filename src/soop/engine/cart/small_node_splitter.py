"""Searches a small node eight features at a time, one in each SIMD lane.

In a small node the time goes into starting and ending loops, not into the samples. Here eight features share one set
of loops: a sorting network orders their keys, and one pass scores all their cuts. The split is the same one that
searching them in turn would find.
"""

from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY, NOT_STORED, packed_keys
from soop.engine.cart.numerical import keep_if_best, random_cuts
from soop.engine.cart.scan import allowed_gains, can_beat_best, offer
from soop.engine.cart.scratch import low_half
from soop.engine.cart.sorting_network import MAX_SORTED_SAMPLES, POSITION_BITS, SORTED_KEY_LIMIT
from soop.engine.cart.state import NO_GAIN, Splitter
from soop.engine.cart.vectors import LANES, MAX_KEY, first_lanes
from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import choose, trailing_zeros
from soop.runtime.jit.span import view_as, width_of
from soop.runtime.simd import (
    Vector,
    convert,
    lane_max,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    shuffle,
    splat,
    store,
    take,
    where,
)
from soop.runtime.simd.unaligned import take_words

# The rows of `FeatureLanes.info`. A feature whose keys reach its key limit, read as unsigned, is deferred.
LANE_FIELDS = 5
FEATURE, DRAW, _WIDTH, _FIRST_VALUE, _KEY_LIMIT = range(LANE_FIELDS)
_HALF = LANES // 2
_ITEM_BYTES = 4 * LANES


@inline
def assign_lane(splitter: Splitter, lane: int, feature: int, draw: int) -> None:
    lanes, info = splitter.lanes.info, splitter.columns.info[feature]
    lanes[FEATURE, lane], lanes[DRAW, lane] = feature, draw
    lanes[_WIDTH, lane], lanes[_FIRST_VALUE, lane] = info.width, info.first_value
    lanes[_KEY_LIMIT, lane] = choose(info.n_ids > 0, 0, info.missing_key)


@inline
def _gather(splitter: Splitter, n_lanes: int) -> tuple[Vector, Vector]:
    """Fill the lanes' keys, and return the lowest and the highest of each lane."""
    lanes, columns, samples = splitter.lanes, splitter.columns, splitter.node.samples()
    widths = convert(load(lanes.info[_WIDTH], 0, LANES), np.uint32)
    starts = load(lanes.info[FEATURE], 0, LANES) * width_of(columns.ranks)
    low, high = splat(np.int32(MAX_KEY), LANES), splat(np.int32(0), LANES)
    for i in range(splitter.node.size):
        offsets = starts + convert(widths * low_half(samples[i]), np.int64)
        if n_lanes > _HALF:
            words = take_words(columns.flat_ranks, offsets, 1)
        else:
            half = take_words(columns.flat_ranks, shuffle(offsets, offsets, lane_numbers(_HALF)), 1)
            words = shuffle(half, half, lane_numbers(LANES))
        keys = packed_keys(words, widths)
        store(lanes.keys, i * LANES, keys)
        low, high = minimum(low, keys), maximum(high, keys)
    return low, high


@inline
def _score_cuts(splitter: Splitter, criterion: Any, cuts: Vector) -> Vector:
    """The gain of one cut in each lane. Runs are differences of prefix sums, since their own loops would mispredict."""
    totals, candidates, keys = splitter.totals, splitter.candidates, splitter.lanes.keys
    prefix, series, candidates.stride = splitter.lanes.prefix_sums, -1, LANES
    for index in range(totals.n_sums):
        terms, start, stop = splitter.terms_of(0, index)
        if totals.sums[index].series != series:
            series, total = totals.sums[index].series, splat(0, LANES)
            for i in range(splitter.node.size):
                total = where(load(keys, i * LANES, LANES) <= cuts, total + terms[i], total)
                store(prefix, (i + 1) * LANES, total)
            if totals.has_classes() and series == 0:
                store(candidates.sum_left(totals.weight_index), 0, total)
        store(candidates.sum_left(index), 0, load(prefix, stop * LANES, LANES) - load(prefix, start * LANES, LANES))
    return allowed_gains(splitter, criterion, 0)


@inline
def _accumulate(splitter: Splitter, terms: Ints, sums: Ints) -> None:
    """Add up a series in each lane's order. A position is the first byte of its item."""
    item_bytes, total = view_as(splitter.lanes.items, np.uint8), splat(0, LANES)
    for i in range(splitter.node.size - 1):
        block = load(item_bytes, i * _ITEM_BYTES, _ITEM_BYTES)
        total += take(terms, shuffle(block, block, 4 * lane_numbers(LANES)))
        store(sums, i * LANES, total)


@inline
def _wide_items(splitter: Splitter, first: int) -> Vector:
    """One sorted item of each lane, in 64 bits, so that comparing them gives masks as wide as the sums."""
    return convert(load(splitter.lanes.items, first, LANES), np.int64)


@inline
def _accumulate_run(splitter: Splitter, start: int, stop: int, sums: Ints) -> None:
    """Add up the weights of one class, which are the steps of the left weight at its samples."""
    weights = splitter.candidates.sum_left(splitter.totals.weight_index)
    total = before = splat(0, LANES)
    for first in range(0, (splitter.node.size - 1) * LANES, LANES):
        positions, after = _wide_items(splitter, first) & MAX_SORTED_SAMPLES - 1, load(weights, first, LANES)
        total, before = where((positions >= start) & (positions < stop), total + (after - before), total), after
        store(sums, first, total)


@inline
def _best_cuts(splitter: Splitter, criterion: Any) -> tuple[Vector, Vector]:
    """The top gain of each lane, and the lowest cut that has it."""
    totals, candidates, lanes, size = splitter.totals, splitter.candidates, splitter.lanes, splitter.node.size
    lanes.network.sort(lanes.keys, size, lanes.items)
    candidates.stride, n_classes = size * LANES, totals.n_channels * totals.has_classes()
    for index in range(n_classes, totals.n_sums + totals.has_classes()):
        series = totals.sums[index].series if index < totals.n_sums else 0
        _accumulate(splitter, splitter.terms.table[series], candidates.sum_left(index))
    for run in range(n_classes):
        _accumulate_run(
            splitter, splitter.terms.edges[0, run], splitter.terms.edges[0, run + 1], candidates.sum_left(run)
        )
    top = needed = splat(NO_GAIN, LANES)
    cuts = keys = _wide_items(splitter, 0) >> POSITION_BITS
    for first in range(0, (size - 1) * LANES, LANES):
        gains = allowed_gains(splitter, criterion, first)
        next_keys = _wide_items(splitter, first + LANES) >> POSITION_BITS
        gains = where(keys != next_keys, gains, NO_GAIN)
        is_better, needed = gains > needed, maximum(gains + splitter.tolerance(), needed)
        top = where(is_better, gains, top)
        cuts, keys = where(is_better, keys, cuts), next_keys
    return top, convert(cuts, np.int32)


@inline
def _offer_best_lane(splitter: Splitter, gains: Vector, cuts: Vector, thresholds: Vector) -> None:
    lanes = splitter.lanes
    lane = trailing_zeros(mask_bits(gains >= lane_max(gains) - splitter.tolerance())) & (LANES - 1)
    splitter.draw = lanes.info[DRAW, lane]
    if can_beat_best(splitter, gains[lane]):
        offer(splitter, gains[lane], cuts[lane])
        for i in range(0, splitter.node.size, LANES):
            store(splitter.keys(), i, take(lanes.keys[i * LANES + lane :], lane_numbers(LANES) * LANES))
        keep_if_best(splitter, lanes.info[FEATURE, lane], 0, NO_KEY, thresholds[lane])


@helper
def search_lanes(splitter: Splitter, criterion: Any, n_lanes: int) -> int:
    """Search the features of the first `n_lanes` lanes.

    Returns a bit for each lane that is deferred to the general search: it has categories, missing values, keys too
    large to sort, or float32 keys that are all equal.
    """
    node, lanes, constant_in = splitter.node, splitter.lanes, splitter.sampler.constant_in
    low, high = _gather(splitter, n_lanes)
    first_values, limits = load(lanes.info[_FIRST_VALUE], 0, LANES), load(lanes.info[_KEY_LIMIT], 0, LANES)
    is_used, is_constant = first_lanes(n_lanes), low == high
    is_deferred = ~is_constant & (convert(high, np.uint32) >= convert(limits, np.uint32))
    if splitter.params.random_splits:
        is_deferred |= is_constant & (first_values == NOT_STORED)
    else:
        is_deferred |= ~is_constant & (high >= SORTED_KEY_LIMIT)
    constant, extent = mask_bits(is_constant & ~is_deferred), node.extent()
    for lane in range(n_lanes):
        feature = lanes.info[FEATURE, lane]
        constant_in[feature] = choose((constant >> lane) & 1, extent, constant_in[feature])
    is_active = is_used & ~is_constant & ~is_deferred
    if not mask_bits(is_active):
        return mask_bits(is_used & is_deferred)

    splitter.sampler.has_candidate = True
    splitter.min_weight_left = splitter.min_weight_leaf
    if splitter.params.random_splits:
        first_values = where(is_active, first_values, NOT_STORED)
        thresholds, cuts = random_cuts(splitter.columns, first_values, low, high, load(lanes.fractions, 0, LANES))
        top = _score_cuts(splitter, criterion, cuts)
    else:
        (top, cuts), thresholds = _best_cuts(splitter, criterion), splat(0.0, LANES)
    _offer_best_lane(splitter, where(is_active, top, NO_GAIN), cuts, thresholds)
    return mask_bits(is_used & is_deferred)
