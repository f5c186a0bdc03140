"""The parameters that say what the search should aim at: the metric, the threshold, the costs and the folds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from soop.auto.problem import Problem
from soop.auto.validation.metrics import CLASSIFICATION, METRICS, REGRESSION, SCORER, is_for_classes, metric_name
from soop.auto.validation.scorers import Scorer
from soop.columns.spelling import listed
from soop.estimator.parameters import NONE, Rule, real, whole
from soop.runtime.arrays import Array
from soop.storage.unsaved import Unsaved

THRESHOLD = real(0.0, 1.0, "()")
COST = real(0.0, brackets="()")
_SPLITTER = Rule(
    lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)),
    "a splitter or an iterable of folds",
)
CV = whole(2) | _SPLITTER | NONE


def metric_rule(own_names: Iterable[str], *, for_classes: bool) -> Rule:
    def is_name(value: Any) -> bool:
        name = metric_name(value)
        return name != SCORER and name in METRICS and is_for_classes(name) == for_classes

    names = Rule(is_name, f"one of {', '.join(map(repr, own_names))}")
    task = "classification" if for_classes else "regression"
    scorer = f"a scikit-learn scorer for {task}, by name or as an object"
    return names | Rule(lambda value: callable(value) or isinstance(value, Unsaved), scorer) | NONE


def chosen_threshold(
    threshold: float | None, false_positive_cost: float | None, false_negative_cost: float | None, n_classes: int
) -> float | None:
    """The threshold that was given, or else the one at which both decisions have the same expected cost."""
    has_costs = false_positive_cost is not None or false_negative_cost is not None
    if threshold is not None and has_costs:
        raise ValueError("Give a threshold or the costs of the errors, not both: the costs set the threshold.")
    if (threshold is not None or has_costs) and n_classes != 2:
        has = f"{n_classes} classes" if n_classes else "numbers"
        raise ValueError(f"A threshold or the costs of errors need two classes, but the target has {has}.")
    return 1 / (1 + (false_negative_cost or 1) / (false_positive_cost or 1)) if has_costs else threshold


def check_class_order(y: Any, labels: list[Any]) -> None:
    """Quadratic kappa takes the sorted labels as the scale, so refuse a target whose own order may be another."""
    dtype = y.dtypes.iloc[0] if hasattr(y, "iloc") and y.ndim == 2 else getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False):
        is_scale = [each for each in getattr(dtype, "categories", ()) if each in labels] in (labels, labels[::-1])
    else:
        is_scale = not isinstance(labels[0], str | bytes)
    if len(labels) > 2 and not is_scale:
        raise ValueError(
            f"Quadratic kappa depends on the order of the classes, and would take them as sorted: "
            f"{listed(list(map(str, labels)))}. Give the target as numbers in the order that you mean, such as 0, 1, 2."
        )


def with_scorer(problem: Problem, metric: Any, classes: Array | None, y: Array, sample_weight: Any) -> Problem:
    """Check that a scorer from outside soop can score this target. An object goes into the problem."""
    if problem.metric in CLASSIFICATION or problem.metric in REGRESSION:
        return problem
    is_weighted = sample_weight is not None
    if problem.metric == SCORER:
        return problem._replace(scorer=Scorer.checked(metric, repr(metric), classes, y, is_weighted=is_weighted))
    codes = None if classes is None else np.arange(len(classes))
    Scorer.checked(get_scorer(metric), repr(metric), codes, y, is_weighted=is_weighted)
    return problem
