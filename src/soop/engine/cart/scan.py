"""Finds the best cut of one feature by branch and bound, for every criterion that scores left sums.

A large node with many distinct keys is not sorted. It is added up in coarse bins, the cuts between the bins are
scored, and the criterion bounds the gain of any cut inside each bin. Neighbouring bins whose bound reaches the best
gain so far form a *window*. Its samples are copied to a new subset and scanned in the same way. The result is exact.
"""

from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY
from soop.engine.cart.state import NO_GAIN, Splitter
from soop.engine.cart.sum_left import sum_subset
from soop.engine.cart.vectors import (
    KEY_LANES,
    LANES,
    MAX_KEY,
    PADDING,
    first_lanes,
    key_lane_numbers,
    key_range,
    load_floats,
)
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, trailing_zeros
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    Vector,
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
from soop.runtime.simd.packing import store_compressed

# A window spans at most an eighth of its subset's keys, so subsets of 31-bit keys nest no deeper than this.
MAX_SUBSETS = 16
MAX_WINDOWS = 16 * MAX_SUBSETS


@inline
def is_monotonic(splitter: Splitter, left: Any, right: Any) -> Any:
    """Whether the children's values obey the monotonic constraints. It takes scalars or vectors."""
    lower, upper = splitter.node.lower_bound, splitter.node.upper_bound
    in_bounds = (left >= lower) & (right >= lower) & (left <= upper) & (right <= upper)
    return in_bounds & ((right - left) * splitter.monotonic >= 0)


@inline
def _child_values(splitter: Splitter, sum_left: Any, weight_left: Any) -> tuple[Any, Any]:
    """From the last channel, which is the one output of a regressor or the second class of a classifier."""
    totals = splitter.totals
    sum_right = float(totals.sums[totals.n_channels - 1].total) - sum_left
    left, right = sum_left / weight_left, sum_right / (totals.weight - weight_left)
    return left / totals.value_scale + totals.value_offset, right / totals.value_scale + totals.value_offset


@inline
def allowed_gains(splitter: Splitter, criterion: Any, first: int) -> Vector:
    """The gains of the eight candidates from `first` on, with `NO_GAIN` for those that the parameters forbid."""
    totals, candidates = splitter.totals, splitter.candidates
    weight_left = load_floats(candidates.sum_left(totals.weight_index), first)
    gains = criterion.gains(splitter, first, weight_left)
    allowed = (weight_left >= splitter.min_weight_left) & (weight_left <= totals.weight - splitter.min_weight_leaf)
    gains = where(allowed, gains, NO_GAIN)  # On AVX2 it is slower to combine the masks across the branches.
    if splitter.terms.has_counts:
        n_left, least = load(candidates.sum_left(totals.n_sums - 1), first, LANES), splitter.params.min_samples_leaf
        gains = where((n_left >= least) & (n_left <= splitter.node.size - least), gains, NO_GAIN)
    if splitter.monotonic:
        sum_left = load_floats(candidates.sum_left(totals.n_channels - 1), first)
        gains = where(is_monotonic(splitter, *_child_values(splitter, sum_left, weight_left)), gains, NO_GAIN)
    return gains


@inline
def can_beat_best(splitter: Splitter, gain: float) -> bool:
    """A tie goes to the feature that was drawn first, and within a feature to the lowest cut."""
    wins_ties = splitter.holds_best or splitter.draw < splitter.best.draw
    margin = -splitter.tolerance() if wins_ties else splitter.tolerance()
    return gain > NO_GAIN and gain * splitter.reliability >= splitter.best.score + margin


@inline
def offer(splitter: Splitter, gain: float, cut: int) -> bool:
    """Record a cut that passed `can_beat_best`, unless it only ties with a lower cut of the same feature."""
    best, score = splitter.best, gain * splitter.reliability
    if splitter.holds_best and score <= best.score + splitter.tolerance() and cut >= best.cut:
        return False
    best.score, best.gain, best.cut, best.draw, splitter.holds_best = score, gain, cut, splitter.draw, True
    return True


@helper
def score_candidates(splitter: Splitter, criterion: Any) -> None:
    """Offer the best of the candidates."""
    candidates, top = splitter.candidates, splat(NO_GAIN, LANES)
    for first in range(0, candidates.count, LANES):
        gains = allowed_gains(splitter, criterion, first)
        store(candidates.gains, first, gains)
        top = maximum(gains, top)
    if can_beat_best(splitter, lane_max(top)):
        _offer_lowest_cut(splitter, lane_max(top))


@helper
def _offer_lowest_cut(splitter: Splitter, gain: float) -> None:
    totals, candidates, lowest = splitter.totals, splitter.candidates, splat(MAX_KEY << 32, LANES)
    for first in range(0, candidates.count, LANES):
        pairs = convert(load(candidates.keys, first, LANES), np.int64) << 32 | (lane_numbers(LANES) + first)
        is_tied = load(candidates.gains, first, LANES) >= max(gain - splitter.tolerance(), 0.0)
        lowest = where(is_tied, minimum(lowest, pairs), lowest)
    cut, index = lane_min(lowest) >> 32, lane_min(lowest) & MAX_KEY
    if offer(splitter, gain, cut) and splitter.monotonic:
        sum_left = float(candidates.sum_left(totals.n_channels - 1)[index])
        left, right = _child_values(splitter, sum_left, float(candidates.sum_left(totals.weight_index)[index]))
        splitter.best.middle_value = left / 2 + right / 2


