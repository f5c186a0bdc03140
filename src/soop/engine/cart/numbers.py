"""Splits on a numeric column: the best cut or a random one, and a side for missing values."""

import math
import sys
from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY, NOT_STORED, RankedColumns, images, row_of, values_of_images
from soop.engine.cart.lanes import KEY_LANES, key_range, sum_up_to
from soop.engine.cart.state import NOT_KEPT, Search
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    Vector,
    convert,
    load,
    mask_bits,
    maximum,
    minimum,
    reinterpret,
    splat,
    store,
    take,
    where,
)

_LARGEST = sys.float_info.max
_JUST_BELOW_ZERO = -math.ulp(0.0)


@helper
def _rekey(search: Search, source_row: int, old: int, new: int) -> None:
    source, target = search.keys[source_row], search.own_keys()
    for place in range(0, search.node.size, KEY_LANES):
        some = load(source, place, KEY_LANES)
        store(target, place, where(some == old, new, some))


@inline
def _keep_if_leading(search: Search, feature: int, sample: int, missing_key: int) -> None:
    best = search.best
    if search.is_leading:
        best.feature, best.missing_key, best.keys_row = feature, missing_key, NOT_KEPT if sample else search.keys_row
        search.keys_row, search.is_leading = 1 - search.keys_row, False


@helper
def split_numbers(search: Search, criterion: Any, feature: int, sample: int, low: int, high: int) -> None:
    """The keys are gathered, and not all equal. Missing ones are tried just above the others, then just below."""
    node, has_missing = search.node, high == search.columns.facts[feature].missing
    missing_key, n_scans = NO_KEY, 1
    if has_missing:
        missing_key, high = high, key_range(search.own_keys(), node.size, high)[1]
        n_scans += low < high and not search.rules.random_splits
    keys_row = search.keys_row
    for scan in range(n_scans):
        goes_left, search.least_left = scan == 1, node.least_weight
        if has_missing:
            goes_left = goes_left or (search.rules.random_splits and low < high and search.random.uniform() < 0.5)
            old_key, missing_key = missing_key, low - 1 if goes_left else high + 1
            _rekey(search, keys_row, old_key, missing_key)
        if goes_left:  # only the missing on the left would mirror a split that is already known
            missing_weight = sum_up_to(search.own_keys(), node.amounts[0], 0, node.size, missing_key)
            search.least_left = max(node.least_weight, missing_weight + 1)
        if search.rules.random_splits:
            threshold, cut = _draw_cut(search, feature, low, high)
            criterion.try_cut(search, sample, cut)
            search.best.threshold = choose(search.is_leading, threshold, search.best.threshold)
        else:
            criterion.best_cut(search, sample, low - goes_left, high + (has_missing and not goes_left))
        _keep_if_leading(search, feature, sample, missing_key)


@helper
def split_blurred(search: Search, criterion: Any, feature: int) -> bool:
    """A random cut of values that share one image. Returns False if they are equal after all."""
    members, values, keys = search.node.own_members(), view_as(search.spare, np.float64), search.own_keys()
    least, most = math.inf, -math.inf
    for place in range(len(members)):
        values[place] = value = search.columns.source.value(row_of(members[place]), feature)
        least, most = min(least, value), max(most, value)
    if least == most:
        return False
    threshold = _between(splat(least, 1), splat(most, 1), splat(search.random.uniform(), 1))[0]
    for place in range(len(members)):
        keys[place] = values[place] > threshold
    search.least_left = search.node.least_weight
    criterion.try_cut(search, 0, 0)
    search.best.threshold = choose(search.is_leading, threshold, search.best.threshold)
    _keep_if_leading(search, feature, 0, NO_KEY)
    return True


@inline
def _between(least: Vector, most: Vector, shares: Vector) -> Vector:
    thresholds = minimum(least * (1 - shares) + most * shares, _LARGEST)
    return where((least <= thresholds) & (thresholds < most), thresholds, least)


@inline
def draw_cuts(
    columns: RankedColumns, first_values: Vector, low: Vector, high: Vector, shares: Vector
) -> tuple[Vector, Vector]:
    """Thresholds at those shares of the way from the lowest to the highest value, and the cuts that they stand for.

    They are drawn between images even for a column that has ranks, so a tree does not depend on how its table is held.
    """
    is_ranked = first_values != NOT_STORED
    found = where(is_ranked, first_values + convert(low, np.int64), 0)
    lengths = where(is_ranked, convert(high - low, np.int64), 0)
    least = most = shares
    if mask_bits(is_ranked):
        least, most = take(columns.values, found), take(columns.values, found + lengths)
        low, high = where(is_ranked, images(least), low), where(is_ranked, images(most), high)
    drawn = values_of_images(low, 0) * (1 - shares) + values_of_images(high, 0) * shares
    of_images = maximum(low, minimum(images(drawn), high - 1))
    thresholds = where(low < high, _last_value_of(of_images), _between(least, most, shares))
    while mask_bits(lengths > 1):
        halves = lengths >> 1
        found = where(take(columns.values, found + halves) <= thresholds, found + halves, found)
        lengths -= halves
    return thresholds, where(is_ranked, convert(found - first_values, np.int32), of_images)


@inline
def _last_value_of(keys: Vector) -> Vector:
    """The greatest float64 that has each image. Halfway between two images, float32 rounds away from zero."""
    borders = (values_of_images(keys, 1) + values_of_images(keys + 1, 0)) * 0.5
    just_below = reinterpret(reinterpret(borders, np.int64) - 1, np.float64)
    return where(borders > 0, just_below, where(borders < 0, borders, _JUST_BELOW_ZERO))


@inline
def _draw_cut(search: Search, feature: int, low: int, high: int) -> tuple[float, int]:
    first_value, share = search.columns.facts[feature].first_value, search.random.uniform()
    if low == high:  # against the missing
        return math.inf, low
    thresholds, cuts = draw_cuts(
        search.columns, splat(first_value, 1), splat(np.int32(low), 1), splat(np.int32(high), 1), splat(share, 1)
    )
    return thresholds[0], np.int64(cuts[0])  # type: ignore[return-value]
