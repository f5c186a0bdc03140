"""The one scan for the best cut of a column, for every criterion that scores tallies.

A large sample with many keys is not sorted. It is tallied in coarse bins, the cuts between the bins are
scored, and the criterion bounds the gain of any cut inside each bin. Only bins whose bound reaches the
best gain so far are opened, as windows, and scanned in the same way. The result is exact.
"""

from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY
from soop.engine.cart.lanes import (
    KEY_LANES,
    LANES,
    LARGEST_KEY,
    PADDING,
    first_key_lanes,
    first_lanes,
    key_range,
    load_reals,
)
from soop.engine.cart.state import NO_GAIN, Search
from soop.engine.cart.tally import tally_sample
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, trailing_zeros
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    Vector,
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

# A window spans an eighth of its sample's keys at most, so 31-bit keys nest no deeper than this.
MOST_SAMPLES = 16
MOST_WINDOWS = 16 * MOST_SAMPLES


@inline
def is_ordered(search: Search, left_value: Any, right_value: Any) -> Any:
    """Whether children's values obey the monotone constraints. For scalars and vectors alike."""
    node = search.node
    in_bounds = (left_value >= node.floor) & (right_value >= node.floor)
    in_bounds &= (left_value <= node.ceiling) & (right_value <= node.ceiling)
    return in_bounds & ((right_value - left_value) * search.direction >= 0)


@inline
def _child_values(search: Search, left_sum: Any, left_weight: Any) -> tuple[Any, Any]:
    node = search.node
    right_sum = float(node.tallies[node.n_channels - 1].total) - left_sum
    left, right = left_sum / left_weight, right_sum / (node.total - left_weight)
    return left / node.value_scale + node.value_offset, right / node.value_scale + node.value_offset


@inline
def _is_allowed(search: Search, column: int, left_weight: Vector) -> Vector:
    node, cuts = search.node, search.cuts
    allowed = (left_weight >= search.least_left) & (left_weight <= node.total - node.least_weight)
    if node.counts_rows:
        left_rows, least = load(cuts.tally(node.n_tallies - 1), column, LANES), search.rules.min_samples_leaf
        allowed &= (left_rows >= least) & (left_rows <= node.size - least)
    if search.direction:
        left, right = _child_values(search, load_reals(cuts.tally(node.n_channels - 1), column), left_weight)
        allowed &= is_ordered(search, left, right)
    return allowed


@inline
def is_contender(search: Search, gain: float) -> bool:
    """Ties go to the column drawn first, and within a column to the lowest cut."""
    margin = -search.tolerance() if search.is_leading or search.turn < search.best.turn else search.tolerance()
    return gain > NO_GAIN and gain * search.trust >= search.best.merit + margin


@inline
def offer(search: Search, gain: float, cut: int) -> bool:
    """Make a contender the best split, unless it only ties with a lower cut."""
    best, merit = search.best, gain * search.trust
    if search.is_leading and merit <= best.merit + search.tolerance() and cut >= best.cut:
        return False
    best.merit, best.gain, best.cut, best.turn, search.is_leading = merit, gain, cut, search.turn, True
    return True


@inline
def allowed_gains(search: Search, criterion: Any, column: int) -> Vector:
    left_weight = load_reals(search.cuts.tally(search.node.weight_tally), column)
    return where(_is_allowed(search, column, left_weight), criterion.gains(search, column, left_weight), NO_GAIN)


@helper
def score_cuts(search: Search, criterion: Any) -> None:
    cuts, top = search.cuts, splat(NO_GAIN, LANES)
    for column in range(0, cuts.count, LANES):
        gains = allowed_gains(search, criterion, column)
        store(cuts.gains, column, gains)
        top = maximum(gains, top)
    if is_contender(search, lane_max(top)):
        _offer_lowest(search, lane_max(top))


@helper
def _offer_lowest(search: Search, gain: float) -> None:
    node, cuts = search.node, search.cuts
    lowest = splat(LARGEST_KEY << 32, LANES)
    for column in range(0, cuts.count, LANES):
        pairs = convert(load(cuts.keys, column, LANES), np.int64) << 32 | (lane_numbers(LANES) + column)
        tied = load(cuts.gains, column, LANES) >= max(gain - search.tolerance(), 0.0)
        lowest = where(tied, minimum(lowest, pairs), lowest)
    cut, column = lane_min(lowest) >> 32, lane_min(lowest) & LARGEST_KEY
    if offer(search, gain, cut) and search.direction:
        left_sum, left_weight = cuts.tally(node.n_channels - 1)[column], cuts.tally(node.weight_tally)[column]
        left, right = _child_values(search, float(left_sum), float(left_weight))
        search.best.middle = left / 2 + right / 2


