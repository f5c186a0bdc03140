"""A block of a table's rows, and its one link to the other blocks.

Every block runs the same fit. Where the fit needs a statistic of the whole table, it merges its own part with
the others', so all blocks take the same decisions and end with the same model. That model does not depend on
how the rows are divided, because sums are taken in integers and draws are keyed by a row's number in the table.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Array, Floats, Ints
from soop.runtime.progress import progress_bar

Merge = Callable[[Array, Array], Array]


class Block:
    """The block that is the whole table. One that is a part of it overrides these members."""

    is_whole = True

    def row_numbers(self, n_rows: int) -> Ints:
        """The number in the whole table of each of this block's rows."""
        return np.arange(n_rows)

    def merged(self, part: Array, merge: Merge) -> Array:
        """`merge` folded over every block's `part`, in a fixed order. All blocks make the same calls in turn."""
        return part

    def progress(self, n_rounds: int, *, shown: bool) -> AbstractContextManager[Callable[[int], None]]:
        """Gives the function that tells the user of so many more rounds."""
        return progress_bar("boosting", n_rounds, "round", shown=shown)


WHOLE = Block()


def merged_count(block: Block, count: int) -> int:
    return int(block.merged(np.array([count]), np.add)[0])


def power_of_two(exponent: int) -> float:
    return math.ldexp(1.0, max(-1022, min(exponent, 1023)))


class FixedPoint(NamedTuple):
    """Numbers as integers whose sum over the whole table cannot overflow."""

    units: Ints
    scale: float  # units per 1


def fixed_point(block: Block, values: Floats) -> FixedPoint:
    peak = block.merged(np.array([max(values.max(initial=0), -float(values.min(initial=0)))], float), np.maximum)[0]
    scale = power_of_two(62 - merged_count(block, len(values)).bit_length() - math.frexp(peak)[1])
    scaled = values * scale
    return FixedPoint(np.rint(scaled, out=scaled).astype(np.int64), scale)


def merged_sum(block: Block, values: Floats) -> float:
    units, scale = fixed_point(block, values)
    return int(block.merged(units.sum(keepdims=True), np.add)[0]) / scale


def merged_sums(block: Block, values: Floats | None, groups: Array, n_groups: int) -> Floats:
    """The sum of `values` in each group, or without them its number of rows."""
    if values is None:
        return block.merged(np.bincount(groups, minlength=n_groups), np.add).astype(np.float64)
    units, scale = fixed_point(block, values)
    sums = np.zeros(n_groups, np.int64)
    np.add.at(sums, groups, units)
    return block.merged(sums, np.add) / scale
