"""Corrects a learner's confidence, from its out-of-fold predictions."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from soop.auto.validation.metrics import Weights
from soop.runtime.arrays import Array, Floats, FloatTable

_CAUTION = 4.0  # the pull towards no correction, in rows
_MOST_CELLS = 100_000
_STEPS = 8


class Calibration(NamedTuple):
    """Probabilities become proportional to `p ** sharpness * prior ** lean`. Numbers are multiplied by `sharpness`."""

    sharpness: float = 1.0
    lean: float = 0.0

    def apply(self, predictions: FloatTable, prior: Floats) -> FloatTable:
        if self == (1, 0):
            return predictions
        if len(prior) == 1:
            return predictions * self.sharpness
        return softmax(self.sharpness * np.log(predictions) + self.lean * np.log(prior), axis=1)


def calibrate(y: Array, probabilities: FloatTable, weights: Weights, prior: Floats) -> Calibration:
    """Damped Newton steps on the log loss."""
    rows = slice(None, None, 1 + probabilities.size // _MOST_CELLS)
    y, logs = y[rows], np.log(np.ascontiguousarray(probabilities[rows].T))
    weights = np.ones(len(y)) if weights is None else weights[rows]
    terms = np.array([logs, np.broadcast_to(np.log(prior)[:, None], logs.shape)])  # [term, class, row]
    observed, plain = terms[:, y, np.arange(len(y))], np.array([1.0, 0.0])
    values = plain.copy()
    for _ in range(_STEPS):
        shares = softmax(values[0] * terms[0] + values[1] * terms[1], axis=0)
        means = np.einsum("tcr,cr->tr", terms, shares)
        deviations = terms - means[:, None]
        gradient = ((means - observed) * weights).sum(axis=1) + _CAUTION * (values - plain)
        curvature = np.einsum("tcr,ucr->tu", deviations * (shares * weights), deviations) + _CAUTION * np.eye(2)
        step = np.linalg.solve(curvature, gradient)
        values -= step / max(1, 2 * abs(step[0]) / values[0], abs(step[1]))
        if np.abs(step).max() < 0.01:
            break
    return Calibration(*values.tolist())


def rescale(y: Floats, predictions: FloatTable, weights: Weights) -> Calibration:
    """The mean of a logarithm or a root, turned back, falls short of the mean."""
    predicted = np.average(predictions[:, 0], weights=weights)
    return Calibration(float(np.average(y, weights=weights) / predicted)) if predicted > 0 else Calibration()
