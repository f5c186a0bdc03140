"""Leaf-wise (best-first) tree growth, as in LightGBM. `_grow` is the loop.

The main thread takes every decision. It runs the heavy steps as batches of tasks on the `SpinPool`, with one task for
each tile of rows or each group of features.
"""

from soop.engine.boosting.gradients import GradientState
from soop.engine.boosting.hist.bundling import BinnedData
from soop.engine.boosting.hist.feature_filter import FeatureFilter
from soop.engine.boosting.hist.histogram import (
    BUNDLE_WORDS,
    HistogramBuilder,
    HistogramPool,
    feature_histogram,
    subtract,
    total_sums,
)
from soop.engine.boosting.hist.params import NONE
from soop.engine.boosting.hist.partition import HELD_OUT, IN_BAG, DataPartition
from soop.engine.boosting.hist.splitting import HistSplitter, is_better
from soop.engine.boosting.hist.tree import GrowingTree
from soop.runtime.arrays import Bytes, ByteTable, Int32s, Ints
from soop.runtime.heap import MaxHeap
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import MAIN_THREAD, TaskQueue, is_for_python

# The steps that a task can take. One batch may combine several, while their data is in the cache.
_PARTITION, _BUILD_HISTOGRAMS, _FIND_SPLITS, _UPDATE_SCORES = 1, 2, 4, 8
_WORK_PER_CALL = 300_000_000  # Updating this many cells takes about a tenth of a second.


class LeafSplits(Struct):
    """The two newest leaves, whose best splits are sought. The root is a `smaller` leaf without a `larger` one."""

    is_allowed: ByteTable  # [0 for the smaller leaf or 1 for the larger, feature]
    parent: int = NONE
    smaller: int = NONE  # NONE if neither leaf can be split
    larger: int = NONE
    subtracts: bool = False  # Whether the larger leaf has inherited the parent's histogram.
    are_partial: bool = False  # Whether their histograms have only the allowed features.
    is_row_wise: bool = False  # Whether the tasks that partition also accumulate the smaller leaf's histogram.
    steps: int = 0  # of the current batch


class TreeGrower(Struct):
    data: BinnedData
    gradients: GradientState
    tree: GrowingTree
    partition: DataPartition
    builder: HistogramBuilder
    histograms: HistogramPool
    splitter: HistSplitter
    features: FeatureFilter
    leaves: LeafSplits
    splittable: MaxHeap  # leaves by the gain of their best split
    queue: TaskQueue
    group_starts: Ints  # The first bundle of each group of features, followed by the end of the last.
    max_column_wise_rows: int  # A larger leaf's histogram is shared among threads by rows instead of by features.
    max_partial_rows: int  # The children of a smaller leaf get partial histograms.
    is_local: bool
    leaf_of_row: Int32s  # If it is not empty, it receives each row's leaf and the scores are left alone.
    updates_gradients: bool  # Whether the next round's gradients are computed along with the scores.
    round_number: int = 0
    output: int = 0
    work: int = 0
    must_pause: bool = False


@jit_entry
def begin_tree(grower: TreeGrower, round_number: int, output: int) -> None:
    grower.round_number, grower.output, grower.tree.n_nodes = round_number, output, 0
    grower.tree.quantizer.rescale(grower.gradients, output)


@jit_entry
def grow(grower: TreeGrower, thread_id: int, batch: int) -> int:
    """On the main thread, `_grow`. On any other, the `SpinPool`'s worker loop. One entry compiles their tasks once."""
    if thread_id == MAIN_THREAD:
        return _grow(grower)
    while True:
        batch = grower.queue.wait_for_batch(batch)
        if is_for_python(batch):
            return batch
        _run_tasks(grower, batch, thread_id)


