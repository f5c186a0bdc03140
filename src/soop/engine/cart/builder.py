"""The engine's face: grows trees on ranked columns."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from soop.engine.cart.bootstrap import Bootstrap, new_bootstrap
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.growth import BUD, FINISHED, Buds, Growth, grow
from soop.engine.cart.output import new_output
from soop.engine.cart.params import TreeParams
from soop.engine.cart.state import ANY_WEIGHTS, UNIT_WEIGHTS, WHOLE_WEIGHTS
from soop.engine.cart.targets import TreeTargets
from soop.engine.cart.workspace import new_workspace
from soop.model.trees.statistics import STORED, FittedTrees, NodeTable, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Floats, Int32s, Ints
from soop.runtime.parallel.threads import checkpoint

_WORK_PER_CALL = 10_000_000  # visits of a row, at about a nanosecond each
_LONG_STEP = 100_000_000
_WATCH_SECONDS = 0.05
_NO_SAMPLING = new_bootstrap(0, 0)


class Branch(NamedTuple):
    """A node that one grower leaves to another."""

    bud: Buds  # just one
    members: Ints
    weights: Floats
    features: Int32s
    tree_weight: float
    weighting: int


class CartBuilder:
    """Grows any number of trees, one call after another. It serves one thread; the columns can serve many."""

    def __init__(self, columns: RankedColumns, task: TreeTargets, rules: TreeParams) -> None:
        if rules.random_splits and not columns.for_random_splits:
            raise ValueError("Random cuts need columns that were ranked for them.")
        self.impurity = task.impurity._replace(merging=STORED) if len(rules.monotonic_cst) else task.impurity
        self._counts = np.empty(columns.n_rows)
        self._all_features = np.arange(len(columns.facts), dtype=np.int32)
        search, slots = new_workspace(columns, task, rules)
        n_classes = 0 if len(task.labels) else task.n_classes
        self._criterion, self._limits_weight = task.new_criterion(), rules.min_weight_fraction_leaf > 0
        row_work = task.n_outputs * (100 if task.criterion == "absolute_error" else 10)
        self._has_long_steps = columns.n_rows * row_work > _LONG_STEP
        self._growth = Growth(
            search=search,
            slots=slots,
            output=new_output(columns.n_rows, task.width, n_classes, len(slots.levels), self.impurity),
            bootstrap=_NO_SAMPLING,
            seeds=np.empty(0, np.int64),
            all_features=self._all_features,
            all_members=task.members,
            row_weights=self._counts,
            stack=np.empty(64, BUD),
            heap=np.empty(min(rules.max_leaf_nodes, columns.n_rows), BUD),
        )

    def grow(
        self, seeds: Sequence[int] | Array, rows: Bootstrap | Floats | None = None, features: Array | None = None
    ) -> FittedTrees:
        """One tree per seed.

        `rows` is a bootstrap, or a weight for each row, not all zero; by default all rows count alike.
        `features` lists the columns to choose from; by default all.
        """
        trees, table = self._grow_all(seeds, rows, features)
        return with_statistics(trees, self.impurity, table)

    def grow_one(
        self, seed: int, rows: Bootstrap | Floats | None = None, features: Array | None = None
    ) -> tuple[Trees, NodeTable]:
        """Likewise, before `with_statistics`. The table is good until the next call."""
        return self._grow_all([seed], rows, features)

    def _grow_all(
        self, seeds: Sequence[int] | Array, rows: Bootstrap | Floats | None, features: Array | None
    ) -> tuple[Trees, NodeTable]:
        self.begin(seeds, rows, features)
        while not self.advance(_WORK_PER_CALL):
            pass
        return self.output()

    def begin(self, seeds: Sequence[int] | Array, rows: Bootstrap | Floats | None, features: Array | None) -> None:
        growth = self._growth
        if isinstance(rows, Bootstrap):
            growth.bootstrap, growth.row_weights = rows, self._counts
            growth.search.node.weighting = ANY_WEIGHTS if len(rows.draw_weights) else WHOLE_WEIGHTS
        elif rows is None:
            self._counts.fill(1.0)
            growth.bootstrap, growth.row_weights, growth.search.node.weighting = (
                _NO_SAMPLING,
                self._counts,
                UNIT_WEIGHTS,
            )
        else:
            if rows.shape != self._counts.shape or not 0 < rows.sum() < np.inf:
                raise ValueError("Row weights must have a positive, finite sum.")
            is_whole = self._limits_weight and not (rows % 1).any()  # it matters to nothing else
            growth.bootstrap, growth.row_weights = _NO_SAMPLING, rows
            growth.search.node.weighting = WHOLE_WEIGHTS if is_whole else ANY_WEIGHTS
        growth.all_features = self._all_features if features is None else self._all_features[np.unique(features)]
        growth.search.features = np.empty_like(growth.all_features)
        growth.seeds = np.array(seeds, np.int64)
        growth.output.clear(len(seeds))

    def advance(self, work: int) -> bool:
        """Go on for about so many visits of a row. True once the trees are finished."""
        growth = self._growth
        growth.search.work_left = work
        if (self._grow_aside() if self._has_long_steps else grow(growth, self._criterion)) == FINISHED:
            return True
        checkpoint()
        growth.output.make_room()
        if growth.n_stacked + 2 > len(growth.stack):
            growth.stack = np.concatenate([growth.stack, growth.stack])
        return False

    def _grow_aside(self) -> int:
        """The kernel cannot pause within one column of one node, so on a huge table this thread only watches it."""
        executor = ThreadPoolExecutor(1, "soop")
        try:
            running = executor.submit(grow, self._growth, self._criterion)
            while not wait([running], _WATCH_SECONDS).done:
                checkpoint()
            return running.result()
        except BaseException:
            self._growth.search.is_abandoned = True
            raise
        finally:
            executor.shutdown(wait=False)

    def output(self) -> tuple[Trees, NodeTable]:
        return self._growth.output.harvest()

    def oldest_bud(self) -> tuple[int, int]:
        """The rows and the depth of the node that `cut_branch` would take; no rows if there is none."""
        stack = self._growth.stack
        return (stack["size"].item(0), stack["depth"].item(0)) if self._growth.n_stacked > 1 else (0, 0)

    def cut_branch(self) -> Branch:
        """Leave a blank where the node that has waited longest would have gone."""
        growth, node = self._growth, self._growth.search.node
        bud, growth.n_stacked = growth.stack[:1].copy(), growth.n_stacked - 1
        growth.stack[: growth.n_stacked] = growth.stack[1 : growth.n_stacked + 1]
        growth.output.nodes[bud["index"]] = 0
        rows = slice(bud["start"][0], bud["start"][0] + bud["size"][0])
        features, swaps = growth.search.features.copy(), growth.search.swaps
        is_shuffled = growth.is_searching and growth.search.rules.max_features < len(features)
        for place in reversed(range(growth.search.n_visited if is_shuffled else 0)):
            features[[place, swaps[place]]] = features[[swaps[place], place]]  # as the search will when it ends
        return Branch(
            bud,
            node.members[rows].copy(),
            node.weights[rows].copy(),
            features,
            growth.tree_weight,
            node.weighting,
        )

    def begin_branch(self, branch: Branch) -> None:
        """Grow another's node as a tree of its own."""
        growth, search, size = self._growth, self._growth.search, len(branch.members)
        search.node.members[:size], search.node.weights[:size], search.constant_in[:] = (
            branch.members,
            branch.weights,
            0,
        )
        search.features = branch.features
        growth.tree_weight, search.node.weighting = branch.tree_weight, branch.weighting
        growth.seeds, growth.stack[:1] = branch.bud["seed"].copy(), branch.bud
        growth.stack["index"][0] = growth.stack["start"][0] = 0
        growth.output.clear(1)
        growth.output.n_nodes = growth.n_stacked = growth.n_leaves = 1
