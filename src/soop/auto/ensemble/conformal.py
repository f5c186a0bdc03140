"""Prediction intervals by normalised conformal prediction, from out-of-fold errors.

A small booster predicts the size s(x) of a row's error. The errors y - p(x), each divided by its s(x), are the
conformity scores, and a quantile q of them gives the interval p(x) - q b s(x) to p(x) + q a s(x). The constants a and
b let a skewed target have a longer side. The booster is cross-fitted, so no score comes from a model that has seen that
row's error.

See Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free predictive inference for regression", Journal of
the American Statistical Association 113, 2018.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from soop.auto.ensemble.members import Route
from soop.auto.problem import EncodedRows
from soop.ensemble.boosting import HistGradientBoostingRegressor
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints
from soop.storage.checks import check_member, lies_within, require

_MIN_ROWS, _MAX_ROWS = 60, 6000  # for one booster; with fewer, every row gets the same width
_MAX_COLUMNS = 24
_MAX_SCORES = 2000  # more are summarised by this many quantiles
_ERROR_FLOOR = 0.05  # of the typical error; it is added before the logarithm, so that errors near 0 do not dominate


class ErrorModel(NamedTuple):
    """Predicts the logarithm of the error's size from the prediction and some `columns` of the codes."""

    columns: Ints
    booster: Any

    def predict(self, codes: FloatTable, predictions: Floats) -> Floats:
        return self.booster.predict(np.c_[predictions, codes[:, self.columns]])


class Conformal(NamedTuple):
    """What the intervals of one blend need."""

    error_models: list[ErrorModel]
    below: float  # these two stretch the sides of the interval
    above: float
    scores: Floats  # sorted
    n_rows: int
    is_nonnegative: bool  # the target, so that an interval need not reach below 0
    route: Route | None = None  # the rows that the blend predicts; None means all

    def intervals(self, codes: FloatTable, predictions: Floats, coverage: float) -> FloatTable:
        """The two ends for each row. A new row's score is equally likely to have any of `n_rows` + 1 ranks."""
        if (rank := math.ceil(round(coverage * (self.n_rows + 1), 9))) > self.n_rows:
            raise ValueError(
                f"A coverage of {coverage} needs more rows: the errors of {self.n_rows:,} allow at most "
                f"{math.floor(1e6 * self.n_rows / (self.n_rows + 1)) / 1e6}."
            )
        quantile = self.scores[math.ceil(rank * len(self.scores) / self.n_rows) - 1]
        logs = [model.predict(codes, predictions) for model in self.error_models]
        sizes = quantile * np.exp(np.mean(logs, axis=0) if logs else 0)
        low = predictions - self.below * sizes
        if self.is_nonnegative:
            low = np.maximum(low, np.minimum(predictions, 0))
        return np.c_[low, predictions + self.above * sizes]

    def check(self, n_columns: int) -> None:
        require(0 < len(self.scores) <= self.n_rows, "its intervals have no scores")
        for columns, booster in self.error_models:
            require(lies_within(columns, n_columns), "its intervals are for other columns")
            check_member(booster, classifies=False, n_columns=1 + len(columns))


def averaging_gain(y: Floats, by_fold: FloatTable) -> float:
    """The error of the folds' mean prediction, relative to that of one fold. `by_fold` is (n_folds, n_rows).

    An out-of-fold error is that of a single fold's model. The final model learns from the rows of all the folds, so it
    is about as good as their mean, and intervals that ignored this would be too wide on a small table.
    """
    single, averaged = np.abs(y - by_fold).mean(axis=0), np.abs(y - by_fold.mean(axis=0))
    if not single.any():
        return 1.0
    sizes = single + np.median(single[single > 0])  # so that a few large errors do not decide it
    return float((averaged / sizes).sum() / (single / sizes).sum())


def fit_conformal(
    rows: EncodedRows, predictions: Floats, is_first_half: Bools, gains: Floats | float = 1.0, *, is_nonnegative: bool
) -> Conformal:
    """`predictions` are out of fold, and their errors are multiplied by `gains`; see `averaging_gain`.

    The two halves of the rows must be as independent of each other as a new row is of them.
    """
    errors, sizes, error_models = gains * (rows.y - predictions), np.ones(len(predictions)), []
    halves = np.flatnonzero(is_first_half), np.flatnonzero(~is_first_half)
    if min(map(len, halves)) >= _MIN_ROWS and errors.any():
        typical = np.median(np.abs(errors[errors != 0]))
        logs = np.log(np.abs(errors) / typical + _ERROR_FLOOR)
        for own, other in (halves, halves[::-1]):
            some = own[:: 1 + len(own) // _MAX_ROWS]
            error_models.append(_fit_error_model(rows.codes[some], predictions[some], logs[some]))
            sizes[other] = np.exp(error_models[-1].predict(rows.codes[other], predictions[other]))
    scaled = errors / sizes
    below, above = (_side_length(side, scaled) for side in (-scaled, scaled))
    n_scores = min(len(scaled), _MAX_SCORES)
    levels = (np.arange(1, n_scores + 1) - 1e-6) / n_scores
    scores = np.maximum(-scaled / below, scaled / above)
    scores = np.quantile(scores, levels, weights=rows.weights, method="inverted_cdf")
    return Conformal(error_models, below, above, scores, len(scaled), is_nonnegative)


def _side_length(errors: Floats, all_errors: Floats) -> float:
    """A high quantile of the errors on one side. A side with few errors keeps a quarter of the usual length."""
    usual = np.quantile(np.abs(all_errors), 0.9) or np.abs(all_errors).max() or 1.0
    return float(max(np.quantile(errors, 0.95), usual / 4) if len(errors) >= 2 * _MIN_ROWS else usual)


def _fit_error_model(codes: FloatTable, predictions: Floats, logs: Floats) -> ErrorModel:
    columns = np.arange(codes.shape[1])
    if len(columns) > _MAX_COLUMNS:
        columns = np.sort(np.argsort(-_relevance(codes, logs), kind="stable")[:_MAX_COLUMNS])
    booster = HistGradientBoostingRegressor(
        max_iter=int(np.clip(len(logs) // 20, 10, 60)),
        max_depth=3,
        min_samples_leaf=max(20, len(logs) // 100),
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    return ErrorModel(columns, booster.fit(np.c_[predictions, codes[:, columns]], logs))


def _relevance(codes: FloatTable, logs: Floats) -> Floats:
    """For each column, the greater gain of two stumps: a split at the mean, and a split of the missing values."""
    is_missing, centred = np.isnan(codes), logs - logs.mean()
    means = np.nansum(codes / np.maximum((~is_missing).sum(axis=0), 1), axis=0)
    sides = np.array([codes > means, is_missing])
    counts = sides.sum(axis=1)
    return ((centred @ sides) ** 2 / np.maximum(counts * (len(logs) - counts), 1)).max(axis=0)
