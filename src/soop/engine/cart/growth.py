"""The kernel that grows trees, depth-first or best-first. It works for a while, returns, and can go on."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np

from soop.engine.cart.bootstrap import LEFT_KEY, RIGHT_KEY, SHUFFLE_KEY, Bootstrap
from soop.engine.cart.categories import Slots, copy_right_levels
from soop.engine.cart.columns import row_of
from soop.engine.cart.division import divide, reunite
from soop.engine.cart.output import Output
from soop.engine.cart.split import begin_search, continue_search
from soop.engine.cart.state import ANY_WEIGHTS, NO_GAIN, Search
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, set_categories
from soop.model.trees.trees import CATEGORIES
from soop.runtime.arrays import Array, Floats, Int32s, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_below, keyed_bits

FINISHED, PAUSED, OUT_OF_ROOM = range(3)

# A node that waits. `n_left`, `middle` and `decrease` describe its split, once it has one.
BUD = np.dtype(
    [(name, np.int64) for name in ("index", "start", "size", "depth", "seed", "n_left", "direction")]
    + [(name, np.float64) for name in ("floor", "ceiling", "middle", "decrease")]
)
Buds: TypeAlias = Annotated[Array, BUD, 1]


class Growth(Struct):
    search: Search
    slots: Slots
    output: Output
    bootstrap: Bootstrap

    seeds: Ints  # one per tree
    all_features: Int32s
    all_members: Ints  # every row, sorted by class
    row_weights: Floats  # the bootstrap's counts, if there is one
    n_drawn: int = 0
    tree_weight: float = 0.0
    n_leaves: int = 0

    stack: Buds  # nodes not yet searched
    n_stacked: int = 0
    is_searching: bool = False  # the node on top of the stack
    heap: Buds  # for best-first growth: nodes whose split waits for its turn
    n_heaped: int = 0


@jit_entry
def grow(growth: Growth, criterion: Any) -> int:
    search, output = growth.search, growth.output
    while search.work_left >= 0:
        if not output.has_room() or growth.n_stacked + 2 > len(growth.stack):
            return OUT_OF_ROOM
        if growth.n_stacked:
            _develop(growth, criterion)
        elif growth.n_heaped:
            _take_best(growth)
        elif growth.n_leaves:
            growth.n_leaves = 0
            output.end_tree()
        elif output.n_trees == len(growth.seeds):
            return FINISHED
        else:
            _plant(growth)
    return PAUSED


@helper
def _plant(growth: Growth) -> None:
    """Draw the next tree's rows, as far as the allowed work goes, and then make its root."""
    search, node, bootstrap, weights = growth.search, growth.search.node, growth.bootstrap, growth.row_weights
    seed = growth.seeds[growth.output.n_trees]
    for row in range(len(weights) if bootstrap.n_draws and not growth.n_drawn else 0):
        weights[row] = 0
    first, growth.n_drawn = growth.n_drawn, min(bootstrap.n_draws, growth.n_drawn + search.work_left + 1)
    for index in range(first, growth.n_drawn):
        weights[bootstrap.draw(seed, index)] += 1
    search.work_left -= growth.n_drawn - first
    if growth.n_drawn < bootstrap.n_draws:
        return
    for row in range(len(bootstrap.draw_weights)):
        weights[row] *= bootstrap.draw_weights[row]
    size = 0
    for index in range(len(weights)):
        node.members[size] = member = growth.all_members[index]
        node.weights[size] = weight = weights[row_of(member)]
        size += weight > 0
    for index in range(len(search.features)):
        other = keyed_below(keyed_bits(seed, SHUFFLE_KEY), index, index + 1)
        search.features[index] = search.features[other]
        search.features[other] = growth.all_features[index]
        search.constant_in[growth.all_features[index]] = 0
    search.work_left -= len(weights) + len(search.features)
    root = growth.stack[0]
    root.index, root.start, root.size, root.depth, root.seed = growth.output.n_nodes, 0, size, 0, seed
    root.floor, root.ceiling = -math.inf, math.inf
    growth.output.n_nodes += 1
    growth.n_drawn, growth.n_stacked, growth.n_leaves = 0, 1, 1


