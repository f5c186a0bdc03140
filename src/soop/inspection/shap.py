"""SHAP values: each column's contribution to each prediction."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import narwhals
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from soop.columns.errors import ColumnWarning
from soop.columns.frames import as_known_frame, is_frame
from soop.ensemble.bagging.base import BaseBagging
from soop.ensemble.boosting.base import Boosting
from soop.ensemble.delegation import take_columns
from soop.ensemble.voting.base import BaseVoting
from soop.estimator.arguments import check_arguments, column_names, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import numeric_matrix
from soop.estimator.parameters import JOBS, NONE, whole
from soop.inspection.sampled_shap import default_permutations, sampled_values
from soop.inspection.tree_sums import NotTreeSumError, TreeSum, tree_sum
from soop.linear_model.base import LinearModel
from soop.model.explain.tree_shap import shapley_values
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import run_tasks, thread_count

Explained = tuple[Array, Floats]  # the values, with shape (n_rows, n_columns, n_outputs), and each output's base value

_PERMUTATIONS = whole(1) | NONE


class ShapValues(NamedTuple):
    """The result of `shap_values`. ``shap.Explanation(**result._asdict())`` turns it into the input of shap's plots.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        The contribution of each column. The last axis exists if the raw prediction has several outputs.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The mean raw prediction on the training rows or the background, repeated for each row.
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
def shap_values(
    estimator: Any, X: Any, *, background: Any = None, n_permutations: int | None = None, n_jobs: int | None = None
) -> ShapValues:
    """Compute each column's contribution to each prediction. It is exact where the model allows, and else sampled.

    Parameters
    ----------
    estimator : estimator or Run
        Any fitted estimator, such as ``AutoClassifier`` or a pipeline, or the result of `soop.train` or its model.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The rows to explain, as the estimator predicts them.
    background : {array-like, sparse matrix, data frame} of shape (n_rows, n_features), default=None
        The rows to compare with, such as the training rows. By default, trees and searched models use what they
        remember of the training rows, and other models use `X`. Trees are sampled too if it is given.
    n_permutations : int, default=None
        How many orders of the columns are sampled, each with one row of the background. More give less noise. The
        default is between 8 and 100, so that a row costs about 2,000 predictions.
    $n_jobs

    Returns
    -------
    ShapValues
        The values, and the base values with which they add up to the raw prediction. Sampled values add up exactly too.

    Notes
    -----
    The raw prediction is `decision_function` if the model has one, and otherwise `predict_proba` for a classifier and
    `predict` for a regressor. For a booster with a log link, such as the Poisson loss, it is the logarithm of
    `predict`. For a hard vote it is 1 for the predicted class and 0 for the others.

    Sums of trees with constant leaves get exact, path-dependent Tree SHAP, as from ``shap.TreeExplainer`` without
    background data. Linear models are exact too. In a vote or a searched model, each member is exact if its own
    prediction is such a sum. The same call always gives the same values.

    A searched model gets one value for each column of its training table, whatever it derives from that column.

    References
    ----------
    * S. Lundberg et al., "From Local Explanations to Global Understanding with Explainable AI for Trees", 2020.
    * E. Štrumbelj and I. Kononenko, "Explaining prediction models and individual predictions with feature
      contributions", 2014.

    Examples
    --------
    >>> from soop.inspection import shap_values
    >>> from soop.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 5], [1, 5]], [10, 20])
    >>> shap_values(tree, [[1, 5]]).values.round(6).tolist()
    [[5.0, 0.0]]
    """
    check_arguments("shap_values", n_permutations=(n_permutations, _PERMUTATIONS), n_jobs=(n_jobs, JOBS))
    if hasattr(getattr(estimator, "model", None), "_explain"):  # a run
        estimator = estimator.model
    if hasattr(estimator, "_explain"):  # a searched model, which lies in a higher layer and knows its own members
        return _with_threads(partial(estimator._explain, X, background, n_permutations), n_jobs)
    X, background = (as_known_frame(rows, getattr(estimator, "feature_names_in_", None)) for rows in (X, background))
    return as_shap_values(*_explained(estimator, X, background, n_permutations, n_jobs), column_names(estimator, X))


