"""The search of one node: draws columns, keeps the best split, and divides the members by it."""

import math
from typing import Any

import numpy as np

from soop.engine.exact.categories import Slots, key_by_side, split_categories
from soop.engine.exact.columns import NO_KEY, row_of
from soop.engine.exact.lanes import LANES, LARGEST_KEY, first_lanes
from soop.engine.exact.numbers import split_numbers
from soop.engine.exact.sparse import LUMPED_SAMPLE, find_entries, lump_zeros, note_places, spread_entries
from soop.engine.exact.state import NO_GAIN, NOT_KEPT, Search
from soop.runtime.intrinsics import bit_count
from soop.runtime.kernel import helper, inline
from soop.runtime.span import view_as
from soop.runtime.vector import compress, lane_max, lane_min, load, mask_bits, maximum, minimum, splat, store, where

_VISIT_WORK = 16  # rows' worth


@inline
def begin_search(search: Search, seed: int) -> None:
    """Every draw at a node follows from its own seed, so a node splits the same way in any order of growth."""
    search.random.seed, search.random.n_drawn = seed, 0
    search.n_visited, search.n_counted, search.has_candidate = 0, 0, False
    search.best.merit, search.best.gain = NO_GAIN, NO_GAIN
    if search.columns.is_sparse():
        note_places(search)


@helper
def continue_search(search: Search, criterion: Any, slots: Slots) -> bool:
    """Visit columns until the search is over (True) or the work allowed for this call is spent (False).

    As in scikit-learn, constant columns count towards `max_features`, but one that is not must be found.
    """
    node, features, rules = search.node, search.features, search.rules
    while search.n_visited < len(features) and (search.n_counted < rules.max_features or not search.has_candidate):
        if search.work_left < 0:
            return False
        search.work_left -= _VISIT_WORK
        first = search.n_visited
        search.swaps[first] = drawn = first + search.random.below(len(features) - first)
        feature = np.int64(features[drawn])
        features[drawn], features[first] = features[first], feature
        search.n_visited, search.n_counted = first + 1, search.n_counted + 1
        known = search.constant_in[feature]
        if known >> 32 > node.start or row_of(known) < node.start + node.size:
            _visit(search, criterion, slots, feature)
            if search.best.merit >= node.cost - search.tolerance():
                break
    for first in range(search.n_visited - 1, -1, -1):
        drawn = search.swaps[first]
        features[drawn], features[first] = features[first], features[drawn]
    return True


@inline
def _visit(search: Search, criterion: Any, slots: Slots, feature: int) -> None:
    node, columns, sample = search.node, search.columns, 0
    if columns.is_sparse():
        count, low, high = find_entries(search, feature)
        can_lump = criterion.scores_tallies() and high != columns.facts[feature].missing
        if low < high and can_lump and 2 * (count + node.n_runs) <= node.size:
            lump_zeros(search, count)
            sample = LUMPED_SAMPLE
        elif low < high:
            spread_entries(search, count)
    else:
        search.work_left -= node.size * (node.n_lines + (node.n_runs >> 2))
        low, high = columns.gather(feature, node.own_members(), search.own_keys())
    search.direction = search.rules.directions[feature] if len(search.rules.directions) else 0
    if low == high:
        search.constant_in[feature] = node.start << 32 | (node.start + node.size)
    elif not columns.facts[feature].n_levels:
        split_numbers(search, criterion, feature, sample, low, high)
        search.has_candidate = True
    elif split_categories(search, criterion, slots, feature, low, high):
        search.has_candidate = True
    else:
        search.n_counted -= 1  # an untrusted column must not crowd out the useful ones


@helper
def divide(search: Search, slots: Slots) -> tuple[int, float, bool]:
    """Move the best split's left members to the front. Returns their number, a threshold, and NaN's side."""
    node, best, columns = search.node, search.best, search.columns
    is_categorical = columns.facts[best.feature].n_levels > 0
    if best.keys_row != NOT_KEPT:
        search.keys_row = best.keys_row
    elif columns.is_sparse():
        spread_entries(search, find_entries(search, best.feature)[0])
    else:
        columns.gather(best.feature, node.own_members(), search.own_keys())
        key_by_side(search, slots)
    below, above = _neighbours(search)
    if is_categorical or above == best.missing_key:
        threshold = math.inf
    elif search.rules.random_cuts:
        threshold = best.threshold
    else:
        lower, upper = _value_of(search, below), _value_of(search, above)
        threshold = lower / 2 + upper / 2
        if not lower <= threshold < upper:
            threshold = lower
    n_left = _partition(search)
    missing_right = 2 * n_left <= node.size if best.missing_key == NO_KEY else best.missing_key > best.cut
    return n_left, threshold, missing_right


@inline
def _neighbours(search: Search) -> tuple[int, int]:
    """The keys on either side of the cut."""
    keys, size = search.own_keys(), search.node.size
    below, above = splat(np.int32(NO_KEY), LANES), splat(np.int32(LARGEST_KEY), LANES)
    for place in range(0, size, LANES):
        some, inside = load(keys, place, LANES), first_lanes(size - place)
        goes_left = some <= search.best.cut
        below = where(inside & goes_left, maximum(below, some), below)
        above = where(inside & ~goes_left, minimum(above, some), above)
    return np.int64(lane_max(below)), np.int64(lane_min(above))  # type: ignore[return-value]


@inline
def _value_of(search: Search, key: int) -> float:
    columns, keys, place = search.columns, search.own_keys(), 0
    if len(columns.values):
        return columns.value(search.best.feature, key)
    while keys[place] != key:
        place += 1
    return columns.source.value(row_of(search.node.own_members()[place]), search.best.feature)


@inline
def _partition(search: Search) -> int:
    """Stable, so that members stay sorted by class and then by row."""
    node, keys, cut, size = search.node, search.own_keys(), search.best.cut, search.node.size
    members, weights = node.members[node.start :], node.weights[node.start :]
    right_members, right_weights = search.pairs, view_as(search.spare, np.float64)
    following = load(members, size, LANES), load(weights, size, LANES)  # whole vectors are stored over these
    n_left = n_right = 0
    for place in range(0, size, LANES):
        goes_left = (load(keys, place, LANES) <= cut) & first_lanes(size - place)
        some_members, some_weights = load(members, place, LANES), load(weights, place, LANES)
        store(members, n_left, compress(some_members, goes_left))
        store(weights, n_left, compress(some_weights, goes_left))
        store(right_members, n_right, compress(some_members, ~goes_left))
        store(right_weights, n_right, compress(some_weights, ~goes_left))
        n_left += bit_count(mask_bits(goes_left))
        n_right = place + LANES - n_left
    for place in range(0, size - n_left, LANES):
        store(members, n_left + place, load(right_members, place, LANES))
        store(weights, n_left + place, load(right_weights, place, LANES))
    store(members, size, following[0])
    store(weights, size, following[1])
    return n_left
