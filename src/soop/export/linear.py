"""Linear models and naive Bayes, whose public attributes are nearly all that prediction needs."""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from soop.export.twins import Convert, refuse, table_of_levels, unfitted_twin, with_attributes
from soop.naive_bayes.base import with_finite_logs

_FLAT_VARIANCE = 1e30  # finite in float32, for ONNX


def linear(model: Any, X: Any, convert: Convert) -> Any:
    return with_attributes(unfitted_twin(model), model)


def logistic(model: Any, X: Any, convert: Convert) -> Any:
    """scikit-learn 1.9 and 1.10 spell the penalty differently, and soop takes both spellings."""
    with warnings.catch_warnings(action="ignore"):  # the fit has given them
        penalty = model._penalty()
    strength = penalty.l1 + penalty.l2
    twin = unfitted_twin(model, penalty="deprecated", l1_ratio=penalty.l1 / strength if strength else 0.0)
    if hasattr(twin, "alpha"):
        twin.set_params(alpha=strength, C="deprecated")
    else:
        is_known = model.solver not in ("auto", "newton-cd", "newton-cd-gram")
        solver = model.solver if is_known else "saga" if penalty.l1 else "lbfgs"
        twin.set_params(C=1 / strength if strength else np.inf, solver=solver)
    return with_attributes(twin, model)


def gaussian_bayes(model: Any, X: Any, convert: Convert) -> Any:
    """soop leaves out a constant column. In scikit-learn, another value there would drown the other columns."""
    twin = linear(model, X, convert)
    twin.var_[:, model._ignored_columns(model.theta_, model.var_)] = _FLAT_VARIANCE
    return twin


def counting_bayes(model: Any, X: Any, convert: Convert) -> Any:
    twin = linear(model, X, convert)
    twin.feature_log_prob_ = with_finite_logs(twin.feature_log_prob_)
    return twin


def bernoulli_bayes(model: Any, X: Any, convert: Convert) -> Any:
    if not (np.exp(model.feature_log_prob_) < 1).all():
        refuse(model, "it predicts NaN when a class always has some column present. Fit again with a larger alpha.")
    return counting_bayes(model, X, convert)


def categorical_bayes(model: Any, X: Any, convert: Convert) -> Any:
    """With text columns, a pipeline that encodes them first."""
    twin = linear(model, X, convert)
    twin.feature_log_prob_ = [with_finite_logs(table) for table in twin.feature_log_prob_]
    if model._schema is None:
        return twin
    pairs = zip(model._schema.categories, model.n_categories_, strict=True)
    levels, encoder = [range(size) if found is None else found for found, size in pairs], OrdinalEncoder()
    try:
        codes = encoder.set_output(transform="default").fit_transform(table_of_levels(model, levels))
    except TypeError as error:
        refuse(model, f"its encoder does not take these categories. {error}")
    for tables in (twin.category_count_, twin.feature_log_prob_):
        for column, found in enumerate(levels):
            tables[column][:, : len(found)] = tables[column][:, codes[: len(found), column].argsort()]
    vars(twin).pop("feature_names_in_", None)
    return make_pipeline(encoder, twin)
