"""The rows of every node, as in LightGBM's `DataPartition`.

The table is cut into *tiles* of up to 65,536 consecutive rows. One task partitions one tile, so threads never write to
the same memory and a row's index fits in 16 bits.

On a small table, moving indices between cores costs more than partitioning twice. The partition is then *replicated*:
every tile holds all the rows, and belongs to one group of features.
"""

from typing import Annotated, Any

import numpy as np

from soop.engine.boosting.sampling import TRAINING
from soop.runtime.arrays import Array, Bytes, Int32s, Int32Table, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.span import view_as
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits, keyed_uniform

MAX_TILE_ROWS = 2**16
# Held-out rows are for validation, out of the bag or without weight. They follow the splits but enter no histogram.
IN_BAG, HELD_OUT = 0, 2


class DataPartition(Struct):
    indices: Annotated[Array, np.uint16, 2]  # [tile, :]: row numbers within the tile, node after node
    bounds: Int32Table  # [tile, 4 * node:]: the start and stop in `indices` of the IN_BAG, then the HELD_OUT rows
    scratch: Int32Table  # by thread
    tile_rows: int
    is_replicated: bool
    roles: Bytes
    subsample: float
    seed: int
    row_numbers: Ints  # They key the draw of the bag, and are empty without subsampling.

    @inline
    def first_row(self, tile: int) -> int:
        return 0 if self.is_replicated else min(len(self.roles), tile * self.tile_rows)

    @inline
    def n_rows(self, tile: int) -> int:
        return min(self.tile_rows, len(self.roles) - self.first_row(tile))

    @inline
    def rows(self, node: int, tile: int, kind: int) -> Any:
        bounds = self.bounds[tile][4 * node + kind :]
        return self.indices[tile][bounds[0] : bounds[1]]

    @helper
    def init_root(self, tile: int, round_number: int, thread_id: int) -> None:
        """Put the tile's rows into the root, and draw this round's bag."""
        rows, held_out = self.indices[tile][: self.n_rows(tile)], view_as(self.scratch[thread_id], np.uint16)
        first, seed, subsample = self.first_row(tile), keyed_bits(self.seed, round_number), self.subsample
        roles, n_in_bag = self.roles[first:], 0
        for row in range(len(rows)):
            rows[row] = row
            n_in_bag += roles[row] == TRAINING
        if subsample < 1 or n_in_bag < len(rows):
            n_in_bag = 0
            for row in range(len(rows)):
                is_drawn = subsample >= 1 or keyed_uniform(seed, self.row_numbers[first + row]) < subsample
                rows[n_in_bag] = held_out[row - n_in_bag] = row
                n_in_bag += (roles[row] == TRAINING) & is_drawn
            _copy(held_out, rows[n_in_bag:])
        bounds = self.bounds[tile]
        bounds[0], bounds[1], bounds[2], bounds[3] = 0, n_in_bag, n_in_bag, len(rows)

    @helper
    def split(self, node: int, left: int, tile: int, kind: int, bins: Bytes, goes_right: Bytes, thread_id: int) -> None:
        """Divide a node's rows between `left` and `left + 1` by `goes_right[bins[row]]`.

        The partition is stable, so that building a histogram reads memory forwards.
        """
        rows, right_rows = self.rows(node, tile, kind), view_as(self.scratch[thread_id], np.uint16)
        bins, n_right = bins[self.first_row(tile) :], 0
        for index in range(len(rows)):
            row = rows[index]
            side: Any = np.int64(goes_right[bins[row]])
            rows[index - n_right] = right_rows[n_right] = row  # Writing to both sides avoids a branch.
            n_right += side
        _copy(right_rows, rows[len(rows) - n_right :])
        parent, children = self.bounds[tile][4 * node + kind :], self.bounds[tile][4 * left + kind :]
        children[0], children[5] = parent[0], parent[1]
        children[1] = children[4] = parent[1] - n_right

    @inline
    def label_rows(self, leaf: int, tile: int, leaves: Int32s) -> None:
        """Write `leaf` into `leaves` at each of its rows."""
        for kind in (IN_BAG, HELD_OUT):
            rows = self.rows(leaf, tile, kind)
            for index in range(len(rows)):
                leaves[rows[index]] = leaf


@helper
def _copy(source: Any, target: Any) -> None:
    for index in range(len(target)):
        target[index] = source[index]
