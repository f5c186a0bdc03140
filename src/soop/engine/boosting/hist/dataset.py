"""A table prepared for the histogram booster: binned, target-encoded and bundled."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.binned_rows import BinnedRows
from soop.engine.boosting.hist.binning import BinMapper, bin_rows, find_bins
from soop.engine.boosting.hist.bundling import BinnedData, bundle_features
from soop.engine.boosting.hist.target_encoding import encode_targets, needs_target_encoding
from soop.engine.boosting.sampling import TRAINING
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.target_encoding import TargetEncoding
from soop.runtime.arrays import Array, Bools, ByteTable, FloatTable, Ints

_BLOCK_VALUES = 2**22


class HistDataset(NamedTuple):
    """Fits only read it, so any number can share one. If it has a target encoding, their training rows must agree."""

    parts: Sequence[Any]  # The table is the rows of these matrices, or of these `BinnedRows`, one after the other.
    binned: BinnedData
    columns: Ints  # by feature: the table's column from which it comes
    is_numeric: Bools  # by feature: whether it is a numeric column of the table
    target_encoding: TargetEncoding | None
    encoded: FloatTable  # [row, encoded feature]

    def matrix(self) -> Array:
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)

    def take(self, rows: Ints) -> Array:
        """Some rows of `matrix`, in rising order."""
        starts = np.cumsum([0, *map(len, self.parts)])
        by_part = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        return np.concatenate([X[own - start] for X, own, start in zip(self.parts, by_part, starts, strict=False)])

    def feature_blocks(self) -> Iterator[tuple[slice, Array]]:
        """The columns that the trees see, for a few rows at a time."""
        first, step = 0, 1 + _BLOCK_VALUES // len(self.columns)
        for part in self.parts:
            for start in range(0, len(part), step):
                X = part[start : start + step]
                rows = slice(first + start, first + start + len(X))
                yield rows, X if self.target_encoding is None else np.hstack([X, self.encoded[rows]])
            first += len(part)


def build_dataset(
    parts: Sequence[Any],
    n_categories: Ints,
    samples: Samples,
    *,
    n_outputs: int,
    max_bins: int,
    seed: int,
    n_threads: int,
    comm: Communicator = LOCAL,
    earlier: BoostedTrees | None = None,
) -> HistDataset:
    """`n_categories` is -1 for a numeric column. `earlier` is the model that a warm start continues."""
    n_training = global_count(comm, int(np.count_nonzero(samples.roles == TRAINING)))
    is_encoded = needs_target_encoding(n_categories, n_training, max_bins)
    if earlier is not None and not isinstance(parts[0], BinnedRows):  # Its trees must go on seeing the same features.
        is_encoded = np.bincount(earlier.sources(len(n_categories))) > 1
        if (n_categories[~is_encoded] > max_bins).any():
            raise ValueError(f"A warm start cannot lower max_bins to {max_bins}: a column has more categories.")

    def binned(parts: Sequence[Array], n_categories: Ints) -> tuple[BinMapper, ByteTable]:
        mapper = find_bins(parts, n_categories, samples, max_bins=max_bins, seed=seed, n_threads=n_threads, comm=comm)
        return mapper, bin_rows(mapper, parts, n_threads)

    if isinstance(parts[0], BinnedRows):
        (mapper, is_encoded), bins = parts[0].binning, np.concatenate([part.bins for part in parts], axis=1)
        values = list(np.concatenate([part.codes for part in parts], axis=1))
    else:  # Of an encoded column itself, the trees see only whether it is missing.
        mapper, bins = binned(parts, np.where(is_encoded, 0, n_categories))
        values = [np.concatenate([X[:, column] for X in parts]) for column in np.flatnonzero(is_encoded)]
    columns, encoding, encoded = np.arange(len(n_categories)), None, np.empty((0, 0))
    if is_encoded.any():
        codes = dict(zip(columns[is_encoded].tolist(), values, strict=True))
        encoding, encoded = encode_targets(codes, n_categories, samples, n_outputs, seed, comm)
        encoded_mapper, encoded_bins = binned([encoded], np.full(encoded.shape[1], -1))
        mapper = BinMapper(*map(np.concatenate, zip(mapper, encoded_mapper, strict=True)))
        bins, columns = np.concatenate([bins, encoded_bins]), np.r_[columns, encoding.sources]
    return HistDataset(
        parts, bundle_features(mapper, bins, n_threads), columns, n_categories[columns] < 0, encoding, encoded
    )
