"""Platt scaling: ``P(positive | decision) = 1 / (1 + exp(A * decision + B))``, fitted to held-out decision values.

Arrays have one value for each point of a pair, and the first `n_positive` points are those of the positive class. See
Platt, "Probabilistic outputs for support vector machines", 1999, and Lin, Lin and Weng, "A note on Platt's
probabilistic outputs for support vector machines", 2007.
"""

import math

from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.random import keyed_below

N_FOLDS = 5
_MAX_STEPS = 100


@helper
def assign_folds(folds: Ints, n_positive: int, seed: int) -> None:
    """Shuffle the points into stratified folds, so that no fold lacks a rare class."""
    for point in range(len(folds)):
        first = 0 if point < n_positive else n_positive
        other = first + keyed_below(seed, point, point - first + 1)
        folds[point] = folds[other]
        folds[other] = point % N_FOLDS


@helper
def set_held_out_decisions(outputs: Floats, full_outputs: Floats, seen_weights: Floats, decisions: Floats) -> None:
    """Set the decision values of the points that one fold's fit has not seen, which are those without weight.

    The fold's outputs are shifted and scaled to agree with the full fit's on the points that both have seen. With a
    small C, outputs grow with the number of points, and the folds' intercepts differ by more than the outputs vary.
    """
    mean, std = _moments(outputs, seen_weights)
    full_mean, full_std = _moments(full_outputs, seen_weights)
    scale = full_std / std if std > 1e-12 * abs(mean) else 1.0
    for point in range(len(seen_weights)):
        if seen_weights[point] == 0:
            decisions[point] = (outputs[point] - mean) * scale + full_mean


@helper
def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted mean and standard deviation."""
    total, mean, variance = 0.0, 0.0, 0.0
    for point in range(len(weights)):
        total += weights[point]
    for point in range(len(weights)):
        mean += weights[point] / total * values[point]
    for point in range(len(weights)):
        variance += weights[point] / total * (values[point] - mean) ** 2
    return mean, math.sqrt(variance)


@helper
def fit_sigmoid(decisions: Floats, n_positive: int, weights: Floats) -> tuple[float, float]:
    """Find A and B by maximum likelihood, with Newton's method on the standardised decision values.

    As Platt proposed, the labels are moved a little towards one half, so that separable classes have a solution too.
    Both arrays are overwritten.
    """
    mean, std = _moments(decisions, weights)
    total, prior = 0.0, 0.0
    for point in range(len(weights)):
        total += weights[point]
    for point in range(len(weights)):
        weights[point] /= total
        decisions[point] = (decisions[point] - mean) / std
        prior += weights[point] * _label(point, n_positive, len(weights))
    slope, shift = 0.0, math.log(prior / (1 - prior))
    if not 1e-12 * abs(mean) < std < math.inf:
        return 0.0, -shift
    best_loss, best_slope, best_shift = math.inf, slope, shift
    for _ in range(_MAX_STEPS):
        loss, slope_step, shift_step, decrement = _newton_step(decisions, n_positive, weights, slope, shift)
        if not loss <= best_loss:
            slope, shift = (slope + best_slope) / 2, (shift + best_shift) / 2
            continue
        best_loss, best_slope, best_shift = loss, slope, shift
        if decrement < 1e-12 * loss:
            break
        slope, shift = slope - slope_step, shift - shift_step
    return -best_slope / std, best_slope * mean / std - best_shift


@inline
def _label(point: int, n_positive: int, n_points: int) -> float:
    return (n_positive + 1) / (n_positive + 2) if point < n_positive else 1 / (n_points - n_positive + 2)


@inline
def _newton_step(
    values: Floats, n_positive: int, weights: Floats, slope: float, shift: float
) -> tuple[float, float, float, float]:
    """Return the log loss of ``slope * value + shift``, the step for each of the two, and the Newton decrement."""
    loss, g_slope, g_shift, h_slope, h_cross, h_shift = 0.0, 0.0, 0.0, 1e-14, 0.0, 1e-14
    for point in range(len(weights)):
        value, weight, label = values[point], weights[point], _label(point, n_positive, len(weights))
        score = slope * value + shift
        odds = math.exp(-abs(score))
        likelier = 1 / (1 + odds)
        loss += weight * (max(score, 0.0) - math.log(likelier) - label * score)
        error, hessian = weight * ((likelier if score > 0 else odds * likelier) - label), weight * odds * likelier**2
        g_slope, g_shift = g_slope + error * value, g_shift + error
        h_slope += hessian * value * value
        h_cross, h_shift = h_cross + hessian * value, h_shift + hessian
    determinant = h_slope * h_shift - h_cross**2
    slope_step = (h_shift * g_slope - h_cross * g_shift) / determinant
    shift_step = (h_slope * g_shift - h_cross * g_slope) / determinant
    return loss, slope_step, shift_step, slope_step * g_slope + shift_step * g_shift
