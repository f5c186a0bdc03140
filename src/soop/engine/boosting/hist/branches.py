"""The leader's decisions between batches: which leaf to split, and what its children may do."""

import math
from typing import Any

import numpy as np

from soop.engine.boosting.hist.layout import LANES
from soop.engine.boosting.hist.splits import rows_in
from soop.engine.boosting.hist.state import NONE, Growth
from soop.engine.boosting.leaves import shrunk
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, set_categories
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.random import keyed_bits, keyed_uniform

_RIVALS = 32


@helper
def add_node(growth: Growth, parent: int, gradient: int, mass: int) -> None:
    branch = growth.branches[growth.n_nodes]
    branch.gradient, branch.mass, branch.parent, branch.left, branch.histogram = gradient, mass, parent, NONE, NONE
    branch.depth, branch.lower, branch.upper = 0, -np.inf, np.inf
    if parent != NONE:
        above = growth.branches[parent]
        branch.depth, branch.lower, branch.upper = above.depth + 1, above.lower, above.upper
    growth.splits[growth.n_nodes].gain = 0
    growth.n_nodes += 1


@helper
def _newton_step(growth: Growth, branch: Any) -> float:
    """In units."""
    curvature = (branch.mass >> growth.count_bits) + growth.rules.l2 * growth.curvature_scale
    return min(max(-branch.gradient / max(curvature, 1.0), branch.lower), branch.upper)


@helper
def can_split(growth: Growth, node: int) -> bool:
    branch, rules = growth.branches[node], growth.rules
    has_rows = node == 0 or rows_in(growth, branch.mass) >= 2 * rules.min_rows
    return has_rows and branch.depth < rules.max_depth and growth.n_nodes < rules.most_nodes


@inline
def _is_before(growth: Growth, node: int, other: int) -> bool:
    gain, rival = growth.splits[node].gain, growth.splits[other].gain
    return gain > rival or (gain == rival and node < other)


@inline
def _queue_leaf(growth: Growth, node: int) -> None:
    heap, hole = growth.heap, growth.n_heaped
    while hole and _is_before(growth, node, heap[(hole - 1) >> 1]):
        heap[hole], hole = heap[(hole - 1) >> 1], (hole - 1) >> 1
    heap[hole] = node
    growth.n_heaped += 1


@helper
def take_best_leaf(growth: Growth) -> int:
    if growth.n_heaped == 0 or growth.n_nodes >= growth.rules.most_nodes:
        return NONE
    growth.n_heaped -= 1
    heap, last = growth.heap, growth.n_heaped
    best, hole, child = heap[0], 0, 1
    while child < last:
        child += child + 1 < last and _is_before(growth, heap[child + 1], heap[child])
        if _is_before(growth, heap[last], heap[child]):
            break
        heap[hole], hole, child = heap[child], child, 2 * child + 1
    heap[hole] = heap[last]
    return best


@helper
def split_leaf(growth: Growth, node: int) -> None:
    branch, split, left = growth.branches[node], growth.splits[node], growth.n_nodes
    branch.left, split.gain = left, 0
    add_node(growth, node, split.gradient, split.mass)
    add_node(growth, node, branch.gradient - split.gradient, branch.mass - split.mass)
    direction = growth.rules.directions[split.column]
    if direction:
        middle = (_newton_step(growth, growth.branches[left]) + _newton_step(growth, growth.branches[left + 1])) / 2
        growth.branches[left + (direction < 0)].upper = growth.branches[left + (direction > 0)].lower = middle
    if not (growth.layout.is_categorical[split.column] or len(growth.labels)):
        sides, cut = growth.sides[node], split.cut
        for code in range(len(sides)):
            sides[code] = code > cut
        sides[0] = split.missing_right


@helper
def release_histogram(growth: Growth, node: int) -> None:
    branch = growth.branches[node]
    if branch.histogram != NONE:
        growth.free_histograms[growth.n_free], branch.histogram = branch.histogram, NONE
        growth.n_free += 1


@helper
def claim_histogram(growth: Growth, node: int) -> None:
    """If none is free, the leaf least likely to be split, of a few, gives up its own."""
    if growth.n_free == 0:
        weakest, least = NONE, np.inf
        for turn in range(_RIVALS * node, _RIVALS * (node + 1)):
            other = growth.owners[turn % len(growth.owners)]
            if 0 < growth.splits[other].gain < least:
                weakest, least = other, growth.splits[other].gain
        release_histogram(growth, weakest)
    growth.n_free -= 1
    give_histogram(growth, node, growth.free_histograms[growth.n_free])


