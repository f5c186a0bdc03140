"""Fills `Cuts` with the tallies of a sample, by whichever method is quickest for its size and its keys.

None of the methods sorts, and all give the same sums.
"""

import numpy as np

from soop.engine.cart.lanes import KEY_LANES, LANES, first_key_lanes, first_lanes, padded, sum_up_to
from soop.engine.cart.state import Cuts, Node, Search
from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_length, choose
from soop.runtime.jit.span import view_as
from soop.runtime.simd import Vector, convert, lane_numbers, lane_sum, load, minimum, reinterpret, splat, store, where

MOST_BINS = 2048
_FEW_CUTS = 4
_FEW_ROWS = 64


@inline
def rows_of(node: Node, sample: int, index: int) -> tuple[Ints, int, int]:
    tally = node.tallies[index]
    return node.amounts[tally.line], node.edges[sample, tally.first_run], node.edges[sample, tally.stop_run]


@inline
def _sweep(search: Search, sample: int, base: Ints, column: int, some_cuts: Vector) -> None:
    """Compare every row with a vector of cuts."""
    node, cuts, keys = search.node, search.cuts, search.own_keys()
    store(cuts.keys, column, some_cuts)
    nothing = convert(some_cuts, np.int64) & 0
    weight = nothing
    for index in range(node.n_tallies):
        amounts, start, stop = rows_of(node, sample, index)
        even, odd = nothing + base[index], nothing  # two sums, so that an addition need not wait for the last
        for place in range(start, stop - 1, 2):
            even = where(keys[place] <= some_cuts, even + amounts[place], even)
            odd = where(keys[place + 1] <= some_cuts, odd + amounts[place + 1], odd)
        last = max(stop - 1, 0)
        odd = where(keys[last] <= some_cuts, odd + choose((stop - start) & 1, amounts[last], 0), odd)
        store(cuts.tally(index), column, even + odd)
        if index < node.n_channels:
            weight += even + odd
    if node.has_classes():
        store(cuts.tally(node.weight_tally), column, weight)


@helper
def add_up_classes(node: Node, cuts: Cuts, width: int) -> None:
    for column in range(0, width if node.has_classes() else 0, LANES):
        weight = splat(0, LANES)
        for channel in range(node.n_channels):
            weight += load(cuts.tally(channel), column, LANES)
        store(cuts.tally(node.weight_tally), column, weight)


@helper
def tally_few_cuts(search: Search, sample: int, base: Ints, low: int, count: int) -> None:
    """Compare each cut from `low` on with vectors of rows."""
    node, cuts, keys = search.node, search.cuts, search.own_keys()
    cuts.count, cuts.stride, cuts.shift = count, LANES, 0
    store(cuts.keys, 0, convert(minimum(lane_numbers(LANES), count - 1) + low, np.int32))
    weight = splat(0, LANES)
    for index in range(node.n_tallies):
        amounts, start, stop = rows_of(node, sample, index)
        sums = splat(0, LANES)
        for cut in range(count):
            sums = where(first_lanes(cut), sums, base[index] + sum_up_to(keys, amounts, start, stop, low + cut))
        store(cuts.tally(index), 0, sums)
        if index < node.n_channels:
            weight += sums
    if node.has_classes():
        store(cuts.tally(node.weight_tally), 0, weight)


@inline
def _scatter(search: Search, sample: int, index: int, row: int, base: int, pile: int) -> None:
    """Add up one tally by bin, as running sums. In a row other than its own, it adds absolute amounts."""
    node, bins, sums = search.node, view_as(search.pairs, np.int32), search.cuts.tally(row)
    amounts, start, stop = rows_of(node, sample, index)
    width, first = search.cuts.stride - LANES, node.edges[sample, 0]
    for column in range(0, width + LANES, LANES):
        store(sums, column, splat(0, LANES))
    bins, amounts = bins[start - first : stop - first], amounts[start:]
    for place in range(len(bins) if row == index else 0):
        sums[bins[place]] += amounts[place]
    for place in range(0 if row == index else len(bins)):
        sums[bins[place]] += abs(amounts[place])
    sums[pile] = lane_sum(load(sums, width, LANES))
    for column in range(0, width, 2):
        sums[column] = base = base + sums[column]
        sums[column + 1] = base = base + sums[column + 1]


