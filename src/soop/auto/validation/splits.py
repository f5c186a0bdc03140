"""The holdout, and the cross-validation folds of the remaining rows.

Rows are split in units. A unit is a group, a set of duplicate rows, the rows of one time, or else a single row, and
all its rows are on the same side of every split.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from soop.columns.arrow import distinct
from soop.runtime.arrays import Array, Bools, Ints

N_FOLDS = 6
_MIN_UNITS = 3
_MIN_ROWS = 5  # a smaller table has no holdout
_MAX_HOLDOUT_ROWS, _MAX_VALIDATION_ROWS = 30_000, 25_000
_ENOUGH_VALIDATION_ROWS = 7_000  # these tell models apart, so further folds would only take time
_CHANCE_REPEATS = 0.05  # a repeated row is a duplicate if independent columns would repeat it less often than this
_MIN_DISTINCT_ROWS, _MAX_MEAN_DUPLICATES = 20, 30


class Split(NamedTuple):
    kind: str  # random, group or time
    units: Ints  # the unit of each row; in a split by time, later units have higher numbers
    train: Ints
    holdout: Ints
    folds: list[tuple[Ints, Ints]]  # the training and the validation rows of each fold, as positions in `train`


def find_duplicates(table: pa.Table) -> Ints | None:
    """A key for each row that duplicates share, or None if no more rows repeat than is expected by chance."""
    n_rows = len(table)
    keys, log_chance = np.zeros(n_rows, np.uint64), np.zeros(n_rows)
    for values in table.columns:
        _, counts, places = distinct(values)
        if len(counts) == n_rows:
            return None
        keys = mix_bits(keys + places.astype(np.uint64))
        log_chance += np.log(np.append(counts, max(1, values.null_count)) / n_rows)[places]
    _, counts, patterns = distinct(pa.array(keys))
    is_duplicate = (counts[patterns] > 1) & (log_chance < np.log(_CHANCE_REPEATS / n_rows))
    # Dependent columns have fewer combinations than independence predicts, so a table of few distinct rows is exempt.
    if not is_duplicate.any() or len(counts) < max(_MIN_DISTINCT_ROWS, n_rows / _MAX_MEAN_DUPLICATES):
        return None
    return _factorized(np.where(is_duplicate, patterns, len(counts) + np.arange(n_rows)))


def can_keep_together(duplicates: Ints, groups: Ints | None, times: Ints | None) -> bool:
    """Whether duplicates can share a unit without merging different times, or most of the groups.

    A row that recurs later is no leak in a split by time, because the model will meet such rows in use.
    """
    if groups is None:
        return times is None
    return np.bincount(_connected_units([duplicates, groups], len(groups))).max() <= max(
        len(groups) / 2, np.bincount(groups).max()
    )


def mix_bits(keys: Array) -> Array:
    """An invertible hash of 64-bit integers."""
    keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys ^ (keys >> np.uint64(29))


def split_rows(strata: Ints, duplicates: Ints | None, groups: Ints | None, times: Ints | None, seed: int) -> Split:
    """`strata` holds class indices, or zeros. `groups` and `times` count from 0, and `times` is in order of time."""
    kind = "time" if times is not None else "group" if groups is not None else "random"
    keys = [key for key in (duplicates, times if groups is None else groups) if key is not None]
    units = _connected_units(keys, len(strata))
    sizes = np.bincount(units)
    if kind != "random" and len(sizes) < _MIN_UNITS:
        what = "times" if groups is None else "groups"
        raise ValueError(f"A split by {kind} needs {_MIN_UNITS} separate {what} or more, not {len(sizes)}.")
    if times is not None:
        order = np.argsort(np.bincount(units, times) / sizes, kind="stable")
        return _split_in_time(np.argsort(order)[units])

    unit_strata = np.zeros(len(sizes), np.int64)
    unit_strata[units] = strata
    order = _shuffled_by_stratum(unit_strata, seed)
    is_holdout = np.zeros(len(sizes), bool)
    if len(strata) >= _MIN_ROWS:
        eligible = order[np.bincount(unit_strata)[unit_strata[order]] > 1]  # A class's only unit is for training.
        eligible = eligible if len(eligible) else order
        is_holdout[eligible[_evenly_spaced(len(eligible), _holdout_share(len(strata)))]] = True
    order, train = order[~is_holdout[order]], np.flatnonzero(~is_holdout[units])
    n_parts = min(len(order), max(N_FOLDS, len(train) // _MAX_VALIDATION_ROWS))
    part_of = np.zeros(len(sizes), np.int64)
    part_of[order] = np.arange(len(order)) % n_parts
    parts = part_of[units[train]]
    n_folds = next((n for n in (1, 2, 4) if np.count_nonzero(parts < n) >= _ENOUGH_VALIDATION_ROWS), N_FOLDS)
    folds = [_fold(parts != part, parts == part) for part in range(min(n_folds, n_parts))]
    return Split(kind, units, train, np.flatnonzero(is_holdout[units]), folds)


def _shuffled_by_stratum(strata: Ints, seed: int) -> Ints:
    """The row indices, sorted by stratum and shuffled within each."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def sample_rows(strata: Ints, n_rows: int, seed: int) -> Ints:
    """The sorted indices of `n_rows` random rows, and of one more row for each stratum that they miss."""
    generator, counts = np.random.default_rng(seed), np.bincount(strata)
    rows = generator.choice(len(strata), n_rows, replace=False, shuffle=False)
    missed = np.flatnonzero((counts > 0) & (np.bincount(strata[rows], minlength=len(counts)) == 0))
    return np.sort(np.r_[rows, [np.argmax(strata == stratum) for stratum in missed]].astype(np.int64))


