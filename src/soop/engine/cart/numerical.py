"""Splits on a numeric feature, at the best cut or at a random one, with a side for the missing values.

Random splits are those of Geurts, Ernst and Wehenkel, "Extremely randomized trees", 2006: the threshold is uniform
between the lowest and the highest value in the node.
"""

import math
import sys
from typing import Any

import numpy as np

from soop.engine.cart.columns import NO_KEY, NOT_STORED, RankedColumns, float_keys, float_of_keys
from soop.engine.cart.scratch import low_half
from soop.engine.cart.state import NOT_KEPT, Splitter
from soop.engine.cart.vectors import KEY_LANES, key_range, sum_up_to
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.span import view_as
from soop.runtime.simd import Vector, convert, load, mask_bits, maximum, minimum, reinterpret, splat, store, take, where

_MAX_FLOAT = sys.float_info.max
_JUST_BELOW_ZERO = -math.ulp(0.0)


@helper
def _replace_key(splitter: Splitter, source_index: int, old: int, new: int) -> None:
    source, target = splitter.key_buffers[source_index], splitter.keys()
    for i in range(0, splitter.node.size, KEY_LANES):
        block = load(source, i, KEY_LANES)
        store(target, i, where(block == old, new, block))


@inline
def keep_if_best(splitter: Splitter, feature: int, subset: int, missing_key: int, threshold: float) -> None:
    """If the last scan found the best split, complete its record, and switch buffers so that its keys survive."""
    best = splitter.best
    if splitter.holds_best:
        best.feature, best.missing_key, best.threshold = feature, missing_key, threshold
        best.keys_index = NOT_KEPT if subset else splitter.keys_index
        splitter.keys_index, splitter.holds_best = 1 - splitter.keys_index, False


@helper
def split_numerical(splitter: Splitter, criterion: Any, feature: int, subset: int, low: int, high: int) -> None:
    """Search gathered keys that are not all equal. Missing values get a key just above the others, then just below."""
    size, is_random, keys_index = splitter.node.size, splitter.params.random_splits, splitter.keys_index
    has_missing, missing_key, n_scans = high == splitter.columns.info[feature].missing_key, NO_KEY, 1
    if has_missing:
        missing_key, high = high, key_range(splitter.keys(), size, high)[1]
        n_scans += low < high and not is_random
    for scan in range(n_scans):
        missing_left, splitter.min_weight_left, threshold = scan == 1, splitter.min_weight_leaf, 0.0
        if has_missing:
            missing_left = missing_left or (is_random and low < high and splitter.random.uniform() < 0.5)
            old_key, missing_key = missing_key, low - 1 if missing_left else high + 1
            _replace_key(splitter, keys_index, old_key, missing_key)
        if missing_left:  # the missing values alone on the left would mirror a split that the first scan has tried
            missing_weight = sum_up_to(splitter.keys(), splitter.terms.table[0], 0, size, missing_key)
            splitter.min_weight_left = max(splitter.min_weight_leaf, missing_weight + 1)
        if is_random:
            threshold, cut = _draw_cut(splitter, feature, low, high)
            criterion.try_cut(splitter, subset, cut)
        else:
            criterion.best_cut(splitter, subset, low - missing_left, high + (has_missing and not missing_left))
        keep_if_best(splitter, feature, subset, missing_key, threshold)


@helper
def split_close_values(splitter: Splitter, criterion: Any, feature: int) -> bool:
    """Try a random split of values that all have the same float32 key. Returns False if they are really equal."""
    samples, values, keys = splitter.node.samples(), view_as(splitter.scratch.spare, np.float64), splitter.keys()
    least, most = math.inf, -math.inf
    for i in range(splitter.node.size):
        values[i] = value = splitter.columns.source.value(low_half(samples[i]), feature)
        least, most = min(least, value), max(most, value)
    if least == most:
        return False
    threshold = _interpolate(splat(least, 1), splat(most, 1), splat(splitter.random.uniform(), 1))[0]
    for i in range(splitter.node.size):
        keys[i] = values[i] > threshold
    splitter.min_weight_left = splitter.min_weight_leaf
    criterion.try_cut(splitter, 0, 0)
    keep_if_best(splitter, feature, 0, NO_KEY, threshold)
    return True


@inline
def _interpolate(least: Vector, most: Vector, fractions: Vector) -> Vector:
    """Thresholds that separate `least` from `most`, even if those are infinite or adjacent."""
    thresholds = minimum(least * (1 - fractions) + most * fractions, _MAX_FLOAT)
    return where((least <= thresholds) & (thresholds < most), thresholds, least)


@inline
def random_cuts(
    columns: RankedColumns, first_values: Vector, low: Vector, high: Vector, fractions: Vector
) -> tuple[Vector, Vector]:
    """The thresholds at those fractions of the way from the lowest to the highest value, and their cuts.

    They are drawn between float32 keys even where a feature has ranks, so a tree does not depend on how X is stored.
    """
    is_ranked = first_values != NOT_STORED
    found = where(is_ranked, first_values + convert(low, np.int64), 0)
    lengths = where(is_ranked, convert(high - low, np.int64), 0)
    least = most = fractions
    if mask_bits(is_ranked):
        least, most = take(columns.values, found), take(columns.values, found + lengths)
        low, high = where(is_ranked, float_keys(least), low), where(is_ranked, float_keys(most), high)
    drawn = float_of_keys(low, 0) * (1 - fractions) + float_of_keys(high, 0) * fractions
    cuts = maximum(low, minimum(float_keys(drawn), high - 1))
    thresholds = where(low < high, _greatest_with_key(cuts), _interpolate(least, most, fractions))
    while mask_bits(lengths > 1):  # a binary search for the thresholds' ranks
        halves = lengths >> 1
        found = where(take(columns.values, found + halves) <= thresholds, found + halves, found)
        lengths -= halves
    return thresholds, where(is_ranked, convert(found - first_values, np.int32), cuts)


@inline
def _greatest_with_key(keys: Vector) -> Vector:
    """The greatest float64 that has each float32 key. Halfway between two keys, float32 rounds away from zero."""
    borders = (float_of_keys(keys, 1) + float_of_keys(keys + 1, 0)) * 0.5
    just_below = reinterpret(reinterpret(borders, np.int64) - 1, np.float64)
    return where(borders > 0, just_below, where(borders < 0, borders, _JUST_BELOW_ZERO))


@inline
def _draw_cut(splitter: Splitter, feature: int, low: int, high: int) -> tuple[float, int]:
    first_value, fraction = splat(splitter.columns.info[feature].first_value, 1), splat(splitter.random.uniform(), 1)
    if low == high:  # the only split is that of the missing values from the others
        return math.inf, low
    lows, highs = splat(np.int32(low), 1), splat(np.int32(high), 1)
    thresholds, cuts = random_cuts(splitter.columns, first_value, lows, highs, fraction)
    return thresholds[0], np.int64(cuts[0])  # type: ignore[return-value]
