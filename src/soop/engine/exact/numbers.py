"""Splits on a numeric column: the best cut or a random one, and a side for missing values."""

import sys
from typing import Any

from soop.engine.exact.columns import NO_KEY, NOT_STORED, image, value_of_image
from soop.engine.exact.lanes import KEY_LANES, key_range, sum_up_to
from soop.engine.exact.state import NOT_KEPT, Search
from soop.runtime.intrinsics import choose
from soop.runtime.kernel import helper, inline
from soop.runtime.vector import load, store, where

_LARGEST = sys.float_info.max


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
        n_scans += low < high and not search.rules.random_cuts
    keys_row = search.keys_row
    for scan in range(n_scans):
        goes_left, search.least_left = scan == 1, node.least_weight
        if has_missing:
            goes_left = goes_left or (search.rules.random_cuts and low < high and search.random.uniform() < 0.5)
            old_key, missing_key = missing_key, low - 1 if goes_left else high + 1
            _rekey(search, keys_row, old_key, missing_key)
        if goes_left:  # only the missing on the left would mirror a split that is already known
            missing_weight = sum_up_to(search.own_keys(), node.amounts[0], 0, node.size, missing_key)
            search.least_left = max(node.least_weight, missing_weight + 1)
        if search.rules.random_cuts:
            threshold, cut = _draw_cut(search, feature, low, high)
            criterion.try_cut(search, sample, cut)
            search.best.threshold = choose(search.is_leading, threshold, search.best.threshold)
        else:
            criterion.best_cut(search, sample, low - goes_left, high + (has_missing and not goes_left))
        _keep_if_leading(search, feature, sample, missing_key)


@inline
def _draw_cut(search: Search, feature: int, low: int, high: int) -> tuple[float, int]:
    """A threshold uniform between the lowest and the highest value, and the cut that it stands for."""
    columns, share = search.columns, search.random.uniform()
    has_images = columns.facts[feature].first_value == NOT_STORED
    least = value_of_image(low) if has_images else columns.value(feature, low)
    most = value_of_image(high) if has_images else columns.value(feature, high)
    threshold = min(least * (1 - share) + most * share, _LARGEST)
    if has_images:  # beyond the range of float32, images are merely consecutive
        cut = image(threshold) if abs(threshold) < _LARGEST else low + int(share * (high - low))
        return threshold, max(low, min(cut, high - 1))
    if not least <= threshold < most:
        threshold = least
    cut, length = low, high - low
    while length > 1:
        half = length >> 1
        cut, length = choose(columns.value(feature, cut + half) <= threshold, cut + half, cut), length - half
    return threshold, cut
