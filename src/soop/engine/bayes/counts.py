"""Weighted totals for each class: of each column, or of each category of each column."""

from dataclasses import dataclass

import numpy as np

from soop.model.linear.matrix import BLOCK_VALUES, Matrix, NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.memory import require_memory

MAX_CELLS = 2**27  # classes times categories


@jit_entry
def _add_dense_rows(block: FloatTable, labels: Int32s, weights: Floats, totals: FloatTable) -> None:
    for index in range(len(block)):
        row, sums, weight = span(block)[index], span(totals)[span(labels)[index]], span(weights)[index]
        for column in range(len(row)):
            sums[column] += weight * row[column]


@jit_entry
def _add_sparse_rows(block: Compressed, labels: Int32s, weights: Floats, totals: FloatTable) -> None:
    for row in range(len(labels)):
        block.add_to(row, span(weights)[row], span(totals)[span(labels)[row]])


def column_totals(matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> FloatTable:
    """Sum each column over the rows of each class. The result has shape (n_classes, n_features)."""

    def count(start: int, stop: int) -> FloatTable:
        totals = np.zeros((n_classes, matrix.n_columns))
        if isinstance(matrix, SparseMatrix):
            _add_sparse_rows(matrix.block(start, stop), labels[start:stop], weights[start:stop], totals)
        else:
            _add_dense_rows(matrix.dense_block(start, stop), labels[start:stop], weights[start:stop], totals)
        return totals

    size = n_classes * matrix.n_columns
    # A block holds at least eight times as many values as the table that it is summed into.
    block = max(matrix.block_rows(1), 8 * size * matrix.n_rows // (matrix.values.size + 1))
    totals = matrix.sum_blocks(count, block, size)
    if not np.isfinite(totals).all():
        raise NotFiniteError
    return totals


@dataclass(frozen=True)
class CategoryCounts:
    """`sizes` are the columns' numbers of categories, and `table` has shape (sum(sizes), n_classes)."""

    sizes: Ints
    table: FloatTable

    def __add__(self, other: "CategoryCounts") -> "CategoryCounts":
        sizes = np.maximum(self.sizes, other.sizes)
        return CategoryCounts(sizes, self.grown(sizes).table + other.grown(sizes).table)

    def grown(self, sizes: Ints) -> "CategoryCounts":
        """Return the counts with empty categories added, so that the columns have these sizes."""
        added = sizes - self.sizes
        if not added.any():
            return self
        _require_room(sizes, self.table.shape[1])
        return CategoryCounts(sizes, np.insert(self.table, np.repeat(self.sizes.cumsum(), added), 0.0, axis=0))


def _require_room(sizes: Floats, n_classes: int) -> None:
    if sizes.sum(dtype=float) * n_classes > MAX_CELLS:
        raise ValueError(
            f"Column {sizes.argmax()} has category codes up to {sizes.max() - 1:.0f}, and the counts would pass "
            f"{MAX_CELLS:,} cells. Number each column's categories from 0, or give the column the category dtype."
        )
    require_memory(16 * sizes.sum(dtype=float) * n_classes, "a count for each class and category")


@jit_entry
def _find_highest(block: FloatTable, highest: Floats) -> None:
    tops = span(highest)
    for index in range(len(block)):
        row = span(block)[index]
        for column in range(len(row)):
            tops[column] = row[column] if row[column] > tops[column] else tops[column]


@jit_entry
def _add_categories(block: FloatTable, labels: Int32s, weights: Floats, offsets: Ints, table: FloatTable) -> None:
    for index in range(len(block)):
        row, label, weight = span(block)[index], span(labels)[index], span(weights)[index]
        for column in range(len(row)):
            if row[column] >= 0.0:
                span(table)[span(offsets)[column] + int(row[column]), label] += weight


def category_counts(matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> CategoryCounts:
    """Count the categories. The integer part of each value is its category, and NaN is skipped."""

    def find_highest(start: int, stop: int) -> Floats:
        highest = np.zeros(matrix.n_columns)
        _find_highest(matrix.dense_block(start, stop), highest)
        return highest

    block = max(1, BLOCK_VALUES // matrix.n_columns)
    highest = np.max(matrix.each_block(find_highest, block), axis=0)
    if highest.max() == np.inf:
        raise NotFiniteError
    _require_room(highest + 1, n_classes)
    sizes = highest.astype(np.int64) + 1
    offsets, n_categories = sizes.cumsum() - sizes, int(sizes.sum())

    def count(start: int, stop: int) -> FloatTable:
        table = np.zeros((n_categories, n_classes))
        _add_categories(matrix.dense_block(start, stop), labels[start:stop], weights[start:stop], offsets, table)
        return table

    size = n_categories * n_classes
    return CategoryCounts(sizes, matrix.sum_blocks(count, max(block, size // matrix.n_columns), size))
