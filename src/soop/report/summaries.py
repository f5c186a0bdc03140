"""The scores, verdicts and number formats of the report. The command shares some of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from soop.auto.search.trials import LeaderboardRow
from soop.auto.validation.assessment import Assessment
from soop.auto.validation.metrics import METRICS, class_scores
from soop.report.facts import HoldoutPredictions, TrialFacts, most_common_classes
from soop.runtime.arrays import Floats

MEANINGS = {
    "log_loss": "it grows when the model gives the true class a low probability, and 0 is perfect",
    "accuracy": "the share of rows whose class is predicted correctly",
    "precision": "the share of the rows predicted as a class that belong to it",
    "recall": "the share of a class's rows that the model finds",
    "f1": "the harmonic mean of precision and recall, where 1 is perfect",
    "macro_f1": "the mean of each class's F1, so that rare classes count as much as common ones",
    "auc": "how well the model ranks a class's rows above the others, where 0.5 is chance and 1 is perfect",
    "average_precision": "the mean precision over all levels of recall, where chance is the share of the class",
    "balanced_accuracy": "the mean of each class's recall, so that rare classes count as much as common ones",
    "mcc": "the correlation between the predicted and the true classes, where 0 is chance and 1 is perfect",
    "quadratic_kappa": "the agreement with ordered classes, where far misses count extra, 0 is chance and 1 is perfect",
    "mape": "the mean error as a share of the true value",
    "rmse": "the root mean squared error, in which large errors count extra",
    "mae": "the mean absolute error",
    "r2": "the share of the variance that the model explains, where 1 is perfect",
    "rmsle": "the RMSE of the logarithms, which is roughly the error as a share of the true value",
}
_RECALL_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
_MAX_CLASSES, _LISTED_CLASSES = 200, 12


def format_number(value: float, digits: int = 3) -> str:
    """Keep `digits` significant digits and every digit before the point, with no exponent at everyday sizes."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    if value and not 1e-5 <= abs(value) < 1e12:
        text = f"{value:.{digits - 1}e}"
    else:
        text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}" if value else "0"
    return "\N{MINUS SIGN}" + text[1:] if value < 0 else text


def percent(share: float) -> str:
    """Add decimals where a share would otherwise round to 0% or 100%."""
    if not math.isfinite(share):
        return "\N{EN DASH}"
    distance = min(share, 1 - share)
    decimals = 0 if not 1e-9 < distance < 0.095 else min(4, max(1, -2 - math.floor(math.log10(distance))))
    return f"{share:.{decimals}%}"


def verdict(assessment: Assessment) -> str:
    """Whether the model beats every baseline: "clear" if its whole interval does, "unclear", "none" or "unknown"."""
    score, low, high, baseline = assessment.score, assessment.low, assessment.high, assessment.best_baseline().score
    loss = METRICS[assessment.metric].loss
    if math.isnan(score) or math.isnan(baseline):
        return "unknown"
    if loss(score) >= loss(baseline) or math.isclose(score, baseline):
        return "none"
    return "clear" if max(loss(low), loss(high)) < loss(baseline) else "unclear"


def leading_rows(model: Any) -> list[LeaderboardRow]:
    """Pick each learner's best trial, and every member of the ensemble, from the leaderboard of an Auto model."""
    best: dict[str, LeaderboardRow] = {}
    return [row for row in model.leaderboard_rows_ if best.setdefault(row.learner, row) is row or row.weight]


def count_trials(model: Any) -> int:
    trials = (row for row in model.leaderboard_rows_ if row.family not in ("baseline", "voting"))
    return sum(not math.isnan(row.scores[model.metric_]) for row in trials)


def bar_ends(*values: float) -> list[float]:
    """Give the positions of zero and of each value, in percent of a bar that spans them all."""
    known = np.nan_to_num([0.0, *values], posinf=0, neginf=0)
    return ((known - known.min()) / (np.ptp(known) or 1) * 100).round(1).tolist()


def gains(entries: list[TrialFacts], metric: str) -> list[float]:
    """Give each model's gain over the baseline, in percent of the best model's."""
    losses = np.array([METRICS[metric].loss(entry.validation) for entry in entries])
    start = next((loss for loss, entry in zip(losses, entries, strict=True) if entry.model == "baseline"), np.inf)
    if not losses.min() < start < np.inf:
        return [0.0] * len(entries)
    return np.clip((start - losses) / (start - losses.min()) * 100, 0, 100).round(1).tolist()


