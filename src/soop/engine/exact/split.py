"""The search of one node: draws columns and keeps the best split."""

from typing import Any

from soop.engine.exact.categories import Slots, split_categories
from soop.engine.exact.columns import row_of
from soop.engine.exact.numbers import split_numbers
from soop.engine.exact.sparse import (
    LUMPED_SAMPLE,
    could_win,
    find_entries,
    forget_members,
    lump_zeros,
    note_members,
    raise_least_entries,
    spread_entries,
)
from soop.engine.exact.state import NO_GAIN, Search
from soop.runtime.kernel import helper, inline

_VISIT_WORK = 16  # rows' worth


@inline
def begin_search(search: Search, seed: int) -> None:
    """Every draw at a node follows from its own seed, so a node splits the same way in any order of growth."""
    search.random.seed, search.random.n_drawn = seed, 0
    search.n_visited, search.n_counted, search.has_candidate = 0, 0, False
    search.best.merit, search.best.gain = NO_GAIN, NO_GAIN
    search.first_visited = search.random.below(len(search.features))
    if search.columns.is_sparse():
        note_members(search)


@helper
def continue_search(search: Search, criterion: Any, slots: Slots) -> bool:
    """Visit columns until the search is over (True) or the work allowed for this call is spent (False).

    As in scikit-learn, constant columns count towards `max_features`, but one that is not must be found.
    """
    node, features, rules = search.node, search.features, search.rules
    is_sparse, entry_starts = search.columns.is_sparse(), search.columns.entry_starts
    visits_all = rules.max_features >= len(features)
    while search.n_visited < len(features) and (search.n_counted < rules.max_features or not search.has_candidate):
        if search.work_left < 0:
            return False
        search.work_left -= _VISIT_WORK
        search.random.n_drawn = (search.n_visited + 1) << 32  # so that skipping a column changes no other's draws
        if visits_all:  # the order only breaks ties, so a random start is enough
            place = search.first_visited + search.n_visited
            place -= len(features) * (place >= len(features))
        else:
            place = search.n_visited
            search.swaps[place] = drawn = place + search.random.below(len(features) - place)
            features[drawn], features[place] = features[place], features[drawn]
        feature = int(features[place])
        search.n_visited, search.n_counted = search.n_visited + 1, search.n_counted + 1
        known = search.constant_in[feature]
        is_promising = (known >> 32 > node.start) | (row_of(known) < node.start + node.size)
        if is_sparse:
            is_promising &= entry_starts[feature + 1] - entry_starts[feature] >= search.least_entries
        if is_promising and (not is_sparse or could_win(search, criterion, feature)):
            merit = search.best.merit
            _visit(search, criterion, slots, feature)
            if is_sparse and search.best.merit > merit:
                raise_least_entries(search, criterion)
            if search.best.merit >= node.cost - search.tolerance():
                break
    if is_sparse:
        forget_members(search)
    for place in range(-1 if visits_all else search.n_visited - 1, -1, -1):
        drawn = search.swaps[place]
        features[drawn], features[place] = features[place], features[drawn]
    return True


@inline
def _visit(search: Search, criterion: Any, slots: Slots, feature: int) -> None:
    node, columns, sample = search.node, search.columns, 0
    if columns.is_sparse():
        count, low, high = find_entries(search, feature)
        if low < high and count < search.least_entries:
            return
        can_lump = criterion.scores_tallies() and high != columns.facts[feature].missing
        if low < high and can_lump and 2 * (count + node.n_runs) <= node.size:
            lump_zeros(search, count)
            sample = LUMPED_SAMPLE
        elif low < high:
            spread_entries(search, count)
    else:
        search.work_left -= node.size * (node.n_lines + (node.n_runs >> 2))
        low, high = columns.gather(feature, node.members[node.start :], node.size, search.own_keys())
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