@helper
def tally_bins(search: Search, sample: int, base: Ints, low: int, high: int, shift: int, with_masses: bool) -> None:
    """Add each row to a bin of 2**shift keys. The lowest key, often all the zeros, has a bin to itself.

    Column `cuts.count` closes the last bin. Masses are tallies of absolute amounts, one for each channel.
    """
    node, cuts, keys = search.node, search.cuts, search.own_keys()[search.node.edges[sample, 0] :]
    size, origin = node.edges[sample, node.n_runs] - node.edges[sample, 0], low - (1 << shift) + 1
    cuts.count, cuts.shift = (high - origin) >> shift, shift
    width = padded(cuts.count) + LANES
    cuts.stride = width + LANES
    for column in range(0, width, LANES):
        store(cuts.keys, column, convert(minimum(((lane_numbers(LANES) + column) << shift) + low, high), np.int32))
    # Additions to one bin wait for each other, so what looks like the fullest bin is spread over spare columns.
    pile = (choose(keys[0] == keys[size - 1], keys[0], keys[size >> 1]) - origin) >> shift
    spare_columns = convert((lane_numbers(KEY_LANES) & (LANES - 1)) + width, np.uint32)
    for place in range(0, size, KEY_LANES):
        bins = reinterpret(load(keys, place, KEY_LANES) - origin, np.uint32) >> shift
        store(view_as(search.pairs, np.uint32), place, where(bins == pile, spare_columns, bins))
    for index in range(node.n_tallies + node.n_channels * with_masses):
        is_mass = index >= node.n_tallies
        _scatter(search, sample, index - node.n_tallies * is_mass, index, 0 if is_mass else base[index], pile)
    add_up_classes(node, cuts, width)


@helper
def tally_every_key(search: Search, sample: int, base: Ints, low: int, high: int) -> None:
    """One column for each key from `low` up to, but not including, `high`."""
    node, cuts, count = search.node, search.cuts, high - low
    size = node.edges[sample, node.n_runs] - node.edges[sample, 0]
    if count <= _FEW_CUTS and size > 8 * count * node.n_runs:
        tally_few_cuts(search, sample, base, low, count)
    elif count <= LANES:
        cuts.count, cuts.stride, cuts.shift = count, LANES, 0
        _sweep(search, sample, base, 0, minimum(convert(lane_numbers(LANES), np.int32) + low, high))
    elif count <= KEY_LANES:
        cuts.count, cuts.stride, cuts.shift = count, KEY_LANES, 0
        _sweep(search, sample, base, 0, minimum(convert(lane_numbers(KEY_LANES), np.int32) + low, high))
    else:
        tally_bins(search, sample, base, low, high, 0, False)


@helper
def tally_sample(search: Search, sample: int, base: Ints, low: int, high: int, with_masses: bool) -> None:
    """Either every cut of a sample whose keys lie from `low` to `high`, or evenly spaced ones."""
    node, cuts, keys = search.node, search.cuts, search.own_keys()
    start = node.edges[sample, 0]
    size, spread = node.edges[sample, node.n_runs] - start, high - low
    if size <= LANES:
        cuts.count, cuts.stride, cuts.shift = size, LANES, 0
        _sweep(search, sample, base, 0, where(first_lanes(size), load(keys, start, LANES), high))
    elif spread <= max(KEY_LANES, min(size, MOST_BINS)):
        tally_every_key(search, sample, base, low, high)
    elif size <= _FEW_ROWS:
        cuts.count, cuts.stride, cuts.shift = size, _FEW_ROWS, 0
        for column in range(0, size, KEY_LANES):
            own = where(first_key_lanes(size - column), load(keys, start + column, KEY_LANES), high)
            _sweep(search, sample, base, column, own)
    else:
        n_bins = max(24, min(size >> 2, 4 << (bit_length(size) >> 1), MOST_BINS))
        tally_bins(search, sample, base, low, high, bit_length(np.uint64(spread) // np.uint64(n_bins)), with_masses)
