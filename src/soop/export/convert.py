"""Finds soop's estimators in a model, converts each by its family, and checks the result."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from soop.export import ensembles, histogram, linear, machines, trees
from soop.export.twins import Convert, refuse, unfitted_twin

_FAMILIES: dict[str, Callable[[Any, Any, Convert], Any]] = {
    **dict.fromkeys(("DecisionTree", "ExtraTree"), trees.tree),
    **dict.fromkeys(("RandomForest", "ExtraTrees"), trees.forest),
    "GradientBoosting": trees.exact_booster,
    "HistGradientBoosting": histogram.histogram_booster,
    "AdaBoost": ensembles.adaboost,
    "Bagging": ensembles.bagging,
    "Voting": ensembles.voting,
    **dict.fromkeys(("SVC", "SVR", "NuSVC", "NuSVR"), machines.kernel_machine),
    **dict.fromkeys(("LinearSVC", "LinearSVR", "LinearRegression", "Ridge"), linear.linear),
    "LogisticRegression": linear.logistic,
    "GaussianNB": linear.gaussian_bayes,
    **dict.fromkeys(("MultinomialNB", "ComplementNB"), linear.counting_bayes),
    "BernoulliNB": linear.bernoulli_bayes,
    "CategoricalNB": linear.categorical_bayes,
}
# Where scikit-learn's meta-estimators keep the members that get their own rows.
_ON_SAME_ROWS = ("best_estimator_", "calibrated_classifiers_", "estimator", "estimators_", "regressor_")
_METHODS = ("predict", "predict_proba", "decision_function")
_TOLERANCE, _SINGLE_TOLERANCE = 1e-6, 1e-4  # relative to the largest output


def to_sklearn(model: Any, X: Any = None) -> Any:
    """A scikit-learn estimator that predicts as the fitted `model` does, for tools such as shap, skl2onnx and treelite.

    `model` is one of soop's estimators, or a pipeline, search or other meta-estimator with some inside. It is left
    as it is. Where scikit-learn cannot express it, a `ValueError` says why.

    scikit-learn's exact trees round rows to float32, so a value within that rounding of a threshold may take the
    other branch. Rows given as `X` settle those cases, and the result is returned only if it predicts the same on
    all of them.

    >>> from soop.ensemble import RandomForestClassifier
    >>> twin = to_sklearn(RandomForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"]))
    >>> type(twin).__module__.partition(".")[0], twin.predict([[0.9]]).tolist()
    ('sklearn', ['yes'])
    """
    check_is_fitted(model)
    twin = _converted(model, X)
    if X is not None:
        _compare(model, twin, X)
    return twin


def _converted(value: Any, X: Any) -> Any:
    """A deep copy, with a twin wherever it held one of soop's estimators."""
    twins: dict[int, Any] = {}
    for part, rows in _replaceable(value, X, set()):
        if isinstance(part, np.ma.MaskedArray):  # in a search's results; `deepcopy` would not replace its items
            twins[id(part)] = np.ma.array(_converted(part.data, None), mask=part.mask, copy=True)
        else:
            twins[id(part)] = _twin(part, rows)
    return deepcopy(value, twins)


def _replaceable(value: Any, X: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    """soop's estimators and masked arrays, each with the rows that reach it where those are known."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if X is not None and isinstance(value, BaseEstimator) and hasattr(value, "fit") and not _takes(value, X):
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


def _takes(estimator: Any, X: Any) -> bool:
    """A search also holds its estimator unfitted, and a chain gives its members more columns than it gets."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return not hasattr(estimator, "n_features_in_") or np.shape(X)[1:] == (estimator.n_features_in_,)


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _twin(model: Any, X: Any) -> Any:
    if _library(type(model)) != "soop":
        refuse(model, "it is a subclass of one of soop's estimators, and may predict in a way of its own.")
    family = type(model).__name__.removesuffix("Classifier").removesuffix("Regressor")
    if family not in _FAMILIES:
        refuse(model, "it reads raw columns in ways of its own. Save it with soop.save, and predict with soop.")
    if any(name.endswith("_") and not name.startswith("_") for name in vars(model)):
        return _FAMILIES[family](model, X, _converted)
    nested = {name: vars(model)[name] for name in ("estimator", "estimators", "init") if name in vars(model)}
    return unfitted_twin(model, **_converted(nested, None))


def _compare(model: Any, twin: Any, X: Any) -> None:
    for method in [name for name in _METHODS if hasattr(model, name) and hasattr(twin, name)]:
        ours = getattr(model, method)(X)
        try:
            theirs = getattr(twin, method)(X)
        except (ValueError, TypeError, IndexError) as error:
            refuse(model, f"its {type(twin).__name__} does not take these rows. {error}")
        ours, theirs = (np.column_stack(one if isinstance(one, list) else [one]) for one in (ours, theirs))
        is_same = _agree(ours, theirs, exactly=method == "predict" and is_classifier(model))
        if len(rows := np.flatnonzero(~is_same.all(axis=1))):
            refuse(
                model,
                f"{method} would differ on {len(rows):,} of {len(ours):,} rows, first on row {rows[0]}. Its exact "
                "trees round rows to float32; a model that is fitted and used on float32 rows loses nothing to that.",
            )


def _agree(ours: Any, theirs: Any, *, exactly: bool) -> Any:
    if exactly or ours.shape != theirs.shape:
        return ours == theirs if ours.shape == theirs.shape else np.zeros(ours.shape, bool)
    tolerance = _SINGLE_TOLERANCE if theirs.dtype == np.float32 else _TOLERANCE
    return np.isclose(ours, theirs, rtol=0, atol=tolerance * abs(ours[np.isfinite(ours)]).max(initial=0))
