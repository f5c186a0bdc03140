"""The rows of every node, as in LightGBM's `DataPartition`.

The table is cut into *tiles* of up to 65,536 consecutive rows. One task partitions one tile, so threads never write to
the same memory and a row's index fits in 16 bits.

On a small table, moving indices between cores costs more than partitioning twice. The partition is then *replicated*:
every tile holds all the rows, and belongs to one group of features.
"""

from typing import Annotated, Any

import numpy as np

from soop.engine.boosting.hist.bundling import LANES
from soop.engine.boosting.sampling import TRAINING
from soop.runtime.arrays import Array, Bytes, ByteTable, Int32s, Int32Table, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.jit.span import view_as
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits, keyed_uniform
from soop.runtime.simd import Vector, load, reinterpret, store
from soop.runtime.simd.permute import permute_bytes

MAX_TILE_ROWS = 2**16
# Held-out rows are for validation, out of the bag or without weight. They follow the splits but enter no histogram.
IN_BAG, HELD_OUT = 0, 2
# For each mask of eight indices, the order of their bytes that puts the marked indices first.
_LANE_ORDERS = np.argsort(~np.arange(256)[:, None] >> np.arange(2 * LANES) // 2 & 1, kind="stable").astype(np.uint8)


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
    lane_orders: ByteTable = _LANE_ORDERS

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

        The partition is stable, so that building a histogram reads memory forwards. It takes eight rows at a time.
        Those past the node's end count as going right, which puts them back where they were.
        """
        parent, children = self.bounds[tile][4 * node + kind :], self.bounds[tile][4 * left + kind :]
        rows, right_rows = self.indices[tile][parent[0] :], view_as(self.scratch[thread_id], np.uint16)
        bins, n_rows, n_left, n_right = bins[self.first_row(tile) :], int(parent[1] - parent[0]), 0, 0
        for first in range(0, n_rows, LANES):
            sides: Any = 0
            for lane in range(LANES - 1, -1, -1):
                sides = 2 * sides + np.int64(goes_right[bins[rows[first + lane]]])
            sides |= 255 << min(LANES, n_rows - first) & 255
            block = load(rows, first, LANES)
            store(rows, n_left, self._compress(block, 255 - sides))
            store(right_rows, n_right, self._compress(block, sides))
            n_right += bit_count(sides)
            n_left = first + LANES - n_right
        _copy(right_rows, rows[n_left : n_left + n_right])
        children[0], children[5] = parent[0], parent[1]
        children[1] = children[4] = parent[0] + n_left

    @inline
    def _compress(self, indices: Vector, mask: int) -> Vector:
        """Like `simd.compress`, which is slow without AVX-512."""
        order = load(self.lane_orders[mask], 0, 16)
        return reinterpret(permute_bytes(reinterpret(indices, np.uint8), order), np.uint16)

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
