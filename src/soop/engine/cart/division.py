"""Carries out a node's best split on its members."""

import math

import numpy as np

from soop.engine.cart.categories import Slots, key_by_side
from soop.engine.cart.columns import NO_KEY, NOT_STORED, row_of
from soop.engine.cart.lanes import LANES, LARGEST_KEY, first_lanes
from soop.engine.cart.sparse import find_entries, spread_entries
from soop.engine.cart.state import NOT_KEPT, UNIT_WEIGHTS, Search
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
def divide(search: Search, slots: Slots) -> tuple[int, float, bool]:
    """Move the best split's left members to the front. Returns their number, a threshold, and NaN's side."""
    node, best, columns = search.node, search.best, search.columns
    is_categorical = columns.facts[best.feature].n_levels > 0
    if best.keys_row != NOT_KEPT:
        search.keys_row = best.keys_row
    elif columns.is_sparse():
        spread_entries(search, find_entries(search, best.feature)[0])
    else:
        columns.gather(best.feature, node.members[node.start :], node.size, search.own_keys())
        key_by_side(search, slots)
    threshold = best.threshold if is_categorical or search.rules.random_splits else _halfway(search)
    n_left = _partition(search)
    missing_right = 2 * n_left <= node.size if best.missing_key == NO_KEY else best.missing_key > best.cut
    return n_left, threshold, missing_right


@inline
def _halfway(search: Search) -> float:
    below, above = _neighbours(search)
    if above >> 32 == search.best.missing_key:
        return math.inf
    lower, upper = _value_of(search, below), _value_of(search, above)
    middle = lower / 2 + upper / 2
    return choose((lower <= middle) & (middle < upper), middle, lower)


@inline
def _neighbours(search: Search) -> tuple[int, int]:
    """The nearest members on either side of the cut, each as its key in the high half and its place in the low."""
    keys, size = search.own_keys(), search.node.size
    below, above = splat(NO_KEY << 32, LANES), splat(LARGEST_KEY << 32, LANES)
    for place in range(0, size, LANES):
        some, inside = load(keys, place, LANES), first_lanes(size - place)
        goes_left, pairs = some <= search.best.cut, convert(some, np.int64) << 32 | (lane_numbers(LANES) + place)
        below = where(inside & goes_left, maximum(below, pairs), below)
        above = where(inside & ~goes_left, minimum(above, pairs), above)
    return lane_max(below), lane_min(above)


@inline
def _value_of(search: Search, pair: int) -> float:
    columns, feature = search.columns, search.best.feature
    if columns.facts[feature].first_value != NOT_STORED:
        return columns.value(feature, pair >> 32)
    return columns.source.value(row_of(search.node.own_members()[row_of(pair)]), feature)


@inline
def _partition(search: Search) -> int:
    """Stable, so that members stay sorted by class and then by row."""
    node, keys, cut, size = search.node, search.own_keys(), search.best.cut, search.node.size
    members, weights = node.members[node.start :], node.weights[node.start :]
    right_members, right_weights = search.pairs, view_as(search.spare, np.float64)
    following = load(members, size, LANES), load(weights, size, LANES)  # whole vectors are stored over these
    n_left, n_right, has_weights = 0, 0, node.weighting != UNIT_WEIGHTS
    for place in range(0, size, LANES):
        goes_left = (load(keys, place, LANES) <= cut) & first_lanes(size - place)
        some_members = load(members, place, LANES)
        store(members, n_left, compress(some_members, goes_left))
        store(right_members, n_right, compress(some_members, ~goes_left))
        if has_weights:
            some_weights = load(weights, place, LANES)
            store(weights, n_left, compress(some_weights, goes_left))
            store(right_weights, n_right, compress(some_weights, ~goes_left))
        n_left += bit_count(mask_bits(goes_left))
        n_right = place + LANES - n_left
    for place in range(0, size - n_left, LANES):
        store(members, n_left + place, load(right_members, place, LANES))
        if has_weights:
            store(weights, n_left + place, load(right_weights, place, LANES))
    store(members, size, following[0])
    if has_weights:
        store(weights, size, following[1])
    return n_left


@helper
def reunite(search: Search, start: int, n_left: int, size: int) -> None:
    """Undo a division by merging its two sorted sides."""
    members, weights = search.node.members[start:], search.node.weights[start:]
    left_members, left_weights = search.pairs, view_as(search.spare, np.float64)
    for place in range(n_left):
        left_members[place], left_weights[place] = members[place], weights[place]
    left, right = 0, n_left
    while left < n_left:
        place = left + right - n_left
        if right < size and members[right] < left_members[left]:
            members[place], weights[place], right = members[right], weights[right], right + 1
        else:
            members[place], weights[place], left = left_members[left], left_weights[left], left + 1
