"""Shrinks a blend towards the baseline when few groups vouch for it.

Thousands of rows from 30 patients are only 30 pieces of evidence about a new patient, and the best of many trials
fits those by chance. So the blend's departure from the constant is scaled by the James-Stein factor 1 - 5 / F. F is the
squared error that the blend removes out of fold, in units of what one useless column would remove by chance, given how
the errors cluster. The 5 allows for the choice among the trials.
"""

import numpy as np

from soop.auto.problem import EncodedRows
from soop.runtime.arrays import FloatTable, Ints

_CHANCE_GAIN = 5.0
_NEGLIGIBLE = 0.05


def trusted_share(rows: EncodedRows, predictions: FloatTable, constants: FloatTable, groups: Ints) -> float:
    """The share of the vote that the blend keeps. `constants` are the baseline's predictions for the same rows."""
    n_outputs = predictions.shape[1]
    weights = np.ones((len(groups), 1)) if rows.weights is None else rows.weights[:, None]
    truth = rows.targets(n_outputs)
    size = np.abs(truth - constants).max() or 1.0
    departures, errors = (predictions - constants) / size, (truth - predictions) / size
    if not departures.any() or np.ptp(groups) == 0:
        return 1.0
    gain = (weights * ((errors + departures) ** 2 - errors**2)).sum()
    # The cluster-robust variance is often too small with few groups, so that of a random intercept bounds it.
    by_chance = (
        max(
            (_group_sums((weights * departures * errors).sum(axis=1, keepdims=True), groups) ** 2).sum(),
            _covariance_within(errors, groups) * (_group_sums(weights * departures, groups) ** 2).sum(),
        )
        / (weights * departures**2).sum()
    )
    share = 1 - _CHANCE_GAIN * by_chance / gain if gain > 0 else 0.0
    return 1.0 if share > 1 - _NEGLIGIBLE else max(float(share), _NEGLIGIBLE)


def _covariance_within(errors: FloatTable, groups: Ints) -> float:
    """The mean product of the errors of two rows of one group, for each free output."""
    sizes = np.bincount(groups)
    products = (_group_sums(errors, groups) ** 2).sum() - (errors**2).sum()
    return float(products / max(1, sizes @ (sizes - 1)) / max(1, errors.shape[1] - 1))


def _group_sums(values: FloatTable, groups: Ints) -> FloatTable:
    return np.array([np.bincount(groups, column) for column in values.T])
