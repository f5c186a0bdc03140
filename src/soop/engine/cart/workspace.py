"""Allocates the memory in which one thread grows trees. Pages that a fit never reaches cost nothing."""

import numpy as np

from soop.engine.cart.categories import MOST_EXHAUSTED_LEVELS, MOST_UNGUARDED_LEVELS, Slots
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.lanes import LANES, PADDING
from soop.engine.cart.panel import LANE_FACTS
from soop.engine.cart.params import TreeParams
from soop.engine.cart.scan import MOST_SAMPLES, MOST_WINDOWS
from soop.engine.cart.sorting import SORT_COUNTERS
from soop.engine.cart.state import PORTION, TALLY, WINDOW, Best, Cuts, Entries, Node, Panel, Search
from soop.engine.cart.tally import MOST_BINS
from soop.engine.cart.targets import TreeTargets
from soop.runtime.arrays import aligned
from soop.runtime.random import Stream

_EXTRA_TALLIES = 3  # weight, count, and a spare
_PANEL_ROWS = 20  # trying every cut there takes their square
_PANEL_ROWS_FOR_RANDOM_CUTS = 128
_NO_ENTRIES = Entries(
    places=np.empty(0, np.int64),
    row_costs=np.empty(0),
    most_dealt_rows=0,
    dealt=np.empty(0, np.int64),
    portions=np.empty(0, PORTION),
)


def new_workspace(columns: RankedColumns, task: TreeTargets, rules: TreeParams) -> tuple[Search, Slots]:
    n_rows, n_features = columns.n_rows + PADDING, len(columns.facts)
    n_copies = max(1, len(task.labels))
    n_places = n_copies * n_rows
    n_channels, n_levels = len(task.values) or task.n_classes, int(columns.facts["n_levels"].max())
    n_tallies = n_channels + _EXTRA_TALLIES
    n_slots = n_levels and min(n_levels, max(n_rows // 2, MOST_UNGUARDED_LEVELS)) + PADDING
    n_cuts = max(min(n_places, MOST_BINS), 64, n_slots, n_levels and 2 ** (MOST_EXHAUSTED_LEVELS - 1)) + PADDING
    counts_rows = rules.min_samples_leaf > 1
    # The node's own rows, then room for nested samples of them.
    amounts = np.empty((1 + len(task.values) + counts_rows, 3 * n_places), np.int64)
    if counts_rows:
        amounts[-1, :n_rows] = 1
    node = Node(
        members=np.zeros(n_rows, np.int64),
        weights=np.zeros(n_rows),
        n_copies=n_copies,
        labels=task.labels,
        origins=np.empty(n_places * (n_copies > 1), np.int32),
        amounts=amounts,
        first_spare=n_places,
        edges=np.zeros((MOST_SAMPLES, max(task.n_classes, 1) + 1 + LANES), np.int64),
        n_lines=len(amounts),
        counts_rows=counts_rows,
        tallies=np.empty(n_tallies, TALLY),
        values=np.empty(n_channels),
    )
    table = np.empty((n_tallies + len(task.values)) * n_cuts, np.int64)
    bases = np.empty((MOST_WINDOWS + 1, n_tallies), np.int64)
    bases[0] = 0
    search = Search(
        columns=columns,
        rules=rules,
        node=node,
        cuts=Cuts(keys=np.empty(n_cuts, np.int32), gains=np.empty(n_cuts), table=table),
        best=Best(right_levels=np.empty(n_slots, np.int64)),
        panel=_new_panel(columns, task, rules),
        random=Stream(seed=0),
        features=np.empty(n_features, np.int32),
        swaps=np.empty(n_features, np.int32),
        constant_in=np.empty(n_features, np.int64),
        keys=np.empty((2, 3 * n_places), np.int32),
        windows=np.empty(MOST_WINDOWS + 1, WINDOW),
        bases=bases,
        sample_ranges=np.empty((MOST_SAMPLES, 2), np.int64),
        entries=_new_entries(columns, rules),
        pairs=np.empty(n_places, np.int64),
        spare=np.empty(max(n_rows, n_slots), np.int64),
        counters=np.empty(SORT_COUNTERS, np.int64),
    )
    return search, _new_slots(n_slots, n_levels, n_channels) if n_levels else _NO_SLOTS


def _new_slots(n_slots: int, n_levels: int, n_channels: int) -> Slots:
    return Slots(
        levels=np.empty(n_slots, np.int32),
        sums=np.empty((n_channels + _EXTRA_TALLIES, n_slots), np.int64),
        order=np.empty(n_slots, np.int64),
        marks=np.zeros(n_levels, np.int32),
        scores=np.empty(n_slots),
        axis=np.empty(n_channels),
        energies=np.empty((2, n_slots)),
    )


_NO_SLOTS = _new_slots(0, 0, 0)


def _new_entries(columns: RankedColumns, rules: TreeParams) -> Entries:
    if not columns.is_sparse():
        return _NO_ENTRIES
    n_entries, n_features = len(columns.entry_rows), len(columns.facts)
    # In nanoseconds: looking into a column, and dealing out a row.
    column_time, row_time = 20 + 1.5 * n_entries / n_features, 5 + 2 * n_entries / columns.n_rows
    return Entries(
        places=np.zeros(columns.n_rows, np.int64),
        row_costs=np.zeros(columns.n_rows),
        most_dealt_rows=int(rules.max_features * column_time / row_time),
        dealt=np.empty(n_entries + PADDING, np.int64),
        portions=np.zeros(n_features, PORTION),
    )


def _new_panel(columns: RankedColumns, task: TreeTargets, rules: TreeParams) -> Panel:
    most_rows = _PANEL_ROWS_FOR_RANDOM_CUTS if rules.random_splits else min(_PANEL_ROWS, 2 * rules.max_features)
    memory = aligned((3, (most_rows + LANES + 1) * LANES), np.int64, np.zeros)
    return Panel(
        most_rows=0 if columns.is_sparse() or len(rules.monotonic_cst) or len(task.labels) else most_rows,
        lanes=np.zeros((LANE_FACTS, LANES), np.int64),
        shares=np.zeros(LANES),
        keys=memory[0].view(np.int32),
        gains=memory[1].view(np.float64),
        running=memory[2],
    )
