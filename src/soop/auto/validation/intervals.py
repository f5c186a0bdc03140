"""The 95% interval of a score.

The standard error comes from a jackknife over blocks of whole split units, since errors within a group or a period
are correlated. A jackknife alone is too sure where a few rows decide the score, so:

- A share, such as recall, gets the Clopper-Pearson interval for its effective number of rows. See Korn and Graubard,
  "Confidence intervals for proportions with small expected number of positive counts estimated from survey data",
  Survey Methodology 24, 1998.
- A loss gets an interval in logarithms whose upper end allows for a bad row or group that the holdout has missed. The
  idea is that of Fay and Feuer, "Confidence intervals for directly standardized rates", Statistics in Medicine 16,
  1997.

``python -m benchmarks.coverage`` measures how often they hold the truth.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from soop.auto.validation.metrics import CLASSIFICATION, METRICS, Decision, Weights
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

_N_BLOCKS, _N_TIME_BLOCKS = 40, 10
_MAX_CELLS = 2_000_000  # the jackknife scores about this many predictions at most, by using fewer blocks
_Z = 1.96
_MISSED_ERROR = 2.0  # the error that a holdout may have missed, in multiples of the effect of its worst block
_MISSED_SHARE = 1.25  # the same for a share, if there are few groups
_NORMAL_TAIL, _MAX_TAIL = 1.5, 2.0  # the first is the root mean square of normal errors over their median size
_MAX_EFFECT = 0.4  # a holdout whose worst block has more effect has met the tail already
_FEW_UNITS = 20
_MAX_LOG_MARGIN = 5.0
_MIN_PERIODS, _BEST_PERIOD_SHARE = 3, 0.75


class _Scored(NamedTuple):
    metric: str
    decision: Decision
    y: Array
    predictions: FloatTable
    weights: Weights

    def score(self, rows: Array | slice = slice(None)) -> float:
        weights = None if self.weights is None else self.weights[rows]
        return self.decision.score(self.metric, self.y[rows], self.predictions[rows], weights)

    def with_row(self, actual: int, predictions: Floats) -> float:
        """The score with one more row, whose weight is typical of its class."""
        weights, is_alike = self.weights, self.y == actual
        if weights is not None:
            weights = np.append(weights, np.average(own := weights[is_alike | ~is_alike.any()], weights=own))
        y, predictions = np.append(self.y, actual), np.vstack([self.predictions, predictions])
        return self.decision.score(self.metric, y, predictions, weights)

    def extreme_classes(self) -> tuple[int, int]:
        """The rarest class and the commonest. Of more than two, only those that occur count."""
        counts = np.bincount(self.y, minlength=self.predictions.shape[1])
        order = np.argsort(counts, kind="stable")
        order = order if np.count_nonzero(counts) < 2 else order[counts[order] > 0]
        return int(order[0]), int(order[-1])


def confidence_interval(
    metric: str, decision: Decision, y: Array, predictions: FloatTable, weights: Weights, units: Ints, *, in_time: bool
) -> tuple[float, float]:
    """The interval for the score on endlessly many rows like these. `units` has the split unit of each row."""
    units = np.unique(units, return_inverse=True)[1]
    n_units, rows = int(units.max()) + 1, _Scored(metric, decision, y, predictions, weights)
    n_blocks = min(n_units, _N_TIME_BLOCKS if in_time else _N_BLOCKS, max(8, _MAX_CELLS // predictions.size))
    if n_blocks < 2 or np.isnan(score := rows.score()):
        return np.nan, np.nan
    blocks = units * n_blocks // n_units if in_time else units % n_blocks
    others = np.array([rows.score(blocks != block) for block in range(n_blocks)])
    if len(others := others[~np.isnan(others)]) < 2:
        return np.nan, np.nan
    t = float(stdtrit(len(others) - 1, 0.975))
    if _is_share(metric):
        # A few large groups may all be better than usual, so the worst one's effect counts again.
        missed = _MISSED_SHARE * np.abs(others - score).max() * (n_units < min(len(y), _FEW_UNITS))
        return _share_interval(rows, score, np.hypot(_standard_error(others), missed) * t / _Z, n_units)
    if (to_loss := _loss_map(metric)) is None:
        return _bounded(metric, score, t * _standard_error(others))
    low, high = _loss_interval(rows, to_loss(score), to_loss(others), t)
    return float(min(to_loss(low), to_loss(high))), float(max(to_loss(low), to_loss(high)))


def forecast_interval(metric: str, score: float, periods: Sequence[float]) -> tuple[float, float]:
    """The interval for the score on the next stretch of time, from how the scores of earlier periods differ.

    The holdout and the next stretch each span about two periods, so their difference varies as one period does.
    """
    known = np.array([each for each in periods if np.isfinite(each)])
    if len(known) < _MIN_PERIODS or np.isnan(score):
        return score, score
    t, to_loss = float(stdtrit(len(known) - 1, 0.975)), _loss_map(metric)
    if to_loss is None or min(to_loss(known).min(), to_loss(score)) <= 0:
        return _bounded(metric, score, t * float(known.std(ddof=1)))
    factor = np.exp(min(t * np.log(to_loss(known)).std(ddof=1), _MAX_LOG_MARGIN))
    # One very bad period says that the next may be bad too, and not that it may be far better than any so far.
    least = max(to_loss(score) / factor, _BEST_PERIOD_SHARE * min(to_loss(known).min(), to_loss(score)))
    ends = to_loss(least), to_loss(to_loss(score) * factor)
    return float(min(ends)), float(max(ends))


def _bounded(metric: str, score: float, margin: float) -> tuple[float, float]:
    lowest, highest = METRICS[metric].bounds
    return max(lowest, score - margin), min(highest, score + margin)


def _is_share(metric: str) -> bool:
    """MCC and kappa count too, as shares of the way from -1 to 1."""
    return metric in CLASSIFICATION and METRICS[metric].higher_is_better


def _loss_map(metric: str) -> Callable[..., Array] | None:
    """The map between a score and a positive loss, which is its own inverse."""
    if metric == "r2":
        return lambda score: 1 - np.asarray(score)
    return np.asarray if METRICS[metric].bounds == (0, np.inf) and not METRICS[metric].higher_is_better else None


def _standard_error(others: Floats) -> float:
    return float(others.std() * (len(others) - 1) ** 0.5)


def _share_interval(rows: _Scored, score: float, error: float, n_units: int) -> tuple[float, float]:
    # A right row and a wrong one move a share of n rows 1 / (n + 1) apart, which tells n whatever the metric.
    certain, classes = np.eye(rows.predictions.shape[1]), rows.extreme_classes()
    lowest, highest = METRICS[rows.metric].bounds
    span = highest - lowest
    share, error = min(1.0, max(0.0, (score - lowest) / span)), error / span
    moved = [score, *(rows.with_row(actual, certain[predicted]) for actual in classes for predicted in classes)]
    n_rows = 1 / max((np.nanmax(moved) - np.nanmin(moved)) / span, 1 / (len(rows.y) + 1)) - 1
    if METRICS[rows.metric].needs_probabilities:  # A row is ranked against many, so it is rarely wholly wrong.
        n_rows = 2 * np.count_nonzero(rows.y == classes[0]) * (len(certain) - 1)
    # With no errors there is no telling whether they come in whole units.
    n_rows = min(n_rows, share * (1 - share) / error**2 if error > 1e-12 and 0 < share < 1 else n_units)
    hits, misses = share * n_rows, (1 - share) * n_rows
    low = betaincinv(hits, misses + 1, 0.025) if hits > 0 else 0.0
    high = betaincinv(hits + 1, misses, 0.975) if misses > 0 else 1.0
    return float(lowest + span * low), float(lowest + span * high)


def _loss_interval(rows: _Scored, loss: Array, others: Floats, t: float) -> tuple[Array, Array]:
    if loss <= 0:
        return loss, loss
    error, worst = _standard_error(others / loss), max(0.0, 1 - (others / loss).min())
    if rows.metric in CLASSIFICATION:  # The holdout may have no row of a rare class that looks like a common one.
        rarest, commonest = rows.extreme_classes()
        typical = np.median(rows.predictions[rows.y == commonest], axis=0)
        worst *= _MAX_TAIL if len(others) < _FEW_UNITS else 1
        worst = max(worst, (rows.with_row(rarest, typical) / loss - 1) / _MISSED_ERROR)
    elif rows.metric in ("rmse", "r2"):  # The longer the tail of the errors, the worse those that were missed.
        sizes = np.abs(rows.y - rows.predictions[:, 0]) / np.abs(rows.y - rows.predictions[:, 0]).max()
        worst *= np.clip(np.mean(sizes**2) ** 0.5 / max(np.median(sizes), 1e-9) / _NORMAL_TAIL, 1, _MAX_TAIL)
        worst = min(worst, _MAX_EFFECT)
    below, above = t * error, _MISSED_ERROR * worst + t * np.hypot(error, worst)
    return loss * np.exp(-min(below, _MAX_LOG_MARGIN)), loss * (1 + above)
