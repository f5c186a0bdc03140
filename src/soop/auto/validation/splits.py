"""The holdout, and the cross-validation folds of the remaining rows.

Rows are split in units. A unit is a group, a set of duplicate rows, the rows of one time, or else a single row, and
all its rows are on the same side of every split. Every random choice follows one hash of the seed and a row's position
in the table, so adding or dropping a column leaves the holdout as it is, and two runs can be compared.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from soop.columns.arrow import distinct
from soop.runtime.arrays import Array, Bools, Floats, Ints

N_FOLDS = 6
_MIN_UNITS = 3
_MIN_ROWS = 5  # a smaller table has no holdout
_MAX_HOLDOUT_ROWS, _MAX_VALIDATION_ROWS = 30_000, 25_000
_ENOUGH_VALIDATION_ROWS = 7_000  # these tell models apart, so further folds are for spare time
_ENOUGH_VALIDATION_UNITS = 200
_MAX_ROWS_FOR_SPARE_FOLDS = 500_000
_TIME_SHARE = 0.2  # of the rows are the holdout of a split by time, since a shorter horizon is easier to predict
_ENOUGH_HOLDOUT_ROWS = 150  # a split by both group and time holds out more groups until it has this many
_MAX_HELD_SHARE = 0.35  # of the earlier rows, which the search cannot learn from if their group is held out
_MAX_UNIT_SHARE = 0.4  # a group with more of the rows is needed for training
_MIN_UNITS_TO_SHARE = 4  # a class with fewer rows is not forced into the holdout
_RARE_SHARE = 0.2  # a class is rare if it has less than this share of the mean class's rows
_CHANCE_REPEATS = 0.05  # a repeated row is a duplicate if independent columns would repeat it less often than this
_MIN_DISTINCT_ROWS, _MAX_MEAN_DUPLICATES = 20, 30

Splits = list[tuple[Ints, Ints]]  # the training and the validation rows of each fold


class Split(NamedTuple):
    kind: str  # random, group or time
    units: Ints  # the unit of each row; in a split by time, later units have higher numbers
    train: Ints
    holdout: Ints  # some rows may be in neither part; the final model learns from them too
    folds: list[tuple[Ints, Ints]]  # the training and the validation rows of each fold, as positions in `train`
    n_needed_folds: int = N_FOLDS  # the search uses further ones only if it has time to spare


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


def can_keep_together(duplicates: Ints, groups: Ints | None, *, is_timed: bool) -> bool:
    """Whether duplicates can share a unit without merging different times, or most of the groups.

    A row that recurs later is no leak in a split by time, because the model will meet such rows in use.
    """
    if groups is None:
        return not is_timed
    return np.bincount(_connected_units([duplicates, groups], len(groups))).max() <= max(
        len(groups) / 2, np.bincount(groups).max()
    )


def mix_bits(keys: Array) -> Array:
    """An invertible hash of 64-bit integers."""
    keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys ^ (keys >> np.uint64(29))


def split_rows(
    strata: Ints,
    duplicates: Ints | None,
    groups: Ints | None,
    times: Ints | None,
    seed: int,
    positions: Ints | None = None,
) -> Split:
    """`strata` holds class indices, or zeros. `groups` and `times` count from 0, and `times` is in order of time.

    If the rows are a sample, `positions` are their places in the whole table.
    """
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

    draws = random_draws(np.arange(len(strata)) if positions is None else positions, seed)
    firsts, share = np.unique(units, return_index=True)[1], _holdout_share(len(strata))
    if kind == "group":
        unit_strata = _rarest_classes(units, strata)
        unit_draws = draws[firsts] + (sizes > _MAX_UNIT_SHARE * len(strata))
        share = min(_holdout_share(len(sizes)), 2 * _MAX_HOLDOUT_ROWS / len(strata))
        is_holdout = _lowest_draws(unit_strata, unit_draws, _rounded(share * np.bincount(unit_strata)))
    else:  # Duplicates follow their first row, so finding some moves no other row.
        unit_strata, unit_draws = strata[firsts], draws[firsts]
        is_holdout = _lowest_draws(strata, draws, _rounded(share * np.bincount(strata)))[firsts]
    _share_classes(is_holdout, units, strata, unit_draws, min_units=2 if kind == "group" else _MIN_UNITS_TO_SHARE)
    is_holdout &= len(strata) >= _MIN_ROWS

    order = np.lexsort((unit_draws, unit_strata))
    order, train = order[~is_holdout[order]], np.flatnonzero(~is_holdout[units])
    n_parts = min(len(order), max(N_FOLDS, len(train) // _MAX_VALIDATION_ROWS))
    part_of = np.zeros(len(sizes), np.int64)
    part_of[order] = np.arange(len(order)) % n_parts
    parts = part_of[units[train]]

    def are_enough(n_folds: int) -> bool:
        has_rows = np.count_nonzero(parts < n_folds) >= _ENOUGH_VALIDATION_ROWS
        return bool(has_rows) and n_folds * len(order) / n_parts >= _ENOUGH_VALIDATION_UNITS

    n_needed = next(filter(are_enough, (1, 2, 4)), N_FOLDS)
    n_folds = N_FOLDS if len(train) <= _MAX_ROWS_FOR_SPARE_FOLDS else n_needed
    folds = [_fold(parts != part, parts == part) for part in range(min(n_folds, n_parts))]
    return Split(kind, units, train, np.flatnonzero(is_holdout[units]), folds, n_needed)


def intersect_splits(by_time: Split, by_group: Split) -> Split | None:
    """A split whose scored rows are both later than the training rows and of other groups, if no part is empty."""
    is_held = np.zeros(by_group.units.max() + 1, bool)
    is_held[by_group.units[by_group.holdout]] = True
    groups = by_group.units
    return _intersect(by_time, groups, _with_more_groups(by_time, groups, is_held)) or _intersect(
        by_time, groups, is_held
    )


def _with_more_groups(by_time: Split, groups: Ints, is_held: Bools) -> Bools:
    """A fifth of the groups in a fifth of the time is few rows, so add groups, those with the most late rows first."""
    late, early = (np.bincount(groups[rows], minlength=len(is_held)) for rows in (by_time.holdout, by_time.train))
    others = np.flatnonzero(~is_held & (late > 0))
    others = others[np.argsort(early[others] / late[others], kind="stable")]
    is_needed = late[is_held].sum() + late[others].cumsum() - late[others] < _ENOUGH_HOLDOUT_ROWS
    is_spare = early[is_held].sum() + early[others].cumsum() <= _MAX_HELD_SHARE * early.sum()
    return is_held | np.isin(np.arange(len(is_held)), others[is_needed & is_spare])


def _intersect(by_time: Split, groups: Ints, is_held: Bools) -> Split | None:
    train, holdout = by_time.train[~is_held[groups[by_time.train]]], by_time.holdout[is_held[groups[by_time.holdout]]]
    parts, folds = groups[train] % len(by_time.folds), []
    for part, (earlier, later) in enumerate(by_time.folds):
        is_earlier, is_later = np.isin(train, by_time.train[earlier]), np.isin(train, by_time.train[later])
        folds.append(_fold(is_earlier & (parts != part), is_later & (parts == part)))
    is_whole = len(holdout) and all(len(rows) for fold in folds for rows in fold)
    return Split("time", by_time.units, train, holdout, folds) if is_whole else None


def random_draws(positions: Ints, seed: int) -> Floats:
    """A uniform number below 1 for each position, which depends on nothing but that and the seed."""
    salt = mix_bits(mix_bits(np.array([seed], np.uint64)))
    return (mix_bits(mix_bits(mix_bits(positions.astype(np.uint64) + salt))) >> np.uint64(11)) / 2.0**53


def sample_rows(strata: Ints, n_rows: int, seed: int, positions: Ints | None = None) -> tuple[Ints, Floats | None]:
    """The sorted indices of about `n_rows` random rows, and the weights that undo any change in the classes' shares.

    Every class occurs, and a rare one keeps all its rows, up to half of an equal share. A smaller sample is a part of
    a larger one.
    """
    counts = np.bincount(strata)
    quotas, has_rare = class_quotas(counts, n_rows)
    draws = random_draws(np.arange(len(strata)) if positions is None else positions, seed)
    rows = np.flatnonzero(_lowest_draws(strata, draws, quotas))
    if not has_rare:
        return rows, None
    weights = counts[strata[rows]] / quotas[strata[rows]]
    return rows, weights / weights.mean()


def class_quotas(counts: Ints, n_rows: int) -> tuple[Ints, bool]:
    """The rows of each class in a sample of about `n_rows`, and whether any class is rare."""
    n_classes, rate = int(np.count_nonzero(counts)), n_rows / counts.sum()
    is_rare = (counts > 0) & (counts < _RARE_SHARE * counts.sum() / n_classes)
    kept = np.where(is_rare, np.minimum(counts, max(1, n_rows // (2 * n_classes))), 0)
    other_rate = min(rate, (n_rows - kept.sum()) / counts[~is_rare].sum())
    quotas = np.where(is_rare, np.maximum(kept, rate * counts), other_rate * counts)
    return np.clip(_rounded(quotas), counts > 0, counts), bool(is_rare.any())


def _rounded(quotas: Floats) -> Ints:
    """Rounding the running total keeps the sum right, also when the strata are tiny."""
    return np.diff(np.rint(np.r_[0, quotas.cumsum()])).astype(np.int64)


def _lowest_draws(strata: Ints, draws: Floats, quotas: Ints) -> Bools:
    """Which items are among the `quotas[stratum]` lowest draws of their stratum."""
    order, counts = np.argsort(2.0 * strata + draws), np.bincount(strata)
    is_chosen = np.empty(len(strata), bool)
    is_chosen[order] = np.arange(len(strata)) < (counts.cumsum() - counts + quotas)[strata[order]]
    return is_chosen


def _memberships(units: Ints, strata: Ints) -> tuple[Ints, Ints]:
    """Each pair of a unit and a class that occurs in it."""
    return np.divmod(np.unique(units * (int(strata.max()) + 1) + strata), int(strata.max()) + 1)


def _rarest_classes(units: Ints, strata: Ints) -> Ints:
    """For each unit, the one of its classes that the fewest units have."""
    owners, classes = _memberships(units, strata)
    order = np.lexsort((np.bincount(classes)[classes], owners))
    return classes[order][np.unique(owners[order], return_index=True)[1]]


def _share_classes(is_holdout: Bools, units: Ints, strata: Ints, draws: Floats, min_units: int) -> None:
    """Move units so that training has every class, and the holdout each class that training can spare a unit of."""
    owners, classes = _memberships(units, strata)
    n_units = np.bincount(classes)

    def n_in_training() -> Ints:
        return np.bincount(classes[~is_holdout[owners]], minlength=len(n_units))

    def move_one(candidates: Ints) -> None:
        needed = owners[n_in_training()[classes] == 1]
        if len(spare := np.setdiff1d(candidates, needed)) and np.count_nonzero(~is_holdout) > 2:
            is_holdout[spare[draws[spare].argmin()]] = True

    is_lost = n_in_training()[classes] == 0
    is_holdout[owners[is_lost][np.unique(classes[is_lost], return_index=True)[1]]] = False
    absent = np.flatnonzero((n_in_training() == n_units) & (n_units >= min_units))
    # With very many classes, one unit of each would make the holdout far too large.
    for code in absent[np.argsort(n_units[absent], kind="stable")][: max(2, np.count_nonzero(is_holdout) // 4)]:
        if not is_holdout[own := owners[classes == code]].any():
            move_one(own)
    if not is_holdout.any():
        move_one(owners)


def _split_in_time(units: Ints) -> Split:
    """The latest rows are the holdout. The folds are expanding windows, each validated on the rows that follow it."""
    n_rows, starts = len(units), np.r_[0, np.bincount(units).cumsum()[:-1]]

    def unit_from(row: float, low: int, high: int) -> int:
        return int(np.clip(np.searchsorted(starts, row), low, high))

    end = unit_from(n_rows * (1 - _TIME_SHARE), 2, len(starts) - 1)
    train = np.flatnonzero(units < end)
    size = len(train) / (N_FOLDS + 2)
    n_folds = 2 if size >= _ENOUGH_VALIDATION_ROWS else 4
    edges = sorted({unit_from(len(train) - size * n, 1, end - 1) for n in range(1, n_folds + 1)})
    own = units[train]
    folds = [_fold(own < low, (own >= low) & (own < high)) for low, high in zip(edges, [*edges[1:], end], strict=True)]
    return Split("time", units, train, np.flatnonzero(units >= end), folds[::-1])


def _holdout_share(n_rows: int) -> float:
    """A fifth of a small table, falling to a tenth of a large one."""
    return min(0.2, max(0.1, 600 / n_rows), _MAX_HOLDOUT_ROWS / n_rows)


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
