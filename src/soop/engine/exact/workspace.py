"""Allocates the memory in which one thread grows trees. Pages that a fit never reaches cost nothing."""

import numpy as np

from soop.engine.exact.categories import MOST_EXHAUSTED_LEVELS, MOST_UNGUARDED_LEVELS, Slots
from soop.engine.exact.columns import RankedColumns
from soop.engine.exact.lanes import PADDING
from soop.engine.exact.scan import MOST_SAMPLES, MOST_WINDOWS
from soop.engine.exact.sorting import SORT_COUNTERS
from soop.engine.exact.state import TALLY, WINDOW, Best, Cuts, Node, Rules, Search
from soop.engine.exact.tally import MOST_BINS
from soop.engine.exact.task import Task
from soop.runtime.random import Stream

_EXTRA_TALLIES = 3  # weight, count, and a spare


def new_workspace(columns: RankedColumns, task: Task, rules: Rules) -> tuple[Search, Slots]:
    n_rows, n_features = columns.n_rows + PADDING, len(columns.facts)
    n_channels, n_levels = len(task.targets) or task.n_classes, int(columns.facts["n_levels"].max())
    n_tallies = n_channels + _EXTRA_TALLIES
    n_slots = n_levels and min(n_levels, max(n_rows // 2, MOST_UNGUARDED_LEVELS)) + PADDING
    n_cuts = max(min(n_rows, MOST_BINS), 64, n_slots, n_levels and 2 ** (MOST_EXHAUSTED_LEVELS - 1)) + PADDING
    counts_rows = rules.min_leaf_rows > 1
    # The node's own rows, then room for nested samples of them.
    amounts = np.empty((1 + len(task.targets) + counts_rows, 3 * n_rows), np.int64)
    if counts_rows:
        amounts[-1, :n_rows] = 1
    node = Node(
        members=np.zeros(n_rows, np.int64),
        weights=np.zeros(n_rows),
        amounts=amounts,
        first_spare=n_rows,
        edges=np.zeros((MOST_SAMPLES, max(task.n_classes, 1) + 1), np.int64),
        n_lines=len(amounts),
        counts_rows=counts_rows,
        tallies=np.empty(n_tallies, TALLY),
        values=np.empty(n_channels),
    )
    table = np.empty((n_tallies + len(task.targets)) * n_cuts, np.int64)
    bases = np.empty((MOST_WINDOWS + 1, n_tallies), np.int64)
    bases[0] = 0
    search = Search(
        columns=columns,
        rules=rules,
        node=node,
        cuts=Cuts(keys=np.empty(n_cuts, np.int32), gains=np.empty(n_cuts), table=table),
        best=Best(right_levels=np.empty(n_slots, np.int64)),
        random=Stream(seed=0),
        features=np.empty(n_features, np.int32),
        swaps=np.empty(n_features, np.int32),
        constant_in=np.empty(n_features, np.int64),
        keys=np.empty((2, 3 * n_rows), np.int32),
        windows=np.empty(MOST_WINDOWS + 1, WINDOW),
        bases=bases,
        sample_ranges=np.empty((MOST_SAMPLES, 2), np.int64),
        places=np.zeros(n_rows if columns.is_sparse() else 0, np.int64),
        row_costs=np.zeros(n_rows if columns.is_sparse() else 0),
        pairs=np.empty(n_rows, np.int64),
        spare=np.empty(max(n_rows, n_slots), np.int64),
        counters=np.empty(SORT_COUNTERS, np.int64),
    )
    slots = Slots(
        levels=np.empty(n_slots, np.int32),
        sums=np.empty((n_tallies, n_slots), np.int64),
        order=np.empty(n_slots, np.int64),
        marks=np.zeros(n_levels, np.int32),
        scores=np.empty(n_slots),
        axis=np.empty(n_channels),
        energies=np.empty((2, n_slots)),
    )
    return search, slots
