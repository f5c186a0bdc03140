"""Keys from a sparse column, in time that follows its stored entries."""

import numpy as np

from soop.engine.exact.columns import row_of
from soop.engine.exact.sorting import sort_pairs
from soop.engine.exact.state import Search
from soop.runtime.intrinsics import bit_length, choose
from soop.runtime.kernel import helper

LUMPED_SAMPLE = 1


@helper
def note_places(search: Search) -> None:
    members = search.node.own_members()
    for place in range(len(members)):
        search.places[row_of(members[place])] = place


@helper
def find_entries(search: Search, feature: int) -> tuple[int, int, int]:
    """Put the members' stored entries in `pairs`, as place and rank. Returns their count and the keys' range."""
    columns, members, pairs = search.columns, search.node.own_members(), search.pairs
    first, stop, rows, count = columns.entry_starts[feature], columns.entry_starts[feature + 1], columns.entry_rows, 0
    if stop - first <= len(members) * bit_length(stop - first):
        search.work_left -= stop - first
        for entry in range(first, stop):
            place = np.int64(search.places[rows[entry]])  # stale for other rows, so it is checked
            pairs[count] = place << 32 | columns.entry_rank(entry)
            count += (place < len(members)) & (row_of(members[min(place, len(members) - 1)]) == rows[entry])
    else:
        search.work_left -= 8 * len(members)
        for place in range(len(members)):  # type: ignore[assignment]
            row, entry, length = row_of(members[place]), first, stop - first
            while length > 1:
                half = length >> 1
                entry, length = choose(rows[entry + half] <= row, entry + half, entry), length - half
            pairs[count] = place << 32 | columns.entry_rank(entry)
            count += rows[entry] == row
    low = high = columns.zero if count < len(members) else row_of(pairs[0])
    for index in range(count):
        low, high = min(low, row_of(pairs[index])), max(high, row_of(pairs[index]))
    return count, low, high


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
    if node.n_runs > 1 and count > 1:
        sort_pairs(pairs, count, search.spare, search.counters)
    edges, index = node.edges[LUMPED_SAMPLE], 0
    edges[0] = free = node.first_spare
    for run in range(node.n_runs):
        while index < count and pairs[index] >> 32 < node.edges[0, run + 1]:
            keys[free] = row_of(pairs[index])
            for line in range(node.n_lines):
                node.amounts[line, free] = node.amounts[line, pairs[index] >> 32]
            index, free = index + 1, free + 1
        keys[free] = search.columns.zero
        for line in range(node.n_lines):
            node.amounts[line, free] = 0
        edges[run + 1] = free = free + 1
    for index in range(node.n_tallies):
        tally = node.tallies[index]
        amounts, stop, rest = node.amounts[tally.line], edges[tally.stop_run], tally.total
        for place in range(edges[tally.first_run], stop):
            rest -= amounts[place]
        amounts[stop - 1] = rest
