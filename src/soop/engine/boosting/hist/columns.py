"""From a table's rows to all that the booster needs of its columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.binning import Bins, bin_rows, find_bins
from soop.engine.boosting.hist.layout import Layout, arrange
from soop.engine.boosting.hist.statistics import Summarised, needs_statistics, summarise
from soop.engine.boosting.sampling import TRAINING
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Bools, FloatTable, Ints


class Columns(NamedTuple):
    """Fits only read these, so any number can share them. With `summarised`, their training rows must agree."""

    parts: Sequence[Array]  # the rows of these matrices, one after the other
    is_numeric: Bools
    layout: Layout
    summarised: Summarised | None

    @property
    def sources(self) -> Ints:
        """For each binned column, the table's column from which it stems."""
        own = np.arange(self.parts[0].shape[1])
        return own if self.summarised is None else np.r_[own, self.summarised.statistics.sources]

    def matrix(self) -> Array:
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)

    def extended_matrix(self) -> FloatTable:
        return self.matrix() if self.summarised is None else np.hstack([self.matrix(), self.summarised.values])


def prepare_columns(
    parts: Sequence[Array],
    n_levels: Ints,
    samples: Samples,
    *,
    n_outputs: int,
    max_bins: int,
    seed: int,
    n_threads: int,
    comm: Communicator = LOCAL,
    earlier: BoostedTrees | None = None,
) -> Columns:
    """`n_levels` is -1 for a column of numbers."""
    _, weights, roles = samples
    is_summarised = needs_statistics(n_levels, global_count(comm, int(np.count_nonzero(roles == TRAINING))), max_bins)
    if earlier is not None:  # its trees go on seeing the columns that they know
        is_summarised = np.bincount(earlier.sources(len(n_levels))) > 1
        if (n_levels[~is_summarised] > max_bins).any():
            raise ValueError(f"A warm start cannot lower max_bins to {max_bins}: a column has more categories.")

    def bins_of(parts: Sequence[Array], n_levels: Ints) -> Bins:
        return find_bins(parts, n_levels, weights, roles, max_bins=max_bins, seed=seed, n_threads=n_threads, comm=comm)

    # Of a summarised column itself, the trees see only whether it is missing.
    table, summarised = bin_rows(bins_of(parts, np.where(is_summarised, 0, n_levels)), parts, n_threads), None
    if is_summarised.any():
        codes = {
            column: np.concatenate([X[:, column] for X in parts]) for column in np.flatnonzero(is_summarised).tolist()
        }
        _, values = summarised = summarise(codes, n_levels, samples, n_outputs, seed, comm)
        table = table.beside(bin_rows(bins_of([values], np.full(values.shape[1], -1)), [values], n_threads))
    is_numeric = np.r_[n_levels < 0, np.zeros(len(table.codes) - len(n_levels), bool)]
    return Columns(parts, is_numeric, arrange(table, n_threads), summarised)
