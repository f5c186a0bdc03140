"""The memory for growing trees, and the Python that drives the kernel."""

import math
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import global_count, power_of_two
from soop.engine.boosting.gradients import UNIT_BITS, Objective
from soop.engine.boosting.hist.growing import grow
from soop.engine.boosting.hist.layout import Layout
from soop.engine.boosting.hist.state import (
    BRANCH,
    BUNDLE_WORDS,
    GROWN,
    IDLE_LABEL,
    LABEL_LANES,
    MERGING,
    MOST_TILE_ROWS,
    NEW,
    SPLIT,
    Growth,
    Rules,
)
from soop.model.trees.bins import N_BINS
from soop.model.trees.nodes import NODE, Nodes
from soop.runtime.arrays import FloatTable, Int32s, aligned
from soop.runtime.parallel.spin_pool import MAIN_THREAD, SpinPool

MOST_ROWS = 2**30  # beyond, a mass has too few bits left for the curvature
HISTOGRAM_BYTES = 2**28
_FEWEST_TILE_ROWS = 2048
_COPIED_ROWS_PER_BUNDLE = 1000  # with more, threads share out the rows rather than the bundles
_ROWS_WORTH_MERGING = 1500  # per thread: counting by tiles ends in a merge of every thread's counts
_CACHE_LINE = 64


class GrownTree(NamedTuple):
    nodes: Nodes
    levels: Int32s
    totals: FloatTable  # [node]: its rows and its curvature


