"""`CartBuilder`, the engine's entry point: it sets up the growth kernel and calls it until the trees are done."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from soop.engine.cart.bootstrap import Bootstrap, Subsamples, new_bootstrap
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.criteria import CRITERIA
from soop.engine.cart.feature_parallel import NOT_SHARED
from soop.engine.cart.growth import FINISHED, STACK_RECORD, Growth, StackRecords, grow
from soop.engine.cart.params import TreeParams
from soop.engine.cart.state import ANY_WEIGHTS, UNIT_WEIGHTS, WHOLE_WEIGHTS
from soop.engine.cart.targets import TreeTargets
from soop.engine.cart.workspace import new_splitter
from soop.engine.cart.writer import doubled, new_writer
from soop.model.trees.statistics import STORED, FittedTrees, NodeTable, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Floats, Int32s, Ints
from soop.runtime.heap import new_heap
from soop.runtime.parallel.spin_pool import MAIN_THREAD
from soop.runtime.parallel.threads import checkpoint, run_interruptibly

Seeds: TypeAlias = Sequence[int] | Array
# How a tree weights the rows: by a bootstrap, by listed draws, by a weight for each (not all zero), or all alike.
RowWeights: TypeAlias = Bootstrap | Subsamples | Floats | None

_WORK_PER_CALL = 10_000_000  # visits of a sample, at about a nanosecond each
_LONG_STEP = 100_000_000
_NO_BOOTSTRAP = new_bootstrap(0, 0)
_NO_SUBSAMPLES = Subsamples(rows=np.empty((0, 0), np.int64))


class Subtree(NamedTuple):
    """A node that was taken from one builder's stack, with all that another needs to grow it."""

    record: StackRecords  # (1,)
    samples: Ints
    weights: Floats
    features: Int32s
    tree_weight: float
    weight_kind: int


