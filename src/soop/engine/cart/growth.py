"""The loop that grows trees: take a node from the stack, find its best split, and push its two children.

With `max_leaf_nodes`, growth is best-first: a node that has found its split waits in a heap, and the one with the
greatest decrease in impurity gets its children next. The kernel returns after a bounded amount of work, so that Python
can enlarge arrays and answer Ctrl-C, and the next call goes on where it stopped.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np

from soop.engine.cart.bootstrap import LEFT_KEY, RIGHT_KEY, SHUFFLE_KEY, Bootstrap, Subsamples
from soop.engine.cart.feature_parallel import SharedSearch, continue_shared_search, score_features
from soop.engine.cart.partition import apply_split, place_midpoints, undo_partition
from soop.engine.cart.scratch import low_half
from soop.engine.cart.splitter import begin_search, continue_search
from soop.engine.cart.state import ANY_WEIGHTS, NO_GAIN, UNIT_WEIGHTS, Splitter
from soop.engine.cart.writer import TreeWriter
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Floats, Int32s, Ints
from soop.runtime.heap import MaxHeap
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import MAIN_THREAD, is_for_python
from soop.runtime.random import keyed_below, keyed_bits

FINISHED, PAUSED, OUT_OF_ROOM = range(3)

# A node that is waiting to be split. `n_left`, `monotonic` and `middle_value` describe its split, once it has one.
STACK_RECORD = np.dtype(
    [(name, np.int64) for name in ("index", "start", "size", "depth", "seed", "n_left", "monotonic")]
    + [(name, np.float64) for name in ("lower_bound", "upper_bound", "middle_value")]
)
StackRecords: TypeAlias = Annotated[Array, STACK_RECORD, 1]


class Growth(Struct):
    """The trees to grow, and how far the current one has come."""

    splitter: Splitter
    writer: TreeWriter
    shared: SharedSearch

    seeds: Ints  # (n_trees,)
    features: Int32s  # those that the trees may use
    samples: Ints  # (n_rows,): every row, sorted by class
    bootstrap: Bootstrap
    row_weights: Floats  # (n_rows,): the bootstrap's counts, if there is one
    subsamples: Subsamples  # if it has any rows, they replace `samples` and `row_weights`
    n_drawn: int = 0  # rows of the next tree's bootstrap

    tree_weight: float = 0.0
    n_leaves: int = 0  # 0 between trees
    stack: StackRecords  # the nodes that have not been searched
    n_stacked: int = 0
    is_searching: bool = False  # whether the search of the top node was paused
    frontier: MaxHeap  # for best-first growth: the nodes that have a split but no children yet, by index in the tree
    frontier_records: StackRecords  # by the same index


@jit_entry
def grow(growth: Growth, criterion: Any, thread_id: int, batch: int) -> int:
    """On the main thread, `_grow`. On any other, a `SpinPool`'s worker loop. One entry compiles their search once."""
    if thread_id == MAIN_THREAD:
        return _grow(growth, criterion)
    while True:
        batch = growth.shared.queue.wait_for_batch(batch)
        if is_for_python(batch):
            return batch
        score_features(growth.shared, growth.splitter, criterion, batch, thread_id)


@inline
def _grow(growth: Growth, criterion: Any) -> int:
    splitter, writer = growth.splitter, growth.writer
    while splitter.work_left >= 0:
        if not writer.has_room() or growth.n_stacked + 2 > len(growth.stack):
            return OUT_OF_ROOM
        if growth.n_stacked:
            _split_next_node(growth, criterion)
        elif growth.frontier.size:
            _expand_best_leaf(growth)
        elif growth.n_leaves:
            growth.n_leaves = 0
            if not splitter.params.random_splits:
                place_midpoints(splitter, writer.nodes[writer.starts[writer.n_trees, NODES] : writer.n_nodes])
            writer.end_tree()
        elif writer.n_trees == len(growth.seeds):
            return FINISHED
        elif _draw_bootstrap(growth, growth.seeds[writer.n_trees]):
            _init_root(growth, growth.seeds[writer.n_trees])
    return PAUSED


@helper
def _draw_bootstrap(growth: Growth, seed: int) -> bool:
    """Count the tree's draws of each row, as far as the allowed work goes. Returns True once all are made."""
    bootstrap, weights, first = growth.bootstrap, growth.row_weights, growth.n_drawn
    if bootstrap.n_draws and not first:
        for row in range(len(weights)):
            weights[row] = 0
    growth.n_drawn = min(bootstrap.n_draws, first + growth.splitter.work_left + 1)
    for index in range(first, growth.n_drawn):
        weights[bootstrap.draw(seed, index)] += 1
    growth.splitter.work_left -= growth.n_drawn - first
    if growth.n_drawn < bootstrap.n_draws:
        return False
    for row in range(len(bootstrap.draw_weights)):
        weights[row] *= bootstrap.draw_weights[row]
    return True


@inline
def _collect_samples(growth: Growth) -> int:
    """List the next tree's samples with their weights, and return how many there are."""
    node, size = growth.splitter.node, 0
    if len(growth.subsamples.rows):
        rows = growth.subsamples.rows[growth.writer.n_trees]
        for index in range(len(rows)):
            if index == 0 or rows[index] != rows[index - 1]:
                node.tree_samples[size], node.tree_weights[size], size = rows[index], 0.0, size + 1
            node.tree_weights[size - 1] += 1
        growth.splitter.work_left -= len(rows)
        return size
    for index in range(len(growth.samples)):
        node.tree_samples[size] = sample = growth.samples[index]
        node.tree_weights[size] = weight = (
            1.0 if node.weight_kind == UNIT_WEIGHTS else growth.row_weights[low_half(sample)]
        )
        size += weight > 0
    growth.splitter.work_left -= len(growth.samples)
    return size


