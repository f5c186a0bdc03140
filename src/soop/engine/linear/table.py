"""A table small enough to copy, with the products that the compiled solver needs of it."""

import math

import numpy as np

from soop.engine.linear.gram import TILE_ROWS, add_tile, padded_square, padded_tile, put_row
from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.vectors import LANES, add_scaled, load_doubles
from soop.runtime.masked import store_until
from soop.runtime.simd import lane_sum, mask_bits, maximum, splat


class Table(Struct):
    """Its rows stand for `(x - centre, constant)`. Fits only read it, so they can share it."""

    rows: FloatTable
    columns: FloatTable  # centred, and with the constant
    centre: Floats
    constant: float  # 1 with an intercept and 0 without

    @classmethod
    def of(cls, rows: FloatTable, centre: Floats, *, has_intercept: bool) -> "Table":
        columns = np.empty((len(centre) + 1, len(rows)))
        table = cls(rows=rows, columns=columns, centre=centre, constant=float(has_intercept))
        if not math.isfinite(_fill_columns(table)):
            raise NotFiniteError
        return table


@jit_entry(reassociate=True)
def _fill_columns(table: Table) -> float:
    """Return the sum of their squares."""
    total, n_rows, centre = 0.0, len(table.rows), table.centre
    for first in range(0, n_rows, TILE_ROWS):
        for column in range(len(centre)):
            line = table.columns[column][first : first + TILE_ROWS]
            for row in range(len(line)):
                line[row] = value = table.rows[first + row, column] - centre[column]
                total += value * value
    for row in range(n_rows):
        table.columns[len(centre), row] = table.constant
    return total


class Curvature(Struct):
    """Builds the Hessian of a loss on a table, from only the rows that are curved.

    With several outputs it is a sum over pairs of them, `(a - b)(a - b)ᵀ ⊗ Σ weight z zᵀ`, where a row's weight is
    `mass[a] · mass[b] / total mass`. Most rows are torn between few classes, so most weights can be left out.
    """

    tile: FloatTable
    sums: FloatTable
    shares: FloatTable  # of one output in each row's mass; then each output's mean curvature
    neglected: float  # a weight under this share of the mean

    @classmethod
    def on(cls, table: Table, n_outputs: int, neglected: float) -> "Curvature":
        width, n_rows = table.columns.shape
        shares = np.empty((3, max(n_rows, n_outputs)))
        return cls(tile=padded_tile(width), sums=padded_square(width), shares=shares, neglected=neglected)

    @helper
    def sum_squares(self, table: Table, left: Floats, right: Floats, least: float) -> bool:
        """Set the upper triangle of `sums` from the weights `left * right`, unless none is above `least`."""
        n_filled, n_tiles, width = 0, 0, len(table.columns)
        for first in range(0, len(left), LANES):
            bits = mask_bits(load_doubles(left, first) * load_doubles(right, first) > least)
            while bits:
                row, bits = first + trailing_zeros(bits), bits & (bits - 1)
                root = math.sqrt(left[row] * right[row])
                put_row(self.tile[n_filled], table.rows[row], table.centre, root, table.constant)
                n_filled += 1
                if n_filled == TILE_ROWS:
                    add_tile(self.tile, n_filled, self.sums, width, n_tiles == 0)
                    n_filled, n_tiles = 0, n_tiles + 1
        if n_filled:
            add_tile(self.tile, n_filled, self.sums, width, n_tiles == 0)
        return n_filled + n_tiles > 0

    @helper
    def add_block(self, hessian: FloatTable, top: int, left: int, sign: float, width: int) -> None:
        for row in range(width):
            add_scaled(hessian[top * width + row][left * width : (left + 1) * width], sign, self.sums[row][:width])

    @inline
    def mirror(self, width: int) -> None:
        for row in range(width):
            for column in range(row):
                self.sums[row, column] = self.sums[column, row]

    @helper
    def weigh_outputs(self, masses: FloatTable, n_rows: int) -> None:
        inverses, means = self.shares[0][:n_rows], self.shares[2]
        for first in range(0, n_rows, LANES):
            totals = splat(0.0, LANES)
            for output in range(len(masses)):
                totals += load_doubles(masses[output], first)
            store_until(inverses, first, n_rows, 1.0 / maximum(totals, 1e-300))
        for output in range(len(masses)):
            totals = splat(0.0, LANES)
            for first in range(0, n_rows, LANES):
                own = load_doubles(masses[output], first)
                totals += maximum(own * (1.0 - own * load_doubles(inverses, first)), 0.0)
            means[output] = lane_sum(totals) / (n_rows * len(masses))

    @helper
    def fill(self, table: Table, masses: FloatTable, hessian: FloatTable) -> None:
        n_rows, width, n_outputs = len(table.rows), len(table.columns), len(masses)
        inverses, shares, means = self.shares[0][:n_rows], self.shares[1][:n_rows], self.shares[2]
        for row in range(len(hessian)):
            for column in range(len(hessian)):
                hessian[row, column] = 0.0
        if n_outputs > 1:
            self.weigh_outputs(masses, n_rows)
        for one in range(n_outputs):
            for row in range(n_rows):
                shares[row] = masses[one, row] * inverses[row] if n_outputs > 1 else 1.0
            for other in range(one + (n_outputs > 1), n_outputs):
                least = self.neglected * min(means[one], means[other]) if n_outputs > 1 else 0.0
                if self.sum_squares(table, shares, masses[other], least):
                    self.mirror(width)
                    self.add_block(hessian, one, one, 1.0, width)
                    if n_outputs > 1:
                        self.add_block(hessian, other, other, 1.0, width)
                        self.add_block(hessian, one, other, -1.0, width)
                        self.add_block(hessian, other, one, -1.0, width)
