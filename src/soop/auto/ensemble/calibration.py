"""Calibration on out-of-fold predictions: temperature scaling with a correction towards or away from the prior.

Temperature scaling is from Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", ICML 2017.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from soop.auto.validation.metrics import Weights
from soop.runtime.arrays import Array, Floats, FloatTable

_PENALTY = 4.0  # the L2 penalty on departing from the identity, in rows
_MAX_CELLS = 100_000
_MAX_STEPS = 8


class Calibration(NamedTuple):
    """A correction of one learner's predictions.

    Attributes
    ----------
    scale : float
        A regressor's predictions are multiplied by it. For a classifier it is the inverse temperature.
    prior_power : float
        Probabilities become proportional to ``p ** scale * prior ** prior_power``.
    shift : float
        Added to a regressor's predictions after the scale.
    """

    scale: float = 1.0
    prior_power: float = 0.0
    shift: float = 0.0

    def apply(self, predictions: FloatTable, prior: Floats) -> FloatTable:
        """Correct predictions of shape (n_rows, n_outputs)."""
        if self == (1, 0, 0):
            return predictions
        if len(prior) == 1:
            return predictions * self.scale + self.shift
        logits = self.scale * np.log(predictions) + self.prior_power * np.log(prior)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))  # For one row, SciPy's softmax takes twice as long.
        return odds / odds.sum(axis=1, keepdims=True)


def calibrate(y: Array, probabilities: FloatTable, weights: Weights, prior: Floats) -> Calibration:
    """Minimise the penalised log loss by damped Newton steps."""
    rows = slice(None, None, 1 + probabilities.size // _MAX_CELLS)
    y, logs = y[rows], np.log(np.ascontiguousarray(probabilities[rows].T))
    weights = np.ones(len(y)) if weights is None else weights[rows]
    terms = np.array([logs, np.broadcast_to(np.log(prior)[:, None], logs.shape)])  # (2, n_classes, n_rows)
    observed, identity = terms[:, y, np.arange(len(y))], np.array([1.0, 0.0])
    values = identity.copy()
    for _ in range(_MAX_STEPS):
        calibrated = softmax(values[0] * terms[0] + values[1] * terms[1], axis=0)
        means = np.einsum("tcr,cr->tr", terms, calibrated)
        deviations = terms - means[:, None]
        gradient = ((means - observed) * weights).sum(axis=1) + _PENALTY * (values - identity)
        hessian = np.einsum("tcr,ucr->tu", deviations * (calibrated * weights), deviations) + _PENALTY * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        values -= step / max(1, 2 * abs(step[0]) / values[0], abs(step[1]))
        if np.abs(step).max() < 0.01:
            break
    return Calibration(*values.tolist())


def rescale(y: Floats, predictions: FloatTable, weights: Weights) -> Calibration:
    """Correct the bias of back-transforming a predicted logarithm or root, which underestimates the mean."""
    predicted = np.average(predictions[:, 0], weights=weights)
    return Calibration(float(np.average(y, weights=weights) / predicted)) if predicted > 0 else Calibration()


def correct_for_loss(y: Floats, predictions: FloatTable, loss: Callable[[FloatTable], float]) -> Calibration:
    """Search for the bias that suits a loss whose best prediction is not the mean, such as MAPE or the pinball loss.

    It is a factor for a target that is never negative, so that predictions keep their sign, and otherwise a term.
    """
    error = float(np.abs(y - predictions[:, 0]).mean())

    def correction(step: float) -> Calibration:
        if y.min() < 0 or not y.any():
            return Calibration(shift=float(step * error))
        return Calibration(float(np.exp(step * min(1, error / y.mean()))))

    best = 0.0
    for width in (1.0, 0.25, 0.0625):  # A grid, since the loss may move in steps. A tie goes to the smallest change.
        steps = best + width * np.array([0, -1, 1, -2, 2, -3, 3])
        best = min(steps, key=lambda step: loss(correction(step).apply(predictions, np.ones(1))))
    return correction(best)
