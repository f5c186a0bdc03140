"""A table prepared for the histogram booster: binned, target-encoded and bundled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.binning import BinMapper, bin_rows, find_bins
from soop.engine.boosting.hist.bundling import BinnedData, bundle_features
from soop.engine.boosting.hist.target_encoding import encode_targets, needs_target_encoding
from soop.engine.boosting.sampling import TRAINING
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.target_encoding import TargetEncoding
from soop.runtime.arrays import Array, Bools, ByteTable, FloatTable, Ints


class HistDataset(NamedTuple):
    """Fits only read it, so any number can share one. If it has a target encoding, their training rows must agree."""

    parts: Sequence[Array]  # The table is the rows of these matrices, one after the other.
    binned: BinnedData
    columns: Ints  # by feature: the table's column from which it comes
    is_numeric: Bools  # by feature: whether it is a numeric column of the table
    target_encoding: TargetEncoding | None
    encoded: FloatTable  # [row, encoded feature]

    def matrix(self) -> Array:
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)

    def feature_matrix(self) -> FloatTable:
        return self.matrix() if self.target_encoding is None else np.hstack([self.matrix(), self.encoded])


def build_dataset(
    parts: Sequence[Array],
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
    if earlier is not None:  # Its trees must go on seeing the same features.
        is_encoded = np.bincount(earlier.sources(len(n_categories))) > 1
        if (n_categories[~is_encoded] > max_bins).any():
            raise ValueError(f"A warm start cannot lower max_bins to {max_bins}: a column has more categories.")

    def binned(parts: Sequence[Array], n_categories: Ints) -> tuple[BinMapper, ByteTable]:
        mapper = find_bins(parts, n_categories, samples, max_bins=max_bins, seed=seed, n_threads=n_threads, comm=comm)
        return mapper, bin_rows(mapper, parts, n_threads)

    # Of an encoded column itself, the trees see only whether it is missing.
    mapper, bins = binned(parts, np.where(is_encoded, 0, n_categories))
    columns, encoding, encoded = np.arange(len(n_categories)), None, np.empty((0, 0))
    if is_encoded.any():
        codes = {column: np.concatenate([X[:, column] for X in parts]) for column in columns[is_encoded].tolist()}
        encoding, encoded = encode_targets(codes, n_categories, samples, n_outputs, seed, comm)
        encoded_mapper, encoded_bins = binned([encoded], np.full(encoded.shape[1], -1))
        mapper = BinMapper(*map(np.concatenate, zip(mapper, encoded_mapper, strict=True)))
        bins, columns = np.concatenate([bins, encoded_bins]), np.r_[columns, encoding.sources]
    return HistDataset(
        parts, bundle_features(mapper, bins, n_threads), columns, n_categories[columns] < 0, encoding, encoded
    )
