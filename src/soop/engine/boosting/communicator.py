"""A comm of a table's rows, and its one link to the other blocks.

Every comm runs the same fit. Where the fit needs a statistic of the whole table, it merges its own part with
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

ReduceOp = Callable[[Array, Array], Array]


class Communicator:
    """The comm that is the whole table. One that is a part of it overrides these members."""

    is_local = True

    def row_numbers(self, n_rows: int) -> Ints:
        """The number in the whole table of each of this comm's rows."""
        return np.arange(n_rows)

    def allreduce(self, part: Array, merge: ReduceOp) -> Array:
        """`merge` folded over every comm's `part`, in a fixed order. All blocks make the same calls in turn."""
        return part

    def progress(self, n_rounds: int, *, shown: bool) -> AbstractContextManager[Callable[[int], None]]:
        """Gives the function that tells the user of so many more rounds."""
        return progress_bar("boosting", n_rounds, "round", shown=shown)


LOCAL = Communicator()


def global_count(comm: Communicator, count: int) -> int:
    return int(comm.allreduce(np.array([count]), np.add)[0])


def power_of_two(exponent: int) -> float:
    return math.ldexp(1.0, max(-1022, min(exponent, 1023)))


class FixedPoint(NamedTuple):
    """Numbers as integers whose sum over the whole table cannot overflow."""

    units: Ints
    scale: float  # units per 1


def fixed_point(comm: Communicator, values: Floats) -> FixedPoint:
    peak = comm.allreduce(np.array([max(values.max(initial=0), -float(values.min(initial=0)))], float), np.maximum)[0]
    scale = power_of_two(62 - global_count(comm, len(values)).bit_length() - math.frexp(peak)[1])
    scaled = values * scale
    return FixedPoint(np.rint(scaled, out=scaled).astype(np.int64), scale)


def global_sum(comm: Communicator, values: Floats) -> float:
    units, scale = fixed_point(comm, values)
    return int(comm.allreduce(units.sum(keepdims=True), np.add)[0]) / scale


def global_group_sums(comm: Communicator, values: Floats | None, groups: Array, n_groups: int) -> Floats:
    """The sum of `values` in each group, or without them its number of rows."""
    if values is None:
        return comm.allreduce(np.bincount(groups, minlength=n_groups), np.add).astype(np.float64)
    units, scale = fixed_point(comm, values)
    sums = np.zeros(n_groups, np.int64)
    np.add.at(sums, groups, units)
    return comm.allreduce(sums, np.add) / scale