def n_tiles_for(n_rows: int, n_seats: int) -> int:
    if n_rows < _FEWEST_TILE_ROWS * n_seats:
        return max(1, n_rows // _FEWEST_TILE_ROWS)
    return n_seats * -(-n_rows // (MOST_TILE_ROWS * n_seats))


class Grower:
    """Grows one tree at a time with the whole of `pool`."""

    def __init__(
        self, layout: Layout, rules: Rules, objective: Objective, pool: SpinPool, *, keeps_leaves: bool
    ) -> None:
        self._objective, self._crew = objective, pool
        self.growth = _new_growth(layout, rules, objective, pool, keeps_leaves)
        self._curvature_bits = min(UNIT_BITS, 63 - self.growth.count_bits)

    def serve(self, thread_id: int, last_batch: int) -> int:
        return grow(self.growth, thread_id, last_batch)

    def grow(self, round_number: int, output: int) -> GrownTree:
        growth, objective = self.growth, self._objective
        # As many units as the sums have room for, less a bit for rounding.
        gradient_mass, curvature_mass = objective.masses[output]
        gradient_units = growth.gradient_units = power_of_two(UNIT_BITS - 1 - math.frexp(gradient_mass)[1])
        curvature_units = growth.curvature_units = power_of_two(
            self._curvature_bits - 1 - math.frexp(curvature_mass)[1]
        )
        gradient_scale, curvature_scale, _ = objective.state.scales.tolist()
        growth.curvature_scale = curvature_units * curvature_scale
        growth.step_scale = curvature_units / gradient_units * (curvature_scale / gradient_scale)
        growth.round, growth.output, growth.phase = round_number, output, NEW
        while True:
            grow(growth, MAIN_THREAD, 0)
            if (phase := growth.phase) == GROWN:
                break
            self._crew.check()
            if phase == MERGING:
                histogram = growth.histograms[growth.branches["histogram"][growth.counted]]
                histogram[:] = objective.comm.allreduce(histogram.copy(), np.add)
        objective.is_differentiated, n_nodes = growth.differentiates, growth.n_nodes
        parts = growth.nodes[:n_nodes], growth.levels[: growth.n_levels], growth.totals[:n_nodes]
        return GrownTree(*(part.copy() for part in parts))


def _parts(layout: Layout, n_seats: int) -> list[int]:
    n_bundles, width, n_bands = len(layout.n_cells), layout.band_width, len(layout.bands)
    n_pieces = 1 if n_bands >= 4 * n_seats else n_seats // math.gcd(n_bands, n_seats)
    firsts = {band * width + piece * width // n_pieces for band in range(n_bands) for piece in range(n_pieces)}
    return [*sorted(first for first in firsts if first < n_bundles), n_bundles]


def _new_growth(layout: Layout, rules: Rules, objective: Objective, pool: SpinPool, keeps_leaves: bool) -> Growth:
    (n_columns, n_rows), n_seats, comm = layout.columns.shape, pool.n_threads, objective.comm
    n_nodes, n_tiles, parts = rules.most_nodes, n_tiles_for(n_rows, n_seats), _parts(layout, n_seats)
    n_words = int(layout.starts[-1])
    n_histograms = max(3, min(n_nodes // 2 + 1, HISTOGRAM_BYTES // (8 * n_words)))
    is_wide = len(layout.bands) >= 2 * n_seats
    is_short = n_rows <= min(MOST_TILE_ROWS, _COPIED_ROWS_PER_BUNDLE * len(layout.n_cells))
    has_copies = comm.is_local and n_seats > 1 and not is_wide and is_short
    n_tiles = len(parts) - 1 if has_copies else n_tiles
    tile_rows = n_rows if has_copies else max(1, -(-n_rows // n_tiles))
    has_labels = n_nodes < IDLE_LABEL and n_histograms > n_nodes // 2
    padded_rows = LABEL_LANES * (tile_rows // LABEL_LANES + 2)
    return Growth(
        layout=layout,
        rules=rules,
        state=objective.state,
        board=pool.queue,
        row_numbers=comm.row_numbers(n_rows) if rules.subsample < 1 else np.empty(0, np.int64),
        is_local=comm.is_local,
        differentiates=len(objective.scores) == 1 and not keeps_leaves,
        count_bits=global_count(comm, n_rows).bit_length(),
        tile_rows=tile_rows,
        tile_step=0 if has_copies else tile_rows,
        n_tiles=n_tiles,
        parts=np.array(parts),
        most_rows_by_parts=MOST_ROWS if is_wide or has_copies else _ROWS_WORTH_MERGING * n_seats,
        labels=aligned((n_tiles * has_labels, padded_rows), np.uint8),
        order=aligned((n_tiles, padded_rows), np.uint16),
        extents=np.empty((n_tiles, 4 * n_nodes), np.int32),
        histograms=aligned((n_histograms, n_words), np.int64, np.zeros),
        free_histograms=np.empty(n_histograms, np.int64),
        owners=np.empty(n_histograms, np.int64),
        heap=np.empty(n_nodes // 2 + 1, np.int64),
        right_ranges=np.empty(N_BINS, np.uint8),
        counts=aligned(
            (n_seats, (layout.band_width if is_wide else len(layout.n_cells)) * BUNDLE_WORDS), np.int64, np.zeros
        ),
        spare_cells=aligned((n_seats, 3 * BUNDLE_WORDS), np.int64, np.zeros),
        spare_rows=np.empty((n_seats, tile_rows + _CACHE_LINE), np.int32),
        spare_keys=np.empty((n_seats, 2 * N_BINS)),
        branches=np.empty(n_nodes, BRANCH),
        splits=np.empty(n_nodes, SPLIT),
        sides=np.empty((n_nodes, N_BINS), np.uint8),
        is_allowed=np.empty((2, n_columns), np.uint8),
        candidates=aligned(2 * len(parts), SPLIT, np.zeros),
        candidate_sides=np.empty((2 * len(parts), N_BINS), np.uint8),
        on_path=np.empty(n_columns + 1, np.int64),
        nodes=np.empty(n_nodes, NODE),
        levels=np.empty(N_BINS * (n_nodes // 2 + 1) * layout.is_categorical.any(), np.int32),
        totals=np.empty((n_nodes, 2)),
        leaves=np.empty(n_rows * keeps_leaves, np.int32),
    )
