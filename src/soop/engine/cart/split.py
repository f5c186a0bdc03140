"""The search of one node: draws columns and keeps the best split."""

from typing import Any

from soop.engine.cart.categories import Slots, split_categories
from soop.engine.cart.columns import NOT_STORED, row_of
from soop.engine.cart.lanes import LANES
from soop.engine.cart.numbers import split_blurred, split_numbers
from soop.engine.cart.panel import FEATURE, TURN, enlist, search_panel
from soop.engine.cart.sparse import (
    LUMPED_SAMPLE,
    could_win,
    find_entries,
    forget_members,
    lump_zeros,
    most_entries,
    note_members,
    raise_least_entries,
    spread_entries,
)
from soop.engine.cart.state import NO_GAIN, Search
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.random import keyed_below, keyed_uniform

_DRAW_WORK, _VISIT_WORK = 4, 32  # rows' worth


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
    while search.n_visited < len(features) and (search.n_counted < rules.max_features or not search.has_candidate):
        if search.work_left < 0:
            return False
        if criterion.scores_tallies() and node.size <= search.panel.most_rows and search.n_counted < rules.max_features:
            _visit_several(search, criterion, slots)
        elif not _visit_next(search, criterion, slots):
            continue
        if search.best.merit >= node.cost - search.tolerance():
            break
    if search.columns.is_sparse():
        forget_members(search)
    for place in range(-1 if _visits_all(search) else search.n_visited - 1, -1, -1):
        drawn = search.swaps[place]
        features[drawn], features[place] = features[place], features[drawn]
    return True


@inline
def _visits_all(search: Search) -> bool:
    return search.rules.max_features >= len(search.features)


@inline
def _draw_column(search: Search, place: int) -> int:
    """The column with that many before it. Each turn has keys of its own, so skipping one changes no other's draws."""
    features = search.features
    if _visits_all(search):  # the order only breaks ties, so a random start is enough
        place += search.first_visited
        return int(features[place - len(features) * (place >= len(features))])
    drawn = place + keyed_below(search.random.seed, (place + 1) << 32 | 1, len(features) - place)
    feature = features[drawn]
    search.swaps[place], features[drawn], features[place] = drawn, features[place], feature
    return int(feature)


@inline
def _first_key(search: Search, turn: int) -> int:
    """The draws for a column's own split follow this one."""
    return turn << 32 | (not _visits_all(search))


@inline
def _count_turns(search: Search, turn: int) -> None:
    n_drawn, search.n_visited = turn - search.n_visited, turn
    search.n_counted, search.work_left = search.n_counted + n_drawn, search.work_left - _DRAW_WORK * n_drawn


@inline
def _last_turn(search: Search) -> int:
    return min(len(search.features), search.n_visited + search.rules.max_features - search.n_counted)


@inline
def _may_vary(search: Search, feature: int) -> bool:
    node, known = search.node, search.constant_in[feature]
    return (known >> 32 > node.start) | (row_of(known) < node.start + node.size)


@inline
def _visit_several(search: Search, criterion: Any, slots: Slots) -> None:
    panel, n_lanes, turn, last_turn = search.panel, 0, search.n_visited, _last_turn(search)
    while (turn < last_turn) & (n_lanes < LANES):
        feature, turn = _draw_column(search, turn), turn + 1
        enlist(search, n_lanes, feature, turn)
        if search.rules.random_splits:
            panel.shares[n_lanes] = keyed_uniform(search.random.seed, _first_key(search, turn) + 1)
        n_lanes += _may_vary(search, feature)
    _count_turns(search, turn)
    search.work_left -= LANES * search.node.size * search.node.n_lines
    barred = search_panel(search, criterion, n_lanes) if n_lanes else 0
    while barred:
        lane, barred = trailing_zeros(barred), barred & (barred - 1)
        search.turn = panel.lanes[TURN, lane]
        _visit(search, criterion, slots, panel.lanes[FEATURE, lane])


@inline
def _visit_next(search: Search, criterion: Any, slots: Slots) -> bool:
    """Pass over columns that are known to be useless, and visit one. False if none was worth it."""
    is_sparse, turn = search.columns.is_sparse(), search.n_visited
    last_turn = _last_turn(search) if search.has_candidate else len(search.features)
    while True:
        feature, turn = _draw_column(search, turn), turn + 1
        is_promising = _may_vary(search, feature)
        if is_sparse:
            is_promising &= most_entries(search, feature) >= search.entries.least
        if is_promising or turn == last_turn:
            break
    _count_turns(search, turn)
    if not is_promising or (is_sparse and not could_win(search, criterion, feature)):
        return False
    merit, search.turn = search.best.merit, search.n_visited
    _visit(search, criterion, slots, feature)
    if is_sparse and search.best.merit > merit:
        raise_least_entries(search, criterion)
    return True


@helper
def _visit(search: Search, criterion: Any, slots: Slots, feature: int) -> None:
    node, columns, sample = search.node, search.columns, 0
    search.random.n_drawn, search.work_left = _first_key(search, search.turn), search.work_left - _VISIT_WORK
    if columns.is_sparse():
        count, low, high = find_entries(search, feature)
        if low < high and count < search.entries.least:
            return
        can_lump = criterion.scores_tallies() and node.n_copies == 1 and high != columns.facts[feature].missing
        if low < high and can_lump and 2 * (count + node.n_runs) <= node.size:
            lump_zeros(search, count)
            sample = LUMPED_SAMPLE
        elif low < high:
            spread_entries(search, count)
    else:
        search.work_left -= node.size * (node.n_lines * node.n_copies + (node.n_runs >> 2))
        low, high = columns.gather(feature, node.members[node.start :], node.size, search.own_keys())
    search.direction = search.rules.monotonic_cst[feature] if len(search.rules.monotonic_cst) else 0
    facts = columns.facts[feature]
    is_blurred = search.rules.random_splits and facts.first_value == NOT_STORED and low == high != facts.missing
    if is_blurred and split_blurred(search, criterion, feature):
        search.has_candidate = True
    elif low == high:
        search.constant_in[feature] = node.start << 32 | (node.start + node.size)
    elif not facts.n_levels:
        split_numbers(search, criterion, feature, sample, low, high)
        search.has_candidate = True
    elif split_categories(search, criterion, slots, feature, low, high):
        search.has_candidate = True
    else:
        search.n_counted -= 1  # an untrusted column must not crowd out the useful ones
