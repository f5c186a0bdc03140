"""Fills `Candidates` with the left sums of a subset, by the method that is quickest for its size and its keys.

None of the methods sorts, and all give the same sums. Each adds `base`, the sums over the samples below the subset.
"""

import numpy as np

from soop.engine.cart.state import Splitter
from soop.engine.cart.vectors import KEY_LANES, LANES, first_lanes, key_lane_numbers, padded, sum_up_to
from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_length, choose
from soop.runtime.jit.numba_compat import HAS_AVX512
from soop.runtime.jit.span import view_as
from soop.runtime.simd import Vector, convert, lane_numbers, lane_sum, load, minimum, reinterpret, splat, store, where

MAX_BINS = 2048
_FEW_CUTS = 4
_FEW_SAMPLES = 64
# Over a long run of samples, a histogram is quicker than comparing each with more cuts than one register holds.
_CUTS_IN_A_REGISTER, _LONG_RUN = 8 if HAS_AVX512 else 4, 128


@inline
def _sum_vector_of_cuts(splitter: Splitter, subset: int, base: Ints, first: int, cuts: Vector) -> None:
    """Compare each sample with a vector of cuts, which become the candidates from `first` on."""
    totals, candidates, keys = splitter.totals, splitter.candidates, splitter.keys()
    store(candidates.keys, first, cuts)
    zeros = convert(cuts, np.int64) & 0
    weight = zeros
    for index in range(totals.n_sums):
        terms, start, stop = splitter.terms_of(subset, index)
        even, odd = zeros + base[index], zeros  # two sums, so that an addition need not wait for the one before
        for i in range(start, stop - 1, 2):
            even += where(keys[i] <= cuts, terms[i], 0)
            odd += where(keys[i + 1] <= cuts, terms[i + 1], 0)
        last = max(stop - 1, 0)
        odd += where(keys[last] <= cuts, choose((stop - start) & 1, terms[last], 0), 0)
        store(candidates.sum_left(index), first, even + odd)
        if index < totals.n_channels:
            weight += even + odd
    if totals.has_classes():
        store(candidates.sum_left(totals.weight_index), first, weight)


@helper
def add_up_classes(splitter: Splitter, width: int) -> None:
    """If the channels are classes, derive the left weights of the first `width` candidates from them."""
    totals, candidates = splitter.totals, splitter.candidates
    if totals.has_classes():
        for first in range(0, width, LANES):
            weight = splat(0, LANES)
            for channel in range(totals.n_channels):
                weight += load(candidates.sum_left(channel), first, LANES)
            store(candidates.sum_left(totals.weight_index), first, weight)


@helper
def sum_few_cuts(splitter: Splitter, subset: int, base: Ints, low: int, count: int) -> None:
    """Compare each of `count` cuts, from `low` on, with vectors of samples."""
    totals, candidates, keys, weight = splitter.totals, splitter.candidates, splitter.keys(), splat(0, LANES)
    candidates.count, candidates.stride, candidates.shift = count, LANES, 0
    store(candidates.keys, 0, convert(minimum(lane_numbers(LANES), count - 1) + low, np.int32))
    for index in range(totals.n_sums):
        terms, start, stop = splitter.terms_of(subset, index)
        sums = splat(0, LANES)
        for cut in range(count):
            sums = where(first_lanes(cut), sums, base[index] + sum_up_to(keys, terms, start, stop, low + cut))
        store(candidates.sum_left(index), 0, sums)
        if index < totals.n_channels:
            weight += sums
    if totals.has_classes():
        store(candidates.sum_left(totals.weight_index), 0, weight)


@inline
def _add_to_bins(splitter: Splitter, subset: int, index: int, row: int) -> None:
    """Add one sum's terms to a row of the table. In any row but its own, terms are absolute."""
    bins, sums = view_as(splitter.scratch.pairs, np.int32), splitter.candidates.sum_left(row)
    terms, start, stop = splitter.terms_of(subset, index)
    offset = splitter.terms.edges[subset, 0]
    bins, terms = bins[start - offset : stop - offset], terms[start:]
    if row == index:
        for i in range(len(bins)):
            sums[bins[i]] += terms[i]
    else:
        for i in range(len(bins)):
            sums[bins[i]] += abs(terms[i])


@inline
def _add_one_target(splitter: Splitter, subset: int, absolute: bool) -> None:
    """Fill all the rows of a single target in one pass, so that their additions overlap."""
    candidates, start = splitter.candidates, splitter.terms.edges[subset, 0]
    bins = view_as(splitter.scratch.pairs, np.int32)[: splitter.terms.size_of(subset)]
    weights, targets = splitter.terms.table[0][start:], splitter.terms.table[1][start:]
    target_sums, weight_sums, absolute_sums = candidates.sum_left(0), candidates.sum_left(1), candidates.sum_left(2)
    for i in range(len(bins)):
        found, target = bins[i], targets[i]
        target_sums[found] += target
        weight_sums[found] += weights[i]
        if absolute:
            absolute_sums[found] += abs(target)


