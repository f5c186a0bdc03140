"""Sums over a table whose rows may be divided among the workers of a cluster.

Every worker runs the same fit on its own rows. Where the fit needs a statistic of the whole table it calls
`allreduce`, so all workers take the same decisions and end with the same model. The model does not depend on how the
rows are divided, because sums are taken in integers and random draws are keyed by a row's number in the table.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from soop.runtime.arrays import Array, Floats, Ints
from soop.runtime.fixed_point import power_of_two
from soop.runtime.progress import progress_bar

ReduceOp = Callable[[Array, Array], Array]


class Communicator:
    """The communicator of a fit on one machine. A worker of a cluster overrides all but `allgather`."""

    is_local = True

    def row_numbers(self, n_rows: int) -> Ints:
        """The number in the whole table of each of this worker's rows."""
        return np.arange(n_rows)

    def allreduce(self, part: Array, op: ReduceOp) -> Array:
        """Combine every worker's `part` in a fixed order. All workers must make the same sequence of calls."""
        return part

    def allgather(self, part: Array) -> Array:
        """Join every worker's `part` along its last axis."""
        return self.allreduce(part, lambda first, second: np.concatenate([first, second], axis=-1))

    def save_checkpoint(self, make: Callable[[], object]) -> None:
        """Between two rounds, offer what the fit could resume from. `make` is called only if one is due."""

    def progress(self, n_rounds: int, *, shown: bool) -> AbstractContextManager[Callable[[int], None]]:
        """A context that gives a function for reporting finished rounds to the user."""
        return progress_bar("boosting", n_rounds, "round", shown=shown)


LOCAL = Communicator()


def global_count(comm: Communicator, count: int) -> int:
    return int(comm.allreduce(np.array([count]), np.add)[0])


def quantize(comm: Communicator, values: Floats) -> tuple[Ints, float]:
    """`values * scale` as integers whose sum over the whole table cannot overflow, and that scale."""
    largest = max(values.max(initial=0), -float(values.min(initial=0)))
    largest = comm.allreduce(np.array([largest], float), np.maximum)[0]
    scale = power_of_two(62 - global_count(comm, len(values)).bit_length() - math.frexp(largest)[1])
    scaled = values * scale
    return np.rint(scaled, out=scaled).astype(np.int64), scale


def global_sum(comm: Communicator, values: Floats) -> float:
    integers, scale = quantize(comm, values)
    return global_count(comm, integers.sum()) / scale


def global_group_sums(comm: Communicator, values: Floats | None, groups: Array, n_groups: int) -> Floats:
    """The sum of `values` in each group or, if they are None, its number of rows."""
    if values is None:
        return comm.allreduce(np.bincount(groups, minlength=n_groups), np.add).astype(np.float64)
    integers, scale = quantize(comm, values)
    sums = np.zeros(n_groups, np.int64)
    np.add.at(sums, groups, integers)
    return comm.allreduce(sums, np.add) / scale
