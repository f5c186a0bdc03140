"""Interventional Shapley values of any function of a row, by sampling permutations.

An absent column takes its value from a *background* row. A *path* starts at a background row, and switches one column
after another to the row that is explained. Each column is credited with the change that its switch makes to the
prediction. So the credits of a path add up exactly, and their mean over all orders is the Shapley value. Each order is
also walked backwards, which makes the mean exact for a function whose columns interact only in pairs. Every row takes
the same paths, so its values do not depend on the other rows. With few columns, all subsets are predicted instead.

See Štrumbelj and Kononenko, "Explaining prediction models and individual predictions with feature contributions"
(2014), and Mitchell, Cooper, Frank and Holmes, "Sampling Permutations for Shapley Value Estimation" (2022).
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import comb

from soop.runtime.arrays import Array, Floats, FloatTable, Ints, IntTable
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

Predict = Callable[[FloatTable], FloatTable]  # from (n_rows, n_codes) to (n_rows, n_outputs)

_PREDICTIONS_PER_ROW = 2000
_MIN_PERMUTATIONS, _MAX_PERMUTATIONS = 8, 100
_BLOCK_CELLS = 2**21


def default_permutations(n_columns: int) -> int:
    return int(np.clip(_PREDICTIONS_PER_ROW // (2 * n_columns), _MIN_PERMUTATIONS, _MAX_PERMUTATIONS))


def sampled_values(
    predict: Predict, X: Any, background: Any, sources: Ints, n_permutations: int
) -> tuple[Array, Floats]:
    """Return the values, with shape (n_rows, n_columns, n_outputs), and the mean prediction on the background.

    `X` and `background` are float matrices, dense or CSR. `sources` gives the user's column for each of theirs, and
    those with the same source are switched together. At most `n_permutations` rows of the background are used.
    """
    random, n_columns = np.random.default_rng(0), int(sources.max()) + 1
    background = _dense(background[random.permutation(background.shape[0])[:n_permutations]])
    starts = predict(background)
    require_memory(8 * X.shape[0] * n_columns * starts.shape[1], "a SHAP value for each row and column")
    values = np.empty((X.shape[0], n_columns, starts.shape[1]))
    n_orders = len(background) * -(-n_permutations // len(background))  # each background row takes as many
    orders = random.permuted(np.tile(np.arange(n_columns), (n_orders, 1)), axis=1)
    is_small = 2**n_columns * len(background) <= 2 * max(orders.size, _PREDICTIONS_PER_ROW)
    for index in range(X.shape[0]):
        row = _dense(X[index : index + 1])[0]
        if is_small:
            values[index] = _from_subsets(predict, row, background, sources)
        else:
            values[index] = _from_paths(predict, row, background, sources, starts, np.vstack([orders, orders[:, ::-1]]))
    return values, starts.mean(axis=0)


def _dense(matrix: Any) -> FloatTable:
    return matrix.toarray() if issparse(matrix) else matrix


def _blocks(n_rows: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK_CELLS // width)
    for start in range(0, n_rows, step):
        checkpoint()
        yield slice(start, start + step)


def _from_paths(
    predict: Predict, row: Floats, background: FloatTable, sources: Ints, starts: FloatTable, orders: IntTable
) -> FloatTable:
    """A switch that changes nothing, because both rows have the same value, is not predicted."""
    origins, (n_paths, n_columns) = np.arange(len(orders)) % len(background), orders.shape
    differs = np.zeros((len(background), n_columns), bool)
    at_rows, at_codes = np.nonzero((background != row) & ~(np.isnan(background) & np.isnan(row)))
    differs[at_rows, sources[at_codes]] = True
    paths, steps = np.nonzero(np.take_along_axis(differs[origins], orders, axis=1))
    switched_at, after = np.argsort(orders, axis=1)[:, sources], np.empty((len(paths), starts.shape[1]))
    for block in _blocks(len(paths), len(row)):
        is_switched = switched_at[paths[block]] <= steps[block, None]
        after[block] = predict(np.where(is_switched, row, background[origins[paths[block]]]))
    is_first = np.diff(paths, prepend=-1) > 0
    before = np.where(is_first[:, None], starts[origins[paths]], np.roll(after, 1, axis=0))
    values = np.zeros((n_columns, starts.shape[1]))
    np.add.at(values, orders[paths, steps], after - before)
    return values / n_paths


def _from_subsets(predict: Predict, row: Floats, background: FloatTable, sources: Ints) -> FloatTable:
    """Apply Shapley's formula. A subset's number has a bit for each column that is present."""
    n_columns = int(sources.max()) + 1
    bits = 1 << np.arange(n_columns)
    is_present = np.arange(2**n_columns)[:, None] & bits != 0
    means = []
    for block in _blocks(len(is_present), background.size):
        mixed = np.where(is_present[block, None, sources], row, background)
        means.append(predict(mixed.reshape(-1, len(row))).reshape(len(mixed), len(background), -1).mean(axis=1))
    worths, values = np.concatenate(means), []
    for column, bit in enumerate(bits):
        without = np.flatnonzero(~is_present[:, column])
        weights = 1 / (n_columns * comb(n_columns - 1, is_present[without].sum(axis=1)))
        values.append(weights @ (worths[without + bit] - worths[without]))
    return np.array(values)
