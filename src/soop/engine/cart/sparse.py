"""Keys from a sparse column, in time that follows its stored entries."""

import math
from typing import Any

import numpy as np

from soop.engine.cart.columns import row_of
from soop.engine.cart.lanes import LANES, LARGEST_KEY, first_lanes, sum_up_to
from soop.engine.cart.state import NO_GAIN, Search
from soop.engine.cart.summary import fill_row_costs
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, bit_length, choose
from soop.runtime.jit.span import view_as
from soop.runtime.simd import compress, lane_max, lane_min, load, mask_bits, maximum, minimum, splat, store, where

LUMPED_SAMPLE = 1


@helper
def note_members(search: Search) -> None:
    entries, members, weights, heaviest = search.entries, search.node.own_members(), search.node.amounts[0], 0
    entries.first_place = first = entries.next_first_place
    entries.next_first_place += len(members)
    costs = view_as(search.spare, np.float64)
    fill_row_costs(search.node, costs)
    for place in range(len(members)):
        row, heaviest = row_of(members[place]), max(heaviest, weights[place])
        entries.places[row], entries.row_costs[row] = first + place, costs[place]
    entries.heaviest, entries.least, entries.is_dealt = heaviest, 1, len(members) <= entries.most_dealt_rows
    columns = search.columns
    for place in range(len(members) if entries.is_dealt else 0):
        row, cost = row_of(members[place]), costs[place]
        search.work_left -= 2 * (columns.row_starts[row + 1] - columns.row_starts[row])
        for entry in range(columns.row_starts[row], columns.row_starts[row + 1]):
            feature = columns.row_columns[entry]
            portion = entries.portions[feature]
            entries.dealt[columns.entry_starts[feature] + portion.count] = place << 32 | columns.row_ranks[entry]
            portion.count, portion.cost = portion.count + 1, portion.cost + cost


@helper
def forget_members(search: Search) -> None:
    entries, columns, members = search.entries, search.columns, search.node.own_members()
    wipes_all = (
        entries.is_dealt and len(members) * len(columns.row_columns) > columns.n_rows * len(entries.portions) // 4
    )
    words = view_as(entries.portions, np.int64)
    for word in range(len(words) if wipes_all else 0):
        words[word] = 0
    for place in range(len(members)):
        row = row_of(members[place])
        entries.row_costs[row] = 0
        for entry in range(columns.row_starts[row], columns.row_starts[row + 1] if entries.is_dealt > wipes_all else 0):
            portion = entries.portions[columns.row_columns[entry]]
            portion.count, portion.cost = 0, 0.0
    entries.is_dealt = False


@inline
def most_entries(search: Search, feature: int) -> int:
    """That the members can have in a column."""
    if search.entries.is_dealt:
        return search.entries.portions[feature].count
    return search.columns.entry_starts[feature + 1] - search.columns.entry_starts[feature]


@inline
def could_win(search: Search, criterion: Any, feature: int) -> bool:
    """A quick look at the rows in a column: those that the node already predicts well have little to gain."""
    columns, entries, node, count = search.columns, search.entries, search.node, most_entries(search, feature)
    weight, cost = count * entries.heaviest, entries.portions[feature].cost
    if weight >= node.total or search.best.merit == NO_GAIN:
        return True
    if not entries.is_dealt:
        for entry in range(columns.entry_starts[feature], columns.entry_starts[feature + 1]):
            cost += entries.row_costs[columns.entry_rows[entry]]
        search.work_left -= count
    return criterion.isolation_gain(node, weight, cost) >= search.best.merit + search.tolerance() / 2


@helper
def raise_least_entries(search: Search, criterion: Any) -> None:
    """One side of any cut holds stored entries alone, and most columns have too few of them to beat the best."""
    entries, needed = search.entries, search.best.merit + search.tolerance() / 2
    while criterion.isolation_gain(search.node, entries.least * entries.heaviest, math.inf) < needed:
        entries.least += 1


@helper
def find_entries(search: Search, feature: int) -> tuple[int, int, int]:
    """Put the members' stored entries in `pairs`, as place and rank. Returns their count and the keys' range."""
    columns, entries, members, pairs = search.columns, search.entries, search.node.own_members(), search.pairs
    first, stop = columns.entry_starts[feature], columns.entry_starts[feature + 1]
    rows, ranks, count = columns.entry_rows, columns.entry_ranks, 0
    if entries.is_dealt:
        count = entries.portions[feature].count
        for index in range(0, count, LANES):
            store(pairs, index, load(entries.dealt, first + index, LANES))
    elif stop - first <= len(members) * bit_length(stop - first):
        search.work_left -= stop - first
        first_place = entries.first_place
        for entry in range(first, stop):
            place = entries.places[rows[entry]] - first_place
            pairs[count] = place << 32 | ranks[entry]
            count += place >= 0
    else:
        search.work_left -= 8 * len(members)
        for place in range(len(members)):
            row, entry, length = row_of(members[place]), first, stop - first
            while length > 1:
                half = length >> 1
                entry, length = choose(rows[entry + half] <= row, entry + half, entry), length - half
            pairs[count] = place << 32 | ranks[entry]
            count += rows[entry] == row
    low = high = splat(columns.zero if count < len(members) else row_of(pairs[0]), LANES)
    for index in range(0, count, LANES):
        ranks = where(first_lanes(count - index), load(pairs, index, LANES) & LARGEST_KEY, low)
        low, high = minimum(low, ranks), maximum(high, ranks)
    return count, lane_min(low), lane_max(high)


@helper
def spread_entries(search: Search, count: int) -> None:
    """Give every member its key, as a dense column would."""
    keys = search.own_keys()
    search.work_left -= search.node.size
    for place in range(search.node.size):
        keys[place] = search.columns.zero
    for index in range(count):
        keys[search.pairs[index] >> 32] = row_of(search.pairs[index])


@helper
def lump_zeros(search: Search, count: int) -> None:
    """Make `LUMPED_SAMPLE` of the stored entries and, for each run, one row that stands for all its zeros."""
    node, keys, pairs = search.node, search.own_keys(), search.pairs
    edges, picked = node.edges[LUMPED_SAMPLE], search.spare
    edges[0] = first = node.first_spare
    for run in range(node.n_runs):
        n_picked = 0
        for index in range(0, count, LANES):
            some = load(pairs, index, LANES)
            in_run = (some >> 32 >= node.edges[0, run]) & (some >> 32 < node.edges[0, run + 1])
            store(picked, n_picked, compress(some, in_run))
            n_picked += bit_count(mask_bits(in_run & first_lanes(count - index)))
        for index in range(n_picked):
            keys[first + index] = row_of(picked[index])
        keys[first + n_picked] = search.columns.zero
        for line in range(node.n_lines):
            amounts = node.amounts[line]
            for index in range(n_picked):
                amounts[first + index] = amounts[picked[index] >> 32]
            amounts[first + n_picked] = 0
        edges[run + 1] = first = first + n_picked + 1
    for index in range(node.n_tallies):
        tally = node.tallies[index]
        amounts, stop = node.amounts[tally.line], edges[tally.stop_run]
        amounts[stop - 1] = tally.total - sum_up_to(keys, amounts, edges[tally.first_run], stop, LARGEST_KEY)