@inline
def give_histogram(growth: Growth, node: int, histogram: int) -> None:
    growth.branches[node].histogram, growth.owners[histogram] = histogram, node


@helper
def allow_columns(growth: Growth, node: int, is_allowed: Any) -> None:
    rules, is_open = growth.rules, node != NONE and can_split(growth, node)
    for column in range(len(is_allowed)):
        is_allowed[column] = is_open
    if is_open and (len(rules.groups) or rules.most_sources):
        _restrict_interactions(growth, node, is_allowed)
    if is_open and rules.max_features < 1:
        n_left = 0
        for column in range(len(is_allowed)):
            n_left += is_allowed[column]
        n_wanted = math.ceil(rules.max_features * n_left)
        seed = keyed_bits(keyed_bits(keyed_bits(rules.column_seed, growth.round), growth.output), node)
        for column in range(len(is_allowed)):
            if is_allowed[column]:
                is_allowed[column] = keyed_uniform(seed, column) * n_left < n_wanted
                n_left, n_wanted = n_left - 1, n_wanted - is_allowed[column]


@inline
def _restrict_interactions(growth: Growth, node: int, is_allowed: Any) -> None:
    rules, path, n_used = growth.rules, growth.on_path, 0
    above = node
    for _ in range(growth.branches[node].depth):
        above = growth.branches[above].parent
        path[n_used], place = rules.sources[growth.splits[above].column], 0
        while path[place] != path[n_used]:
            place += 1
        n_used += place == n_used
    if n_used < rules.most_sources:
        return
    for column in range(len(is_allowed)):
        is_allowed[column] = False
        for place in range(n_used):
            is_allowed[column] |= rules.sources[column] == path[place]
    for index in range(len(rules.groups)):
        group, place = rules.groups[index], 0
        while place < n_used and group[path[place]]:
            place += 1
        for column in range(len(is_allowed) if place == n_used else 0):
            is_allowed[column] |= group[rules.sources[column]]


@helper
def adopt_best_split(growth: Growth, node: int, first_candidate: int) -> None:
    """Choose among the parts' candidates. Ties go to the first column, however the columns were shared out."""
    winner, candidates = first_candidate, growth.candidates
    for index in range(first_candidate + 1, first_candidate + len(growth.parts) - 1):
        rival, best = candidates[index], candidates[winner]
        if rival.gain > best.gain or (rival.gain == best.gain and rival.column < best.column):
            winner = index
    if node == 0:
        root, end = growth.branches[0], growth.layout.starts[1] - 1
        root.gradient, root.mass = (
            growth.histograms[root.histogram, end - LANES],
            growth.histograms[root.histogram, end],
        )
    best = growth.splits[node] = candidates[winner]
    if best.gain == 0:
        release_histogram(growth, node)
        return
    _queue_leaf(growth, node)
    if growth.layout.is_categorical[best.column]:
        for code in range(growth.layout.n_codes[best.column]):
            growth.sides[node, code] = growth.candidate_sides[winner, code]


@helper
def write_tree(growth: Growth) -> None:
    rules, layout, n_levels = growth.rules, growth.layout, 0
    for index in range(growth.n_nodes):
        node, branch, split = growth.nodes[index], growth.branches[index], growth.splits[index]
        growth.totals[index, 0] = rows_in(growth, branch.mass)
        growth.totals[index, 1] = (branch.mass >> growth.count_bits) / growth.curvature_scale
        if branch.left == NONE:
            newton = _newton_step(growth, branch) * growth.step_scale
            node.value, node.jump, node.test = shrunk(newton, rules.learning_rate, rules.has_exponential_tails), 0, 0
            continue
        node.jump = branch.left - index
        if layout.is_categorical[split.column]:
            n_right = 0
            for code in range(layout.n_codes[split.column]):
                growth.levels[n_levels + n_right] = code
                n_right += growth.sides[index, code]
            n_levels += set_categories(node, split.column, growth.levels, n_levels, n_right)
        else:
            node.value = layout.cuts[split.column, split.cut - 1]
            node.test = split.column << FEATURE_SHIFT | THRESHOLD | MISSING_RIGHT * split.missing_right
    growth.n_levels = n_levels