@inline
def _cumulate(sums: Ints, width: int, base: int, fullest: int) -> None:
    sums[fullest] = lane_sum(load(sums, width, LANES))
    for first in range(0, width, 2):
        sums[first] = base = base + sums[first]
        sums[first + 1] = base = base + sums[first + 1]


@helper
def _sum_bins(splitter: Splitter, subset: int, base: Ints, low: int, high: int, shift: int, absolute: bool) -> None:
    """Build histograms with bins of 2**shift keys. The lowest key, often all the zeros, has a bin to itself.

    Entry `candidates.count` closes the last bin. With `absolute`, each channel's absolute terms get a further row.
    """
    totals, candidates, keys = splitter.totals, splitter.candidates, splitter.keys()[splitter.terms.edges[subset, 0] :]
    size, origin = splitter.terms.size_of(subset), low - (1 << shift) + 1
    candidates.count, candidates.shift = (high - origin) >> shift, shift
    width = padded(candidates.count) + LANES
    candidates.stride = width + LANES
    for first in range(0, width, LANES):
        store(candidates.keys, first, convert(minimum(((lane_numbers(LANES) + first) << shift) + low, high), np.int32))
    # Additions to one bin wait for each other, so the bin that looks fullest is spread over eight spare bins.
    fullest = (choose(keys[0] == keys[size - 1], keys[0], keys[size >> 1]) - origin) >> shift
    spare_bins = convert((lane_numbers(KEY_LANES) & (LANES - 1)) + width, np.uint32)
    for i in range(0, size, KEY_LANES):
        bins = reinterpret(load(keys, i, KEY_LANES) - origin, np.uint32) >> shift
        store(view_as(splitter.scratch.pairs, np.uint32), i, where(bins == fullest, spare_bins, bins))
    n_rows = totals.n_sums + totals.n_channels * absolute
    for first in range(0, n_rows * candidates.stride, LANES):
        store(candidates.table, first, splat(0, LANES))
    if totals.n_sums == 2 and totals.sums[0].series == 1:
        _add_one_target(splitter, subset, absolute)
    else:
        for row in range(n_rows):
            _add_to_bins(splitter, subset, row if row < totals.n_sums else row - totals.n_sums, row)
    for row in range(n_rows):
        _cumulate(candidates.sum_left(row), width, base[row] if row < totals.n_sums else 0, fullest)
    add_up_classes(splitter, width)


@helper
def sum_every_key(splitter: Splitter, subset: int, base: Ints, low: int, high: int) -> None:
    """Make a candidate of each key from `low` up to, but not including, `high`."""
    candidates, count = splitter.candidates, high - low
    size, n_runs = splitter.terms.size_of(subset), splitter.terms.n_runs
    if count <= _FEW_CUTS and size > 8 * count * n_runs:
        sum_few_cuts(splitter, subset, base, low, count)
    elif count > KEY_LANES or (count > _CUTS_IN_A_REGISTER and size > _LONG_RUN * n_runs):
        _sum_bins(splitter, subset, base, low, high, 0, False)
    elif count <= LANES:
        candidates.count, candidates.stride, candidates.shift = count, LANES, 0
        _sum_vector_of_cuts(splitter, subset, base, 0, minimum(convert(lane_numbers(LANES), np.int32) + low, high))
    else:
        candidates.count, candidates.stride, candidates.shift = count, KEY_LANES, 0
        _sum_vector_of_cuts(splitter, subset, base, 0, minimum(key_lane_numbers() + low, high))


@helper
def sum_subset(splitter: Splitter, subset: int, base: Ints, low: int, high: int, absolute: bool) -> None:
    """Make candidates of every cut of a subset whose keys run from `low` to `high`, or else of evenly spaced ones."""
    candidates, keys = splitter.candidates, splitter.keys()[splitter.terms.edges[subset, 0] :]
    size, spread = splitter.terms.size_of(subset), high - low
    if size <= LANES:
        candidates.count, candidates.stride, candidates.shift = size, LANES, 0
        _sum_vector_of_cuts(splitter, subset, base, 0, where(first_lanes(size), load(keys, 0, LANES), high))
    elif spread <= max(KEY_LANES, min(size, MAX_BINS)):
        sum_every_key(splitter, subset, base, low, high)
    elif size <= _FEW_SAMPLES:
        candidates.count, candidates.stride, candidates.shift = size, _FEW_SAMPLES, 0
        for first in range(0, size, KEY_LANES):
            cuts = where(key_lane_numbers() < size - first, load(keys, first, KEY_LANES), high)
            _sum_vector_of_cuts(splitter, subset, base, first, cuts)
    else:
        n_bins = max(24, min(size >> 2, 4 << (bit_length(size) >> 1), MAX_BINS))
        _sum_bins(splitter, subset, base, low, high, bit_length(np.uint64(spread) // np.uint64(n_bins)), absolute)