def _split_in_time(units: Ints) -> Split:
    """The latest rows are the holdout. The folds are expanding windows, each validated on the rows that follow it."""
    n_rows, starts = len(units), np.r_[0, np.bincount(units).cumsum()[:-1]]

    def unit_from(row: float, low: int, high: int) -> int:
        return int(np.clip(np.searchsorted(starts, row), low, high))

    end = unit_from(n_rows * (1 - _holdout_share(n_rows)), 2, len(starts) - 1)
    train = np.flatnonzero(units < end)
    size = min(len(train) / (N_FOLDS + 2), _MAX_VALIDATION_ROWS)
    n_folds = next((n for n in (1, 2) if n * size >= _ENOUGH_VALIDATION_ROWS), 4)
    edges = sorted({unit_from(len(train) - size * n, 1, end - 1) for n in range(1, n_folds + 1)})
    own = units[train]
    folds = [_fold(own < low, (own >= low) & (own < high)) for low, high in zip(edges, [*edges[1:], end], strict=True)]
    return Split("time", units, train, np.flatnonzero(units >= end), folds[::-1])


def _holdout_share(n_rows: int) -> float:
    """A fifth of a small table, falling to a tenth of a large one."""
    return min(0.2, max(0.1, 600 / n_rows), _MAX_HOLDOUT_ROWS / n_rows)


def _evenly_spaced(n_items: int, share: float) -> Ints:
    n_taken = max(1, round(n_items * share))
    return ((np.arange(n_taken) + 0.5) * n_items / n_taken).astype(np.int64)


def _fold(is_training: Bools, is_validation: Bools) -> tuple[Ints, Ints]:
    return np.flatnonzero(is_training), np.flatnonzero(is_validation)


def _factorized(keys: Array) -> Ints:
    return distinct(pa.array(keys))[2].astype(np.int64)


def _connected_units(keys: list[Ints], n_rows: int) -> Ints:
    """Number the units, such that rows with the same value of either key are in the same unit."""
    if len(keys) < 2:
        return _factorized(keys[0]) if keys else np.arange(n_rows)
    first, second = map(_factorized, keys)
    graph = coo_array((np.ones(n_rows, bool), (first, n_rows + second)), shape=(2 * n_rows, 2 * n_rows))
    return _factorized(connected_components(graph, directed=False)[1][first])
