"""Weighted means and variances of each class and column, which skip missing values.

Each block of rows uses the corrected two-pass algorithm, and blocks are merged by the pairwise formula. Both are from
Chan, Golub and LeVeque, "Algorithms for computing the sample variance", 1983.
"""

from dataclasses import dataclass

import numpy as np

from soop.model.linear.matrix import BLOCK_VALUES, Matrix, NotFiniteError
from soop.runtime.arrays import Floats, FloatTable, Int32s
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import load, store, where


@dataclass(frozen=True)
class Moments:
    """Arrays of shape (n_classes, n_features). `squares` is the weighted sum of squared deviations from the mean."""

    weights: FloatTable
    means: FloatTable
    squares: FloatTable

    def __add__(self, other: "Moments") -> "Moments":
        weights = self.weights + other.weights
        fractions, deltas = _ratio(other.weights, weights), other.means - self.means
        squares = self.squares + other.squares + (deltas * self.weights) * (deltas * fractions)
        return Moments(weights, self.means + deltas * fractions, squares)

    @property
    def variances(self) -> FloatTable:
        return _ratio(self.squares, self.weights)

    def pooled(self) -> "Moments":
        """Return the moments of all classes together, with shape (1, n_features)."""
        weights = self.weights.sum(axis=0, keepdims=True)
        # Measured from one of the means, so that a constant column keeps a variance of exactly 0.
        origin = np.take_along_axis(self.means, self.weights.argmax(axis=0, keepdims=True), axis=0)
        means = origin + _ratio((self.weights * (self.means - origin)).sum(axis=0, keepdims=True), weights)
        squares = self.squares + self.weights * (self.means - means) ** 2
        return Moments(weights, means, squares.sum(axis=0, keepdims=True))


def _ratio(numerators: FloatTable, weights: FloatTable) -> FloatTable:
    return numerators / np.where(weights > 0, weights, 1.0)


@jit_entry
def _add_deviations(block: FloatTable, labels: Int32s, weights: Floats, centres: FloatTable, sums: FloatTable) -> None:
    """A row of `sums` has three parts, each padded to whole vectors: the weighted deviations to the powers 0, 1, 2."""
    part = sums.shape[1] // 3
    for index in range(len(block)):
        row, weight = span(block)[index], span(weights)[index]
        centre, class_sums = span(centres)[span(labels)[index]], span(sums)[span(labels)[index]]
        for first in range(0, len(row), LANES):
            values = load_doubles(row, first)
            deviations = where(values == values, values - load(centre, first, LANES), 0.0)
            store(class_sums, first, load(class_sums, first, LANES) + where(values == values, weight, 0.0))
            store(class_sums, part + first, load(class_sums, part + first, LANES) + weight * deviations)
            store(
                class_sums,
                2 * part + first,
                load(class_sums, 2 * part + first, LANES) + weight * deviations * deviations,
            )


def _block_moments(block: FloatTable, labels: Int32s, weights: Floats, n_classes: int) -> Moments:
    """The second pass takes deviations from the means of the first, so that a column's offset costs no digits."""
    n_columns = block.shape[1]
    means = np.zeros((n_classes, -(-n_columns // LANES) * LANES))
    with np.errstate(invalid="ignore", over="ignore"):
        for _ in range(2):
            sums = np.zeros((n_classes, 3, means.shape[1]))
            _add_deviations(block, labels, weights, means, sums.reshape(n_classes, -1))
            shifts = _ratio(sums[:, 1], sums[:, 0])
            means += shifts
        squares = sums[:, 2] - shifts * sums[:, 1]
    if not np.isfinite(squares).all():
        raise NotFiniteError
    squares[squares <= 1e-9 * sums[:, 2]] = 0.0  # This much is the rounding error of a constant column.
    return Moments(sums[:, 0, :n_columns], means[:, :n_columns], squares[:, :n_columns])


def class_moments(matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> Moments:
    def measure(start: int, stop: int) -> Moments:
        return _block_moments(matrix.dense_block(start, stop), labels[start:stop], weights[start:stop], n_classes)

    block = max(64 * n_classes, BLOCK_VALUES // matrix.n_columns)
    return matrix.sum_blocks(measure, block, 3 * n_classes * matrix.n_columns)
