"""A summary of each training column, and the test of whether new rows have drifted far from it.

Numbers are compared by the Kolmogorov-Smirnov distance, which is the largest gap between two cumulative distributions.
A distance counts as far if it is above `_FAR`, and also beyond what chance gives samples of these sizes by the
Dvoretzky-Kiefer-Wolfowitz inequality. The same limit applies to the share of one category, and of missing values.
"""

import math
from typing import NamedTuple

import numpy as np

from soop.columns.spelling import quoted
from soop.runtime.arrays import Floats, FloatTable, Ints

MIN_ROWS = 50  # fewer rows are often one customer or one day, so they are not judged

_N_PERCENTILES = 101
_SAMPLE_ROWS = 5000
_FAR = 0.4  # a normal distribution that moves by one standard deviation has a distance of 0.38
_NEAR = 0.15  # chance must not explain the part of a distance that exceeds this
_LOG_CHANCE = math.log(1e6)  # one false alarm in a million columns
_MIN_OUTLYING_SHARE, _MIN_OUTLYING = 0.02, 10


def sampled_rows(n_rows: int) -> Ints:
    """The rows from which a distribution is estimated. A random sample is safe from any period in their order."""
    if n_rows <= _SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False))


class Summary(NamedTuple):
    """The distribution of each column by itself, in the encoder's codes. It keeps no row together.

    A column may have several codes, such as a date's parts. Its values are ranked by the first of them.
    """

    sources: Ints  # (n_codes,): the column that each code comes from, in rising order
    percentiles: FloatTable  # (101, n_codes): the codes of each column's least value, and so on to its greatest
    missing_codes: Floats  # (n_codes,): the codes of a missing value
    missing_shares: Floats  # (n_columns,)
    n_rows: int

    @classmethod
    def of(cls, codes: FloatTable, sources: Ints) -> "Summary":
        sample, every_code = codes[sampled_rows(len(codes))], np.arange(len(sources))
        keys = sample[:, np.unique(sources, return_index=True)[1]]
        order, n_present = np.argsort(keys, axis=0), np.count_nonzero(~np.isnan(keys), axis=0)  # NaN comes last
        ranks = ((np.linspace(0, 1, _N_PERCENTILES)[:, None] * n_present).astype(np.int64)).clip(max=n_present - 1)
        percentiles = sample[np.take_along_axis(order, ranks, axis=0)[:, sources], every_code]
        return cls(sources, percentiles, sample[order[-1, sources], every_code], 1 - n_present / len(keys), len(codes))

    def rows(self, n_rows: int, random: np.random.Generator) -> FloatTable:
        """Make up rows in which each column has its distribution, independently of the others: a Latin hypercube."""
        shares = np.tile((np.arange(n_rows)[:, None] + 0.5) / n_rows, len(self.missing_shares))
        shares = (random.permuted(shares, axis=0) / np.maximum(1 - self.missing_shares, 1e-9))[:, self.sources]
        ranks = np.rint(np.minimum(shares, 1) * (_N_PERCENTILES - 1)).astype(np.int64)
        return np.where(shares < 1, np.take_along_axis(self.percentiles, ranks, axis=0), self.missing_codes)

    def merged(self, other: "Summary") -> "Summary":
        """The summary of the rows of both, to within a percentile."""
        n_rows, random = self.n_rows + other.n_rows, np.random.default_rng(0)
        parts = [each.rows(math.ceil(10 * _N_PERCENTILES * each.n_rows / n_rows), random) for each in (self, other)]
        return Summary.of(np.vstack(parts), self.sources)._replace(n_rows=n_rows)

    def is_sound(self, sources: Ints) -> bool:
        shapes = self.percentiles.shape, self.missing_codes.shape, self.missing_shares.shape
        has_shapes = shapes == ((_N_PERCENTILES, len(sources)), sources.shape, (sources[-1] + 1,))
        are_shares = ((self.missing_shares >= 0) & (self.missing_shares <= 1)).all()
        return bool(np.array_equal(self.sources, sources) and has_shapes and are_shares and self.n_rows > 0)

    def compare(self, column: int, values: Floats, n_rows: int, categories: list[str] | None) -> "Comparison":
        """`values` are the numbers or category codes of a sample of `n_rows` new rows, with NaN if missing."""
        points, share = self.percentiles[:, self.sources.searchsorted(column)], float(self.missing_shares[column])
        edges = np.unique(points)
        with np.errstate(over="ignore"):
            width = edges[-1] - edges[0]
            edges = np.unique(np.r_[edges[0] - width, edges, edges[-1] + width])
        present, weight = values[np.isfinite(values)], n_rows / len(values)
        return Comparison(
            edges,
            _bin_counts(edges, points) / len(points),
            share,
            min(self.n_rows, _SAMPLE_ROWS),
            categories,
            _bin_counts(edges, present) * weight,
            n_rows,
        )


