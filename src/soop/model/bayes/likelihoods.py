"""Joint log likelihoods log P(x, y) of Gaussian and categorical naive Bayes, with shape (n_classes, n_samples)."""

import numpy as np

from soop.model.linear.matrix import BLOCK_VALUES, Matrix, for_kernel
from soop.model.linear.sparse_products import store_down
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import lane_sum, multiply_add, splat, where


@jit_entry
def _prepare_gaussians(
    variances: FloatTable, priors: Floats, scales: FloatTable, log_norms: FloatTable, log_priors: Floats
) -> bool:
    """Fill the last three arrays, and return whether all variances are positive."""
    for label in range(len(variances)):
        log_priors[label] = np.log(priors[label])
        for column in range(variances.shape[1]):
            variance = variances[label, column]
            if not variance > 0.0:
                return False
            scales[label, column] = 1.0 / np.sqrt(2.0 * variance)
            log_norms[label, column] = -0.5 * np.log(2.0 * np.pi * variance) if variance < np.inf else 0.0
    return True


@jit_entry
def _score_gaussians(
    block: FloatTable,
    means: FloatTable,
    scales: FloatTable,
    log_norms: FloatTable,
    log_priors: Floats,
    scores: FloatTable,
    start: int,
) -> None:
    for index in range(len(block)):
        row = span(block)[index]
        for label in range(len(means)):
            sums = splat(0.0, LANES)
            for first in range(0, len(row), LANES):
                values = load_doubles(row, first)
                deviations = values - load_doubles(span(means)[label], first)
                distances = deviations * load_doubles(span(scales)[label], first)
                terms = multiply_add(-distances, distances, load_doubles(span(log_norms)[label], first))
                sums += where(values == values, terms, 0.0)
            span(scores)[label, start + index] = lane_sum(sums) + span(log_priors)[label]


@jit_entry
def _score_categories(
    block: FloatTable, offsets: Ints, table: FloatTable, log_priors: Floats, scores: FloatTable, start: int
) -> bool:
    has_bad_value, starts = False, span(offsets)
    for index in range(len(block)):
        row = span(block)[index]
        for first in range(0, len(log_priors), LANES):
            sums = load_doubles(span(log_priors), first)
            for column in range(len(row)):
                value = row[column]
                if 0.0 <= value < starts[column + 1] - starts[column]:
                    sums += load_doubles(span(table)[starts[column] + int(value)], first)
                else:
                    has_bad_value |= value < 0.0 or value == np.inf
            store_down(span(scores), first, start + index, sums)
    return has_bad_value


def _block_rows(matrix: Matrix, n_classes: int) -> int:
    return max(16, BLOCK_VALUES // (matrix.n_columns * n_classes))


def gaussian_scores(matrix: Matrix, means: FloatTable, variances: FloatTable, priors: Floats) -> FloatTable:
    """`means` and `variances` must have shape (n_classes, n_features). A column of infinite variance is left out."""
    scales, log_norms, log_priors = np.empty(means.shape), np.empty(means.shape), np.empty(len(means))
    if not _prepare_gaussians(for_kernel(variances), for_kernel(priors), scales, log_norms, log_priors):
        raise ValueError("Every value of var_ must be positive.")
    means, scores = for_kernel(means), np.empty((len(means), matrix.n_rows))

    def score(start: int, stop: int) -> None:
        _score_gaussians(matrix.dense_block(start, stop), means, scales, log_norms, log_priors, scores, start)

    matrix.each_block(score, _block_rows(matrix, len(means)))
    return scores


def category_scores(matrix: Matrix, sizes: Ints, table: FloatTable, log_priors: Floats) -> FloatTable | None:
    """Return None if the matrix has a negative or infinite value.

    `sizes` are the columns' numbers of categories. `table` holds log probabilities of shape (sum(sizes), n_classes).
    """
    offsets = np.zeros(matrix.n_columns + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    table, log_priors, scores = for_kernel(table), for_kernel(log_priors), np.empty((len(log_priors), matrix.n_rows))

    def score(start: int, stop: int) -> bool:
        return _score_categories(matrix.dense_block(start, stop), offsets, table, log_priors, scores, start)

    return None if any(matrix.each_block(score, _block_rows(matrix, 4 + len(log_priors) // 4))) else scores
