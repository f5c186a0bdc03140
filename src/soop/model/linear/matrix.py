"""Dense and sparse matrices behind one interface, which works on blocks of rows.

The blocks depend on the shape alone and their results are added in order, so the number of threads changes no sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from soop.model.linear import sparse_products
from soop.model.linear.dense_products import FEW_OUTPUTS, accumulate_dense, multiply_dense
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, read_only
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count

BLOCK_VALUES = 2**19  # about 0.2 ms of work, and small enough to stay in the cache for a second product
_PENDING_VALUES = 2**23  # the most that the results of blocks may hold before they are added up
MAX_KERNEL_OUTPUTS = 12  # for more, BLAS is quicker than `dense_products`


class NotFiniteError(ValueError):
    """A sum over the matrix is NaN or infinite. Checking the sums saves a pass over every value."""


def for_kernel(values: Array, dtype: Any = np.float64) -> Array:
    """Return `values` as the one array type that kernels are compiled for, copying only if necessary."""
    values = np.ascontiguousarray(values, dtype)
    view = values.view() if values.flags.aligned else values.copy()
    view.setflags(False)  # type: ignore[call-arg]  # The quickest way to say write=False, which counts for one row.
    return view


class Matrix(ABC):
    """``X``. `values` is the dense array, or the stored entries of a sparse matrix."""

    values: Array
    n_rows: int
    n_columns: int
    n_jobs: int | None = None

    @abstractmethod
    def dense_block(self, start: int, stop: int) -> FloatTable:
        """Return these rows as a read-only C-contiguous float64 array."""

    @abstractmethod
    def multiply(self, coef: FloatTable, intercepts: Floats, scores: FloatTable, start: int, stop: int) -> None:
        """Do ``scores[:, start:stop] = coef @ X[start:stop].T + intercepts[:, None]``, for `arranged` `coef`."""

    @abstractmethod
    def accumulate(self, factors: FloatTable, start: int, stop: int) -> FloatTable:
        """Return ``factors[:, start:stop] @ X[start:stop]``."""

    @abstractmethod
    def with_columns(self, columns: Ints) -> "Matrix":
        """Return a copy of these columns."""

    def arranged(self, coef: FloatTable) -> FloatTable:
        """Return `coef` in the memory layout that `multiply` needs."""
        return for_kernel(coef)

    def block_rows(self, n_outputs: int) -> int:
        """Return the number of rows in a block."""
        return max(1, BLOCK_VALUES // (self.n_columns + 8 * n_outputs) // min(4, (n_outputs + 15) // 16))

    def each_block(self, task: Callable[[int, int], Any], block: int) -> list[Any]:
        """Return ``task(start, stop)`` for each block of at most `block` rows, computed on threads."""
        if self.n_rows <= block:
            checkpoint()
            return [task(0, self.n_rows)]
        with one_blas_thread():
            return run_blocks(task, self.n_rows, _balanced(block, self.n_rows), thread_count(self.n_jobs))

    def sum_blocks(self, task: Callable[[int, int], Any], block: int, result_size: int) -> Any:
        """Return the sum of what `each_block` would return. `result_size` is the number of values in one result."""
        if self.n_rows <= block:
            checkpoint()
            return task(0, self.n_rows)
        block, n_threads, total = _balanced(block, self.n_rows), thread_count(self.n_jobs), None
        rows_at_once = block * max(n_threads, _PENDING_VALUES // result_size)

        def shifted(start: int, stop: int) -> Any:
            return task(first + start, first + stop)

        with one_blas_thread():
            for first in range(0, self.n_rows, rows_at_once):
                for result in run_blocks(shifted, min(rows_at_once, self.n_rows - first), block, n_threads):
                    if total is None:
                        total = result
                    else:
                        total += result
        return total

    def scores(self, coef: FloatTable, intercepts: Floats) -> FloatTable:
        """Return ``coef @ X.T + intercepts[:, None]``."""
        if coef.shape != (len(intercepts), self.n_columns):
            raise ValueError(
                f"The coefficients have the shape {coef.shape}, but {len(intercepts)} intercepts and {self.n_columns} "
                "columns call for another."
            )
        coef, intercepts, scores = self.arranged(coef), for_kernel(intercepts), np.empty((len(intercepts), self.n_rows))
        if self.n_rows == 1:
            self.multiply(coef, intercepts, scores, 0, 1)
        else:
            block = self.block_rows(min(len(intercepts), 16))  # nothing else needs the scores to stay in the cache
            self.each_block(partial(self.multiply, coef, intercepts, scores), block)
        return scores

    def weighted_sums(self, factors: FloatTable) -> FloatTable:
        """Return ``factors @ X``."""
        block, size = self.block_rows(len(factors)), len(factors) * self.n_columns
        return self.sum_blocks(lambda start, stop: self.accumulate(factors, start, stop), block, size)


def _balanced(block: int, n_rows: int) -> int:
    """Return a size of at most `block` that gives an even number of nearly equal blocks."""
    return -(-n_rows // (2 * -(-n_rows // (2 * block))))


class DenseMatrix(Matrix):
    """An array of any numeric dtype and layout, whose blocks are converted as they are used."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.n_rows, self.n_columns = values.shape
        self._dtype = np.float32 if values.dtype in (np.float32, np.bool_) else np.float64
        self._is_packed = values.dtype == self._dtype and values.flags.c_contiguous and values.flags.aligned
        if self._is_packed:
            self.values = read_only(values)

    def packed(self) -> "DenseMatrix":
        """Return the matrix as C-contiguous floats, which pays if it will be read many times."""
        if self._is_packed:
            return self
        copy = np.empty(self.values.shape, self._dtype)
        block = max(256, BLOCK_VALUES // 4 // self.n_columns)
        self.each_block(lambda start, stop: np.copyto(copy[start:stop], self.values[start:stop]), block)
        packed = DenseMatrix(copy)
        packed.n_jobs = self.n_jobs
        return packed

    def dense_block(self, start: int, stop: int) -> FloatTable:
        block = self.values[start:stop]
        return block if self._is_packed and self._dtype is np.float64 else for_kernel(block)

    def with_columns(self, columns: Ints) -> "DenseMatrix":
        return DenseMatrix(self.values.take(columns, axis=1))

    def multiply(self, coef: FloatTable, intercepts: Floats, scores: FloatTable, start: int, stop: int) -> None:
        # The kernel ends each score by adding up a vector's lanes, which would be most of the work for a short row.
        is_few = len(coef) <= FEW_OUTPUTS or len(coef) <= min(MAX_KERNEL_OUTPUTS, self.n_columns // 2)
        if self._is_packed and (is_few or stop - start == 1):
            multiply_dense(self.values, start, stop, coef, intercepts, scores)
            return
        block = self.values[start:stop]
        with np.errstate(invalid="ignore", over="ignore"):
            has_intercepts = intercepts.any()
            # With many outputs, a column of ones is cheaper than a second pass over the scores.
            if has_intercepts and 2 * self.n_columns < len(coef) < len(block):
                with_ones = np.column_stack([block, np.ones(len(block))])
                np.matmul(np.column_stack([coef, intercepts]), with_ones.T, out=scores[:, start:stop])
            else:
                np.matmul(coef, block.astype(np.float64, copy=False).T, out=scores[:, start:stop])
                if has_intercepts:
                    scores[:, start:stop] += intercepts[:, None]

    def accumulate(self, factors: FloatTable, start: int, stop: int) -> FloatTable:
        if self._is_packed and len(factors) <= MAX_KERNEL_OUTPUTS:
            totals = np.zeros((len(factors), self.n_columns))
            accumulate_dense(self.values, start, stop, factors, totals)
            return totals
        with np.errstate(invalid="ignore", over="ignore"):
            return factors[:, start:stop] @ self.values[start:stop].astype(np.float64, copy=False)


class SparseMatrix(Matrix):
    """A CSR matrix, whose rows may hold their entries in any order."""

    def __init__(self, indptr: Array, indices: Array, data: Array, n_columns: int) -> None:
        indptr, indices = np.ascontiguousarray(indptr, np.int64), np.ascontiguousarray(indices, np.int32)
        self.rows = Compressed(indptr=indptr, indices=indices, data=for_kernel(data))
        self.values, self.n_rows, self.n_columns = self.rows.data, len(indptr) - 1, n_columns

    @cached_property
    def as_scipy(self) -> Any:
        indptr = self.rows.indptr.astype(np.int32) if len(self.values) < 2**31 else self.rows.indptr
        return csr_array((self.values, self.rows.indices, indptr), shape=(self.n_rows, self.n_columns))

    def with_values(self, values: Array) -> "SparseMatrix":
        return SparseMatrix(self.rows.indptr, self.rows.indices, values, self.n_columns)

    def with_columns(self, columns: Ints) -> "SparseMatrix":
        part = self.as_scipy[:, columns]
        return SparseMatrix(part.indptr, part.indices, part.data, len(columns))

    def is_well_formed(self, *, distinct: bool) -> bool:
        return sparse_products.is_well_formed(self.rows, self.n_columns, np.zeros(self.n_columns * distinct, np.int64))

    def block(self, start: int, stop: int) -> Compressed:
        return self.rows if stop - start == self.n_rows else self.rows.between(start, stop)

    def block_rows(self, n_outputs: int) -> int:
        """Give a block at least a few entries per column, since each block has totals of its own."""
        entries = max(BLOCK_VALUES // 2 // (1 + n_outputs // 4), 4 * self.n_columns)
        return max(1, entries * self.n_rows // (len(self.values) + 4 * self.n_rows))

    def dense_block(self, start: int, stop: int) -> FloatTable:
        return for_kernel((self.as_scipy if stop - start == self.n_rows else self.as_scipy[start:stop]).toarray())

    def arranged(self, coef: FloatTable) -> FloatTable:
        interleave = len(coef) > FEW_OUTPUTS and (coef.flags.f_contiguous or len(self.values) > self.n_columns)
        return for_kernel(coef.T).T if interleave else for_kernel(coef)

    def multiply(self, coef: FloatTable, intercepts: Floats, scores: FloatTable, start: int, stop: int) -> None:
        if coef.flags.c_contiguous:
            sparse_products.multiply_sparse(self.block(start, stop), coef, intercepts, scores, start)
        else:
            sparse_products.multiply_interleaved(self.block(start, stop), coef.T, intercepts, scores, start)

    def accumulate(self, factors: FloatTable, start: int, stop: int) -> FloatTable:
        if len(factors) <= FEW_OUTPUTS:
            totals = np.zeros((len(factors), self.n_columns))
            sparse_products.accumulate_sparse(self.block(start, stop), factors, start, totals)
            return totals
        totals = np.zeros((self.n_columns, len(factors)))
        sparse_products.accumulate_interleaved(self.block(start, stop), factors, start, totals)
        return totals.T
