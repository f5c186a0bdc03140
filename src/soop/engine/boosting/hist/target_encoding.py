"""Ordered target encoding for columns of many categories, so that no row's target enters its own value.

Rows fall into folds by a keyed draw. A training row gets the statistic of the folds before its own. Any other row, and
the model, gets that of all folds. Using all the other folds instead would leak: a tree that can tell the category could
read a fold's targets from the dip that leaving them out makes. See Prokhorenkova et al., "CatBoost: Unbiased Boosting
with Categorical Features", 2018.
"""

import numpy as np

from soop.engine.boosting.communicator import Communicator, global_group_sums, global_sum
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import TRAINING, Purpose, row_keys, seed_for
from soop.model.trees.target_encoding import TargetEncoding, category_ids
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint

N_FOLDS = 16
_FEW_CATEGORIES = 32
_RARE_ROWS = 500  # If categories average fewer rows, splitting on them directly fits their noise.
_MAX_CLASSES = 32  # Each adds a feature to every tree, and a tree to every round.
_MIN_PRIOR_ROWS, _MAX_PRIOR_ROWS = 1.0, 100.0


def needs_target_encoding(n_categories: Ints, n_rows: int, max_bins: int) -> Bools:
    return (n_categories > max_bins) | ((n_categories > _FEW_CATEGORIES) & (n_categories * _RARE_ROWS > n_rows))


def encode_targets(
    codes: dict[int, Array], n_categories: Ints, samples: Samples, n_outputs: int, seed: int, comm: Communicator
) -> tuple[TargetEncoding, FloatTable]:
    """Encode each column of `codes` by a category's weight, and its mean target or its fraction of each class.

    Return the model's lookup tables, and the rows' values as a table [row, encoded feature].
    """
    targets, weights, roles = samples
    is_training = roles == TRAINING
    weights = is_training * (1.0 if weights is None else weights)
    weights = weights * (global_sum(comm, is_training * 1.0) / global_sum(comm, weights))  # Their mean is now 1.
    # Rows that are not trained on have a last fold to themselves, without weight.
    folds = np.where(
        is_training, row_keys(seed_for(seed, Purpose.FOLDS), comm.row_numbers(len(roles))) % N_FOLDS, N_FOLDS
    )
    classes = np.arange(0)
    if n_outputs > 1:
        totals = global_group_sums(comm, weights, targets.astype(np.intp), n_outputs)
        classes = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    sources: list[int] = []
    tables: list[Array] = []
    values = np.empty((len(roles), len(codes) * (1 + max(1, len(classes)))), order="F")
    for column, column_codes in codes.items():
        shape = (n_categories[column] + 1, N_FOLDS + 1)
        ids = category_ids(column_codes, shape[0])
        cells = ids * shape[1] + folds
        fold_weights = _earlier_folds(comm, weights, cells, shape)
        values[:, len(tables)] = fold_weights[ids, N_FOLDS]
        tables.append(fold_weights[:, N_FOLDS].copy())
        for outcomes in (targets == label for label in classes) if len(classes) else [targets]:
            checkpoint()
            means = _smoothed_means(comm, outcomes, weights, cells, fold_weights)
            values[:, len(tables)] = means.ravel()[cells]
            tables.append(means[:, N_FOLDS].copy())
        sources += [column] * (len(tables) - len(sources))
    return TargetEncoding(np.array(sources), tuple(tables)), values


def _earlier_folds(comm: Communicator, values: Floats, cells: Ints, shape: tuple[int, int]) -> FloatTable:
    """For each [category, fold], the sum of `values` over the earlier folds."""
    sums = global_group_sums(comm, values, cells, shape[0] * shape[1]).reshape(shape)
    return sums.cumsum(axis=1) - sums


def _smoothed_means(
    comm: Communicator, outcomes: Array, weights: Floats, cells: Ints, fold_weights: FloatTable
) -> FloatTable:
    """Deviations from the overall mean, shrunk as far as the variance within and between categories suggests."""
    totals = fold_weights[:, N_FOLDS]
    n_rows, n_seen = totals.sum(), np.count_nonzero(totals)
    deviations = outcomes - global_sum(comm, weights * outcomes) / n_rows
    sums = _earlier_folds(comm, weights * deviations, cells, fold_weights.shape)
    between = (sums[totals > 0, N_FOLDS] ** 2 / totals[totals > 0]).sum()
    noise = max(global_sum(comm, weights * deviations**2) - between, 0) / max(n_rows - n_seen, 1)
    signal = (between - (n_seen - 1) * noise) / max(n_rows - (totals**2).sum() / n_rows, 1)
    prior_rows = np.clip(noise / signal, _MIN_PRIOR_ROWS, _MAX_PRIOR_ROWS) if signal > 0 else _MAX_PRIOR_ROWS
    return sums / (fold_weights + prior_rows)
