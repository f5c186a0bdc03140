"""Converts linear models and naive Bayes, which predict from little more than their public attributes."""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from soop.compat.scikit_learn import logistic_penalty
from soop.export import internals
from soop.export.copies import Convert, refuse, table_of_categories, unfitted_copy, with_attributes
from soop.naive_bayes.base import with_finite_logs

_FLAT_VARIANCE = 1e30  # finite in float32, for ONNX


def linear(model: Any, X: Any, convert: Convert) -> Any:
    return with_attributes(unfitted_copy(model), model)


def ridge(model: Any, X: Any, convert: Convert) -> Any:
    sk_model = linear(model, X, convert)
    if hasattr(model, "classes_"):
        internals.set_label_binarizer(sk_model, model.classes_, is_multilabel=vars(model).get("_is_multilabel", False))
    return sk_model


def logistic(model: Any, X: Any, convert: Convert) -> Any:
    """scikit-learn changed how the penalty is spelled in 1.8 and again in 1.10, and soop takes every spelling."""
    with warnings.catch_warnings(action="ignore"):  # the fit has given them
        penalty = model._penalty()
    strength = penalty.l1 + penalty.l2
    sk_model = unfitted_copy(model, **logistic_penalty(penalty.l1 / strength if strength else 0.0))
    if hasattr(sk_model, "alpha"):
        sk_model.set_params(alpha=strength, C="deprecated")
    else:
        is_known = model.solver not in ("auto", "newton-cd", "newton-cd-gram")
        solver = model.solver if is_known else "saga" if penalty.l1 else "lbfgs"
        sk_model.set_params(C=1 / strength if strength else np.inf, solver=solver)
    return with_attributes(sk_model, model)


def gaussian_bayes(model: Any, X: Any, convert: Convert) -> Any:
    """soop leaves out a constant column. In scikit-learn, another value there would drown the other columns."""
    sk_model = linear(model, X, convert)
    sk_model.var_[:, model._ignored_columns(model.theta_, model.var_)] = _FLAT_VARIANCE
    return sk_model


def counting_bayes(model: Any, X: Any, convert: Convert) -> Any:
    sk_model = linear(model, X, convert)
    sk_model.feature_log_prob_ = with_finite_logs(sk_model.feature_log_prob_)
    return sk_model


def bernoulli_bayes(model: Any, X: Any, convert: Convert) -> Any:
    if not (np.exp(model.feature_log_prob_) < 1).all():
        refuse(model, "it predicts NaN when a class always has some column present. Fit again with a larger alpha.")
    return counting_bayes(model, X, convert)


def categorical_bayes(model: Any, X: Any, convert: Convert) -> Any:
    """A model of text columns becomes a pipeline that starts with an `OrdinalEncoder`."""
    sk_model = linear(model, X, convert)
    sk_model.feature_log_prob_ = [with_finite_logs(table) for table in sk_model.feature_log_prob_]
    if model._schema is None:
        return sk_model
    pairs = zip(model._schema.categories, model.n_categories_, strict=True)
    categories, encoder = [range(size) if values is None else values for values, size in pairs], OrdinalEncoder()
    try:
        codes = encoder.set_output(transform="default").fit_transform(table_of_categories(model, categories))
    except TypeError as error:
        refuse(model, f"its encoder does not take these categories. {error}")
    for tables in (sk_model.category_count_, sk_model.feature_log_prob_):
        for column, values in enumerate(categories):
            tables[column][:, : len(values)] = tables[column][:, codes[: len(values), column].argsort()]
    vars(sk_model).pop("feature_names_in_", None)
    return make_pipeline(encoder, sk_model)
