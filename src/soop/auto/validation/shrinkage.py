"""Shrinks a blend towards the baseline when few groups vouch for it.

Thousands of rows from 30 patients are only 30 pieces of evidence about a new patient, and the best of many trials
fits those by chance. The blend's departure from the constant is therefore scaled by t² / (t² + 4), where t is its
cluster-robust t statistic as a predictor of the out-of-fold targets. The 4 allows for the choice among the trials.
"""

import numpy as np

from soop.auto.problem import EncodedRows
from soop.runtime.arrays import FloatTable, Ints

_PRIOR_T_SQUARED = 4.0
_NEGLIGIBLE = 0.05


def trusted_share(rows: EncodedRows, predictions: FloatTable, constants: FloatTable, groups: Ints) -> float:
    """The share of the vote that the blend keeps. `constants` are the baseline's predictions for the same rows."""
    n_outputs, weights = predictions.shape[1], 1.0 if rows.weights is None else rows.weights
    truth = rows.targets(n_outputs)
    size = np.abs(truth - constants).max() or 1.0
    departures, errors = (predictions - constants) / size, (truth - constants) / size
    products = np.bincount(groups, weights * (departures * errors).sum(axis=1))
    squares = np.bincount(groups, weights * (departures**2).sum(axis=1))
    if not squares.any() or np.count_nonzero(squares) < 2:
        return 1.0
    slope = products.sum() / squares.sum()
    variance = ((products - slope * squares) ** 2).sum() / squares.sum() ** 2
    share = slope**2 / (slope**2 + _PRIOR_T_SQUARED * variance) if slope > 0 else 0.0
    return 1.0 if share > 1 - _NEGLIGIBLE else max(float(share), _NEGLIGIBLE)
