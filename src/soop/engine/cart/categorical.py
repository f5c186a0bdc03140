"""Splits on a categorical feature, which send a subset of its categories to the right.

The categories in the node are sorted by their mean target and cut like numbers. With one numeric output or two
classes, that order contains the best subset (Fisher, "On grouping for maximum homogeneity", 1958). Otherwise all
subsets are scored if there are few categories. With more, the order follows the first principal component of their
means (Coppersmith, Hong and Hosking, "Partitioning nominal attributes in decision trees", 1999).

A feature with many categories can fit noise, so it has two guards. The categories with a single sample in the node
are pooled, and move together with the unknown ones. And its gain is multiplied by `_reliability`.
"""

import math
from typing import Any

import numpy as np

from soop.engine.cart.scan import score_candidates
from soop.engine.cart.scratch import low_half
from soop.engine.cart.state import NOT_KEPT, Splitter, Totals
from soop.engine.cart.statistics import sample_costs
from soop.engine.cart.sum_left import add_up_classes, sum_every_key
from soop.engine.cart.vectors import LANES, padded
from soop.runtime.arrays import Int32s
from soop.runtime.jit.decorators import helper, inline

MAX_UNGUARDED_IDS = 33  # 32 categories, and missing
MAX_EXHAUSTIVE_CATEGORIES = 10
_POWER_ITERATIONS = 5
_STANDARD_ERRORS = 2.0
# Categories this large are hard to memorise, and may matter only together with another feature. So a feature that
# looks like noise is still used if its categories average this size and no other feature can split the node.
_LARGE_CATEGORY = 100
_LAST_RESORT_RELIABILITY = 1e-6
_POOLED = -1  # the id of the slot that the single samples share


@helper
def split_categorical(splitter: Splitter, criterion: Any, feature: int, low: int, high: int) -> bool:
    """Search gathered category ids that are not all equal. Returns False if the feature looks like noise here."""
    slots, params, n_slots = splitter.categories, splitter.params, high - low + 1
    is_guarded = splitter.columns.info[feature].n_ids > MAX_UNGUARDED_IDS
    if is_guarded:
        low, n_slots = 0, _pool_single_samples(splitter)
    else:
        for slot in range(n_slots):
            slots.ids[slot] = low + slot
    if n_slots < 2:
        return False
    _sum_slots(splitter, low, n_slots)
    is_guarded &= not params.is_unsupervised
    reliability = _reliability(splitter, n_slots) if is_guarded else 1.0
    is_reliable = reliability > 0
    if slots.count < 2 or not (is_reliable or splitter.node.size >= _LARGE_CATEGORY * n_slots):
        return False

    uses_sums = criterion.uses_left_sums() and not params.random_splits
    is_constrained = splitter.terms.has_counts or params.min_weight_fraction_leaf > 0 or criterion.rejects_zero_sums
    order_suffices = _is_one_dimensional(splitter.totals) and not is_constrained
    is_exhaustive = uses_sums and slots.count <= (3 if order_suffices else MAX_EXHAUSTIVE_CATEGORIES)
    if not is_exhaustive:
        if params.random_splits and not is_guarded:
            for position in range(slots.count):
                slots.scores[position] = splitter.random.uniform()
        else:
            _project_means(splitter)
        _sort_slots(splitter)

    splitter.reliability = reliability if is_reliable else _LAST_RESORT_RELIABILITY
    splitter.min_weight_left = splitter.min_weight_leaf
    if uses_sums:
        _sum_groups(splitter, is_exhaustive)
        score_candidates(splitter, criterion)
    else:
        _key_by_order(splitter, low)
        if params.random_splits:
            criterion.try_cut(splitter, 0, 1 + splitter.random.below(slots.count - 1))
        else:
            criterion.best_cut(splitter, 0, 1, slots.count)
    if splitter.holds_best:
        splitter.best.feature, splitter.best.keys_index = feature, NOT_KEPT
        _record_right_categories(splitter, is_exhaustive)
    splitter.reliability, splitter.holds_best = 1.0, False
    return is_reliable


