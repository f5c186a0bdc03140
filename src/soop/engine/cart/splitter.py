"""Finds the best split of one node: draws features, searches each, and keeps the best in `Splitter.best`.

Every random draw at a node follows from the node's own seed, so it splits the same way in any order of growth.
"""

from typing import Any

from soop.engine.cart import sparse
from soop.engine.cart.categorical import split_categorical
from soop.engine.cart.columns import NOT_STORED
from soop.engine.cart.numerical import split_close_values, split_numerical
from soop.engine.cart.scratch import low_half
from soop.engine.cart.small_node_splitter import DRAW, FEATURE, assign_lane, search_lanes
from soop.engine.cart.state import NO_GAIN, Splitter
from soop.engine.cart.vectors import LANES
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.random import keyed_below, keyed_uniform

_WORK_PER_DRAW, _WORK_PER_FEATURE = 4, 32  # in visits of a sample


@inline
def begin_search(splitter: Splitter, seed: int) -> None:
    sampler = splitter.sampler
    splitter.random.seed, splitter.random.n_drawn = seed, 0
    splitter.best.score = splitter.best.gain = NO_GAIN
    sampler.n_drawn, sampler.n_counted, sampler.has_candidate = 0, 0, False
    sampler.offset = splitter.random.below(len(sampler.features))
    if splitter.columns.is_sparse():
        sparse.index_node(splitter)


@helper
def continue_search(splitter: Splitter, criterion: Any) -> bool:
    """Search features until the best split is known (True), or until it is time to return to Python (False).

    As in scikit-learn, constant features count towards `max_features`, but the search goes on until one is not.
    """
    sampler, features, max_features = splitter.sampler, splitter.sampler.features, splitter.params.max_features
    while sampler.n_drawn < len(features) and (sampler.n_counted < max_features or not sampler.has_candidate):
        if splitter.work_left < 0:
            return False
        n_lanes = min(LANES, _last_allowed_draw(splitter) - sampler.n_drawn)
        if criterion.uses_left_sums() and splitter.node.size <= n_lanes * splitter.lanes.samples_per_lane:
            _search_next_eight(splitter, criterion)
        else:
            _search_next(splitter, criterion)
        if is_unbeatable(splitter):
            break
    if splitter.columns.is_sparse():
        sparse.clear_index(splitter)
    if not _searches_all(splitter):  # undo the shuffle, so that the next node does not depend on this one
        for position in range(sampler.n_drawn - 1, -1, -1):
            other = sampler.swaps[position]
            features[other], features[position] = features[position], features[other]
    return True


@inline
def is_unbeatable(splitter: Splitter) -> bool:
    """Whether the best split so far is perfect."""
    return splitter.best.score >= splitter.totals.cost - splitter.tolerance()


@inline
def _searches_all(splitter: Splitter) -> bool:
    return splitter.params.max_features >= len(splitter.sampler.features)


@inline
def draw_feature(splitter: Splitter, position: int) -> int:
    """The feature at that position in the order of drawing."""
    sampler, features = splitter.sampler, splitter.sampler.features
    if _searches_all(splitter):  # the order only breaks ties, so a random start is enough
        position += sampler.offset
        return int(features[position - len(features) * (position >= len(features))])
    other = position + keyed_below(splitter.random.seed, (position + 1) << 32 | 1, len(features) - position)
    feature = features[other]
    sampler.swaps[position], features[other], features[position] = other, features[position], feature
    return int(feature)


@inline
def _random_offset(splitter: Splitter, draw: int) -> int:
    """Each drawn feature has its own part of the random stream, so that skipping one does not change the others."""
    return draw << 32 | (not _searches_all(splitter))


@inline
def _count_draws(splitter: Splitter, last_draw: int) -> None:
    sampler, n_new = splitter.sampler, last_draw - splitter.sampler.n_drawn
    sampler.n_drawn, sampler.n_counted = last_draw, sampler.n_counted + n_new
    splitter.work_left -= _WORK_PER_DRAW * n_new


@inline
def _last_allowed_draw(splitter: Splitter) -> int:
    sampler = splitter.sampler
    return min(len(sampler.features), sampler.n_drawn + splitter.params.max_features - sampler.n_counted)


