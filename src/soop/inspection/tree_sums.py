"""An estimator as a sum of trees. Only this module of the package knows how each family combines its trees."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from soop.ensemble.adaboost import AdaBoostClassifier
from soop.ensemble.bagging.base import BaseBagging
from soop.ensemble.boosting.base import Boosting
from soop.ensemble.boosting.hist_base import BaseHistGradientBoosting
from soop.ensemble.forest.base import BaseForest
from soop.estimator.inputs import check_fitted
from soop.model.explain.weighted_trees import WeightedTrees
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.statistics import FittedTrees
from soop.model.voting.trees import node_predictions
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree.base import BaseTreeModel, TreeClassifierMixin, TreeRegressorMixin


class NotTreeSumError(TypeError, ValueError):
    """The model is not a sum of trees with constant leaves. The message says why."""


class TreeSum(NamedTuple):
    """The raw prediction is ``baseline + scale * sums``, where the sums are those of `trees`."""

    trees: WeightedTrees
    leaf_covers: Array  # the weight of the training rows in each leaf
    baseline: Floats
    scale: float
    matrix: Callable[[Any], Any]  # from the user's `X` to the columns that the trees see
    from_sums: Any  # a copy of the estimator whose methods of prediction take sums in place of `X`
    is_two_class: bool = False  # the one output is the probability of the second of two classes


def tree_sum(estimator: Any) -> TreeSum:
    """Describe a fitted estimator as a sum of trees, or raise `NotTreeSumError`."""
    name = type(estimator).__name__
    if not isinstance(
        estimator, TreeClassifierMixin | TreeRegressorMixin | Boosting | BaseBagging | AdaBoostClassifier
    ):
        raise NotTreeSumError(f"{name} is not one of soop's sums of trees")
    check_fitted(estimator)
    if isinstance(estimator, Boosting):
        if not isinstance(getattr(estimator, "_init", None), str | None):
            raise NotTreeSumError(f"this {name} starts from the predictions of its `init` estimator")
        return boosted_trees(estimator)
    if isinstance(estimator, BaseTreeModel):
        return _averaged(estimator, estimator._fitted_trees(), estimator._matrix, lambda means: means)
    if (fitted := estimator._joined_trees()) is None:
        raise NotTreeSumError(f"the members of this {name} are not soop's trees as it grew them")
    if isinstance(estimator, BaseBagging):
        return _averaged(estimator, fitted, estimator._prediction_table, estimator._from_leaf_means)
    return _voted(estimator, fitted)


def drawn_rows(estimator: Any, n_rows: int) -> Iterator[Array]:
    """Yield the rows that each tree of a forest or a bagging ensemble drew from its `n_rows` training rows."""
    fits: list[tuple[int, Any, Array]]
    if isinstance(estimator, BaseForest) and estimator._sampling[1]:
        fits = [(estimator._sampling[0], estimator._bootstrap().drawn_rows, estimator._seeds)]
    elif isinstance(estimator, BaseBagging):
        fits = [(draws.n_rows, draws.sampler(), draws.seeds) for draws in estimator._draws]
    else:
        raise ValueError("out_of_bag needs a forest fitted with bootstrap=True, or bagged trees.")
    for n_fitted, rows_of, seeds in fits:
        if n_fitted != n_rows:
            raise ValueError(f"out_of_bag needs the {n_fitted} training rows in their order, but X has {n_rows}.")
        yield from map(rows_of, seeds.tolist())


def _predicting_from_sums(estimator: Any, method: str, finish: Callable[[FloatTable], Any]) -> Any:
    """Return a shallow copy of the estimator whose prediction methods take the sums of its trees in place of `X`.

    All predictions of a family pass through its one `method`, so replacing that leaves the rest to the family's own
    code.
    """
    from_sums = object.__new__(type(estimator))
    vars(from_sums).update(vars(estimator), _reads_sums=True, _plain_row_shape=None, _matrix=lambda sums, *_: sums)
    setattr(from_sums, method, lambda sums, *_: finish(sums))
    return from_sums


def predicts_from_sums(estimator: Any) -> bool:
    return "_reads_sums" in getattr(estimator, "__dict__", ())


def _averaged(estimator: Any, fitted: FittedTrees, matrix: Callable[[Any], Any], widen: Callable[..., Any]) -> TreeSum:
    trees, columns = fitted.trees, np.arange(estimator.n_features_in_)
    return TreeSum(
        WeightedTrees(trees=trees, weights=np.ones(trees.n_trees), sources=columns, n_outputs=trees.width),
        fitted.leaf_weights,
        np.zeros(trees.width),
        1 / trees.n_trees,
        matrix,
        _predicting_from_sums(estimator, "_mean", lambda sums: widen(sums / trees.n_trees)),
        is_two_class=is_classifier(estimator) and np.array_equal(estimator.n_classes_, 2),
    )


def boosted_sum(model: BoostedTrees, n_columns: int) -> TreeSum:
    """Describe the trees of a histogram booster, whose leaves' weights are Hessians and so cannot be their covers."""
    if model.linear is not None:
        raise NotTreeSumError("its leaves are linear, not constant")
    trees = model.fitted.trees
    sources = np.arange(n_columns) if model.target_encoding is None else model.sources(n_columns)
    weighted = WeightedTrees(
        trees=trees, weights=np.ones(trees.n_trees), sources=sources, n_outputs=len(model.baseline)
    )
    return TreeSum(weighted, model.fitted.leaf_rows, model.baseline, 1.0, model.extended, None)


def boosted_trees(estimator: Any) -> TreeSum:
    """Describe a booster's trees alone, without any `init` estimator."""
    model = estimator._model
    is_histogram = isinstance(estimator, BaseHistGradientBoosting)
    return boosted_sum(model, estimator.n_features_in_)._replace(
        leaf_covers=model.fitted.leaf_rows if is_histogram else model.fitted.leaf_weights,
        matrix=lambda X: model.extended(estimator._matrix(X)),
        from_sums=_predicting_from_sums(estimator, "_scores", lambda sums: sums + model.baseline),
    )


def _voted(estimator: AdaBoostClassifier, fitted: FittedTrees) -> TreeSum:
    """Replace each leaf by its vote. A class index in a leaf stands for the unit vector of that class."""
    weights, n_classes = estimator._weights(), len(estimator.classes_)
    trees = fitted.trees.with_leaves(node_predictions(fitted.trees, n_classes)) if n_classes > 1 else fitted.trees
    total = weights.sum()

    def votes(sums: FloatTable) -> tuple[FloatTable, float]:
        return np.hstack([total - sums, sums]) if n_classes == 2 else sums, total

    lowest, scale = (-2.0, 4.0) if n_classes == 2 else np.array([-1, n_classes]) / max(1, n_classes - 1)
    return TreeSum(
        WeightedTrees(trees=trees, weights=weights, sources=np.arange(estimator.n_features_in_), n_outputs=trees.width),
        fitted.leaf_weights,
        np.full(trees.width, lowest),
        scale / total,
        estimator._prediction_table,
        _predicting_from_sums(estimator, "_votes", votes),
    )