@helper
def _pool_single_samples(splitter: Splitter) -> int:
    """Replace the keys by slots, and return how many there are. Slot 0 takes the categories with one sample."""
    keys, ids, marks = splitter.keys()[: splitter.node.size], splitter.categories.ids, splitter.categories.marks
    for i in range(len(keys)):
        marks[keys[i]] += 1
    ids[0], n_slots = _POOLED, 1
    for i in range(len(keys)):  # a category's mark changes from its count to minus its slot
        category = keys[i]
        mark = marks[category]
        if mark > 1:
            ids[n_slots], mark, n_slots = category, -n_slots, n_slots + 1
        marks[category] = mark = min(mark, 0)
        keys[i] = -mark
    for slot in range(1, n_slots):
        marks[ids[slot]] = 0
    return n_slots


@helper
def _sum_slots(splitter: Splitter, low: int, n_slots: int) -> None:
    """Add up each slot's terms, as differences of the left sums, and list the slots that have samples."""
    totals, slots, count = splitter.totals, splitter.categories, 0
    splitter.copy_keys()
    sum_every_key(splitter, 0, splitter.stack.bases[0], low, low + n_slots - 1)
    for index in range(totals.n_sums + totals.has_classes()):
        sum_left, sums, before = splitter.candidates.sum_left(index), slots.sums[index], 0
        for slot in range(n_slots - 1):
            sums[slot], before = sum_left[slot] - before, sum_left[slot]
        sums[n_slots - 1] = (totals.sums[index].total if index < totals.n_sums else int(totals.weight)) - before
    for slot in range(n_slots):
        slots.order[count] = slot
        count += slots.sums[totals.weight_index, slot] > 0
    slots.count = count


@inline
def _excess(splitter: Splitter, channel: int, slot: int) -> float:
    """How far a slot's sum lies above what the node's mean would give it."""
    totals, sums = splitter.totals, splitter.categories.sums
    return sums[channel, slot] - sums[totals.weight_index, slot] * totals.sums[channel].mean


@helper
def _reliability(splitter: Splitter, n_slots: int) -> float:
    """The fraction of the variance between categories that chance cannot explain.

    That variance is a sum of products of two samples' deviations within a category. A sample times itself is what
    memorising gains. The other products average zero if the feature is noise, so what counts is their sum less two
    standard errors.
    """
    totals, slots, keys, costs = splitter.totals, splitter.categories, splitter.keys(), sample_costs(splitter)
    squares, fourth_powers = slots.moments[0], slots.moments[1]
    for slot in range(n_slots):
        squares[slot] = fourth_powers[slot] = 0.0
    for i in range(splitter.node.size):
        square = costs[i] * splitter.terms.table[0, i]
        squares[keys[i]] += square
        fourth_powers[keys[i]] += square * square
    between = memorised = variance = 0.0
    for position in range(slots.count):
        slot = slots.order[position]
        inverse = 1 / slots.sums[totals.weight_index, slot]
        for channel in range(totals.n_channels):
            between += _excess(splitter, channel, slot) ** 2 * inverse
        memorised += squares[slot] * inverse
        variance += 2 * max(squares[slot] ** 2 - fourth_powers[slot], 0.0) * inverse * inverse
    return (between - memorised - _STANDARD_ERRORS * math.sqrt(variance)) / between if between > 0 else 0.0


@inline
def _is_one_dimensional(totals: Totals) -> bool:
    return totals.n_channels <= 1 + totals.has_classes()


@helper
def _project_means(splitter: Splitter) -> None:
    """Score the slots by their mean along the first principal component, which power iteration finds."""
    totals, slots = splitter.totals, splitter.categories
    scores, axis, is_flat = slots.scores, slots.axis, _is_one_dimensional(totals)
    for channel in range(totals.n_channels):
        axis[channel] = channel + 1.0 if is_flat else splitter.random.uniform() - 0.5
    for iteration in range(1, _POWER_ITERATIONS + 1):
        for position in range(slots.count):
            slot, score = slots.order[position], 0.0
            for channel in range(totals.n_channels):
                score += _excess(splitter, channel, slot) * axis[channel]
            scores[position] = score / slots.sums[totals.weight_index, slot]
        if is_flat or iteration == _POWER_ITERATIONS:
            return
        for channel in range(totals.n_channels):
            axis[channel] = 0.0
            for position in range(slots.count):
                axis[channel] += _excess(splitter, channel, slots.order[position]) * scores[position] / totals.cost