def as_shap_values(values: Array, base: Floats, names: list[str]) -> ShapValues:
    """Drop the axis of the outputs if there is only one."""
    base_values = base[None].repeat(len(values), axis=0)
    if len(base) == 1:
        return ShapValues(values[..., 0], base_values[:, 0], names)
    return ShapValues(values, base_values, names)


def _with_threads(work: Callable[[], Any], n_jobs: int | None) -> Any:
    """A task's fraction of the threads binds every prediction inside it."""
    return run_tasks(lambda _: work(), 1, thread_count(n_jobs))[0]


def _explained(estimator: Any, X: Any, background: Any, n_permutations: int | None, n_jobs: int | None) -> Explained:
    if isinstance(estimator, LinearModel) and type(estimator).__module__.startswith("soop."):
        return _linear(estimator, X, background)
    if _is_mean(estimator):
        return _averaged(estimator, X, background, n_permutations, n_jobs)
    if background is None:
        with suppress(NotTreeSumError):
            model = tree_sum(estimator)
            return tree_values(model, model.matrix(X), estimator.n_features_in_, n_jobs)
    check_is_fitted(estimator)
    return _sampled(partial(_raw_prediction, estimator), X, background, n_permutations, n_jobs)


def tree_values(model: TreeSum, matrix: Any, n_columns: int, n_jobs: int | None) -> Explained:
    """`matrix` holds the columns that the trees see."""
    n_copies = 3 if model.is_two_class else 1
    n_bytes = 8 * matrix.shape[0] * n_columns * len(model.baseline) * n_copies
    require_memory(n_bytes, "a SHAP value for each row and column")
    values, means = shapley_values(model.trees, model.leaf_covers, matrix, n_columns, n_jobs)
    values *= model.scale
    base = model.baseline + model.scale * means
    if model.is_two_class:
        return values * (-1, 1), np.array([1 - base[0], base[0]])
    return values, base


def _linear(estimator: LinearModel, X: Any, background: Any) -> Explained:
    """A column contributes its coefficient times its distance from its mean."""
    X = numeric_matrix(estimator, X, reset=False)
    reference = _as_own_background(X) if background is None else numeric_matrix(estimator, background, reset=False)
    coef = np.atleast_2d(estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_)
    require_memory(8 * X.shape[0] * coef.size, "a SHAP value for each row and column")
    means = np.asarray(reference.astype(np.float64).mean(axis=0)).ravel()
    distances = (X.toarray() if sparse.issparse(X) else X) - means
    return distances[:, :, None] * coef.T, coef @ means + np.ravel(estimator.intercept_)


def _as_own_background(X: Any) -> Any:
    if X.shape[0] < 2:
        raise ValueError(
            "This model remembers no training rows, so one row has nothing to be compared with. "
            "Pass background, such as the training rows."
        )
    return X


def _raw_prediction(estimator: Any, X: Any) -> Any:
    if isinstance(estimator, Boosting):
        return estimator._scores(X)
    for method in ("decision_function", "predict_proba"):
        if hasattr(estimator, method):
            return getattr(estimator, method)(X)
    if not hasattr(estimator, "predict"):
        raise TypeError(f"shap_values needs a model that predicts, and {type(estimator).__name__} does not.")
    return estimator.predict(X)[:, None] == estimator.classes_ if is_classifier(estimator) else estimator.predict(X)


def _sampled(
    method: Callable[[Any], Any], X: Any, background: Any, n_permutations: int | None, n_jobs: int | None
) -> Explained:
    method(X)  # so that a mistake in either table gets the model's own message
    if background is not None:
        method(background[:1])
    matrix, decode = _as_matrix([X] if background is None else [X, background])
    n_rows, n_columns = np.shape(X)[0], matrix.shape[1]

    def predict(rows: FloatTable) -> FloatTable:
        outputs = method(decode(rows))
        outputs = np.hstack(outputs) if isinstance(outputs, list) else outputs
        return np.asarray(outputs, np.float64).reshape(len(rows), -1)

    reference = _as_own_background(matrix) if background is None else matrix[n_rows:]
    n_permutations = n_permutations or default_permutations(n_columns)
    work = partial(sampled_values, predict, matrix[:n_rows], reference, np.arange(n_columns), n_permutations)
    with warnings.catch_warnings(action="ignore", category=ColumnWarning):  # The mixed rows are unusual on purpose.
        return _with_threads(work, n_jobs)


