"""The engine's face: grows trees on ranked columns."""

from collections.abc import Sequence

import numpy as np

from soop.engine.exact.columns import RankedColumns
from soop.engine.exact.growth import BUD, FINISHED, Growth, grow
from soop.engine.exact.output import new_output
from soop.engine.exact.sampling import Bootstrap, new_bootstrap
from soop.engine.exact.state import Rules
from soop.engine.exact.task import Task
from soop.engine.exact.workspace import new_workspace
from soop.model.trees.statistics import STORED, FittedTrees
from soop.runtime.arrays import Array, Floats
from soop.runtime.threads import checkpoint

_WORK_PER_CALL = 10_000_000  # visits of a row, at about a nanosecond each


class Grower:
    """Grows any number of trees, one call after another. It serves one thread; the columns can serve many."""

    def __init__(self, columns: RankedColumns, task: Task, rules: Rules) -> None:
        if rules.random_cuts and not columns.for_random_cuts:
            raise ValueError("Random cuts need columns that were ranked for them.")
        self._impurity = task.impurity._replace(merging=STORED) if len(rules.directions) else task.impurity
        self._no_sampling = new_bootstrap(columns.n_rows, 0)
        self._counts = np.empty(columns.n_rows)
        self._all_features = np.arange(len(columns.facts), dtype=np.int32)
        search, slots = new_workspace(columns, task, rules)
        self._growth = Growth(
            search=search,
            slots=slots,
            output=new_output(columns.n_rows, task.width, task.n_classes, len(slots.levels), self._impurity),
            bootstrap=self._no_sampling,
            seeds=np.empty(0, np.int64),
            all_features=self._all_features,
            all_members=task.members,
            row_weights=self._counts,
            stack=np.empty(64, BUD),
            heap=np.empty(min(rules.max_leaves, columns.n_rows), BUD),
        )
        self.retarget(task)

    def retarget(self, task: Task) -> None:
        """Learn other targets of the same kind and shape from now on, as each round of boosting does."""
        self._criterion, self._growth.all_members = task.new_criterion(), task.members

    def grow(
        self, seeds: Sequence[int] | Array, rows: Bootstrap | Floats | None = None, features: Array | None = None
    ) -> FittedTrees:
        """One tree per seed.

        `rows` is a bootstrap, or a weight for each row, not all zero; by default all rows count alike.
        `features` lists the columns to choose from; by default all.
        """
        growth = self._growth
        if isinstance(rows, Bootstrap):
            growth.bootstrap, growth.row_weights = rows, self._counts
        else:
            weights = np.ones(len(self._counts)) if rows is None else rows
            if weights.shape != self._counts.shape or not 0 < weights.sum() < np.inf:
                raise ValueError("Row weights must have a positive, finite sum.")
            growth.bootstrap, growth.row_weights = self._no_sampling, weights
        growth.all_features = self._all_features if features is None else self._all_features[np.unique(features)]
        growth.search.features = np.empty_like(growth.all_features)
        growth.seeds = np.array(seeds, np.int64)
        growth.output.clear(len(seeds))
        while True:
            growth.search.work_left = _WORK_PER_CALL
            if grow(growth, self._criterion) == FINISHED:
                return growth.output.harvest(self._impurity)
            checkpoint()
            growth.output.make_room()
            if growth.n_stacked + 2 > len(growth.stack):
                growth.stack = np.concatenate([growth.stack, growth.stack])
