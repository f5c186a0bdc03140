"""Validation scores at every depth from one fit per fold, since a tree of limited depth is the top of the full tree."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from soop.ensemble.delegation import take_rows
from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import CALLABLE, JOBS, NONE, instance_of
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.weights import row_weights
from soop.inspection.scoring import reads_only_predictions, scorer_on
from soop.inspection.tree_sums import tree_sum
from soop.model.explain.truncation import TruncatedTrees
from soop.runtime.arrays import Array, FloatTable, Ints
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tree.base import TreeClassifierMixin, TreeRegressorMixin

_DEFAULT_MAX_DEPTH = 100
_ROWS_FOR_THREADS = 2000


class DepthCurve(NamedTuple):
    """The result of `depth_curve`.

    Attributes
    ----------
    depths : ndarray of shape (n_depths,)
        The values of `max_depth`, in ascending order.
    train_scores : ndarray of shape (n_depths, n_folds)
        The scores on the training rows of each fold.
    validation_scores : ndarray of shape (n_depths, n_folds)
        The scores on the held-out rows of each fold.
    best_depth : int
        The smallest depth with the highest mean validation score.
    simplest_depth : int
        The smallest depth whose mean validation score is within one standard error of the highest.
    metric : str
        The name of the score.

    Examples
    --------
    >>> from soop.inspection import depth_curve
    >>> from soop.tree import DecisionTreeClassifier
    >>> curve = depth_curve(DecisionTreeClassifier(), [[0], [1]] * 10, [0, 1] * 10, depths=[1, 2, 3])
    >>> curve.validation_scores.shape, curve.metric
    ((3, 5), 'accuracy')
    """

    depths: Ints
    train_scores: FloatTable
    validation_scores: FloatTable
    best_depth: int
    simplest_depth: int
    metric: str


@with_python_scalars
@shared_docs()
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
    """Cross-validate one of soop's trees or forests at every `max_depth`, with one fit per fold.

    Parameters
    ----------
    estimator : estimator
        One of soop's trees or forests, without `max_leaf_nodes` or `ccp_alpha`. It is cloned.
    $X
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The class labels or target values.
    depths : array-like of int, default=None
        The depths to score. None means all that the trees reach, up to the estimator's `max_depth` or 100.
    cv : int, cross-validation splitter or iterable, default=5
        The folds, as in scikit-learn. A number gives stratified folds for a classifier.
    scoring : str or scorer, default=None
        The name of a metric, or a result of ``sklearn.metrics.make_scorer``. None means accuracy or R².
    groups : array-like of shape (n_samples,), default=None
        The group of each row, for a splitter such as ``GroupKFold``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of the rows, both in the fits and in the scores.
    $n_jobs

    Returns
    -------
    DepthCurve
        The scores by depth and fold, and the depths to choose.

    Notes
    -----
    The scores are those of ``sklearn.model_selection.validation_curve`` over `max_depth`, which fits once for each
    depth.

    Examples
    --------
    >>> from soop.inspection import depth_curve
    >>> from soop.tree import DecisionTreeClassifier
    >>> depth_curve(DecisionTreeClassifier(), [[0], [1], [2]] * 10, [0, 1, 0] * 10).best_depth
    2
    """
    check_arguments(
        "depth_curve",
        estimator=(estimator, instance_of((TreeClassifierMixin, TreeRegressorMixin), "one of soop's trees or forests")),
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
    name = metric if isinstance(metric, str) else "score"
    return DepthCurve(wanted[:n_kept], train, validation, *_choose_depths(wanted, validation), name)


def _read_depths(estimator: Any, depths: Any) -> Ints:
    if estimator.max_leaf_nodes is not None or estimator.ccp_alpha:
        raise ValueError(
            "With max_leaf_nodes or ccp_alpha a shallow tree is not the top of a deep one. "
            "Leave them out, or use sklearn.model_selection.validation_curve."
        )
    if depths is None:
        check_arguments(type(estimator).__name__, max_depth=(estimator.max_depth, estimator._rules["max_depth"]))
        return np.arange(1, min(estimator.max_depth or _DEFAULT_MAX_DEPTH, _DEFAULT_MAX_DEPTH) + 1)
    wanted = np.asarray(depths)
    if wanted.ndim != 1 or not wanted.size or wanted.dtype.kind not in "iu" or wanted.min() < 1:
        raise ValueError(f"depths must list whole numbers from 1 up, such as range(3, 30). Got {depths!r}.")
    return np.unique(wanted).astype(np.int64)


def _fold_scores(
    model: Any, X: Any, y: Array, weights: Any, fold: tuple[Ints, Ints], depths: Ints, scoring: Any
) -> tuple[int, Array]:
    """Return the depth that the trees reach, and the training and validation scores with shape (2, n_depths)."""
    parts = [
        (take_rows(X, rows), y[rows], None if weights is None else weights[rows]) for rows in map(np.asarray, fold)
    ]
    model_sum, scores = tree_sum(model.fit(*parts[0])), np.empty((2, len(depths)))
    for part_scores, (table, targets, part_weights) in zip(scores, parts, strict=True):
        trees = TruncatedTrees(model._fitted_trees(), model_sum.matrix(table), are_probabilities=is_classifier(model))
        score = scorer_on(model_sum.from_sums, scoring, targets, part_weights)
        distinct = [score(trees.sums(depth)) for depth in depths[: depths.searchsorted(trees.max_depth) + 1].tolist()]
        part_scores[:] = distinct + distinct[-1:] * (len(depths) - len(distinct))
    return trees.max_depth, scores


def _choose_depths(depths: Ints, scores: FloatTable) -> tuple[int, int]:
    scored = scores[:, ~np.isnan(scores).any(axis=0)]  # such as the AUC of a fold with one class
    if not scored.size:
        raise ValueError("No fold has a validation score. Use fewer folds or another metric.")
    means, n_folds = scored.mean(axis=1), scored.shape[1]
    best = means.argmax()
    error = scored[best].std(ddof=1) / np.sqrt(n_folds) if n_folds > 1 else 0.0
    return int(depths[best]), int(depths[np.argmax(means >= means[best] - error)])