def ensemble_weights(entries: list[TrialFacts]) -> dict[str, float]:
    """Give each learner's total weight in the ensemble, the largest first."""
    shares: dict[str, float] = {}
    for entry in entries:
        if entry.weight > 0 and entry.model != "voting":
            shares[entry.learner] = shares.get(entry.learner, 0.0) + entry.weight
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


class ClassScores(NamedTuple):
    code: int
    n_rows: int
    precision: float
    recall: float
    f1: float


class ClassificationSummary(NamedTuple):
    accuracy: float
    majority_class: int
    majority_share: float
    classes: list[ClassScores]  # only the weakest, if there are many
    n_classes: int


def classification(holdout: HoldoutPredictions) -> ClassificationSummary:
    actual, predicted, weights = holdout[:3]
    codes, totals = most_common_classes(holdout, _MAX_CLASSES), np.bincount(actual, weights)
    n_codes = max(actual.max(), predicted.max()) + 1
    _, precision, recall, f1 = class_scores(actual, predicted, n_codes, weights)
    counts, n_predicted = np.bincount(actual, minlength=n_codes), np.bincount(predicted, minlength=n_codes)
    precision, recall = np.where(n_predicted, precision, np.nan), np.where(counts, recall, np.nan)
    classes = [ClassScores(code, counts[code], precision[code], recall[code], f1[code]) for code in codes.tolist()]
    if len(classes) > _LISTED_CLASSES:
        classes = sorted(classes, key=lambda own: (own.f1, -own.n_rows))[:_LISTED_CLASSES]
    return ClassificationSummary(
        float(np.average(actual == predicted, weights=weights)),
        int(totals.argmax()),
        totals.max() / totals.sum(),
        classes,
        len(np.union1d(actual, predicted)),
    )


class ThresholdScores(NamedTuple):
    threshold: float
    flagged: float  # the share of all rows
    precision: float
    recall: float
    f1: float
    is_used: bool


def precision_recall(holdout: HoldoutPredictions, code: int) -> tuple[Floats, Floats, Floats, Floats]:
    """For each distinct probability of a class, from the highest: it, the share flagged, precision and recall."""
    assert holdout.probabilities is not None
    negated, places = np.unique(-holdout.probabilities[:, code], return_inverse=True)
    weights = np.ones(len(places)) if holdout.weights is None else holdout.weights
    flagged, hits = (np.bincount(places, each).cumsum() for each in (weights, weights * (holdout.actual == code)))
    return -negated, flagged / flagged[-1], hits / flagged, hits / hits[-1]


def thresholds(holdout: HoldoutPredictions, code: int) -> list[ThresholdScores]:
    """The thresholds that first reach a few levels of recall, and the one that the model uses."""
    levels, flagged, precision, recall = precision_recall(holdout, code)
    rows = {float(levels[place]): place for place in recall.searchsorted(_RECALL_LEVELS).tolist()}
    used = holdout.threshold
    if used is not None:
        used = used if code == holdout.positive else 1 - used
        place = np.count_nonzero(levels > used) - 1
        rows = {level: own for level, own in rows.items() if own != place} | {used: place}

    def scores(level: float, place: int) -> ThresholdScores:
        if place < 0:
            return ThresholdScores(level, 0.0, np.nan, 0.0, 0.0, level == used)
        f1 = 2 * precision[place] * recall[place] / (precision[place] + recall[place] or 1)
        return ThresholdScores(level, flagged[place], precision[place], recall[place], f1, level == used)

    return [scores(level, rows[level]) for level in sorted(rows, reverse=True)]


class RegressionSummary(NamedTuple):
    mean: float
    percentile_90: float
    r2: float


def regression(holdout: HoldoutPredictions) -> RegressionSummary:
    actual, predicted, weights = holdout[:3]
    return RegressionSummary(
        METRICS["mae"].score(actual, predicted, weights),
        float(np.quantile(np.abs(actual - predicted), 0.9, weights=weights, method="inverted_cdf")),
        METRICS["r2"].score(actual, predicted, weights),
    )