@inline
def _develop(growth: Growth, criterion: Any) -> None:
    """Make the top of the stack a leaf or a split, unless the allowed work runs out first."""
    search, node, bud = growth.search, growth.search.node, growth.stack[growth.n_stacked - 1]
    if not growth.is_searching:
        node.start, node.size, node.floor, node.ceiling = bud.start, bud.size, bud.floor, bud.ceiling
        criterion.summarise(search)
        search.work_left -= 64 + node.size * node.n_lines * node.n_copies
        growth.output.write_statistics(bud.index, node)
        if not _may_split(growth, bud):
            growth.output.write_leaf(bud.index, node)
            growth.n_stacked -= 1
            return
        begin_search(search, bud.seed)
    growth.is_searching = not continue_search(search, criterion, growth.slots)
    if not growth.is_searching:
        _conclude(growth, bud)


@inline
def _may_split(growth: Growth, bud: Any) -> bool:
    node, rules = growth.search.node, growth.search.rules
    if bud.depth == 0:
        growth.tree_weight = node.weight
    if node.is_pure or bud.depth >= rules.max_depth or node.size < rules.min_samples_split:
        return False
    rounding = node.size if node.weighting == ANY_WEIGHTS else 0  # what turning the weights into amounts may have cost
    node.least_weight = max(
        1.0, np.ceil(rules.min_weight_fraction_leaf * growth.tree_weight * node.weight_scale - rounding)
    )
    return 2 * node.least_weight <= node.total and growth.n_leaves != rules.max_leaf_nodes


@helper
def _conclude(growth: Growth, bud: Any) -> None:
    search, output = growth.search, growth.output
    node, best, rules, split = search.node, search.best, search.rules, output.nodes[bud.index]
    growth.n_stacked -= 1
    share = (best.gain + search.tolerance()) / node.cost if node.cost > 0 else 0.0
    bud.decrease = share * node.impurity * (node.weight / growth.tree_weight)
    if best.gain == NO_GAIN or bud.decrease < rules.min_impurity_decrease:
        output.write_leaf(bud.index, node)
        return
    bud.n_left, split.value, missing_right = divide(search, growth.slots)
    split.test = best.feature << FEATURE_SHIFT | THRESHOLD | MISSING_RIGHT * missing_right
    if search.columns.facts[best.feature].n_levels:
        first = output.starts[output.n_trees, CATEGORIES]
        copy_right_levels(search, output.levels[output.n_levels :])
        output.n_levels += set_categories(
            split, best.feature, output.levels[first:], output.n_levels - first, best.n_right_levels
        )
    bud.direction = rules.monotonic_cst[best.feature] if len(rules.monotonic_cst) else 0
    bud.middle = min(max(best.middle, bud.floor), bud.ceiling)
    if rules.max_leaf_nodes:
        _push(growth, bud)
    else:
        _branch(growth)


@helper
def _branch(growth: Growth) -> None:
    """Replace the bud just above the stack by its children, the left one on top."""
    output, right, left = growth.output, growth.stack[growth.n_stacked], growth.stack[growth.n_stacked + 1]
    output.nodes[right.index].jump = output.n_nodes - right.index
    right.depth += 1
    growth.stack[growth.n_stacked + 1] = right
    left.index, left.size, left.seed = output.n_nodes, left.n_left, keyed_bits(left.seed, LEFT_KEY)
    right.index, right.seed = output.n_nodes + 1, keyed_bits(right.seed, RIGHT_KEY)
    right.start, right.size = right.start + left.size, right.size - left.size
    if right.direction > 0:
        left.ceiling = right.floor = right.middle
    elif right.direction < 0:
        left.floor = right.ceiling = right.middle
    output.n_nodes += 2
    growth.n_stacked, growth.n_leaves = growth.n_stacked + 2, growth.n_leaves + 1


@helper
def _push(growth: Growth, bud: Any) -> None:
    heap, hole = growth.heap, growth.n_heaped
    while hole and heap[(hole - 1) >> 1].decrease < bud.decrease:
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = bud
    growth.n_heaped += 1


@helper
def _take_best(growth: Growth) -> None:
    """Carry out the best waiting split or, once the tree has all its leaves, send its node back to be a leaf."""
    heap, hole, last = growth.heap, 0, growth.n_heaped - 1
    growth.stack[0], growth.n_heaped = heap[0], last
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        child += child + 1 < last and heap[child + 1].decrease > heap[child].decrease
        if heap[child].decrease <= heap[last].decrease:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = heap[last]
    if growth.n_leaves < growth.search.rules.max_leaf_nodes:
        _branch(growth)
    else:
        reunite(growth.search, growth.stack[0].start, growth.stack[0].n_left, growth.stack[0].size)
        growth.n_stacked = 1
