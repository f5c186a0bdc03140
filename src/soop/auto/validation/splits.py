"""Which rows are set aside untouched, and the folds of the others.

Rows are split in units: a group, a set of copies, or the rows of one time. A unit never straddles a split.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from soop.columns.arrow import distinct
from soop.runtime.arrays import Array, Bools, Ints

N_FOLDS = 6
_FEWEST_UNITS = 3
_FEWEST_ROWS = 5  # below which none can be spared
_MOST_UNTOUCHED, _MOST_VALIDATING = 30_000, 25_000
_ENOUGH_VALIDATING = 7_000  # rows that tell models apart; further folds would only take time
_CHANCE_REPEATS = 0.05  # expected of a row whose columns were independent
_FEWEST_PATTERNS, _MOST_COPIES = 20, 30


class Split(NamedTuple):
    kind: str  # random, group or time
    units: Ints  # of every row; in a split by time, later units have higher numbers
    train: Ints
    holdout: Ints
    folds: list[tuple[Ints, Ints]]  # rows to learn from and to validate on, as positions in `searched`


def find_copies(table: pa.Table) -> Ints | None:
    """A number for each row, shared by copies. Repeats that the columns' few values explain are not copies."""
    n_rows = len(table)
    keys, log_chance = np.zeros(n_rows, np.uint64), np.zeros(n_rows)
    for values in table.columns:
        _, counts, places = distinct(values)
        if len(counts) == n_rows:
            return None
        keys = mixed(keys + places.astype(np.uint64))
        log_chance += np.log(np.append(counts, max(1, values.null_count)) / n_rows)[places]
    _, counts, patterns = distinct(pa.array(keys))
    is_copy = (counts[patterns] > 1) & (log_chance < np.log(_CHANCE_REPEATS / n_rows))
    # Columns that follow from each other have fewer combinations than chance suggests.
    if not is_copy.any() or len(counts) < max(_FEWEST_PATTERNS, n_rows / _MOST_COPIES):
        return None
    return _numbered(np.where(is_copy, patterns, len(counts) + np.arange(n_rows)))


def can_stay_together(copies: Ints, groups: Ints | None, times: Ints | None) -> bool:
    """Not if that would tie different times together, or most of the groups.

    A row that recurs later is no leak in a split by time: the model will meet such rows in use.
    """
    if groups is None:
        return times is None
    return np.bincount(_joined([copies, groups], len(groups))).max() <= max(len(groups) / 2, np.bincount(groups).max())


def mixed(keys: Array) -> Array:
    """A one-to-one scramble of 64 bits."""
    keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys ^ (keys >> np.uint64(29))


def split_rows(strata: Ints, copies: Ints | None, groups: Ints | None, times: Ints | None, seed: int) -> Split:
    """`strata` are class codes, or zeros. `groups` and `times` are codes from 0, and those of times rise with them."""
    kind = "time" if times is not None else "group" if groups is not None else "random"
    ties = [tie for tie in (copies, times if groups is None else groups) if tie is not None]
    units = _joined(ties, len(strata))
    sizes = np.bincount(units)
    if kind != "random" and len(sizes) < _FEWEST_UNITS:
        what = "times" if groups is None else "groups"
        raise ValueError(f"A split by {kind} needs {_FEWEST_UNITS} separate {what} or more, not {len(sizes)}.")
    if times is not None:
        order = np.argsort(np.bincount(units, times) / sizes, kind="stable")
        return _split_in_time(np.argsort(order)[units])

    unit_strata = np.zeros(len(sizes), np.int64)
    unit_strata[units] = strata
    order = by_stratum(unit_strata, seed)
    is_untouched = np.zeros(len(sizes), bool)
    if len(strata) >= _FEWEST_ROWS:
        spare = order[np.bincount(unit_strata)[unit_strata[order]] > 1]  # a class's only unit is learned from
        spare = spare if len(spare) else order
        is_untouched[spare[_evenly(len(spare), _untouched_share(len(strata)))]] = True
    order, searched = order[~is_untouched[order]], np.flatnonzero(~is_untouched[units])
    n_parts = min(len(order), max(N_FOLDS, len(searched) // _MOST_VALIDATING))
    part_of = np.zeros(len(sizes), np.int64)
    part_of[order] = np.arange(len(order)) % n_parts
    parts = part_of[units[searched]]
    n_folds = next((n for n in (1, 2, 4) if np.count_nonzero(parts < n) >= _ENOUGH_VALIDATING), N_FOLDS)
    folds = [_both(parts != part, parts == part) for part in range(min(n_folds, n_parts))]
    return Split(kind, units, searched, np.flatnonzero(is_untouched[units]), folds)


def by_stratum(strata: Ints, seed: int) -> Ints:
    """Row numbers, shuffled within each stratum."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def sample_rows(strata: Ints, n_rows: int, seed: int) -> Ints:
    """About so many rows at random, in order, with at least one of each stratum."""
    generator, counts = np.random.default_rng(seed), np.bincount(strata)
    rows = generator.choice(len(strata), n_rows, replace=False, shuffle=False)
    missed = np.flatnonzero((counts > 0) & (np.bincount(strata[rows], minlength=len(counts)) == 0))
    return np.sort(np.r_[rows, [np.argmax(strata == stratum) for stratum in missed]].astype(np.int64))


def _split_in_time(units: Ints) -> Split:
    """The last rows are untouched, and each fold validates on the rows that follow those it learns from."""
    n_rows, starts = len(units), np.r_[0, np.bincount(units).cumsum()[:-1]]

    def unit_from(row: float, low: int, high: int) -> int:
        return int(np.clip(np.searchsorted(starts, row), low, high))

    end = unit_from(n_rows * (1 - _untouched_share(n_rows)), 2, len(starts) - 1)
    searched = np.flatnonzero(units < end)
    size = min(len(searched) / (N_FOLDS + 2), _MOST_VALIDATING)
    n_folds = next((n for n in (1, 2) if n * size >= _ENOUGH_VALIDATING), 4)
    edges = sorted({unit_from(len(searched) - size * n, 1, end - 1) for n in range(1, n_folds + 1)})
    own = units[searched]
    folds = [_both(own < low, (own >= low) & (own < high)) for low, high in zip(edges, [*edges[1:], end], strict=True)]
    return Split("time", units, searched, np.flatnonzero(units >= end), folds[::-1])


def _untouched_share(n_rows: int) -> float:
    """A fifth of a small table, falling to a tenth."""
    return min(0.2, max(0.1, 600 / n_rows), _MOST_UNTOUCHED / n_rows)


def _evenly(n_items: int, share: float) -> Ints:
    n_taken = max(1, round(n_items * share))
    return ((np.arange(n_taken) + 0.5) * n_items / n_taken).astype(np.int64)


def _both(learning: Bools, validating: Bools) -> tuple[Ints, Ints]:
    return np.flatnonzero(learning), np.flatnonzero(validating)


def _numbered(keys: Array) -> Ints:
    return distinct(pa.array(keys))[2].astype(np.int64)


def _joined(ties: list[Ints], n_rows: int) -> Ints:
    """Rows that share a number in any of the ties share one in the result."""
    if len(ties) < 2:
        return _numbered(ties[0]) if ties else np.arange(n_rows)
    first, second = map(_numbered, ties)
    graph = coo_array((np.ones(n_rows, bool), (first, n_rows + second)), shape=(2 * n_rows, 2 * n_rows))
    return _numbered(connected_components(graph, directed=False)[1][first])