def _bin_counts(edges: Floats, values: Floats) -> Ints:
    """Odd bins hold the values that equal an edge, and even ones the values between edges and beyond them."""
    return np.bincount(edges.searchsorted(values) + edges.searchsorted(values, "right"), minlength=2 * len(edges) + 1)


class Comparison(NamedTuple):
    """One column in training and in new rows, as histograms over the same bins."""

    edges: Floats  # the training percentiles, and a further edge one training range beyond each end
    fitted_shares: Floats  # of the present values
    fitted_missing_share: float
    n_fitted_rows: int
    categories: list[str] | None
    counts: Floats
    n_rows: int

    def plus(self, other: "Comparison") -> "Comparison":
        return self._replace(counts=self.counts + other.counts, n_rows=self.n_rows + other.n_rows)

    def message(self, name: str) -> str | None:
        """Describe the drift, if it is far."""
        change = self._missing_change() or self._value_change()
        return change and f"{quoted(name)} has drifted from the training rows: {change}"

    def _missing_change(self) -> str | None:
        share = abs(1 - self.counts.sum() / self.n_rows)
        if not _is_far(share - self.fitted_missing_share, self.n_rows, self.n_fitted_rows):
            return None
        return f"it is missing in {share:.0%} of these rows, against {self.fitted_missing_share:.0%}"

    def _value_change(self) -> str | None:
        n_new, n_fitted = self.counts.sum(), self.n_fitted_rows * (1 - self.fitted_missing_share)
        if n_new < MIN_ROWS or not n_fitted:
            return None
        new, fitted = self.counts / n_new, self.fitted_shares
        if self.categories is not None:
            gaps = np.where(fitted > 0, np.abs(new - fitted), 0)
            if not _is_far(gaps[worst := int(gaps.argmax())], n_new, n_fitted):
                return None
            category = quoted(self.categories[int(self.edges[worst // 2])])
            return f"{new[worst]:.0%} of these values are {category}, against {fitted[worst]:.0%}"
        gaps = np.abs(np.cumsum(new - fitted))[:-1]
        if _is_far(gaps[worst := int(gaps.argmax())], n_new, n_fitted):
            is_strict, limit = worst % 2 == 0, f"{self.edges[worst // 2]:.4g}"
            below, fitted_below = new[: worst + 1].sum(), fitted[: worst + 1].sum()
            if below > fitted_below:
                relation = "below" if is_strict else "at most"
                return f"{below:.0%} of these values are {relation} {limit}, against {fitted_below:.0%}"
            relation = "at least" if is_strict else "above"
            return f"{abs(1 - below):.0%} of these values are {relation} {limit}, against {abs(1 - fitted_below):.0%}"
        # A column that is mostly one value, such as 0, can change its unit without moving many rows.
        outlying = new[0] + new[-1]
        if outlying * n_new >= _MIN_OUTLYING and outlying > _MIN_OUTLYING_SHARE + _LOG_CHANCE / n_fitted:
            low, high = self.edges[fitted[1::2] > 0][[0, -1]]
            return f"{outlying:.0%} of these values lie far outside its range of {low:.4g} to {high:.4g}"
        return None


def _is_far(gap: float, n_new: float, n_fitted: float) -> bool:
    chance = math.sqrt(_LOG_CHANCE / 2 * (1 / n_new + 1 / n_fitted))
    return n_new >= MIN_ROWS and abs(gap) > max(_FAR, _NEAR + chance)
