"""SHAP values: each column's contribution to each prediction."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from soop.ensemble.bagging.base import BaseBagging
from soop.ensemble.boosting.base import Boosting
from soop.ensemble.delegation import take_columns
from soop.ensemble.voting.base import BaseVoting
from soop.estimator.arguments import check_arguments, column_names, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import JOBS
from soop.inspection.tree_sums import NotTreeSumError, tree_sum
from soop.model.explain.tree_shap import shapley_values
from soop.runtime.arrays import Array, Floats
from soop.runtime.memory import require_memory


class ShapValues(NamedTuple):
    """The result of `shap_values`. ``shap.Explanation(**result._asdict())`` turns it into the input of shap's plots.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        The contribution of each column. The last axis exists if the raw prediction has several outputs.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The mean raw prediction on the training rows, repeated for each row.
    feature_names : list of str
        The names of the columns.

    Examples
    --------
    >>> from soop.inspection import shap_values
    >>> from soop.tree import DecisionTreeRegressor
    >>> result = shap_values(DecisionTreeRegressor().fit([[0], [1]], [10, 20]), [[1]])
    >>> (result.base_values + result.values.sum(axis=1)).round(6).tolist()
    [20.0]
    """

    values: Array
    base_values: Array
    feature_names: list[str]


@with_python_scalars
@shared_docs()
def shap_values(estimator: Any, X: Any, *, n_jobs: int | None = None) -> ShapValues:
    """Compute exact Tree SHAP values, as ``shap.TreeExplainer`` does without background data.

    Parameters
    ----------
    estimator : estimator
        One of soop's fitted trees, forests, gradient boosters or AdaBoost classifiers, or a bagging ensemble or soft
        vote of such models.
    $X
    $n_jobs

    Returns
    -------
    ShapValues
        The values, and the base values with which they add up to the raw prediction.

    Raises
    ------
    TypeError
        If the model is not a sum of trees with constant leaves. The message says why.

    Notes
    -----
    The raw prediction is `decision_function` for gradient boosting and AdaBoost classifiers, `predict_proba` for other
    classifiers, and `predict` for regressors. For a booster with a log link, such as the Poisson loss, it is the
    logarithm of `predict`. A categorical column gets one value, and a missing value follows the branch that prediction
    takes.

    References
    ----------
    * S. Lundberg et al., "From Local Explanations to Global Understanding with Explainable AI for Trees", 2020.

    Examples
    --------
    >>> from soop.inspection import shap_values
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
    if len(base) == 1:
        return ShapValues(values[..., 0], base_values[:, 0], names)
    return ShapValues(values, base_values, names)


def _explained(estimator: Any, X: Any, n_jobs: int | None) -> tuple[Array, Floats]:
    """Return the values, with shape (n_rows, n_columns, n_outputs), and the base value of each output."""
    if isinstance(estimator, BaseVoting) or (isinstance(estimator, BaseBagging) and estimator._joined_trees() is None):
        return _averaged(estimator, X, n_jobs)
    model = tree_sum(estimator)
    X, n_columns = model.matrix(X), estimator.n_features_in_
    n_copies = 3 if model.is_two_class else 1
    require_memory(8 * X.shape[0] * n_columns * len(model.baseline) * n_copies, "a SHAP value for each row and column")
    values, means = shapley_values(model.trees, model.leaf_covers, X, n_columns, n_jobs)
    values *= model.scale
    base = model.baseline + model.scale * means
    if model.is_two_class:
        return values * (-1, 1), np.array([1 - base[0], base[0]])
    return values, base


def _averaged(ensemble: Any, X: Any, n_jobs: int | None) -> tuple[Array, Floats]:
    """Shapley values are linear in the model, so those of a mean are the mean of the members' values."""
    total: Any = None
    for member, weight, table, columns in _members(ensemble, X):
        values, base = _explained(member, table, n_jobs)
        if not _predicts_its_sum(member):
            raise NotTreeSumError(f"the prediction of its {type(member).__name__} is a nonlinear function of one")
        if total is None:
            n_outputs = len(ensemble.classes_) if is_classifier(ensemble) else len(base)
            shape = len(values), ensemble.n_features_in_, n_outputs
            require_memory(8 * math.prod(shape), "a SHAP value for each row and column")
            total, total_base = np.zeros(shape), np.zeros(n_outputs)
        outputs = np.asarray(member.classes_, np.intp) if is_classifier(ensemble) else np.arange(len(base))
        total_base[outputs] += weight * base
        for position, column in enumerate(columns):
            total[:, column, outputs] += weight * values[:, position]
    return total, total_base


def _members(ensemble: Any, X: Any) -> Iterator[tuple[Any, float, Any, Any]]:
    """Yield each member with its weight in the mean, its input, and the positions of that input's columns in `X`."""
    if isinstance(ensemble, BaseBagging):
        X = ensemble._prediction_table(X)
        for member, columns in zip(ensemble.estimators_, ensemble.estimators_features_, strict=False):
            yield member, 1 / len(ensemble), take_columns(X, np.asarray(columns)), columns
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
