"""Numbers that stand for the categories of columns with too many to split on one by one."""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Array, Floats, Ints


def category_ids(codes: Array, n_levels: int) -> Ints:
    """As in a tree's nodes: the code plus 1, or 0 for a missing or unknown category."""
    return np.where((codes >= 0) & (codes < n_levels - 1), codes + 1, 0).astype(np.int64)


class TargetEncoding(NamedTuple):
    """Each becomes a further column, after the table's own."""

    sources: Ints
    tables: tuple[Floats, ...]  # by level

    def extend(self, X: Array) -> Array:
        extended = np.empty((len(X), X.shape[1] + len(self.sources)), order="F")
        extended[:, : X.shape[1]] = X
        last_source = None
        for column, (source, table) in enumerate(zip(self.sources.tolist(), self.tables, strict=True), X.shape[1]):
            if source != last_source:
                last_source, levels = source, category_ids(X[:, source], len(table))
            extended[:, column] = table[levels]
        return extended
