"""Several threads on one tree.

A thread with nothing to do is given the oldest node that waits on another's stack. Its giver would have grown it
last, so putting each part before its gifts, newest first, stores the nodes exactly as one thread would have.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

import numpy as np

from soop.engine.cart.bootstrap import Bootstrap
from soop.engine.cart.builder import Branch, CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.params import TreeParams
from soop.engine.cart.targets import TreeTargets
from soop.model.trees.nodes import CATEGORY_LIST, NODE
from soop.model.trees.statistics import FittedTrees, NodeTable, join_fitted, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Floats
from soop.runtime.parallel.threads import checkpoint, run_tasks

_WORK_PER_THREAD = 500_000  # visits of a row
_LEAST_GIFT = 100_000
_WORK_BETWEEN_GIFTS = 200_000
_WAIT_SECONDS = 0.05


def new_builder(columns: RankedColumns, task: TreeTargets, rules: TreeParams, n_threads: int) -> CartBuilder:
    """A grower that puts up to `n_threads` on each tree. The trees are the same for any number."""
    n_threads = min(n_threads, _work(columns.n_rows, 0, rules) // _WORK_PER_THREAD)
    is_shared = n_threads > 1 and not rules.max_leaf_nodes  # the best-first order is the whole tree's
    return ParallelBuilder(columns, task, rules, n_threads) if is_shared else CartBuilder(columns, task, rules)


def _work(n_rows: int, depth: int, rules: TreeParams) -> int:
    """Roughly, below a node."""
    return n_rows * min(rules.max_features, 100) * min(rules.max_depth - depth, n_rows.bit_length())


@dataclass
class _Part:
    branch: Branch | None  # None for the root's
    gifts: list["_Part"] = field(default_factory=list)
    trees: Trees = field(init=False)
    table: NodeTable = field(init=False)
    place: int = 0  # of its root: in its giver, and then in the whole tree


class ParallelBuilder(CartBuilder):
    """It is the first of its own growers."""

    def __init__(self, columns: RankedColumns, task: TreeTargets, rules: TreeParams, n_threads: int) -> None:
        self._others = [CartBuilder(columns, task, rules) for _ in range(n_threads - 1)]
        self._rules = rules
        super().__init__(columns, task, rules)

    def grow(
        self, seeds: Sequence[int] | Array, rows: Bootstrap | Floats | None = None, features: Array | None = None
    ) -> FittedTrees:
        grown = (self.grow_one(seed, rows, features) for seed in seeds)
        return join_fitted([with_statistics(trees, self.impurity, table) for trees, table in grown])

    def grow_one(
        self, seed: int, rows: Bootstrap | Floats | None = None, features: Array | None = None
    ) -> tuple[Trees, NodeTable]:
        self.begin([seed], rows, features)
        root, growers = _Part(None), [self, *self._others]
        pool = _Pool(len(growers))

        def work(seat: int) -> None:
            for part in pool.parts(root if seat == 0 else None):
                self._grow_part(growers[seat], part, pool.offer)

        run_tasks(work, len(growers), len(growers))
        return _graft(root)

    def _grow_part(self, grower: CartBuilder, part: _Part, offer: Callable[[Callable[[], _Part]], None]) -> None:
        def give() -> _Part:
            branch = grower.cut_branch()
            part.gifts.append(_Part(branch, place=int(branch.bud["index"][0])))
            return part.gifts[-1]

        if part.branch is not None:
            grower.begin_branch(part.branch)
            part.branch = None
        while not grower.advance(_WORK_BETWEEN_GIFTS):
            if _work(*grower.oldest_bud(), self._rules) >= _LEAST_GIFT:
                offer(give)
        trees, table = grower.output()
        part.trees, part.table = trees, NodeTable(*(column.copy() for column in table))


class _Pool:
    """The parts that wait for a thread."""

    def __init__(self, n_seats: int) -> None:
        self._waiting: SimpleQueue[_Part | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._n_seats, self._n_unfinished = n_seats, 1

    def offer(self, give: Callable[[], _Part]) -> None:
        """Take a part if a thread may be idle."""
        with self._lock:
            is_wanted = self._n_unfinished < self._n_seats
            self._n_unfinished += is_wanted
        if is_wanted:
            self._waiting.put(give())

    def parts(self, first: _Part | None) -> Iterator[_Part]:
        """Those for one thread, until all are finished."""
        part = first or self._next()
        while part is not None:
            yield part
            with self._lock:
                self._n_unfinished -= 1
                for _ in range(0 if self._n_unfinished else self._n_seats):
                    self._waiting.put(None)
            part = self._next()

    def _next(self) -> _Part | None:
        while True:
            try:
                return self._waiting.get(timeout=_WAIT_SECONDS)
            except Empty:
                checkpoint()


def _graft(root: _Part) -> tuple[Trees, NodeTable]:
    parts, pending = [], [root]
    while pending:
        parts.append(pending.pop())
        pending += parts[-1].gifts
    n_nodes, width = sum(len(part.trees.nodes) - 1 for part in parts) + 1, root.trees.width
    nodes = np.empty(n_nodes, NODE)
    table = NodeTable(*(np.empty((n_nodes if len(own) else 0, *own.shape[1:]), own.dtype) for own in root.table))
    first, n_levels, n_vectors = 1, 0, 0
    for part in parts:
        own = part.trees.nodes
        if n_levels:
            own["value"].view(np.int64)[own["test"] & CATEGORY_LIST != 0] += n_levels << 32
        if n_vectors:
            own["value"][(own["jump"] == 0) & (own["value"] >= width)] += n_vectors
        own["jump"][0] *= first - part.place
        for whole, piece in zip((nodes.view("V16"), *table), (own.view("V16"), *part.table), strict=True):
            if len(piece):
                whole[part.place], whole[first : first + len(own) - 1] = piece[0], piece[1:]
        for gift in part.gifts:
            gift.place += first - 1
        first, n_levels = first + len(own) - 1, n_levels + len(part.trees.categories)
        n_vectors += len(part.trees.vectors)
    trees = root.trees
    trees.nodes, trees.starts = nodes, np.array([[0, 0, 0], [n_nodes, n_levels, n_vectors]], np.int64)
    trees.categories = np.concatenate([part.trees.categories for part in parts])
    trees.vectors = np.concatenate([part.trees.vectors for part in parts])
    return trees, table
