"""A CSR or CSC matrix, as compiled code sees it."""

from typing import Any, Self

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.vectors import add_scaled, dot


class Compressed(Struct):
    """The three arrays of SciPy's compressed formats. A CSC matrix is treated as the CSR form of its transpose.

    Row ``i`` has the values ``data[indptr[i] : indptr[i + 1]]`` at the positions ``indices[indptr[i] : ...]``.
    `from_dense` leaves `indices` empty, which means that every entry is stored. `position`, `dot` and `add_to` allow
    for that, so one solver can serve dense and sparse input.
    """

    indptr: Ints
    indices: Int32s
    data: Floats

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        """Wrap a CSR or CSC matrix. Only the arrays that have another dtype are copied, and no index is checked."""
        return cls(
            indptr=np.ascontiguousarray(matrix.indptr, np.int64),
            indices=np.ascontiguousarray(matrix.indices, np.int32),
            data=np.ascontiguousarray(matrix.data, np.float64),
        )

    @classmethod
    def from_dense(cls, rows: FloatTable) -> Self:
        """Wrap the rows of a C-contiguous float64 array without copying them."""
        return cls(indptr=np.arange(len(rows) + 1) * rows.shape[1], indices=np.empty(0, np.int32), data=rows.ravel())

    def between(self, start: int, stop: int) -> "Compressed":
        """Return a view of the rows from `start` to `stop`."""
        if stop - start == len(self.indptr) - 1:
            return self
        return Compressed(indptr=self.indptr[start : stop + 1], indices=self.indices, data=self.data)

    @inline
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @inline
    def data_of(self, row: int) -> Floats:
        return self.data[self.indptr[row] : self.indptr[row + 1]]

    @inline
    def indices_of(self, row: int) -> Int32s:
        return self.indices[self.indptr[row] : self.indptr[row + 1]]

    @inline
    def position(self, row: int, entry: int) -> int:
        """Return where ``data_of(row)[entry]`` lies in its row."""
        return self.indices[self.indptr[row] + entry] if len(self.indices) else entry

    @inline
    def dot(self, row: int, vector: Floats) -> float:
        """Return the dot product of a row with `vector`."""
        if not len(self.indices):
            return dot(self.data_of(row), vector)
        total = 0.0
        for entry in range(self.indptr[row], self.indptr[row + 1]):
            total += self.data[entry] * vector[self.indices[entry]]
        return total

    @inline
    def add_to(self, row: int, scale: float, vector: Floats) -> None:
        """Add `scale` times a row to `vector`."""
        start, stop = self.indptr[row], self.indptr[row + 1]
        if not len(self.indices):
            add_scaled(vector[: stop - start], scale, self.data[start:])
            return
        for entry in range(start, stop):
            vector[self.indices[entry]] += scale * self.data[entry]
