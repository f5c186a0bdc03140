"""Target statistics for columns of many categories, with no row's own target in its own value.

Rows fall into folds by a keyed draw. A training row gets the statistic of the folds before its own; any other
row, and the model, that of all folds. Using all the other folds instead would let a tree that can tell the
category read a fold's targets from the dip that they leave.
"""

from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import Communicator, global_group_sums, global_sum
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import TRAINING, Purpose, row_keys, seed_for
from soop.model.trees.target_encoding import TargetEncoding, category_ids
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint

N_FOLDS = 16
_FEW_LEVELS = 32
_RARE_ROWS = 500  # a category's mean number of rows, below which splitting on categories fits their noise
_MOST_CLASSES = 32  # each adds a column to every tree, and a tree to every round
_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 1.0, 100.0


class Summarised(NamedTuple):
    statistics: TargetEncoding
    values: FloatTable  # [row, statistic]


def needs_statistics(n_levels: Ints, n_rows: int, max_bins: int) -> Bools:
    return (n_levels > max_bins) | ((n_levels > _FEW_LEVELS) & (n_levels * _RARE_ROWS > n_rows))


def summarise(
    codes: dict[int, Array], n_levels: Ints, samples: Samples, n_outputs: int, seed: int, comm: Communicator
) -> Summarised:
    """For each column of `codes`: a category's weight, and its mean target or share of each class."""
    targets, weights, roles = samples
    is_training = roles == TRAINING
    weights = is_training * (1.0 if weights is None else weights)
    weights = weights * (global_sum(comm, is_training * 1.0) / global_sum(comm, weights))  # in rows
    # Rows that are not trained on have a last fold to themselves, without weight.
    folds = np.where(
        is_training, row_keys(seed_for(seed, Purpose.FOLDS), comm.row_numbers(len(roles))) % N_FOLDS, N_FOLDS
    )
    classes = np.arange(0)
    if n_outputs > 1:
        totals = global_group_sums(comm, weights, targets.astype(np.intp), n_outputs)
        classes = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
    sources: list[int] = []
    tables: list[Array] = []
    values = np.empty((len(roles), len(codes) * (1 + max(1, len(classes)))), order="F")
    for column, own_codes in codes.items():
        shape = (n_levels[column] + 1, N_FOLDS + 1)
        levels = category_ids(own_codes, shape[0])
        cells = levels * shape[1] + folds
        masses = _earlier_folds(comm, weights, cells, shape)
        values[:, len(tables)] = masses[levels, N_FOLDS]
        tables.append(masses[:, N_FOLDS].copy())
        for outcomes in (targets == label for label in classes) if len(classes) else [targets]:
            checkpoint()
            means = _smoothed_means(comm, outcomes, weights, cells, masses)
            values[:, len(tables)] = means.ravel()[cells]
            tables.append(means[:, N_FOLDS].copy())
        sources += [column] * (len(tables) - len(sources))
    return Summarised(TargetEncoding(np.array(sources), tuple(tables)), values)


def _earlier_folds(comm: Communicator, values: Floats, cells: Ints, shape: tuple[int, int]) -> FloatTable:
    """[level, fold]: the sum over the folds before it."""
    sums = global_group_sums(comm, values, cells, shape[0] * shape[1]).reshape(shape)
    return sums.cumsum(axis=1) - sums


def _smoothed_means(
    comm: Communicator, outcomes: Array, weights: Floats, cells: Ints, masses: FloatTable
) -> FloatTable:
    """Deviations from the overall mean, shrunk as far as the variance within and between categories suggests."""
    totals = masses[:, N_FOLDS]
    n_rows, n_seen = totals.sum(), np.count_nonzero(totals)
    deviations = outcomes - global_sum(comm, weights * outcomes) / n_rows
    sums = _earlier_folds(comm, weights * deviations, cells, masses.shape)
    between = (sums[totals > 0, N_FOLDS] ** 2 / totals[totals > 0]).sum()
    noise = max(global_sum(comm, weights * deviations**2) - between, 0) / max(n_rows - n_seen, 1)
    signal = (between - (n_seen - 1) * noise) / max(n_rows - (totals**2).sum() / n_rows, 1)
    prior_rows = np.clip(noise / signal, _LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS) if signal > 0 else _MOST_PRIOR_ROWS
    return sums / (masses + prior_rows)
