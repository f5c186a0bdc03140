"""Platt scaling: a sigmoid from held-out decision values to the probability of the positive class.

The first `n_positive` points are of that class.
"""

import math

from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.random import keyed_below

N_FOLDS = 5
_MOST_STEPS = 100


@helper
def deal_folds(folds: Ints, n_positive: int, seed: int) -> None:
    """A fold for each point. They are shuffled within each class, so that no fold lacks a rare one."""
    for point in range(len(folds)):
        first = 0 if point < n_positive else n_positive
        other = first + keyed_below(seed, point, point - first + 1)
        folds[point] = folds[other]
        folds[other] = point % N_FOLDS


@helper
def hold_out(outputs: Floats, whole: Floats, seen_weights: Floats, decisions: Floats) -> None:
    """Set the decision values of the points that one fold's fit has not seen, which are those without weight.

    Its outputs are moved and stretched to agree with the whole fit's on the points that both have seen: with a small
    C, values grow with the number of points, and spread less than intercepts differ.
    """
    mean, spread = _moments(outputs, seen_weights)
    goal, goal_spread = _moments(whole, seen_weights)
    stretch = goal_spread / spread if spread > 1e-12 * abs(mean) else 1.0
    for point in range(len(seen_weights)):
        if seen_weights[point] == 0:
            decisions[point] = (outputs[point] - mean) * stretch + goal


@helper
def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The mean and the standard deviation."""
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
    """The likeliest slope and shift of `1 / (1 + exp(slope * decision + shift))`, by Newton's method.

    Labels are moved a little towards one half, as Platt proposed, so that separable classes have an answer too.
    Both arrays are overwritten.
    """
    mean, spread = _moments(decisions, weights)
    total, prior = 0.0, 0.0
    for point in range(len(weights)):
        total += weights[point]
    for point in range(len(weights)):
        weights[point] /= total
        decisions[point] = (decisions[point] - mean) / spread
        prior += weights[point] * _label(point, n_positive, len(weights))
    slope, shift = 0.0, math.log(prior / (1 - prior))
    if not 1e-12 * abs(mean) < spread < math.inf:
        return 0.0, -shift
    best_loss, best_slope, best_shift = math.inf, slope, shift
    for _ in range(_MOST_STEPS):
        loss, slope_step, shift_step, decrease = _newton_step(decisions, n_positive, weights, slope, shift)
        if not loss <= best_loss:
            slope, shift = (slope + best_slope) / 2, (shift + best_shift) / 2
            continue
        best_loss, best_slope, best_shift = loss, slope, shift
        if decrease < 1e-12 * loss:
            break
        slope, shift = slope - slope_step, shift - shift_step
    return -best_slope / spread, best_slope * mean / spread - best_shift


@inline
def _label(point: int, n_positive: int, n_points: int) -> float:
    return (n_positive + 1) / (n_positive + 2) if point < n_positive else 1 / (n_points - n_positive + 2)


@inline
def _newton_step(
    values: Floats, n_positive: int, shares: Floats, slope: float, shift: float
) -> tuple[float, float, float, float]:
    """The log loss of `slope * value + shift`, the step for both, and twice what that promises to gain."""
    loss, by_slope, by_shift, slope_curve, cross_curve, shift_curve = 0.0, 0.0, 0.0, 1e-14, 0.0, 1e-14
    for point in range(len(shares)):
        value, share, label = values[point], shares[point], _label(point, n_positive, len(shares))
        score = slope * value + shift
        odds = math.exp(-abs(score))
        likelier = 1 / (1 + odds)
        loss += share * (max(score, 0.0) - math.log(likelier) - label * score)
        error, curve = share * ((likelier if score > 0 else odds * likelier) - label), share * odds * likelier**2
        by_slope, by_shift = by_slope + error * value, by_shift + error
        slope_curve += curve * value * value
        cross_curve, shift_curve = cross_curve + curve * value, shift_curve + curve
    determinant = slope_curve * shift_curve - cross_curve**2
    slope_step = (shift_curve * by_slope - cross_curve * by_shift) / determinant
    shift_step = (slope_curve * by_shift - cross_curve * by_slope) / determinant
    return loss, slope_step, shift_step, slope_step * by_slope + shift_step * by_shift
