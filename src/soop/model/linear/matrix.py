"""Dense and sparse matrices behind one interface, worked on in blocks of rows.

Blocks depend on the shape alone and their results are added in order, so threads never change a sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from soop.model.linear import products
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, read_only
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count

BLOCK_VALUES = 2**19  # some 0.2 ms of work, and still in the cache for a second product
_PENDING_VALUES = 2**23  # in the results of blocks that wait to be added
_FEW_OUTPUTS = 2  # up to here, one pass per output is the quickest


class NotFiniteError(ValueError):
    """A sum over the matrix is NaN or infinite. Noticing that spares a pass to check every value."""


def for_kernel(values: Array, dtype: Any = np.float64) -> Array:
    """The one array type that kernels are compiled for, without a copy if `values` has it."""
    values = np.ascontiguousarray(values, dtype)
    return read_only(values if values.flags.aligned else values.copy())


class Matrix(ABC):
    values: Array
    n_rows: int
    n_columns: int
    n_jobs: int | None = None

    @abstractmethod
    def dense_block(self, start: int, stop: int) -> FloatTable:
        """Those rows, ready for a kernel."""

    @abstractmethod
    def multiply(self, weights: FloatTable, offsets: Floats, scores: FloatTable, start: int, stop: int) -> None:
        """`scores[:, start:stop] = weights @ X[start:stop].T + offsets[:, None]`, for `arranged` weights."""

    @abstractmethod
    def accumulate(self, factors: FloatTable, start: int, stop: int) -> FloatTable:
        """`factors[:, start:stop] @ X[start:stop]`."""

    @abstractmethod
    def with_columns(self, columns: Ints) -> "Matrix":
        """A copy of those columns."""

    def arranged(self, weights: FloatTable) -> FloatTable:
        """`weights` in the memory layout that `multiply` needs."""
        return for_kernel(weights)

    def block_rows(self, n_outputs: int) -> int:
        return max(1, BLOCK_VALUES // (self.n_columns + 8 * n_outputs) // min(4, (n_outputs + 15) // 16))

    def each_block(self, task: Callable[[int, int], Any], block: int) -> list[Any]:
        if self.n_rows <= block:
            checkpoint()
            return [task(0, self.n_rows)]
        with one_blas_thread():
            return run_blocks(task, self.n_rows, _evened(block, self.n_rows), thread_count(self.n_jobs))

    def sum_blocks(self, task: Callable[[int, int], Any], block: int, result_size: int) -> Any:
        """The results of all blocks, joined in order by `+=`."""
        if self.n_rows <= block:
            checkpoint()
            return task(0, self.n_rows)
        block, n_threads, total = _evened(block, self.n_rows), thread_count(self.n_jobs), None
        wave = block * max(n_threads, _PENDING_VALUES // result_size)

        def shifted(start: int, stop: int) -> Any:
            return task(first + start, first + stop)

        with one_blas_thread():
            for first in range(0, self.n_rows, wave):
                for result in run_blocks(shifted, min(wave, self.n_rows - first), block, n_threads):
                    if total is None:
                        total = result
                    else:
                        total += result
        return total

    def scores(self, weights: FloatTable, offsets: Floats) -> FloatTable:
        """`weights @ X.T + offsets[:, None]`."""
        if weights.shape != (len(offsets), self.n_columns):
            raise ValueError(f"Coefficients of shape {weights.shape} do not suit {self.n_columns} columns.")
        weights, offsets, scores = self.arranged(weights), for_kernel(offsets), np.empty((len(offsets), self.n_rows))
        block = self.block_rows(min(len(offsets), 16))  # nothing else needs the scores to stay in the cache
        self.each_block(lambda *rows: self.multiply(weights, offsets, scores, *rows), block)
        return scores

    def weighted_sums(self, factors: FloatTable) -> FloatTable:
        """`factors @ X`."""
        block, size = self.block_rows(len(factors)), len(factors) * self.n_columns
        return self.sum_blocks(lambda start, stop: self.accumulate(factors, start, stop), block, size)


def _evened(block: int, n_rows: int) -> int:
    """A size that gives an even number of equal blocks."""
    return -(-n_rows // (2 * -(-n_rows // (2 * block))))


class DenseMatrix(Matrix):
    """Any numeric dtype and layout. Blocks are converted as they are used."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.n_rows, self.n_columns = values.shape
        self._dtype = np.float32 if values.dtype in (np.float32, np.bool_) else np.float64
        self._is_packed = values.dtype == self._dtype and values.flags.c_contiguous and values.flags.aligned
        if self._is_packed:
            self.values = read_only(values)

    def packed(self) -> "DenseMatrix":
        """Converted once, for many passes."""
        if self._is_packed:
            return self
        copy = np.empty(self.values.shape, self._dtype)
        block = max(256, BLOCK_VALUES // 4 // self.n_columns)
        self.each_block(lambda start, stop: np.copyto(copy[start:stop], self.values[start:stop]), block)
        packed = DenseMatrix(copy)
        packed.n_jobs = self.n_jobs
        return packed

    def dense_block(self, start: int, stop: int) -> FloatTable:
        return for_kernel(self.values[start:stop])

    def with_columns(self, columns: Ints) -> "DenseMatrix":
        return DenseMatrix(self.values.take(columns, axis=1))

    def multiply(self, weights: FloatTable, offsets: Floats, scores: FloatTable, start: int, stop: int) -> None:
        block = self.values[start:stop]
        if self._is_packed and (len(weights) <= _FEW_OUTPUTS or len(block) == 1):
            products.multiply_dense(block, weights, offsets, scores, start)
            return
        with np.errstate(invalid="ignore", over="ignore"):
            if (
                2 * self.n_columns < len(weights) < len(block)
            ):  # a column of ones is cheaper than a pass over the scores
                with_ones = np.column_stack([block, np.ones(len(block))])
                np.matmul(np.column_stack([weights, offsets]), with_ones.T, out=scores[:, start:stop])
            else:
                np.matmul(weights, block.astype(np.float64, copy=False).T, out=scores[:, start:stop])
                scores[:, start:stop] += offsets[:, None]

    def accumulate(self, factors: FloatTable, start: int, stop: int) -> FloatTable:
        if self._is_packed and len(factors) <= _FEW_OUTPUTS:
            totals = np.zeros((len(factors), self.n_columns))
            products.accumulate_dense(self.values[start:stop], factors, start, totals)
            return totals
        with np.errstate(invalid="ignore", over="ignore"):
            return factors[:, start:stop] @ self.values[start:stop].astype(np.float64, copy=False)


class SparseMatrix(Matrix):
    """CSR, with the entries of a row in any order."""

    def __init__(self, starts: Array, columns: Array, values: Array, n_columns: int) -> None:
        self.rows = Compressed(
            indptr=for_kernel(starts, np.int64), indices=for_kernel(columns, np.int32), data=for_kernel(values)
        )
        self.values, self.n_rows, self.n_columns = self.rows.data, len(starts) - 1, n_columns

    @cached_property
    def as_scipy(self) -> Any:
        starts = self.rows.indptr.astype(np.int32) if len(self.values) < 2**31 else self.rows.indptr
        return csr_array((self.values, self.rows.indices, starts), shape=(self.n_rows, self.n_columns))

    def with_values(self, values: Array) -> "SparseMatrix":
        return SparseMatrix(self.rows.indptr, self.rows.indices, values, self.n_columns)

    def with_columns(self, columns: Ints) -> "SparseMatrix":
        part = self.as_scipy[:, columns]
        return SparseMatrix(part.indptr, part.indices, part.data, len(columns))

    def is_well_formed(self, *, distinct: bool) -> bool:
        return products.is_well_formed(self.rows, self.n_columns, np.zeros(self.n_columns * distinct, np.int64))

    def block(self, start: int, stop: int) -> Compressed:
        return self.rows.between(start, stop)

    def block_rows(self, n_outputs: int) -> int:
        """At least a few entries per column, since each block has totals of its own."""
        entries = max(BLOCK_VALUES // 2 // (1 + n_outputs // 4), 4 * self.n_columns)
        return max(1, entries * self.n_rows // (len(self.values) + 4 * self.n_rows))

    def dense_block(self, start: int, stop: int) -> FloatTable:
        return for_kernel((self.as_scipy if stop - start == self.n_rows else self.as_scipy[start:stop]).toarray())

    def arranged(self, weights: FloatTable) -> FloatTable:
        interleave = len(weights) > _FEW_OUTPUTS and (weights.flags.f_contiguous or len(self.values) > self.n_columns)
        return for_kernel(weights.T).T if interleave else for_kernel(weights)

    def multiply(self, weights: FloatTable, offsets: Floats, scores: FloatTable, start: int, stop: int) -> None:
        if weights.flags.c_contiguous:
            products.multiply_sparse(self.block(start, stop), weights, offsets, scores, start)
        else:
            products.multiply_interleaved(self.block(start, stop), weights.T, offsets, scores, start)

    def accumulate(self, factors: FloatTable, start: int, stop: int) -> FloatTable:
        if len(factors) <= _FEW_OUTPUTS:
            totals = np.zeros((len(factors), self.n_columns))
            products.accumulate_sparse(self.block(start, stop), factors, start, totals)
            return totals
        totals = np.zeros((self.n_columns, len(factors)))
        products.accumulate_interleaved(self.block(start, stop), factors, start, totals)
        return totals.T