@helper
def _init_root(growth: Growth, seed: int) -> None:
    """Collect the samples that have weight, shuffle the features, and push the root."""
    sampler, root, size = growth.splitter.sampler, growth.stack[0], _collect_samples(growth)
    for index in range(len(growth.features)):
        other = keyed_below(keyed_bits(seed, SHUFFLE_KEY), index, index + 1)
        sampler.features[index] = sampler.features[other]
        sampler.features[other] = growth.features[index]
        sampler.constant_in[growth.features[index]] = 0
    growth.splitter.work_left -= len(growth.features)
    root.index, root.start, root.size, root.depth, root.seed = growth.writer.n_nodes, 0, size, 0, seed
    root.lower_bound, root.upper_bound = -math.inf, math.inf
    growth.writer.n_nodes += 1
    growth.n_drawn, growth.n_stacked, growth.n_leaves = 0, 1, 1


@inline
def _split_next_node(growth: Growth, criterion: Any) -> None:
    """Make the node on top of the stack a leaf or a split, unless the allowed work runs out first."""
    splitter, node, record = growth.splitter, growth.splitter.node, growth.stack[growth.n_stacked - 1]
    if not growth.is_searching:
        node.start, node.size = record.start, record.size
        node.lower_bound, node.upper_bound = record.lower_bound, record.upper_bound
        criterion.init_node(splitter)
        splitter.work_left -= 64 + node.size * len(splitter.terms.table) * splitter.terms.n_copies
        growth.writer.write_statistics(record.index, splitter)
        if record.depth == 0:
            growth.tree_weight = node.weight
        if not _may_split(growth, record.depth):
            growth.writer.write_leaf(record.index, splitter)
            growth.n_stacked -= 1
            return
        begin_search(splitter, record.seed)
    if node.size < growth.shared.min_samples:
        growth.is_searching = not continue_search(splitter, criterion)
    else:
        growth.is_searching = not continue_shared_search(growth.shared, splitter, criterion)
    if not growth.is_searching:
        growth.n_stacked -= 1
        _use_best_split(growth, record)


@inline
def _may_split(growth: Growth, depth: int) -> bool:
    """Check the stopping rules that need no search, and set the least weight of a child."""
    splitter, node, params = growth.splitter, growth.splitter.node, growth.splitter.params
    if node.is_pure or depth >= params.max_depth or node.size < params.min_samples_split:
        return False
    min_weight = params.min_weight_fraction_leaf * growth.tree_weight * splitter.totals.weight_scale
    rounding = node.size if node.weight_kind == ANY_WEIGHTS else 0  # what the fixed-point weights may have lost
    splitter.min_weight_leaf = max(1.0, np.ceil(min_weight - rounding))
    return 2 * splitter.min_weight_leaf <= splitter.totals.weight and growth.n_leaves != params.max_leaf_nodes


@helper
def _use_best_split(growth: Growth, record: Any) -> None:
    """Split the node that was just popped, or make it a leaf if its best split is not good enough."""
    splitter, writer, params = growth.splitter, growth.writer, growth.splitter.params
    node, best, cost = splitter.node, splitter.best, splitter.totals.cost
    fraction = (best.gain + splitter.tolerance()) / cost if cost > 0 else 0.0
    impurity_decrease = fraction * node.impurity * (node.weight / growth.tree_weight)
    if best.gain == NO_GAIN or impurity_decrease < params.min_impurity_decrease:
        writer.write_leaf(record.index, splitter)
        return
    record.n_left, threshold, missing_right = apply_split(splitter)
    writer.write_split(record.index, splitter, threshold, missing_right)
    record.monotonic = params.monotonic_cst[best.feature] if len(params.monotonic_cst) else 0
    record.middle_value = min(max(best.middle_value, record.lower_bound), record.upper_bound)
    if params.max_leaf_nodes:
        index = record.index - writer.starts[writer.n_trees, NODES]
        growth.frontier_records[index] = record
        growth.frontier.push(impurity_decrease, index)
    else:
        _push_children(growth)


@helper
def _push_children(growth: Growth) -> None:
    """Replace the record just above the top of the stack by its children, the left one on top."""
    writer, right, left = growth.writer, growth.stack[growth.n_stacked], growth.stack[growth.n_stacked + 1]
    writer.nodes[right.index].jump = writer.n_nodes - right.index
    right.depth += 1
    growth.stack[growth.n_stacked + 1] = right  # both children start as copies of their parent
    left.index, left.size, left.seed = writer.n_nodes, left.n_left, keyed_bits(left.seed, LEFT_KEY)
    right.index, right.seed = writer.n_nodes + 1, keyed_bits(right.seed, RIGHT_KEY)
    right.start, right.size = right.start + left.size, right.size - left.size
    if right.monotonic > 0:
        left.upper_bound = right.lower_bound = right.middle_value
    elif right.monotonic < 0:
        left.lower_bound = right.upper_bound = right.middle_value
    writer.n_nodes += 2
    growth.n_stacked, growth.n_leaves = growth.n_stacked + 2, growth.n_leaves + 1


@helper
def _expand_best_leaf(growth: Growth) -> None:
    """Give the best node of the frontier its children. Once the tree is full, push it again to become a leaf."""
    growth.stack[0] = growth.frontier_records[growth.frontier.pop()]
    if growth.n_leaves < growth.splitter.params.max_leaf_nodes:
        _push_children(growth)
    else:
        undo_partition(growth.splitter, growth.stack[0].start, growth.stack[0].n_left, growth.stack[0].size)
        growth.n_stacked = 1