@inline
def _grow(grower: TreeGrower) -> int:
    """Grow the tree, and return its number of nodes once it is complete, or else 0.

    It pauses after building histograms if Python must sum them over a cluster, or is due to look for Ctrl-C.
    """
    tree, splittable = grower.tree, grower.splittable
    if tree.n_nodes == 0:
        _init_root(grower)
        _build_histograms(grower)
    while not grower.must_pause:
        _find_best_splits(grower)
        if splittable.size == 0 or tree.n_nodes >= tree.params.max_nodes:
            tree.write(grower.data)
            _run(grower, _UPDATE_SCORES, len(grower.partition.indices))
            return tree.n_nodes
        _split_leaf(grower, splittable.pop())
        _build_histograms(grower)
    return 0


@inline
def _init_root(grower: TreeGrower) -> None:
    leaves, grower.splittable.size = grower.leaves, 0
    leaves.parent, leaves.smaller, leaves.larger, leaves.subtracts = NONE, 0, NONE, False
    leaves.are_partial = len(grower.partition.roles) < grower.max_partial_rows
    grower.tree.add_node(NONE, 0, len(grower.partition.roles))  # Its true sums will come from its histogram.
    grower.histograms.reset()
    grower.histograms.acquire(0, grower.tree.splits)


@inline
def _split_leaf(grower: TreeGrower, parent: int) -> None:
    """Add the leaf's children to the tree, and find room for their histograms."""
    tree, leaves, histograms = grower.tree, grower.leaves, grower.histograms
    left = tree.split(parent, grower.data)
    smaller, larger = (left, left + 1) if tree.n_rows(left) <= tree.n_rows(left + 1) else (left + 1, left)
    leaves.parent, leaves.smaller, leaves.larger = parent, NONE, NONE
    grower.work += 4 * tree.n_rows(parent) + 64 * len(grower.partition.indices)
    leaves.are_partial = tree.n_rows(parent) < grower.max_partial_rows
    if leaves.are_partial or not tree.can_split(larger):
        histograms.release(parent)
    if not tree.can_split(larger):
        return
    leaves.smaller, leaves.larger, leaves.subtracts = smaller, larger, histograms.slots[parent] != NONE
    if leaves.subtracts:
        histograms.assign(histograms.slots[parent], larger)
    else:
        histograms.acquire(larger, tree.splits)
        grower.work += tree.n_rows(larger) * len(grower.data.n_bundle_bins)
    histograms.acquire(smaller, tree.splits)


@helper
def _build_histograms(grower: TreeGrower) -> None:
    """Partition the parent's rows and build the new leaves' histograms. On one machine, also scan them at once."""
    tree, leaves, n_tiles = grower.tree, grower.leaves, len(grower.partition.indices)
    if leaves.smaller == NONE:
        leaves.is_row_wise = False
        _run(grower, _PARTITION, n_tiles)
        return
    n_rows = tree.n_rows(leaves.smaller)
    leaves.is_row_wise = n_rows > grower.max_column_wise_rows and not (leaves.are_partial or _builds_larger(leaves))
    grower.features.allow(tree, leaves.smaller, grower.round_number, grower.output, leaves.is_allowed[0])
    if leaves.larger != NONE:
        grower.features.allow(tree, leaves.larger, grower.round_number, grower.output, leaves.is_allowed[1])
    steps = _BUILD_HISTOGRAMS | _FIND_SPLITS if grower.is_local else _BUILD_HISTOGRAMS
    if grower.partition.is_replicated:
        _run(grower, _PARTITION | steps, n_tiles)
    elif _run(grower, _PARTITION, n_tiles):
        _run(grower, steps, len(grower.group_starts) - 1)
    grower.work += n_rows * len(grower.data.n_bundle_bins) + 2 * len(grower.histograms.of(leaves.smaller))
    grower.must_pause |= grower.work > _WORK_PER_CALL or not grower.is_local


@inline
def _builds_larger(leaves: LeafSplits) -> bool:
    return leaves.larger != NONE and not leaves.subtracts


@inline
def _find_best_splits(grower: TreeGrower) -> None:
    leaves, n_groups = grower.leaves, len(grower.group_starts) - 1
    if leaves.smaller == NONE or not (grower.is_local or _run(grower, _FIND_SPLITS, n_groups)):
        return
    _keep_best_candidate(grower, leaves.smaller, 0)
    if leaves.larger != NONE:
        _keep_best_candidate(grower, leaves.larger, n_groups)
    else:
        root = grower.tree.stats[0]
        root.gradient, root.packed = total_sums(feature_histogram(grower.data, grower.histograms.histograms[0], 0))


