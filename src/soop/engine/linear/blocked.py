"""Large products in pieces, so that Ctrl-C is heard between them and threads share them without changing a sum."""

from collections.abc import Callable

import numpy as np

from soop.runtime.arrays import FloatTable
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import run_tasks, thread_count

SIDE_AT_ONCE = 2500  # of a square that one call may form from a panel, or factor, in a tenth of a second
PANEL = 1024


def add_square(sums: FloatTable, panel: FloatTable, sign: float) -> None:
    """Add `sign * panel.T @ panel` to the blocks of `sums` that are on or above the diagonal."""
    parts = [slice(first, first + PANEL) for first in range(0, len(sums), PANEL)]
    pairs = [(top, left) for place, top in enumerate(parts) for left in parts[place:]]

    def add(index: int) -> None:
        top, left = pairs[index]
        with np.errstate(invalid="ignore", over="ignore"):
            (np.add if sign > 0 else np.subtract)(sums[top, left], panel[:, top].T @ panel[:, left], sums[top, left])

    run_tasks(add, len(pairs), thread_count())


def large_gram(panel_of: Callable[[int, int], FloatTable], n_rows: int, size: int) -> FloatTable:
    """`Zᵀ Z`, where `panel_of(start, stop)` gives those rows of `Z`."""
    require_memory(16 * size**2, f"a square matrix with a side of {size:,}")
    sums = np.zeros((size, size))
    for start in range(0, n_rows, 2 * PANEL):
        add_square(sums, panel_of(start, min(start + 2 * PANEL, n_rows)), 1.0)
    for stop in range(PANEL, size, PANEL):
        sums[stop:, stop - PANEL : stop] = sums[stop - PANEL : stop, stop:].T
    return sums
