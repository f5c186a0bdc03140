"""Splits on a categorical column.

The levels in the node are put in the order of their mean target and cut like numbers. With one channel or
two classes, that order contains the best subset. Otherwise all subsets are scored if there are few levels,
and with more the order follows the first principal component of the levels' means.

A column with many levels can fit noise, so it is guarded twice. Levels with a single row in the node move
together, with the unknown ones. And its gain is discounted by `_trust`.
"""

import math
from typing import Any

import numpy as np

from soop.engine.cart.columns import row_of
from soop.engine.cart.lanes import LANES, padded
from soop.engine.cart.outputs import copy_keys
from soop.engine.cart.scan import score_cuts
from soop.engine.cart.sorting import sort_pairs
from soop.engine.cart.state import NOT_KEPT, Search
from soop.engine.cart.summary import fill_row_costs
from soop.engine.cart.tally import add_up_classes, tally_every_key
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.span import view_as
from soop.runtime.jit.struct import Struct

MOST_UNGUARDED_LEVELS = 33  # 32 categories, and missing
MOST_EXHAUSTED_LEVELS = 10
_POWER_STEPS = 5
_STANDARD_ERRORS = 2.0
# Levels this full are hard to memorise, and may matter only together with another column.
_AMPLE_ROWS = 100
_LAST_RESORT = 1e-6
_POOL = -1  # the level of the slot that single rows share


class Slots(Struct):
    """The levels present in a node, each in a slot."""

    levels: Int32s
    sums: IntTable  # by tally and slot
    order: Ints  # the slots that have rows
    count: int = 0
    marks: Int32s  # by level; all zero between uses
    scores: Floats
    axis: Floats  # by channel
    energies: FloatTable  # by slot: the sums of its rows' squared deviations, and of their squares


@helper
def _pool_single_rows(search: Search, slots: Slots) -> int:
    """Replace the keys by slots, and return how many there are."""
    keys, marks, n_slots = search.own_keys()[: search.node.size], slots.marks, 1
    for place in range(len(keys)):
        marks[keys[place]] += 1
    slots.levels[0] = _POOL
    for place in range(len(keys)):
        level = keys[place]
        mark = marks[level]
        if mark > 1:
            slots.levels[n_slots], mark, n_slots = level, -n_slots, n_slots + 1
        marks[level] = mark = min(mark, 0)
        keys[place] = -mark
    for slot in range(1, n_slots):
        marks[slots.levels[slot]] = 0
    return n_slots


@helper
def _sum_slots(search: Search, slots: Slots, low: int, n_slots: int) -> None:
    node, cuts = search.node, search.cuts
    copy_keys(search)
    tally_every_key(search, 0, search.bases[0], low, low + n_slots - 1)
    for index in range(node.n_tallies + node.has_classes()):
        running, sums, before = cuts.tally(index), slots.sums[index], 0
        for slot in range(n_slots - 1):
            sums[slot], before = running[slot] - before, running[slot]
        sums[n_slots - 1] = (node.tallies[index].total if index < node.n_tallies else int(node.total)) - before
    count = 0
    for slot in range(n_slots):
        slots.order[count] = slot
        count += slots.sums[node.weight_tally, slot] > 0
    slots.count = count


@inline
def _excess(search: Search, slots: Slots, channel: int, slot: int) -> float:
    node = search.node
    return slots.sums[channel, slot] - slots.sums[node.weight_tally, slot] * node.tallies[channel].rate


@helper
def _trust(search: Search, slots: Slots, n_slots: int) -> float:
    """The share of the variance between levels that chance cannot explain.

    That variance is a sum of products of two rows' deviations within a level. A row times itself is what
    memorising gains. The other products average zero if the column is noise; their sum, less two standard
    errors, is what is trusted.
    """
    node, keys, squares, fourths = search.node, search.own_keys(), slots.energies[0], slots.energies[1]
    for slot in range(n_slots):
        squares[slot] = fourths[slot] = 0.0
    costs = view_as(search.spare, np.float64)
    fill_row_costs(node, costs)
    for place in range(node.size):
        energy = costs[place] * node.amounts[0, place]
        squares[keys[place]] += energy
        fourths[keys[place]] += energy * energy
    between = own = variance = 0.0
    for position in range(slots.count):
        slot = slots.order[position]
        inverse = 1 / slots.sums[node.weight_tally, slot]
        for channel in range(node.n_channels):
            between += _excess(search, slots, channel, slot) ** 2 * inverse
        own += squares[slot] * inverse
        variance += 2 * max(squares[slot] ** 2 - fourths[slot], 0.0) * inverse * inverse
    return (between - own - _STANDARD_ERRORS * math.sqrt(variance)) / between if between > 0 else 0.0


@inline
def _has_one_dimension(search: Search) -> bool:
    return search.node.n_channels <= 1 + search.node.has_classes()


@helper
def _project(search: Search, slots: Slots) -> None:
    """Score the slots by their mean along the first principal component, which power iteration finds."""
    node, scores, axis = search.node, slots.scores, slots.axis
    for channel in range(node.n_channels):
        axis[channel] = channel + 1.0 if _has_one_dimension(search) else search.random.uniform() - 0.5
    for step in range(1 if _has_one_dimension(search) else _POWER_STEPS):
        for channel in range(node.n_channels if step else 0):
            axis[channel] = 0.0
            for position in range(slots.count):
                axis[channel] += _excess(search, slots, channel, slots.order[position]) * scores[position] / node.cost
        for position in range(slots.count):
            slot, score = slots.order[position], 0.0
            for channel in range(node.n_channels):
                score += _excess(search, slots, channel, slot) * axis[channel]
            scores[position] = score / slots.sums[node.weight_tally, slot]


