"""Platt scaling: a sigmoid from held-out decision values to the probability of the positive class."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from soop.engine.svm.stopping import Solution
from soop.runtime.arrays import Bools, Floats

N_FOLDS = 5
_MOST_STEPS = 100


def held_out_decisions(
    solve: Callable[[Floats], Solution], whole: Solution, is_positive: Bools, weights: Floats, seed: list[int]
) -> Floats:
    """Each point's decision value from a fit without its fold. Folds are stratified, so none lacks a rare class.

    Each fit is moved and stretched to agree with the whole one on the points that both have seen: with a small C,
    values grow with the number of points, and spread less than intercepts differ.
    With fewer points of a class than folds, held-out values are mostly noise, and the whole fit's serve instead.
    """
    if min(np.count_nonzero(is_positive), np.count_nonzero(~is_positive)) < N_FOLDS:
        return whole.outputs + whole.intercept
    order = np.random.default_rng(seed).permutation(len(weights))
    order = order[np.argsort(is_positive[order], kind="stable")]
    decisions = np.empty(len(weights))
    for fold in range(N_FOLDS):
        held_out, fold_weights = order[fold::N_FOLDS], weights.copy()
        fold_weights[held_out] = 0.0
        solution = solve(fold_weights)
        (mean, spread), (goal, goal_spread) = (_moments(fit.outputs, fold_weights) for fit in (solution, whole))
        stretch = goal_spread / spread if spread > 1e-12 * abs(mean) else 1.0
        decisions[held_out] = (solution.outputs[held_out] - mean) * stretch + goal + whole.intercept
    return decisions


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The mean and the standard deviation."""
    shares = weights / weights.sum()
    mean = (shares * values).sum()
    return mean, math.sqrt((shares * np.square(values - mean)).sum())


def fit_sigmoid(decisions: Floats, is_positive: Bools, weights: Floats) -> tuple[float, float]:
    """The likeliest slope and shift of `1 / (1 + exp(slope * decision + shift))`, by Newton's method.

    Labels are moved a little towards one half, as Platt proposed, so that separable classes have an answer too.
    """
    n_positive = np.count_nonzero(is_positive)
    labels = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (len(weights) - n_positive + 2))
    shares = weights / weights.sum()
    (mean, spread), prior = _moments(decisions, weights), (shares * labels).sum()
    logit = np.array([0.0, math.log(prior / (1 - prior))])
    if not 1e-12 * abs(mean) < spread < math.inf:
        return 0.0, -logit[1]
    features = np.stack([(decisions - mean) / spread, np.ones(len(weights))])

    def loss_at(logit: Floats) -> tuple[float, Floats]:
        scores = logit[0] * features[0] + logit[1]
        return (shares * (np.logaddexp(0, scores) - labels * scores)).sum(), scores

    loss, scores = loss_at(logit)
    for _ in range(_MOST_STEPS):
        chances = expit(scores)
        gradient = np.einsum("ij,j->i", features, shares * (chances - labels))
        hessian = np.einsum("ij,kj->ik", features * (shares * chances * (1 - chances)), features)
        step = np.linalg.solve(hessian + 1e-14 * np.eye(2), gradient)
        if step @ gradient < 1e-12 * loss:
            break
        while (trial := loss_at(logit - step))[0] > loss:
            step /= 2
        logit, (loss, scores) = logit - step, trial
    return -logit[0] / spread, logit[0] * mean / spread - logit[1]