class CartBuilder:
    """Grows any number of trees, one call after another. It serves one thread, while the columns can serve many."""

    def __init__(self, columns: RankedColumns, targets: TreeTargets, params: TreeParams) -> None:
        if params.random_splits and not columns.for_random_splits:
            raise ValueError("Random splits need columns that were ranked for them.")
        # Monotonic constraints clip values, so a parent's no longer follows from its children's.
        self.impurity = targets.impurity._replace(merging=STORED) if len(params.monotonic_cst) else targets.impurity
        self._criterion = CRITERIA[targets.criterion].create(targets.values, self.impurity.scale)
        self._has_long_steps = columns.n_rows * targets.n_outputs * self._criterion.work_per_sample > _LONG_STEP
        self._all_features = np.arange(len(columns.info), dtype=np.int32)
        splitter, max_leaves = new_splitter(columns, targets, params), min(params.max_leaf_nodes, columns.n_rows)
        self._counts = splitter.scratch.spare[: columns.n_rows].view(np.float64)  # read only as a tree starts
        n_classes, n_slots = 0 if len(targets.labels) else targets.n_classes, len(splitter.categories.ids)
        self._growth = Growth(
            splitter=splitter,
            writer=new_writer(columns.n_rows, targets.width, n_classes, n_slots, self.impurity.merging == STORED),
            shared=NOT_SHARED,
            seeds=np.empty(0, np.int64),
            features=self._all_features,
            samples=targets.samples,
            bootstrap=_NO_BOOTSTRAP,
            row_weights=self._counts,
            subsamples=_NO_SUBSAMPLES,
            stack=np.empty(64, STACK_RECORD),
            frontier=new_heap(max_leaves),
            frontier_records=np.empty(2 * max_leaves, STACK_RECORD),
        )

    def grow(self, seeds: Seeds, rows: RowWeights = None, features: Array | None = None) -> FittedTrees:
        """Grow a tree for each seed. `features` lists those that the trees may use, which by default are all."""
        trees, table = self._grow_all(seeds, rows, features)
        return with_statistics(trees, self.impurity, table)

    def grow_one(self, seed: int, rows: RowWeights = None, features: Array | None = None) -> tuple[Trees, NodeTable]:
        """Grow one tree, and return it with the statistics of all its nodes. Those are valid until the next call."""
        return self._grow_all([seed], rows, features)

    def _grow_all(self, seeds: Seeds, rows: RowWeights, features: Array | None) -> tuple[Trees, NodeTable]:
        self.begin(seeds, rows, features)
        while not self.advance(_WORK_PER_CALL):
            pass
        return self.to_trees()

    def begin(self, seeds: Seeds, rows: RowWeights, features: Array | None) -> None:
        """Set up the trees that `advance` will grow."""
        growth, node = self._growth, self._growth.splitter.node
        growth.bootstrap, growth.subsamples, growth.row_weights = _NO_BOOTSTRAP, _NO_SUBSAMPLES, self._counts
        if isinstance(rows, Bootstrap):
            growth.bootstrap, node.weight_kind = rows, ANY_WEIGHTS if len(rows.draw_weights) else WHOLE_WEIGHTS
        elif isinstance(rows, Subsamples):
            growth.subsamples, node.weight_kind = rows, WHOLE_WEIGHTS
        elif rows is None:
            node.weight_kind = UNIT_WEIGHTS
        elif rows.shape == self._counts.shape and 0 < rows.sum() < np.inf:
            # Only min_weight_fraction_leaf needs to know that weights are whole, so the test is skipped without it.
            is_whole = growth.splitter.params.min_weight_fraction_leaf > 0 and not (rows % 1).any()
            growth.row_weights, node.weight_kind = rows, WHOLE_WEIGHTS if is_whole else ANY_WEIGHTS
        else:
            raise ValueError("Row weights must have a positive, finite sum.")
        growth.features = self._all_features if features is None else self._all_features[np.unique(features)]
        growth.splitter.sampler.features = np.empty_like(growth.features)
        growth.seeds = np.array(seeds, np.int64)
        growth.writer.reset(len(seeds))

    def advance(self, work: int) -> bool:
        """Grow for about `work` visits of a sample. Returns True once the trees are finished."""
        growth = self._growth
        growth.splitter.work_left = work
        if (self._grow_in_background() if self._has_long_steps else self._call_kernel()) == FINISHED:
            return True
        checkpoint()
        growth.writer.make_room()
        if growth.n_stacked + 2 > len(growth.stack):
            growth.stack = doubled(growth.stack)
        return False

    def _call_kernel(self) -> int:
        return grow(self._growth, self._criterion, MAIN_THREAD, 0)

    def _grow_in_background(self) -> int:
        """The kernel cannot pause within one feature of one node. On a huge table that would delay Ctrl-C."""
        try:
            return run_interruptibly(self._call_kernel)
        except BaseException:
            self.cancel()
            raise

    def cancel(self) -> None:
        """Have a kernel that is still running on another thread give up. The builder is then of no further use."""
        self._growth.splitter.is_cancelled = True

    def to_trees(self) -> tuple[Trees, NodeTable]:
        return self._growth.writer.to_trees()

    def partitioned_samples(self) -> Ints:
        """Starts with the last tree's samples, leaf after leaf from left to right."""
        return self._growth.splitter.node.tree_samples

    def oldest_node(self) -> tuple[int, int]:
        """The size and the depth of the node that `steal_subtree` would take. The size is 0 if there is none."""
        stack = self._growth.stack
        return (stack["size"].item(0), stack["depth"].item(0)) if self._growth.n_stacked > 1 else (0, 0)

    def steal_subtree(self) -> Subtree:
        """Remove the node at the bottom of the stack, and leave a blank in its place in the tree."""
        growth, node, sampler = self._growth, self._growth.splitter.node, self._growth.splitter.sampler
        record, growth.n_stacked = growth.stack[:1].copy(), growth.n_stacked - 1
        growth.stack[: growth.n_stacked] = growth.stack[1 : growth.n_stacked + 1]
        growth.writer.nodes[record["index"]] = 0
        features, swaps = sampler.features.copy(), sampler.swaps
        if growth.is_searching and growth.splitter.params.max_features < len(features):
            for position in reversed(range(sampler.n_drawn)):  # undo the shuffle of the paused search
                features[[position, swaps[position]]] = features[[swaps[position], position]]
        extent = slice(record["start"][0], record["start"][0] + record["size"][0])
        samples, weights = node.tree_samples[extent].copy(), node.tree_weights[extent].copy()
        return Subtree(record, samples, weights, features, growth.tree_weight, node.weight_kind)

    def begin_subtree(self, subtree: Subtree) -> None:
        """Set up a stolen node, which `advance` will grow as a tree of its own."""
        growth, node, sampler = self._growth, self._growth.splitter.node, self._growth.splitter.sampler
        size = len(subtree.samples)
        node.tree_samples[:size], node.tree_weights[:size] = subtree.samples, subtree.weights
        sampler.features, sampler.constant_in[:] = subtree.features, 0
        growth.tree_weight, node.weight_kind = subtree.tree_weight, subtree.weight_kind
        growth.seeds, growth.stack[:1] = subtree.record["seed"].copy(), subtree.record
        growth.stack["index"][0] = growth.stack["start"][0] = 0
        growth.writer.reset(1)
        growth.writer.n_nodes = growth.n_stacked = growth.n_leaves = 1