@helper
def _sort_slots(splitter: Splitter) -> None:
    """Sort `order` by the scores, which are rounded to 31 bits."""
    order, scores, count = splitter.categories.order, splitter.categories.scores, splitter.categories.count
    low = high = scores[0]
    for position in range(count):
        low, high = min(low, scores[position]), max(high, scores[position])
    for position in range(count):
        fraction = (scores[position] - low) / (high - low)
        order[position] |= int(fraction * (2**31 - 1)) << 32 if 0 <= fraction <= 1 else 0
    splitter.scratch.sort(order, count)
    for position in range(count):
        order[position] = low_half(order[position])


@helper
def _sum_groups(splitter: Splitter, is_exhaustive: bool) -> None:
    """Candidate c has on its left the slots at the set bits of c if `is_exhaustive`, and else the first c slots."""
    slots, candidates = splitter.categories, splitter.candidates
    candidates.count = 1 << (slots.count - 1) if is_exhaustive else slots.count
    candidates.stride = width = padded(candidates.count)
    for cut in range(width):
        candidates.keys[cut] = cut
    for index in range(splitter.totals.n_sums):
        sums, sum_left = slots.sums[index], candidates.sum_left(index)
        for cut in range(width - LANES, width):
            sum_left[cut] = 0
        sum_left[0] = 0
        for position in range(slots.count - 1):
            first, stop = (0, 1 << position) if is_exhaustive else (position, position + 1)
            for cut in range(first, stop):
                sum_left[cut + stop - first] = sum_left[cut] + sums[slots.order[position]]
    add_up_classes(splitter, width)


@helper
def _key_by_order(splitter: Splitter, low: int) -> None:
    """Replace each sample's key by the position of its slot in `order`, counted from 1."""
    slots, keys, positions = splitter.categories, splitter.keys(), splitter.scratch.spare
    for position in range(slots.count):
        positions[slots.order[position]] = position + 1
    for i in range(splitter.node.size):
        keys[i] = positions[keys[i] - low]


@helper
def _record_right_categories(splitter: Splitter, is_exhaustive: bool) -> None:
    """Unlisted categories go left. So the left is the side of the pooled samples, or else the heavier side."""
    best, slots, is_chosen, balance, count = splitter.best, splitter.categories, splitter.scratch.spare, 0, 0
    for position in range(slots.count):
        slot = slots.order[position]
        is_chosen[position] = (best.cut >> position) & 1 if is_exhaustive else position < best.cut
        weight = 2**60 if slots.ids[slot] == _POOLED else slots.sums[splitter.totals.weight_index, slot]
        balance += weight if is_chosen[position] else -weight
    for position in range(slots.count):
        best.right_categories[count] = slots.ids[slots.order[position]]
        count += is_chosen[position] != (balance > 0)
    best.n_right_categories = count


@helper
def key_by_side(splitter: Splitter) -> None:
    """Replace gathered category ids by 1 on the right of the best split and by 0 on its left."""
    best, keys, marks = splitter.best, splitter.keys(), splitter.categories.marks
    for index in range(best.n_right_categories):
        marks[best.right_categories[index]] = 1
    for i in range(splitter.node.size):
        keys[i] = marks[keys[i]]
    for index in range(best.n_right_categories):
        marks[best.right_categories[index]] = 0
    best.cut = 0


@helper
def copy_right_categories(splitter: Splitter, sorted_ids: Int32s) -> None:
    ids, count = splitter.best.right_categories, splitter.best.n_right_categories
    for index in range(count):
        ids[index] <<= 32
    splitter.scratch.sort(ids, count)
    for index in range(count):
        sorted_ids[index] = np.int32(ids[index] >> 32)