@helper
def _push_windows(splitter: Splitter, criterion: Any, n_windows: int) -> int:
    """Group the bins that could hold a better cut into windows, the most promising on top. Returns the new count."""
    totals, candidates, windows = splitter.totals, splitter.candidates, splitter.stack.windows
    first_new, first_bin, max_bins = n_windows, -MAX_KEY, max(1, candidates.count >> 3)
    needed, weights = splitter.best.score - splitter.tolerance(), candidates.sum_left(totals.weight_index)
    for first in range(0, candidates.count, LANES):  # bin b lies between candidates b and b + 1
        before, after = load_floats(weights, first), load_floats(weights, first + 1)
        bounds = criterion.bounds(splitter, first, before, after) * (1 + 2.0**-20)
        promising = mask_bits((bounds >= needed) & (after > before) & first_lanes(candidates.count - first))
        store(candidates.gains, first, bounds)
        while promising:
            found, promising = first + trailing_zeros(promising), promising & (promising - 1)
            if found >= first_bin + max_bins:
                first_bin, window, n_windows = found, windows[n_windows], n_windows + 1
                window.low, window.bound = candidates.keys[found] + 1, 0.0
                for index in range(totals.n_sums):
                    splitter.stack.bases[n_windows, index] = candidates.sum_left(index)[found]
            window = windows[n_windows - 1]
            window.high, window.bound = candidates.keys[found + 1], max(window.bound, candidates.gains[found])
    for index in range(first_new, n_windows - 1):
        if windows[index].bound > windows[n_windows - 1].bound:
            _swap_windows(splitter, index, n_windows - 1)
    return n_windows


@inline
def _swap_windows(splitter: Splitter, first: int, second: int) -> None:
    windows, bases = splitter.stack.windows, splitter.stack.bases
    windows[MAX_WINDOWS] = windows[first]  # records are references, so a swap needs a spare one
    windows[first] = windows[second]
    windows[second] = windows[MAX_WINDOWS]
    for index in range(splitter.totals.n_sums):
        bases[first + 1, index], bases[second + 1, index] = bases[second + 1, index], bases[first + 1, index]


@helper
def _extract_subset(splitter: Splitter, root: int, parent: int, low: int, high: int) -> int:
    """Copy the samples with keys from `low` to `high` to a new subset, out of the smallest one that holds them."""
    terms, keys, ranges = splitter.terms, splitter.keys(), splitter.stack.subset_ranges
    while parent > root:
        has_room = terms.edges[parent, terms.n_runs] + terms.size_of(parent) + PADDING <= len(keys)
        if has_room and ranges[parent, 0] <= low and high <= ranges[parent, 1]:
            break
        parent -= 1
    edges, new_edges, picked = terms.edges[parent], terms.edges[parent + 1], view_as(splitter.scratch.pairs, np.int32)
    new_edges[0] = start = max(edges[terms.n_runs], terms.first_free)
    count = 0
    for run in range(terms.n_runs):
        for i in range(edges[run], edges[run + 1], KEY_LANES):
            block = load(keys, i, KEY_LANES)
            inside = (block >= low) & (block <= high) & (key_lane_numbers() < edges[run + 1] - i)
            store_compressed(picked, count, key_lane_numbers() + (i - edges[0]), inside)
            count += bit_count(mask_bits(inside))
        new_edges[run + 1] = start + count
    for i in range(count):
        keys[start + i] = keys[edges[0] + picked[i]]
    for index in range(len(terms.table)):
        series = terms.table[index]
        for i in range(count):
            series[start + i] = series[edges[0] + picked[i]]
    ranges[parent + 1, 0], ranges[parent + 1, 1] = low, high
    return parent + 1


@helper
def scan_subset(splitter: Splitter, criterion: Any, root: int, low: int, high: int) -> None:
    """Offer the best cut of a subset whose keys run from `low` to `high`."""
    terms, windows, subset, n_windows, base = splitter.terms, splitter.stack.windows, root, 0, 0
    while True:
        if low < high:
            sum_subset(splitter, subset, splitter.stack.bases[base], low, high, criterion.needs_absolute_sums())
            score_candidates(splitter, criterion)
            if splitter.candidates.shift:
                n_windows = _push_windows(splitter, criterion, n_windows)
        while n_windows and windows[n_windows - 1].bound < splitter.best.score - splitter.tolerance():
            n_windows -= 1
        if not n_windows:
            return
        base, n_windows = n_windows, n_windows - 1
        subset = _extract_subset(splitter, root, subset, windows[n_windows].low, windows[n_windows].high)
        low, high = key_range(splitter.keys()[terms.edges[subset, 0] :], terms.size_of(subset), NO_KEY)
