"""Finds soop's estimators in a model, converts each with the function of its family, and checks the result."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from soop.export import ensembles, histogram, linear, svm, trees
from soop.export.copies import Convert, refuse, unfitted_copy

_FAMILIES: dict[str, Callable[[Any, Any, Convert], Any]] = {
    **dict.fromkeys(("DecisionTree", "ExtraTree"), trees.tree),
    **dict.fromkeys(("RandomForest", "ExtraTrees"), trees.forest),
    "GradientBoosting": trees.exact_booster,
    "HistGradientBoosting": histogram.histogram_booster,
    "RandomTreesEmbedding": trees.embedding,
    "IsolationForest": trees.isolation_forest,
    "AdaBoost": ensembles.adaboost,
    "Bagging": ensembles.bagging,
    "Voting": ensembles.voting,
    "Stacking": ensembles.stacking,
    **dict.fromkeys(("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"), svm.kernel_svm),
    **dict.fromkeys(("LinearSVC", "LinearSVR", "LinearRegression", "Lasso", "ElasticNet"), linear.linear),
    "Ridge": linear.ridge,
    "LogisticRegression": linear.logistic,
    "GaussianNB": linear.gaussian_bayes,
    **dict.fromkeys(("MultinomialNB", "ComplementNB"), linear.counting_bayes),
    "BernoulliNB": linear.bernoulli_bayes,
    "CategoricalNB": linear.categorical_bayes,
}
# The attributes in which scikit-learn's meta-estimators keep members that get the same rows as they do.
_ON_SAME_ROWS = ("best_estimator_", "calibrated_classifiers_", "estimator", "estimators_", "regressor_")
_METHODS = ("predict", "predict_proba", "decision_function")
_TOLERANCE, _FLOAT32_TOLERANCE = 1e-6, 1e-4  # relative to the largest output


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Convert a fitted model to the scikit-learn estimator that predicts the same.

    The result holds nothing of soop. It is meant for tools that know only scikit-learn's own classes, such as shap,
    skl2onnx and treelite.

    Parameters
    ----------
    model : estimator
        One of soop's fitted estimators, or a pipeline, search or other meta-estimator that contains some. It is not
        modified.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features), default=None
        Rows on which the copy must predict the same as `model`. They also decide the float32 cases described below.

    Returns
    -------
    estimator
        The scikit-learn copy. It can predict and be inspected, but cannot continue a fit.

    Raises
    ------
    ValueError
        If no scikit-learn estimator would predict the same. The message gives the reason.

    Notes
    -----
    scikit-learn's trees, forests and exact boosting round each row to float32. Without `X`, a value within that
    rounding of a threshold may take the other branch in the copy.

    Not every tool reads all of a scikit-learn model. skl2onnx misreads categorical splits and, except in histogram
    boosting, the branch that missing values take. The manual's page on other libraries lists the routes that are right.

    Examples
    --------
    >>> from soop import to_sklearn
    >>> from soop.ensemble import RandomForestClassifier
    >>> copy = to_sklearn(RandomForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"]))
    >>> type(copy).__module__.partition(".")[0], copy.predict([[0.9]]).tolist()
    ('sklearn', ['yes'])
    """
    check_is_fitted(model)
    sk_model = _converted(model, X)
    if X is not None:
        _compare(model, sk_model, X)
    return sk_model


def _converted(value: Any, X: Any) -> Any:
    """Return a deep copy of `value` in which each of soop's estimators is replaced by its scikit-learn copy."""
    copies: dict[int, Any] = {}
    for part, rows in _replaceable(value, X, set()):
        if isinstance(part, np.ma.MaskedArray):  # as in cv_results_; `deepcopy` would not replace its items
            copies[id(part)] = np.ma.array(_converted(part.data, None), mask=part.mask, copy=True)
        else:
            copies[id(part)] = _copy_of(part, rows)
    return deepcopy(value, copies)


def _replaceable(value: Any, X: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    """Yield soop's estimators and the masked arrays in `value`, each with the rows that reach it if those are known."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if X is not None and isinstance(value, BaseEstimator) and hasattr(value, "fit") and not _accepts(value, X):
        X = None
    parts: list[tuple[Any, Any]] = []
    is_ours = isinstance(value, BaseEstimator) and any(_library(base) == "soop" for base in type(value).__mro__)
    if is_ours or isinstance(value, np.ma.MaskedArray):
        yield value, X
    elif isinstance(value, Pipeline):
        for index, (_, step) in enumerate(value.steps):
            parts.append((step, X))
            if X is not None and index + 1 < len(value) and hasattr(step, "transform"):
                X = step.transform(X)
    elif isinstance(value, list | tuple | dict):
        parts = [(item, X) for item in (value.values() if isinstance(value, dict) else value)]
    elif isinstance(value, np.ndarray) and value.dtype == object:
        parts = [(item, X) for item in value.flat]
    elif isinstance(value, BaseEstimator) or _library(type(value)) == "sklearn":
        parts = [(item, X if name in _ON_SAME_ROWS else None) for name, item in getattr(value, "__dict__", {}).items()]
    for part, rows in parts:
        yield from _replaceable(part, rows, seen)


def _accepts(estimator: Any, X: Any) -> bool:
    """`X` may not suit: a search also holds an unfitted estimator, and a chain gives its members extra columns."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return not hasattr(estimator, "n_features_in_") or np.shape(X)[1:] == (estimator.n_features_in_,)


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _copy_of(model: Any, X: Any) -> Any:
    if _library(type(model)) != "soop":
        refuse(model, "it is a subclass of one of soop's estimators, and may predict in a way of its own.")
    family = type(model).__name__.removesuffix("Classifier").removesuffix("Regressor")
    if family not in _FAMILIES:
        refuse(model, "it reads raw columns in ways of its own. Save it with soop.save, and predict with soop.")
    if any(name.endswith("_") and not name.startswith("_") for name in vars(model)):
        return _FAMILIES[family](model, X, _converted)
    nested = {
        name: vars(model)[name]
        for name in ("estimator", "estimators", "final_estimator", "init")
        if name in vars(model)
    }
    return unfitted_copy(model, **_converted(nested, None))


def _compare(model: Any, sk_model: Any, X: Any) -> None:
    methods = [name for name in _METHODS if hasattr(model, name) and hasattr(sk_model, name)]
    for method in methods or ["apply"] * hasattr(model, "apply"):
        ours = getattr(model, method)(X)
        try:
            theirs = getattr(sk_model, method)(X)
        except (ValueError, TypeError, IndexError) as error:
            refuse(model, f"its {type(sk_model).__name__} does not take these rows. {error}")
        ours, theirs = (np.column_stack(one if isinstance(one, list) else [one]) for one in (ours, theirs))
        is_same = _agree(ours, theirs, exactly=method == "predict" and is_classifier(model))
        if len(rows := np.flatnonzero(~is_same.all(axis=1))):
            refuse(
                model,
                f"{method} would differ on {len(rows):,} of {len(ours):,} rows, first on row {rows[0]}. Its exact "
                "trees round rows to float32; a model that is fitted and used on float32 rows loses nothing to that.",
            )


def _agree(ours: Any, theirs: Any, *, exactly: bool) -> Any:
    if ours.shape != theirs.shape:
        return np.zeros(ours.shape, bool)
    if exactly:
        return ours == theirs
    tolerance = _FLOAT32_TOLERANCE if theirs.dtype == np.float32 else _TOLERANCE
    return np.isclose(ours, theirs, rtol=0, atol=tolerance * abs(ours[np.isfinite(ours)]).max(initial=0))
