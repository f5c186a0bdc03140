"""Target encoding at prediction time: each category of a high-cardinality column is replaced by a learned number."""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Array, Floats, Ints


def category_ids(codes: Array, n_ids: int) -> Ints:
    """Return each category code plus 1, or 0 for a missing value or an unknown category, as the nodes expect."""
    return np.where((codes >= 0) & (codes < n_ids - 1), codes + 1, 0).astype(np.int64)


class TargetEncoding(NamedTuple):
    """Lookup tables, each of which adds one numeric column after the columns of the input."""

    sources: Ints  # the categorical column that each table reads
    tables: tuple[Floats, ...]  # indexed by category id

    def extend(self, X: Array) -> Array:
        """Return `X` followed by the encoded columns."""
        extended = np.empty((len(X), X.shape[1] + len(self.sources)), order="F")
        extended[:, : X.shape[1]] = X
        last_source = None
        for column, (source, table) in enumerate(zip(self.sources.tolist(), self.tables, strict=True), X.shape[1]):
            if source != last_source:
                last_source, ids = source, category_ids(X[:, source], len(table))
            extended[:, column] = table[ids]
        return extended