@inline
def may_vary(splitter: Splitter, feature: int) -> bool:
    """False if the feature proved constant in an ancestor of the node."""
    node, extent = splitter.node, splitter.sampler.constant_in[feature]
    return (extent >> 32 > node.start) | (low_half(extent) < node.start + node.size)


@inline
def _search_next_eight(splitter: Splitter, criterion: Any) -> None:
    lanes, n_lanes, draw, last_draw = splitter.lanes, 0, splitter.sampler.n_drawn, _last_allowed_draw(splitter)
    while (draw < last_draw) & (n_lanes < LANES):
        feature, draw = draw_feature(splitter, draw), draw + 1
        assign_lane(splitter, n_lanes, feature, draw)
        if splitter.params.random_splits:
            lanes.fractions[n_lanes] = keyed_uniform(splitter.random.seed, _random_offset(splitter, draw) + 1)
        n_lanes += may_vary(splitter, feature)
    _count_draws(splitter, draw)
    splitter.work_left -= LANES * splitter.node.size * len(splitter.terms.table)
    deferred = search_lanes(splitter, criterion, n_lanes) if n_lanes else 0
    while deferred:
        lane, deferred = trailing_zeros(deferred), deferred & (deferred - 1)
        splitter.draw = lanes.info[DRAW, lane]
        search_feature(splitter, criterion, lanes.info[FEATURE, lane])


@inline
def _search_next(splitter: Splitter, criterion: Any) -> None:
    """Skip the features that are known to be useless, and search the next one."""
    sampler, is_sparse, draw = splitter.sampler, splitter.columns.is_sparse(), splitter.sampler.n_drawn
    last_draw = _last_allowed_draw(splitter) if sampler.has_candidate else len(sampler.features)
    while True:
        feature, draw = draw_feature(splitter, draw), draw + 1
        is_promising = may_vary(splitter, feature)
        if is_sparse:
            is_promising &= sparse.max_entries(splitter, feature) >= splitter.sparse.min_entries
        if is_promising or draw == last_draw:
            break
    _count_draws(splitter, draw)
    if is_promising and (not is_sparse or sparse.could_beat_best(splitter, criterion, feature)):
        score, splitter.draw = splitter.best.score, draw
        search_feature(splitter, criterion, feature)
        if is_sparse and splitter.best.score > score:
            sparse.raise_min_entries(splitter, criterion)


@helper
def search_feature(splitter: Splitter, criterion: Any, feature: int) -> None:
    """Improve `Splitter.best` by one feature, whose position in the order of drawing is `Splitter.draw`."""
    node, terms, sampler, params = splitter.node, splitter.terms, splitter.sampler, splitter.params
    info, subset = splitter.columns.info[feature], 0
    splitter.random.n_drawn = _random_offset(splitter, splitter.draw)
    splitter.work_left -= _WORK_PER_FEATURE
    if splitter.columns.is_sparse():
        count, low, high = sparse.find_entries(splitter, feature)
        if low < high and count < splitter.sparse.min_entries:
            return
        can_merge = criterion.uses_left_sums() and terms.n_copies == 1 and high != info.missing_key
        if low < high and can_merge and 2 * (count + terms.n_runs) <= node.size:
            subset = sparse.merge_zeros(splitter, count)
        elif low < high:
            sparse.densify(splitter, count)
    else:
        splitter.work_left -= node.size * (len(terms.table) * terms.n_copies + (terms.n_runs >> 2))
        low, high = splitter.columns.gather(feature, node.samples(), node.size, splitter.keys())
    splitter.monotonic = params.monotonic_cst[feature] if len(params.monotonic_cst) else 0
    may_hide_values = params.random_splits and info.first_value == NOT_STORED and low == high != info.missing_key
    if may_hide_values and split_close_values(splitter, criterion, feature):
        sampler.has_candidate = True
    elif low == high:
        sampler.constant_in[feature] = node.extent()
    elif not info.n_ids:
        split_numerical(splitter, criterion, feature, subset, low, high)
        sampler.has_candidate = True
    elif split_categorical(splitter, criterion, feature, low, high):
        sampler.has_candidate = True
    else:
        sampler.n_counted -= 1  # a feature that looks like noise must not crowd out the useful ones
