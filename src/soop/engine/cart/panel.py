"""The search of a small node, eight columns side by side.

In a small node the time goes on starting and ending loops, not on rows. Here each lane of a vector is a column, so
that all of them share one set of loops. The split is the one that visiting them in turn would find.
"""

from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY, NOT_STORED, row_of
from soop.engine.cart.lanes import LANES, LARGEST_KEY, first_lanes
from soop.engine.cart.numbers import draw_cuts
from soop.engine.cart.scan import allowed_gains, is_contender, offer
from soop.engine.cart.state import NO_GAIN, Search
from soop.engine.cart.tally import rows_of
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

# Rows of `Panel.lanes`. A column that reaches its barred key, read as unsigned, needs a visit of its own.
FEATURE, TURN, _WIDTH, _FIRST_VALUE, _BARRED_KEY = range(5)
LANE_FACTS = 5
_HALF = LANES // 2


@inline
def enlist(search: Search, lane: int, feature: int, turn: int) -> None:
    panel, facts = search.panel, search.columns.facts[feature]
    panel.lanes[FEATURE, lane], panel.lanes[TURN, lane] = feature, turn
    panel.lanes[_WIDTH, lane], panel.lanes[_FIRST_VALUE, lane] = facts.width, facts.first_value
    panel.lanes[_BARRED_KEY, lane] = choose(facts.n_levels > 0, 0, facts.missing)


@inline
def _gather(search: Search, n_lanes: int) -> tuple[Vector, Vector]:
    """Fill the panel's keys, and return the lowest and the highest of each lane."""
    panel, columns, members = search.panel, search.columns, search.node.own_members()
    words, widths = columns.words, load(panel.lanes[_WIDTH], 0, LANES)
    starts, shifts = load(panel.lanes[FEATURE], 0, LANES) * width_of(columns.ranks), widths >> 1
    masks = convert((1 << (widths << 3)) - 1, np.uint32)
    low, high = splat(np.int32(LARGEST_KEY), LANES), splat(np.int32(0), LANES)
    for place in range(len(members)):
        bytes_in = starts + (row_of(members[place]) << shifts)
        if n_lanes > _HALF:
            found = take(words, bytes_in >> 2)
        else:
            half = take(words, shuffle(bytes_in, bytes_in, lane_numbers(_HALF)) >> 2)
            found = shuffle(half, half, lane_numbers(LANES))
        keys = convert((found >> (convert(bytes_in & 3, np.uint32) << 3)) & masks, np.int32)
        store(panel.keys, place * LANES, keys)
        low, high = minimum(low, keys), maximum(high, keys)
    return low, high


@inline
def _tally(search: Search, some_cuts: Vector) -> None:
    """Fill the first vector of each tally. Runs are differences of running sums, since their loops would mispredict."""
    node, cuts, keys, running, line = search.node, search.cuts, search.panel.keys, search.panel.running, -1
    for index in range(node.n_tallies):
        amounts, start, stop = rows_of(node, 0, index)
        if node.tallies[index].line != line:
            line, total = node.tallies[index].line, splat(0, LANES)
            for place in range(node.size):
                total = where(load(keys, place * LANES, LANES) <= some_cuts, total + amounts[place], total)
                store(running, (place + 1) * LANES, total)
            if node.has_classes() and line == 0:
                store(cuts.tally(node.weight_tally), 0, total)
        store(cuts.tally(index), 0, load(running, stop * LANES, LANES) - load(running, start * LANES, LANES))


@inline
def _lead(search: Search, gains: Vector, some_cuts: Vector) -> int:
    """Offer the best lane's cut. Returns that lane if it now holds the best split, and otherwise -1."""
    panel, best = search.panel, search.best
    lane = trailing_zeros(mask_bits(gains >= lane_max(gains) - search.tolerance())) & (LANES - 1)
    search.turn = panel.lanes[TURN, lane]
    if not is_contender(search, gains[lane]):
        return -1
    offer(search, gains[lane], some_cuts[lane])
    best.feature, best.missing_key, best.keys_row = panel.lanes[FEATURE, lane], NO_KEY, search.keys_row
    for place in range(0, search.node.size, LANES):
        store(search.own_keys(), place, take(panel.keys[place * LANES + lane :], lane_numbers(LANES) * LANES))
    search.keys_row, search.is_leading = 1 - search.keys_row, False
    return lane


@helper
def search_panel(search: Search, criterion: Any, n_lanes: int) -> int:
    """Returns a bit for each lane that needs a visit of its own: categories, missing values or blurred keys."""
    node, panel = search.node, search.panel
    low, high = _gather(search, n_lanes)
    first_values, is_used, is_constant = load(panel.lanes[_FIRST_VALUE], 0, LANES), first_lanes(n_lanes), low == high
    is_barred = ~is_constant & (
        convert(high, np.uint32) >= convert(load(panel.lanes[_BARRED_KEY], 0, LANES), np.uint32)
    )
    if search.rules.random_splits:
        is_barred |= is_constant & (first_values == NOT_STORED)
    constant, here = mask_bits(is_constant & ~is_barred), node.start << 32 | (node.start + node.size)
    for lane in range(n_lanes):
        feature = panel.lanes[FEATURE, lane]
        search.constant_in[feature] = choose((constant >> lane) & 1, here, search.constant_in[feature])
    is_open = is_used & ~is_constant & ~is_barred
    if not mask_bits(is_open):
        return mask_bits(is_used & is_barred)

    search.has_candidate, search.least_left, search.cuts.stride = True, node.least_weight, LANES
    if search.rules.random_splits:
        thresholds, some_cuts = draw_cuts(
            search.columns, where(is_open, first_values, NOT_STORED), low, high, load(panel.shares, 0, LANES)
        )
        _tally(search, some_cuts)
        lane = _lead(search, where(is_open, allowed_gains(search, criterion, 0), NO_GAIN), some_cuts)
        if lane >= 0:
            search.best.threshold = thresholds[lane]
    else:
        top = splat(NO_GAIN, LANES)
        for place in range(0, node.size * LANES, LANES):
            _tally(search, load(panel.keys, place, LANES))
            gains = allowed_gains(search, criterion, 0)
            store(panel.gains, place, gains)
            top = maximum(gains, top)
        lowest, tied = high, top - search.tolerance()
        for place in range(0, node.size * LANES, LANES):
            is_tied = load(panel.gains, place, LANES) >= tied
            lowest = where(is_tied, minimum(lowest, load(panel.keys, place, LANES)), lowest)
        _lead(search, where(is_open, top, NO_GAIN), lowest)
    return mask_bits(is_used & is_barred)
