"""Searches a small node eight features at a time, one in each SIMD lane.

In a small node the time goes into starting and ending loops, not into the samples. Here eight features share one set
of loops. The split is the same one that searching them in turn would find.
"""

from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY, NOT_STORED
from soop.engine.cart.numerical import keep_if_best, random_cuts
from soop.engine.cart.scan import allowed_gains, can_beat_best, offer
from soop.engine.cart.scratch import low_half
from soop.engine.cart.state import NO_GAIN, Splitter
from soop.engine.cart.vectors import LANES, MAX_KEY, first_lanes
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import choose, trailing_zeros
from soop.runtime.jit.span import width_of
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

# The rows of `FeatureLanes.info`. A feature whose keys reach its key limit, read as unsigned, is deferred.
LANE_FIELDS = 5
FEATURE, DRAW, _WIDTH, _FIRST_VALUE, _KEY_LIMIT = range(LANE_FIELDS)
_HALF = LANES // 2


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
    words, widths = columns.words, load(lanes.info[_WIDTH], 0, LANES)
    starts, shifts = load(lanes.info[FEATURE], 0, LANES) * width_of(columns.ranks), widths >> 1
    masks = convert((1 << (widths << 3)) - 1, np.uint32)
    low, high = splat(np.int32(MAX_KEY), LANES), splat(np.int32(0), LANES)
    for i in range(splitter.node.size):
        offsets = starts + (low_half(samples[i]) << shifts)  # in bytes
        if n_lanes > _HALF:
            found = take(words, offsets >> 2)
        else:
            half = take(words, shuffle(offsets, offsets, lane_numbers(_HALF)) >> 2)
            found = shuffle(half, half, lane_numbers(LANES))
        keys = convert((found >> (convert(offsets & 3, np.uint32) << 3)) & masks, np.int32)
        store(lanes.keys, i * LANES, keys)
        low, high = minimum(low, keys), maximum(high, keys)
    return low, high


@inline
def _score_cuts(splitter: Splitter, criterion: Any, cuts: Vector) -> Vector:
    """The gain of one cut in each lane. Runs are differences of prefix sums, since their own loops would mispredict."""
    totals, candidates, keys = splitter.totals, splitter.candidates, splitter.lanes.keys
    prefix, series = splitter.lanes.prefix_sums, -1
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

    Returns a bit for each lane that is deferred to the general search: it has categories, missing values, or float32
    keys that are all equal.
    """
    node, lanes, constant_in = splitter.node, splitter.lanes, splitter.sampler.constant_in
    low, high = _gather(splitter, n_lanes)
    first_values, limits = load(lanes.info[_FIRST_VALUE], 0, LANES), load(lanes.info[_KEY_LIMIT], 0, LANES)
    is_used, is_constant = first_lanes(n_lanes), low == high
    is_deferred = ~is_constant & (convert(high, np.uint32) >= convert(limits, np.uint32))
    if splitter.params.random_splits:
        is_deferred |= is_constant & (first_values == NOT_STORED)
    constant, extent = mask_bits(is_constant & ~is_deferred), node.extent()
    for lane in range(n_lanes):
        feature = lanes.info[FEATURE, lane]
        constant_in[feature] = choose((constant >> lane) & 1, extent, constant_in[feature])
    is_active = is_used & ~is_constant & ~is_deferred
    if not mask_bits(is_active):
        return mask_bits(is_used & is_deferred)

    splitter.sampler.has_candidate = True
    splitter.min_weight_left, splitter.candidates.stride = splitter.min_weight_leaf, LANES
    if splitter.params.random_splits:
        first_values = where(is_active, first_values, NOT_STORED)
        thresholds, cuts = random_cuts(splitter.columns, first_values, low, high, load(lanes.fractions, 0, LANES))
        top = _score_cuts(splitter, criterion, cuts)
    else:
        top, cuts, thresholds = splat(NO_GAIN, LANES), high, splat(0.0, LANES)
        for i in range(0, node.size * LANES, LANES):  # each sample's keys are a cut
            gains = _score_cuts(splitter, criterion, load(lanes.keys, i, LANES))
            store(lanes.gains, i, gains)
            top = maximum(gains, top)
        tied = top - splitter.tolerance()
        for i in range(0, node.size * LANES, LANES):  # the lowest cut with the top gain
            cuts = where(load(lanes.gains, i, LANES) >= tied, minimum(cuts, load(lanes.keys, i, LANES)), cuts)
    _offer_best_lane(splitter, where(is_active, top, NO_GAIN), cuts, thresholds)
    return mask_bits(is_used & is_deferred)
