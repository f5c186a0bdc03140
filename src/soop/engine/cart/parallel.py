"""Grows one tree on several threads, by work stealing.

While a thread is idle, a busy one gives up the node at the bottom of its stack. It would have grown that node last.
So storing each part before the subtrees that were stolen from it, the latest first, puts the nodes in exactly the
order that one thread gives.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from queue import Empty, SimpleQueue

import numpy as np

from soop.engine.cart.bootstrap import Subsamples
from soop.engine.cart.builder import CartBuilder, RowWeights, Seeds, Subtree
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.params import TreeParams
from soop.engine.cart.targets import TreeTargets
from soop.model.trees.nodes import CATEGORY_LIST, NODE
from soop.model.trees.statistics import FittedTrees, NodeTable, join_fitted, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Ints
from soop.runtime.parallel.threads import checkpoint, run_tasks

# In visits of a sample.
_WORK_PER_THREAD = 500_000
_MIN_STOLEN_WORK = 100_000
_WORK_BETWEEN_STEALS = 200_000
_POLL_SECONDS = 0.05


def new_builder(columns: RankedColumns, targets: TreeTargets, params: TreeParams, n_threads: int) -> CartBuilder:
    """A builder that puts up to `n_threads` on each tree. The trees are the same for any number."""
    n_threads = min(n_threads, _estimate_work(columns.n_rows, 0, params) // _WORK_PER_THREAD)
    if n_threads > 1 and not params.max_leaf_nodes:  # the best-first order involves the whole tree
        return ParallelBuilder(columns, targets, params, n_threads)
    return CartBuilder(columns, targets, params)


def _estimate_work(n_samples: int, depth: int, params: TreeParams) -> int:
    """For the subtree below a node."""
    return n_samples * min(params.max_features, 100) * min(params.max_depth - depth, n_samples.bit_length())


@dataclass
class _TreePart:
    """A subtree that one thread grows, less the subtrees that are stolen from it."""

    subtree: Subtree | None  # None for the root's part, and once growth has begun
    start: int  # Its own samples' extent among the tree's. A stolen subtree takes the end of it.
    stop: int
    index: int = 0  # of its root: in the part that it was stolen from, and later in the whole tree
    stolen: list["_TreePart"] = field(default_factory=list)
    trees: Trees = field(init=False)
    table: NodeTable = field(init=False)


class _PartQueue:
    """The parts that wait for a thread."""

    def __init__(self, n_threads: int) -> None:
        self.waiting: SimpleQueue[_TreePart | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._n_threads, self._n_unfinished = n_threads, 1

    def reserve_thread(self) -> bool:
        """If a thread is idle, promise it a part and return True."""
        with self._lock:
            is_idle = self._n_unfinished < self._n_threads
            self._n_unfinished += is_idle
        return is_idle

    def parts(self, first: _TreePart | None) -> Iterator[_TreePart]:
        """The parts for one thread, until all are finished."""
        part = first or self._next()
        while part is not None:
            yield part
            with self._lock:
                self._n_unfinished -= 1
                if not self._n_unfinished:
                    for _ in range(self._n_threads):
                        self.waiting.put(None)
            part = self._next()

    def _next(self) -> _TreePart | None:
        while True:
            try:
                return self.waiting.get(timeout=_POLL_SECONDS)
            except Empty:
                checkpoint()


class ParallelBuilder(CartBuilder):
    """This object is also thread 0's builder."""

    def __init__(self, columns: RankedColumns, targets: TreeTargets, params: TreeParams, n_threads: int) -> None:
        super().__init__(columns, targets, params)
        self._others = [CartBuilder(columns, targets, params) for _ in range(n_threads - 1)]
        self._partitioned = np.empty(columns.n_rows, np.int64)

    def grow(self, seeds: Seeds, rows: RowWeights = None, features: Array | None = None) -> FittedTrees:
        of_trees = [Subsamples(rows=own[None]) for own in rows.rows] if isinstance(rows, Subsamples) else repeat(rows)
        grown = (self.grow_one(seed, own, features) for seed, own in zip(seeds, of_trees, strict=False))
        return join_fitted([with_statistics(trees, self.impurity, table) for trees, table in grown])

    def grow_one(self, seed: int, rows: RowWeights = None, features: Array | None = None) -> tuple[Trees, NodeTable]:
        self.begin([seed], rows, features)
        root = _TreePart(None, 0, len(self._partitioned))
        builders, queue = [self, *self._others], _PartQueue(len(self._others) + 1)

        def work(thread_id: int) -> None:
            for part in queue.parts(root if thread_id == 0 else None):
                self._grow_part(builders[thread_id], part, queue)

        run_tasks(work, len(builders), len(builders))
        return _join_parts(root)

    def partitioned_samples(self) -> Ints:
        return self._partitioned

    def _grow_part(self, builder: CartBuilder, part: _TreePart, queue: _PartQueue) -> None:
        if part.subtree is not None:
            builder.begin_subtree(part.subtree)
            part.subtree = None
        while not builder.advance(_WORK_BETWEEN_STEALS):
            work = _estimate_work(*builder.oldest_node(), self._growth.splitter.params)
            if work >= _MIN_STOLEN_WORK and queue.reserve_thread():
                subtree = builder.steal_subtree()
                start = part.start + int(subtree.record["start"][0])
                part.stolen.append(_TreePart(subtree, start, part.stop, int(subtree.record["index"][0])))
                part.stop = start
                queue.waiting.put(part.stolen[-1])
        self._partitioned[part.start : part.stop] = CartBuilder.partitioned_samples(builder)[: part.stop - part.start]
        trees, table = builder.to_trees()
        part.trees, part.table = trees, NodeTable(*(column.copy() for column in table))


def _join_parts(root: _TreePart) -> tuple[Trees, NodeTable]:
    """Copy each part's root into the blank that it left, and its other nodes to the end of the tree."""
    parts, pending = [], [root]
    while pending:
        parts.append(pending.pop())
        pending += parts[-1].stolen
    n_nodes, width = sum(len(part.trees.nodes) - 1 for part in parts) + 1, root.trees.width
    nodes = np.empty(n_nodes, NODE)
    table = NodeTable(*(np.empty((n_nodes if len(own) else 0, *own.shape[1:]), own.dtype) for own in root.table))
    first, n_categories, n_vectors = 1, 0, 0
    for part in parts:
        own = part.trees.nodes
        if n_categories:
            own["value"].view(np.int64)[own["test"] & CATEGORY_LIST != 0] += n_categories << 32
        if n_vectors:
            own["value"][(own["jump"] == 0) & (own["value"] >= width)] += n_vectors
        own["jump"][0] *= first - part.index
        for whole, piece in zip((nodes.view("V16"), *table), (own.view("V16"), *part.table), strict=True):
            if len(piece):
                whole[part.index], whole[first : first + len(own) - 1] = piece[0], piece[1:]
        for child in part.stolen:
            child.index += first - 1
        first += len(own) - 1
        n_categories, n_vectors = n_categories + len(part.trees.categories), n_vectors + len(part.trees.vectors)
    trees = root.trees
    trees.nodes, trees.starts = nodes, np.array([[0, 0, 0], [n_nodes, n_categories, n_vectors]], np.int64)
    trees.categories = np.concatenate([part.trees.categories for part in parts])
    trees.vectors = np.concatenate([part.trees.vectors for part in parts])
    return trees, table
