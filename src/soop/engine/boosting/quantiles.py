"""Exact weighted quantiles of many groups at once, by radix selection.

Each pass counts one digit of the keys, keeps in every group the digit that holds the wanted rank, and drops the rows
that have another. Unlike a sort, the counts can be summed over the workers of a cluster.
"""

import numpy as np

from soop.engine.boosting.communicator import Communicator, global_count, quantize
from soop.runtime.arrays import Floats, Int32s, Ints, IntTable
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span

_HIGHEST = 2**63 - 1
_LOWEST = -(2**63)
_TIE_SLACK = 1e-13  # It preserves ties, however the weights are scaled.
_UNWEIGHTED = np.empty(0, np.int64)


def select(
    comm: Communicator, keys: Ints, groups: Int32s, ranks: Ints, weights: Ints = _UNWEIGHTED
) -> tuple[Ints, Ints]:
    """Each group's smallest key whose cumulative weight reaches its rank, and the surplus. Group -1 is ignored."""
    n_groups = len(ranks)
    bits = min(12, max(5, (global_count(comm, len(keys)) // n_groups).bit_length() - 2))
    prefixes, ranks, surpluses = np.zeros(n_groups, np.int64), ranks.copy(), np.zeros(n_groups, np.int64)
    rows, n_rows, known = np.empty(len(keys), np.int32), len(keys), 0
    while known < 64:
        width = min(bits, 64 - known)
        counts = np.zeros((n_groups, 1 << width), np.int64)
        n_rows = _count_digits(keys, groups, weights, rows, n_rows, prefixes, known, width, counts)
        _choose_digits(comm.allreduce(counts, np.add), width, prefixes, ranks, surpluses)
        known += width
    return prefixes ^ _LOWEST, surpluses


def group_quantiles(
    comm: Communicator,
    values: Floats,
    weights: Floats | None,
    groups: Int32s,
    n_groups: int,
    quantile: float,
    interpolate: bool,
) -> Floats:
    """The smallest value that minimises each group's pinball loss, or 0 for an empty group.

    With `interpolate` it is the midpoint of all such values or, without weights, NumPy's default quantile.
    """
    int_weights = _UNWEIGHTED if weights is None else np.maximum(quantize(comm, weights)[0], 1)
    totals = np.zeros((n_groups, 1), np.int64)
    keys = _sortable(values.view(np.int64))
    _count_digits(keys, groups, int_weights, np.empty(len(keys), np.int32), len(keys), totals[0], 0, 0, totals)
    totals = comm.allreduce(totals[:, 0], np.add)
    if interpolate and weights is None:
        fractions, positions = np.modf(quantile * (totals - 1))
        lower, surpluses = select(comm, keys, groups, np.minimum(positions.astype(np.int64) + 1, totals))
        fractions[(surpluses > 0) | (totals == 0)] = 0
    else:
        ranks = np.clip(np.ceil(quantile * totals * (1 - _TIE_SLACK)).astype(np.int64), 1, totals)
        lower, surpluses = select(comm, keys, groups, ranks, int_weights)
        below = ranks + surpluses
        fractions = 0.5 * interpolate * ((below <= quantile * totals * (1 + _TIE_SLACK)) & (below < totals))
    upper = lower
    if fractions.any():
        upper = np.full(n_groups, _HIGHEST)
        _find_next(keys, groups, lower, upper)
        upper = np.where(fractions > 0, comm.allreduce(upper, np.minimum), lower)
    low, high = (_sortable(np.where(totals > 0, ends, 0)).view(np.float64) for ends in (lower, upper))
    return low * (1 - fractions) + high * fractions


def _sortable(bits: Ints) -> Ints:
    """Map the bits of floats to integers that sort in the same order. The map is its own inverse."""
    keys = bits >> 63
    keys &= _HIGHEST
    keys ^= bits
    return keys


@jit_entry
def _count_digits(
    keys: Ints,
    groups: Int32s,
    weights: Ints,
    rows: Int32s,
    n_rows: int,
    prefixes: Ints,
    known: int,
    width: int,
    counts: IntTable,
) -> int:
    """Keep the rows whose `known` highest bits are their group's prefix, and count their next `width` bits."""
    n_kept, mask = 0, (1 << width) - 1
    for index in range(n_rows):
        row = np.int64(span(rows)[index]) if known else index
        group, key = span(groups)[row], span(keys)[row] ^ _LOWEST
        if group < 0 or (known and (key ^ span(prefixes)[group] << (64 - known)) >> (64 - known)):
            continue
        span(counts)[group, key >> ((64 - known - width) & 63) & mask] += span(weights)[row] if len(weights) else 1
        span(rows)[n_kept] = row
        n_kept += 1
    return n_kept


@jit_entry
def _choose_digits(counts: IntTable, width: int, prefixes: Ints, ranks: Ints, surpluses: Ints) -> None:
    for group in range(len(ranks)):
        by_digit, digit, rank = span(counts)[group], 0, ranks[group]
        while digit < len(by_digit) - 1 and by_digit[digit] < rank:
            rank -= by_digit[digit]
            digit += 1
        prefixes[group], ranks[group], surpluses[group] = prefixes[group] << width | digit, rank, by_digit[digit] - rank


@jit_entry
def _find_next(keys: Ints, groups: Int32s, lower: Ints, upper: Ints) -> None:
    for row in range(len(keys)):
        group, key = groups[row], keys[row]
        if group >= 0:
            upper[group] = min(upper[group], key if key > lower[group] else _HIGHEST)
