"""Checks of `sample_weight`, and balanced class weights."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from soop.runtime.arrays import Array, Floats


def row_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Finite, non-negative weights that are not all zero. The result may be the caller's array: only read it."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = np.asarray(sample_weight, dtype=np.float64, order="C")
    if weights.ndim == 0:
        check_array(weights, ensure_2d=False)  # for scikit-learn's TypeError
    if weights.ndim != 1:
        raise ValueError("Sample weights must be 1D array or scalar.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected ({n_rows},): one weight per row.")
    if not np.isfinite(weights).all():
        raise ValueError(f"Input sample_weight contains {'NaN' if np.isnan(weights).any() else 'infinity'}.")
    if weights.min() < 0:
        raise ValueError(f"Negative values in data passed to `sample_weight`, first in row {np.argmax(weights < 0)}.")
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == np.inf:
        raise ValueError("Sample weights must have a finite sum.")
    if total == 0:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def balancing_weights(labels: Array, weights: Floats | None = None) -> Floats:
    """Row factors that give every class of each output the same total weight. `labels` is [output, row]."""
    factors = np.ones(labels.shape[1])
    for output in labels:
        totals = np.bincount(output, weights)
        factors *= (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))[output]
    return factors
