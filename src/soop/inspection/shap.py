"""Each column's share in each prediction."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from soop.ensemble.bagging.base import BaseBagging
from soop.ensemble.boosting.base import Boosting
from soop.ensemble.delegation import take_columns
from soop.ensemble.voting import BaseVoting
from soop.estimator.arguments import check_arguments, column_names
from soop.estimator.parameters import JOBS
from soop.inspection.sums import NotTreeSumError, tree_sum
from soop.model.explain.shapley import shapley_values
from soop.runtime.arrays import Array, Floats
from soop.runtime.memory import require_memory


class ShapValues(NamedTuple):
    """`base_values + values.sum(axis=1)` is the raw prediction. The fields are those of `shap.Explanation`."""

    values: Array  # [row, column], or [row, column, output] if the raw prediction has several
    base_values: Array  # the mean raw prediction in training, repeated for each row
    feature_names: list[str]


def shap_values(estimator: Any, X: Any, *, n_jobs: int | None = None) -> ShapValues:
    """Exact Tree SHAP values, as `shap.TreeExplainer` gives them without background data.

    The raw prediction that they add up to is `decision_function` for gradient boosting and AdaBoost classifiers,
    `predict_proba` for other classifiers, and `predict` for regressors, or its logarithm with a Poisson or gamma
    loss in boosting. A category column gets one value. A model that is no sum of trees is refused with a `TypeError`.

    >>> from soop.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 5], [1, 5]], [10, 20])
    >>> shap_values(tree, [[1, 5]]).values.round(6).tolist()
    [[5.0, 0.0]]
    """
    check_arguments("shap_values", n_jobs=(n_jobs, JOBS))
    try:
        values, base = _explained(estimator, X, n_jobs)
    except NotTreeSumError as error:
        raise NotTreeSumError(
            f"shap_values needs a sum of trees with constant leaves, but {error}. Try permutation_importance."
        ) from None
    base_values, names = base[None].repeat(len(values), axis=0), column_names(estimator, X)
    return (
        ShapValues(values[..., 0], base_values[:, 0], names)
        if len(base) == 1
        else ShapValues(values, base_values, names)
    )


def _explained(estimator: Any, X: Any, n_jobs: int | None) -> tuple[Array, Floats]:
    """`[row, column, output]`, and the base by output."""
    if isinstance(estimator, BaseVoting) or (isinstance(estimator, BaseBagging) and estimator._joined_trees() is None):
        return _averaged(estimator, X, n_jobs)
    model = tree_sum(estimator)
    X, n_columns = model.matrix(X), estimator.n_features_in_
    n_copies = 3 if model.is_second_share else 1
    require_memory(8 * X.shape[0] * n_columns * len(model.baseline) * n_copies, "a SHAP value for each row and column")
    values, means = shapley_values(model.trees, model.leaf_covers, X, n_columns, n_jobs)
    values *= model.scale
    base = model.baseline + model.scale * means
    if model.is_second_share:
        return values * (-1, 1), np.array([1 - base[0], base[0]])
    return values, base


def _averaged(ensemble: Any, X: Any, n_jobs: int | None) -> tuple[Array, Floats]:
    """Shapley values are linear, so those of a mean are the mean of the members'."""
    total: Any = None
    for member, share, table, columns in _members(ensemble, X):
        values, base = _explained(member, table, n_jobs)
        if not _predicts_its_sum(member):
            raise NotTreeSumError(f"what the ensemble takes from its {type(member).__name__} is a curve of such a sum")
        if total is None:
            n_outputs = len(ensemble.classes_) if is_classifier(ensemble) else len(base)
            require_memory(
                8 * len(values) * ensemble.n_features_in_ * n_outputs, "a SHAP value for each row and column"
            )
            total, total_base = np.zeros((len(values), ensemble.n_features_in_, n_outputs)), np.zeros(n_outputs)
        outputs = np.asarray(member.classes_, np.intp) if is_classifier(ensemble) else np.arange(len(base))
        total_base[outputs] += share * base
        for own, column in enumerate(columns):
            total[:, column, outputs] += share * values[:, own]
    return total, total_base


def _members(ensemble: Any, X: Any) -> Iterator[tuple[Any, float, Any, Any]]:
    """Each with its share of the mean, its table, and where that table's columns lie in `X`."""
    if isinstance(ensemble, BaseBagging):
        X = ensemble._prediction_table(X)
        for member, columns in zip(ensemble.estimators_, ensemble.estimators_features_, strict=False):
            yield member, 1 / len(ensemble), take_columns(X, columns), columns
        return
    if getattr(ensemble, "voting", "soft") == "hard":
        raise NotTreeSumError("a hard vote counts the members' choices; use voting='soft'")
    members, weights = ensemble._fitted_members(), ensemble._weights()
    weights = np.ones(len(members)) if weights is None else weights
    for member, weight in zip(members, weights, strict=True):
        yield member, weight / weights.sum(), X, range(getattr(ensemble, "n_features_in_", 0))


def _predicts_its_sum(member: Any) -> bool:
    if is_classifier(member):
        return not hasattr(member, "decision_function")
    scores = np.array([-1.0, 2.0])
    return not isinstance(member, Boosting) or np.array_equal(member._loss.inverse_link(scores.copy()), scores)