@helper
def _keep_best_candidate(grower: TreeGrower, leaf: int, first: int) -> None:
    """Choose among the feature groups' splits, and queue the leaf if it has one."""
    tree, candidates, winner = grower.tree, grower.splitter.candidates, first
    for index in range(first + 1, first + len(grower.group_starts) - 1):
        if is_better(candidates[index].gain, candidates[index].feature, candidates[winner]):
            winner = index
    best = tree.splits[leaf] = candidates[winner]
    if best.gain == 0 or grower.leaves.are_partial:
        grower.histograms.release(leaf)
    if best.gain == 0:
        return
    grower.splittable.push(best.gain, leaf)
    if grower.data.is_categorical[best.feature]:
        for category in range(grower.data.n_bins[best.feature]):
            tree.goes_right[leaf, category] = grower.splitter.goes_right[winner, category]


@helper
def _run(grower: TreeGrower, steps: int, n_tasks: int) -> bool:
    """Run one batch on all threads. If a worker has failed, return False and pause, so that Python raises its error."""
    grower.leaves.steps = steps
    _run_tasks(grower, grower.queue.post(n_tasks, False), MAIN_THREAD)
    if not grower.queue.wait_until_finished():
        grower.must_pause = True
    return not grower.must_pause


@helper
def _run_tasks(grower: TreeGrower, batch: int, thread_id: int) -> None:
    task = grower.queue.claim(batch, thread_id, -1)
    while task >= 0:
        steps = grower.leaves.steps
        if steps & _PARTITION:
            _partition_tile(grower, task, thread_id)
        if steps & (_BUILD_HISTOGRAMS | _FIND_SPLITS):
            _process_group(grower, task, steps, thread_id)
        if steps & _UPDATE_SCORES:
            _update_scores(grower, task, thread_id)
        task = grower.queue.claim(batch, thread_id, task)


@inline
def _split_rows(grower: TreeGrower, node: int, tile: int, kind: int, thread_id: int) -> None:
    tree = grower.tree
    bins = grower.data.bins[tree.splits[node].feature]
    grower.partition.split(node, tree.stats[node].left, tile, kind, bins, tree.goes_right[node], thread_id)


@inline
def _partition_tile(grower: TreeGrower, tile: int, thread_id: int) -> None:
    leaves, builder, n_bundles = grower.leaves, grower.builder, len(grower.data.n_bundle_bins)
    if leaves.parent == NONE:
        grower.partition.init_root(tile, grower.round_number, thread_id)
    else:
        _split_rows(grower, leaves.parent, tile, IN_BAG, thread_id)
    if leaves.is_row_wise:
        pairs, width = grower.gradients.pairs[grower.output], grower.data.band_width
        for first in range(0, n_bundles, width):
            cells = builder.cells[thread_id][first * BUNDLE_WORDS :]
            builder.accumulate(pairs, leaves.smaller, tile, builder.bundles[first : first + width], cells)


@helper
def _accumulate_group(grower: TreeGrower, leaf: int, group: int, bundles: Ints, thread_id: int) -> None:
    builder, pairs = grower.builder, grower.gradients.pairs[grower.output]
    for tile in range(len(grower.partition.indices)):
        if tile == group or not grower.partition.is_replicated:
            builder.accumulate(pairs, leaf, tile, bundles, builder.cells[thread_id])


@helper
def _build_group(grower: TreeGrower, leaf: int, group: int, is_allowed: Bytes, thread_id: int) -> None:
    """Build a group's part of a leaf's histogram from the leaf's own rows."""
    builder = grower.builder
    bundles = builder.bundles[grower.group_starts[group] : grower.group_starts[group + 1]]
    if grower.leaves.are_partial:
        bundles = builder.pick_bundles(bundles, is_allowed, leaf == 0, thread_id)
    _accumulate_group(grower, leaf, group, bundles, thread_id)
    for index in range(len(bundles)):
        cells = builder.cells[thread_id][index * BUNDLE_WORDS :]
        builder.finish_bundle(bundles[index], cells, grower.histograms.of(leaf), thread_id)


