"""Scores at every depth from one fit per fold: a tree of limited depth is the top of the full tree."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from soop.ensemble.delegation import take_rows
from soop.estimator.arguments import check_arguments
from soop.estimator.parameters import CALLABLE, JOBS, NONE, instance_of
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.weights import row_weights
from soop.inspection.scoring import reads_only_predictions, scorer_on
from soop.inspection.sums import tree_sum
from soop.model.explain.cuts import Cuts
from soop.model.explain.sums import node_depths
from soop.runtime.arrays import Array, FloatTable, Ints
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tree.base import BaseTreeModel

_DEEPEST_BY_DEFAULT = 100
_ROWS_FOR_THREADS = 2000


class DepthCurve(NamedTuple):
    depths: Ints  # ascending
    train_scores: FloatTable  # [depth, fold]
    validation_scores: FloatTable
    best_depth: int  # the smallest with the highest mean validation score
    simplest_depth: int  # the smallest whose mean is within one standard error of that
    metric: str


def depth_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    depths: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> DepthCurve:
    """Cross-validated scores of one of soop's trees or forests at each `max_depth`, and the depth to pick.

    They are the scores of `sklearn.model_selection.validation_curve`, whose `cv`, `groups` and `scoring` these are.
    `depths` defaults to all that the trees reach, up to the estimator's `max_depth` or 100. `sample_weight` weighs
    both the fits and the scores.
    """
    check_arguments(
        "depth_curve",
        estimator=(estimator, instance_of(BaseTreeModel, "one of soop's trees or forests")),
        scoring=(scoring, instance_of(str, "a str") | CALLABLE | NONE),
        n_jobs=(n_jobs, JOBS),
    )
    if not reads_only_predictions(scoring):
        raise ValueError(
            "depth_curve fits no model for each depth, so scoring must be a name or come from make_scorer."
        )
    wanted = _read_depths(estimator, depths)
    X, groups = indexable(X, groups)
    y = target_array(estimator, y, np.shape(X)[0], multi_output=True)
    weights, config = row_weights(sample_weight, len(y)), get_config()
    strata = encode_classes(y)[1] if is_classifier(estimator) and y.ndim == 1 else y
    folds = list(check_cv(cv, strata, classifier=is_classifier(estimator)).split(X, strata, groups))
    template = clone(estimator).set_params(max_depth=int(wanted[-1]), random_state=seed_from(estimator.random_state))

    def score_fold(fold: int) -> tuple[int, Array]:
        with config_context(**config):
            return _fold_scores(clone(template), X, y, weights, folds[fold], wanted, scoring)

    results = run_tasks(score_fold, len(folds), thread_count(n_jobs) if len(y) >= _ROWS_FOR_THREADS else 1)
    n_kept = len(wanted) if depths is not None else max(1, *(reached for reached, _ in results))
    train, validation = np.stack([scores[:, :n_kept] for _, scores in results], axis=2)
    metric = scoring or ("accuracy" if is_classifier(estimator) else "r2")
    return DepthCurve(
        wanted[:n_kept], train, validation, *_pick(wanted, validation), metric if isinstance(metric, str) else "score"
    )


def _read_depths(estimator: Any, depths: Any) -> Ints:
    if estimator.max_leaf_nodes is not None or estimator.ccp_alpha:
        raise ValueError(
            "With max_leaf_nodes or ccp_alpha a shallow tree is not the top of a deep one. "
            "Leave them out, or use sklearn.model_selection.validation_curve."
        )
    if depths is None:
        check_arguments(type(estimator).__name__, max_depth=(estimator.max_depth, estimator._rules["max_depth"]))
        return np.arange(1, min(estimator.max_depth or _DEEPEST_BY_DEFAULT, _DEEPEST_BY_DEFAULT) + 1)
    wanted = np.asarray(depths)
    if wanted.ndim != 1 or not wanted.size or wanted.dtype.kind not in "iu" or wanted.min() < 1:
        raise ValueError(f"depths must list whole numbers from 1 up, such as range(3, 30). Got {depths!r}.")
    return np.unique(wanted).astype(np.int64)


def _fold_scores(
    model: Any, X: Any, y: Array, weights: Any, fold: tuple[Ints, Ints], depths: Ints, scoring: Any
) -> tuple[int, Array]:
    """The depth that the trees reach, and the scores by part of the fold and depth."""
    parts = [
        (take_rows(X, rows), y[rows], None if weights is None else weights[rows]) for rows in map(np.asarray, fold)
    ]
    summed = tree_sum(model.fit(*parts[0]))
    reached, scores = int(node_depths(summed.trees.trees).max()), np.empty((2, len(depths)))
    n_distinct = int(depths.searchsorted(reached)) + 1
    for line, (table, targets, own_weights) in zip(scores, parts, strict=True):
        cuts = Cuts(model._fitted_trees(), summed.matrix(table), are_shares=is_classifier(model))
        score = scorer_on(summed.reader, scoring, targets, own_weights)
        found = [score(cuts.sums(depth)) for depth in depths[:n_distinct].tolist()]
        line[:] = found + found[-1:] * (len(depths) - len(found))
    return reached, scores


def _pick(depths: Ints, scores: FloatTable) -> tuple[int, int]:
    scored = scores[:, ~np.isnan(scores).any(axis=0)]  # such as the AUC of a fold with one class
    if not scored.size:
        raise ValueError("No fold has a validation score. Use fewer folds or another metric.")
    means, n_folds = scored.mean(axis=1), scored.shape[1]
    best = means.argmax()
    error = scored[best].std(ddof=1) / np.sqrt(n_folds) if n_folds > 1 else 0.0
    return int(depths[best]), int(depths[np.argmax(means >= means[best] - error)])