@helper
def _sort_slots(search: Search, slots: Slots) -> None:
    order, scores = slots.order, slots.scores
    low = high = scores[0]
    for position in range(slots.count):
        low, high = min(low, scores[position]), max(high, scores[position])
    for position in range(slots.count):
        share = (scores[position] - low) / (high - low)
        order[position] |= int(share * (2**31 - 1)) << 32 if 0 <= share <= 1 else 0
    sort_pairs(order, slots.count, search.spare, search.counters)
    for position in range(slots.count):
        order[position] = row_of(order[position])


@helper
def _tally_groups(search: Search, slots: Slots, every_subset: bool) -> None:
    """Column c has on its left the slots at the set bits of c or, in a plain order, the first c slots."""
    node, cuts = search.node, search.cuts
    cuts.count = 1 << (slots.count - 1) if every_subset else slots.count
    cuts.stride = width = padded(cuts.count)
    for column in range(width):
        cuts.keys[column] = column
    for index in range(node.n_tallies):
        sums, running = slots.sums[index], cuts.tally(index)
        for column in range(width - LANES, width):
            running[column] = 0
        running[0] = 0
        for position in range(slots.count - 1):
            first, stop = (0, 1 << position) if every_subset else (position, position + 1)
            for column in range(first, stop):
                running[column + stop - first] = running[column] + sums[slots.order[position]]
    add_up_classes(node, cuts, width)


@helper
def _rekey_by_order(search: Search, slots: Slots, low: int) -> None:
    keys, positions = search.own_keys(), search.spare
    for position in range(slots.count):
        positions[slots.order[position]] = position + 1
    for place in range(search.node.size):
        keys[place] = positions[keys[place] - low]


@helper
def _keep_levels(search: Search, slots: Slots, every_subset: bool) -> None:
    """Unlisted levels go left, so the left is the side of the pooled rows, or else the heavier side."""
    best, is_chosen, balance = search.best, search.spare, 0
    for position in range(slots.count):
        slot = slots.order[position]
        is_chosen[position] = (best.cut >> position) & 1 if every_subset else position < best.cut
        pull = 2**60 if slots.levels[slot] == _POOL else slots.sums[search.node.weight_tally, slot]
        balance += pull if is_chosen[position] else -pull
    count = 0
    for position in range(slots.count):
        best.right_levels[count] = slots.levels[slots.order[position]]
        count += is_chosen[position] != (balance > 0)
    best.n_right_levels = count


@helper
def split_categories(search: Search, criterion: Any, slots: Slots, feature: int, low: int, high: int) -> bool:
    """The keys are gathered, and not all equal. Returns False if the column cannot be trusted at this node."""
    node, rules, n_slots = search.node, search.rules, high - low + 1
    is_guarded = search.columns.facts[feature].n_levels > MOST_UNGUARDED_LEVELS
    if is_guarded:
        low, n_slots = 0, _pool_single_rows(search, slots)
    for slot in range(0 if is_guarded else n_slots):
        slots.levels[slot] = low + slot
    if n_slots < 2:
        return False
    _sum_slots(search, slots, low, n_slots)
    trust = _trust(search, slots, n_slots) if is_guarded else 1.0
    is_trusted = trust > 0
    if slots.count < 2 or not (is_trusted or node.size >= _AMPLE_ROWS * n_slots):
        return False

    uses_table = criterion.scores_tallies() and not rules.random_splits
    is_constrained = node.counts_rows or rules.min_weight_fraction_leaf > 0 or criterion.forbids_zero_sums()
    order_suffices = _has_one_dimension(search) and not is_constrained
    every_subset = uses_table and slots.count <= (3 if order_suffices else MOST_EXHAUSTED_LEVELS)
    if rules.random_splits and not is_guarded:
        for position in range(slots.count):
            slots.scores[position] = search.random.uniform()
    elif not every_subset:
        _project(search, slots)
    if not every_subset:
        _sort_slots(search, slots)

    search.trust, search.least_left = trust if is_trusted else _LAST_RESORT, node.least_weight
    if uses_table:
        _tally_groups(search, slots, every_subset)
        score_cuts(search, criterion)
    else:
        _rekey_by_order(search, slots, low)
        if rules.random_splits:
            criterion.try_cut(search, 0, 1 + search.random.below(slots.count - 1))
        else:
            criterion.best_cut(search, 0, 1, slots.count)
    if search.is_leading:
        search.best.feature, search.best.keys_row = feature, NOT_KEPT
        _keep_levels(search, slots, every_subset)
    search.trust, search.is_leading = 1.0, False
    return is_trusted


@helper
def key_by_side(search: Search, slots: Slots) -> None:
    """Turn gathered levels into 1 for the best split's right side and 0 for its left."""
    best, keys = search.best, search.own_keys()
    for index in range(best.n_right_levels):
        slots.marks[best.right_levels[index]] = 1
    for place in range(search.node.size):
        keys[place] = slots.marks[keys[place]]
    for index in range(best.n_right_levels):
        slots.marks[best.right_levels[index]] = 0
    best.cut = 0


@helper
def copy_right_levels(search: Search, levels: Int32s) -> None:
    best = search.best
    for index in range(best.n_right_levels):
        best.right_levels[index] <<= 32
    sort_pairs(best.right_levels, best.n_right_levels, search.spare, search.counters)
    for index in range(best.n_right_levels):
        levels[index] = np.int32(best.right_levels[index] >> 32)
