"""Rows that are binned as they are read, for a table whose values do not fit in memory but whose bins do."""

from typing import NamedTuple

import numpy as np

from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.binning import BinMapper, bin_rows, find_bins
from soop.engine.boosting.hist.target_encoding import needs_target_encoding
from soop.engine.boosting.sampling import initial_roles
from soop.runtime.arrays import Bools, ByteTable, Float32Table, Floats, FloatTable, Ints

_MAX_BINS = 255


class Binning(NamedTuple):
    """The bins of each column, and the columns that are target-encoded."""

    mapper: BinMapper
    is_encoded: Bools

    @classmethod
    def of(cls, sample: FloatTable, weights: Floats, n_categories: Ints, n_rows: int, seed: int) -> "Binning":
        """Find the bins from a sample of a table of `n_rows` rows. `n_categories` is -1 for a numeric column."""
        is_encoded = needs_target_encoding(n_categories, n_rows, _MAX_BINS)
        samples = Samples(np.zeros(len(sample)), weights, initial_roles(weights, len(sample)))
        binned = np.where(is_encoded, 0, n_categories)
        return cls(find_bins([sample], binned, samples, max_bins=_MAX_BINS, seed=seed, n_threads=1), is_encoded)

    def apply(self, X: FloatTable) -> "BinnedRows":
        return BinnedRows(self, bin_rows(self.mapper, [X], 1), X[:, self.is_encoded].T.astype(np.float32))


class BinnedRows:
    """A byte for each value, and four more for a column that is target-encoded, which has fewer than 2²⁴ categories."""

    def __init__(self, binning: Binning, bins: ByteTable, codes: Float32Table) -> None:
        self.binning, self.bins, self.codes = binning, bins, codes  # both are [column, row]

    def __len__(self) -> int:
        return self.bins.shape[1]

    def __getitem__(self, rows: slice) -> FloatTable:
        """A matrix that every tree on these bins treats as it does the rows' own values."""
        (edges, _, is_categorical), is_encoded = self.binning
        highest = np.where(is_categorical[:, None], np.arange(_MAX_BINS), edges[:, :_MAX_BINS])
        values = np.c_[np.full(len(edges), np.nan), np.minimum(highest, np.finfo(float).max)]
        matrix = np.array([own.take(bins) for own, bins in zip(values, self.bins[:, rows], strict=True)])
        matrix[is_encoded] = self.codes[:, rows]
        return matrix.T

    def take(self, is_kept: Bools) -> "BinnedRows":
        return BinnedRows(self.binning, self.bins.compress(is_kept, axis=1), self.codes.compress(is_kept, axis=1))
