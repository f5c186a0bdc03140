"""The few numbers and words that the page is built round."""

import math
from typing import NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from soop.auto.validation.assessment import Assessment
from soop.auto.validation.metrics import METRICS
from soop.report.facts import Entry, Outcomes, commonest_classes

MEANINGS = {
    "log_loss": "how surprised the model is by the true answers; 0 is perfect",
    "accuracy": "the share of rows that get the right answer",
    "precision": "how often the model is right when it names a class",
    "recall": "how many of a class's rows the model finds",
    "f1": "a balance of finding a class's rows and being right about them; 1 is perfect",
    "macro_f1": "a balance of finding rows and being right about them, with every class counting alike; 1 is perfect",
    "auc": "how well the model ranks a class's rows above the others; 0.5 is chance and 1 is perfect",
    "rmse": "the size of an error, with large ones counting extra; 0 is perfect",
    "mae": "the size of the average error; 0 is perfect",
    "r2": "the share of the variation that the model explains; 1 is perfect",
    "rmsle": "roughly the size of an error as a share of the true value; 0 is perfect",
}
_MOST_CLASSES, _LISTED_CLASSES = 200, 12


def amount(value: float, digits: int = 3) -> str:
    """With so many significant digits or all the whole ones, and without an exponent at everyday sizes."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    if value and not 1e-5 <= abs(value) < 1e12:
        text = f"{value:.{digits - 1}e}"
    else:
        text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}" if value else "0"
    return "\N{MINUS SIGN}" + text[1:] if value < 0 else text


def percent(share: float) -> str:
    """Never rounded to all or to none."""
    if not math.isfinite(share):
        return "\N{EN DASH}"
    gap = min(share, 1 - share)
    decimals = 0 if not 1e-9 < gap < 0.095 else min(4, max(1, -2 - math.floor(math.log10(gap))))
    return f"{share:.{decimals}%}"


def verdict(assessment: Assessment) -> str:
    """Against the baseline: "clear", "unclear", "none" or "unknown"."""
    _, score, low, high, baseline, _ = assessment
    loss = METRICS[assessment.metric].loss
    if math.isnan(score) or math.isnan(baseline):
        return "unknown"
    if loss(score) >= loss(baseline) or math.isclose(score, baseline):
        return "none"
    return "clear" if max(loss(low), loss(high)) < loss(baseline) else "unclear"


def bar_ends(*values: float) -> list[float]:
    """Where zero and each of the values lie, in percent of a track that holds them all."""
    known = np.nan_to_num([0.0, *values], posinf=0, neginf=0)
    return ((known - known.min()) / (np.ptp(known) or 1) * 100).round(1).tolist()


def gains(entries: list[Entry], metric: str) -> list[float]:
    """How far each model gets from the baseline towards the best one, in percent."""
    losses = np.array([METRICS[metric].loss(entry.validation) for entry in entries])
    start = next((loss for loss, entry in zip(losses, entries, strict=True) if entry.model == "baseline"), np.inf)
    if not losses.min() < start < np.inf:
        return [0.0] * len(entries)
    return np.clip((start - losses) / (start - losses.min()) * 100, 0, 100).round(1).tolist()


def votes(entries: list[Entry]) -> dict[str, float]:
    """Each learner's share, the largest first."""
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


class Hits(NamedTuple):
    accuracy: float
    commonest: int
    commonest_share: float
    classes: list[ClassScores]  # of many, the weakest
    n_classes: int


def hits(outcomes: Outcomes) -> Hits:
    actual, predicted, weights = outcomes[:3]
    codes, totals = commonest_classes(outcomes, _MOST_CLASSES), np.bincount(actual, weights)
    scores = precision_recall_fscore_support(
        actual, predicted, labels=codes, average=None, sample_weight=weights, zero_division=np.nan
    )
    counts = np.bincount(actual, minlength=codes.max() + 1)[codes]
    classes = [ClassScores(*line) for line in zip(codes.tolist(), counts.tolist(), *scores[:3], strict=True)]
    if len(classes) > _LISTED_CLASSES:
        classes = sorted(classes, key=lambda own: (own.f1, -own.n_rows))[:_LISTED_CLASSES]
    return Hits(
        float(np.average(actual == predicted, weights=weights)),
        int(totals.argmax()),
        totals.max() / totals.sum(),
        classes,
        len(np.union1d(actual, predicted)),
    )


class Misses(NamedTuple):
    mean: float
    nine_in_ten: float
    r2: float


def misses(outcomes: Outcomes) -> Misses:
    actual, predicted, weights = outcomes[:3]
    return Misses(
        METRICS["mae"].score(actual, predicted, weights),
        float(np.quantile(np.abs(actual - predicted), 0.9, weights=weights, method="inverted_cdf")),
        METRICS["r2"].score(actual, predicted, weights),
    )