def _as_matrix(tables: list[Any]) -> tuple[Any, Callable[[FloatTable], Any]]:
    """Stack the tables in a float matrix, and return the function that turns such rows back into the model's input.

    Unless the tables are matrices of numbers, a cell becomes its index among the distinct values of its column.
    """
    if any(map(sparse.issparse, tables)):
        return sparse.vstack(list(map(sparse.csr_array, tables)), "csr", np.float64), lambda rows: rows
    if not is_frame(tables[0]) and all(np.asarray(table).dtype.kind in "fiub" for table in tables):
        return np.vstack(tables, dtype=np.float64), lambda rows: rows
    frames = [
        narwhals.from_native(table).to_pandas() if is_frame(table) else pd.DataFrame(np.array(table, object))
        for table in tables
    ]
    labels = frames[0].columns
    stacked = pd.concat([frame.set_axis(labels, axis=1) for frame in frames])
    indices, distinct = zip(*(column.factorize(use_na_sentinel=False) for _, column in stacked.items()), strict=True)

    def decode(rows: FloatTable) -> Any:
        columns = (values.take(column) for values, column in zip(distinct, rows.T.astype(np.intp), strict=True))
        frame = pd.DataFrame(dict(enumerate(columns))).set_axis(labels, axis=1)
        return frame if is_frame(tables[0]) else frame.to_numpy(object)

    return np.column_stack(indices).astype(np.float64), decode


def _is_mean(estimator: Any) -> bool:
    """Whether the raw prediction is a mean of separate members' probabilities or numbers."""
    if isinstance(estimator, BaseVoting):
        return getattr(estimator, "voting", "soft") == "soft"
    if not isinstance(estimator, BaseBagging) or estimator._joined_trees() is not None:
        return False
    return all(map(_predicts_its_raw_prediction, estimator.estimators_))


def _averaged(ensemble: Any, X: Any, background: Any, n_permutations: int | None, n_jobs: int | None) -> Explained:
    """Shapley values are linear in the model, so those of a mean are the mean of the members' values."""
    total: Any = None
    for member, weight, columns, table, reference in _members(ensemble, X, background):
        if _predicts_its_raw_prediction(member):
            values, base = _explained(member, table, reference, n_permutations, n_jobs)
        else:
            method = member.predict_proba if is_classifier(member) else member.predict
            values, base = _sampled(method, table, reference, n_permutations, n_jobs)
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


def _members(ensemble: Any, X: Any, background: Any) -> Iterator[tuple[Any, float, Any, Any, Any]]:
    """Yield each member with its weight, the positions of its columns, and its part of `X` and of the background."""
    if isinstance(ensemble, BaseBagging):
        X, background = (None if rows is None else ensemble._prediction_table(rows) for rows in (X, background))
        for member, columns in zip(ensemble.estimators_, map(np.asarray, ensemble.estimators_features_), strict=False):
            reference = None if background is None else take_columns(background, columns)
            yield member, 1 / len(ensemble), columns, take_columns(X, columns), reference
        return
    members, weights = ensemble._fitted_members(), ensemble._weights()
    weights = np.ones(len(members)) if weights is None else weights
    for member, weight in zip(members, weights, strict=True):
        yield member, weight / weights.sum(), range(getattr(ensemble, "n_features_in_", 0)), X, background


def _predicts_its_raw_prediction(member: Any) -> bool:
    if is_classifier(member):
        return hasattr(member, "predict_proba") and not hasattr(member, "decision_function")
    scores = np.array([-1.0, 2.0])
    return not isinstance(member, Boosting) or np.array_equal(member._loss.inverse_link(scores.copy()), scores)