@inline
def _process_group(grower: TreeGrower, group: int, steps: int, thread_id: int) -> None:
    """Build or scan the new leaves' histograms of one group of features, or do both bundle by bundle."""
    leaves, builder, histograms = grower.leaves, grower.builder, grower.histograms
    first, stop, n_groups = grower.group_starts[group], grower.group_starts[group + 1], len(grower.group_starts) - 1
    if steps & _BUILD_HISTOGRAMS and _builds_larger(leaves):
        _build_group(grower, leaves.larger, group, leaves.is_allowed[1], thread_id)
    if steps & _BUILD_HISTOGRAMS and leaves.are_partial:
        _build_group(grower, leaves.smaller, group, leaves.is_allowed[0], thread_id)
    elif steps & _BUILD_HISTOGRAMS and not leaves.is_row_wise:
        _accumulate_group(grower, leaves.smaller, group, builder.bundles[first:stop], thread_id)
    for candidate in (group, n_groups + group):
        grower.splitter.candidates[candidate].gain, grower.splitter.candidates[candidate].feature = 0, NONE
    for bundle in range(first, stop):
        if steps & _BUILD_HISTOGRAMS and not leaves.are_partial:
            if leaves.is_row_wise:
                cells = builder.gather_threads(bundle, thread_id)
            else:
                cells = builder.cells[thread_id][(bundle - first) * BUNDLE_WORDS :]
            builder.finish_bundle(bundle, cells, histograms.of(leaves.smaller), thread_id)
        if steps & _FIND_SPLITS:
            for index in range(grower.data.bundle_starts[bundle], grower.data.bundle_starts[bundle + 1]):
                _scan_feature(grower, grower.data.bundled_features[index], group, n_groups + group, thread_id)


@inline
def _scan_feature(grower: TreeGrower, feature: int, for_smaller: int, for_larger: int, thread_id: int) -> None:
    """Improve the two leaves' candidate splits."""
    leaves, splitter, stats = grower.leaves, grower.splitter, grower.tree.stats
    smaller = feature_histogram(grower.data, grower.histograms.of(leaves.smaller), feature)
    if leaves.is_allowed[0, feature]:
        splitter.find_best_split(stats[leaves.smaller], feature, smaller, for_smaller, thread_id)
    if leaves.larger != NONE:
        larger = feature_histogram(grower.data, grower.histograms.of(leaves.larger), feature)
        if leaves.subtracts:
            subtract(larger, smaller)
        if leaves.is_allowed[1, feature]:
            splitter.find_best_split(stats[leaves.larger], feature, larger, for_larger, thread_id)


@inline
def _update_scores(grower: TreeGrower, tile: int, thread_id: int) -> None:
    """Send the held-out rows down the finished tree, and add each row's leaf to its score."""
    partition, nodes = grower.partition, grower.tree.nodes
    first, start, stop = partition.first_row(tile), 0, partition.n_rows(tile)
    if partition.is_replicated:
        start, stop = tile * stop // len(partition.indices), (tile + 1) * stop // len(partition.indices)
    if start == stop:
        return
    for node in range(grower.tree.n_nodes):
        if nodes[node].jump:
            _split_rows(grower, node, tile, HELD_OUT, thread_id)
    leaves = partition.scratch[thread_id]
    for node in range(grower.tree.n_nodes):
        if not nodes[node].jump:
            partition.label_rows(node, tile, leaves)
    if len(grower.leaf_of_row):
        for row in range(start, stop):
            grower.leaf_of_row[first + row] = leaves[row]
        return
    scores = grower.gradients.scores[grower.output][first:]
    for row in range(start, stop):
        scores[row] += nodes[leaves[row]].value
    if grower.updates_gradients:
        grower.gradients.compute(thread_id, first + start, first + stop)