@helper
def _push_windows(search: Search, criterion: Any, n_windows: int) -> int:
    """Group the bins that could hold a better cut into windows, the most promising on top."""
    node, cuts, windows = search.node, search.cuts, search.windows
    first_new, first_bin, longest = n_windows, -LARGEST_KEY, max(1, cuts.count >> 3)
    needed = search.best.merit - search.tolerance()
    for column in range(0, cuts.count, LANES):  # bin b lies between columns b and b + 1
        weights = cuts.tally(node.weight_tally)
        before, after = load_reals(weights, column), load_reals(weights, column + 1)
        bounds = criterion.bounds(search, column, before, after) * (1 + 2.0**-20)
        open_bins = mask_bits((bounds >= needed) & (after > before) & first_lanes(cuts.count - column))
        store(cuts.gains, column, bounds)
        while open_bins:
            found, open_bins = column + trailing_zeros(open_bins), open_bins & (open_bins - 1)
            if found >= first_bin + longest:
                first_bin, window, n_windows = found, windows[n_windows], n_windows + 1
                window.low, window.bound = cuts.keys[found] + 1, 0.0
                for index in range(node.n_tallies):
                    search.bases[n_windows, index] = cuts.tally(index)[found]
            window = windows[n_windows - 1]
            window.high, window.bound = cuts.keys[found + 1], max(window.bound, cuts.gains[found])
    for place in range(first_new, n_windows - 1):
        if windows[place].bound > windows[n_windows - 1].bound:
            _swap_windows(search, place, n_windows - 1)
    return n_windows


@inline
def _swap_windows(search: Search, first: int, second: int) -> None:
    windows, bases = search.windows, search.bases
    windows[MOST_WINDOWS] = windows[first]
    windows[first] = windows[second]
    windows[second] = windows[MOST_WINDOWS]
    for index in range(search.node.n_tallies):
        bases[first + 1, index], bases[second + 1, index] = bases[second + 1, index], bases[first + 1, index]


@helper
def _extract(search: Search, root: int, parent: int, low: int, high: int) -> int:
    """Copy the rows with keys from `low` to `high` into a new sample, out of the smallest that holds them."""
    node, keys, picked, ranges = search.node, search.own_keys(), view_as(search.pairs, np.int32), search.sample_ranges
    while parent > root:
        start, stop = node.edges[parent, 0], node.edges[parent, node.n_runs]
        if ranges[parent, 0] <= low and high <= ranges[parent, 1] and 2 * stop - start + PADDING <= len(keys):
            break
        parent -= 1
    edges, new_edges, count = node.edges[parent], node.edges[parent + 1], 0
    new_edges[0] = first = max(edges[node.n_runs], node.first_spare)
    for run in range(node.n_runs):
        for place in range(edges[run], edges[run + 1], KEY_LANES):
            some = load(keys, place, KEY_LANES)
            inside = (some >= low) & (some <= high) & first_key_lanes(edges[run + 1] - place)
            store(picked, count, compress(convert(lane_numbers(KEY_LANES), np.int32) + (place - edges[0]), inside))
            count += bit_count(mask_bits(inside))
        new_edges[run + 1] = first + count
    for place in range(count):
        keys[first + place] = keys[edges[0] + picked[place]]
    for line in range(node.n_lines):
        amounts = node.amounts[line]
        for place in range(count):
            amounts[first + place] = amounts[edges[0] + picked[place]]
    ranges[parent + 1, 0], ranges[parent + 1, 1] = low, high
    return parent + 1


@helper
def scan_sample(search: Search, criterion: Any, root: int, low: int, high: int) -> None:
    """Offer the best cut of a sample whose keys run from `low` to `high`."""
    node, sample, n_windows, slot = search.node, root, 0, 0
    while True:
        if low < high:
            tally_sample(search, sample, search.bases[slot], low, high, criterion.needs_masses())
            score_cuts(search, criterion)
            if search.cuts.shift:
                n_windows = _push_windows(search, criterion, n_windows)
        while n_windows and search.windows[n_windows - 1].bound < search.best.merit - search.tolerance():
            n_windows -= 1
        if not n_windows:
            return
        slot, n_windows = n_windows, n_windows - 1
        sample = _extract(search, root, sample, search.windows[n_windows].low, search.windows[n_windows].high)
        start = node.edges[sample, 0]
        low, high = key_range(search.own_keys()[start:], node.edges[sample, node.n_runs] - start, NO_KEY)
