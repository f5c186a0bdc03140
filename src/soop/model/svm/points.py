"""Rows that have been centred and scaled for a kernel, with what the kernel needs to know about each."""

import math

import numpy as np

from soop.model.svm.kernels import KernelFunction
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.struct import ByAddress, Struct
from soop.runtime.linalg.sparse import Compressed

_NO_ROWS = Compressed.from_dense(np.empty((0, 0)))


class Points(Struct):
    """The points are the rows of `dense` or of `csr`. `kernels` explains offsets, magnitudes and direct sums."""

    kernel: ByAddress[KernelFunction]
    n_columns: int
    offsets: Floats
    magnitudes: Floats
    allows_float32: bool = False
    is_sparse: bool = False
    dense: FloatTable = np.empty((0, 0))
    is_direct: bool = False  # Whether dense points are summed directly.
    csr: Compressed = _NO_ROWS
    n_direct: int = 0  # So many leading columns of sparse points are summed directly, and are not in the offsets.

    def mean_width(self) -> float:
        """Return the number of terms in the average kernel value."""
        if not self.is_sparse:
            return self.n_columns
        return self.csr.indptr.item(-1) / max(1, len(self.offsets)) + self.n_direct

    def relative_error(self, dtype: type) -> float:
        """Return the relative rounding error of a kernel value, which grows as the root of its number of terms.

        See Higham and Mary, "A new approach to probabilistic rounding error analysis", 2019.
        """
        return (2.0**-24 if dtype is np.float32 else 2.0**-53) * math.sqrt(self.mean_width() + 16)
