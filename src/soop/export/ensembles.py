"""Converts AdaBoost, bagging, voting and stacking, one member at a time."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch

from soop.ensemble.delegation import take_columns
from soop.export import internals
from soop.export.copies import Convert, refuse, unfitted_copy, with_attributes


def adaboost(model: Any, X: Any, convert: Convert) -> Any:
    sk_model = _clone_ensemble(model, X, convert)
    n_members = len(sk_model.estimators_)
    sk_model.estimator_weights_ = sk_model.estimator_weights_[:n_members]
    sk_model.estimator_errors_ = sk_model.estimator_errors_[:n_members]
    return sk_model


def bagging(model: Any, X: Any, convert: Convert) -> Any:
    sk_model = _clone_ensemble(model, X, convert)
    sk_model.estimators_features_ = [np.array(columns) for columns in model.estimators_features_[: len(model)]]
    return sk_model


def _clone_ensemble(model: Any, X: Any, convert: Convert) -> Any:
    members = list(model.estimators_)
    sk_model = unfitted_copy(model, estimator=convert(model.estimator, None), n_estimators=len(members))
    with_attributes(sk_model, model).estimator_ = convert(model.estimator_, None)
    table: Any = None if X is None else model._member_table(X)
    table = table.to_numpy() if hasattr(table, "to_numpy") else table
    sk_model.estimators_ = []
    for index, member in enumerate(members):
        has_own_columns = table is not None and hasattr(model, "estimators_features_")
        member_table = take_columns(table, model.estimators_features_[index]) if has_own_columns else table
        sk_model.estimators_.append(convert(_for_arrays(model, member), member_table))
    return sk_model


def _for_arrays(model: Any, member: Any) -> Any:
    """Return the member without feature names, because scikit-learn's ensembles give their members arrays."""
    if not hasattr(member, "feature_names_in_"):
        return member
    if not hasattr(member, "_schema"):
        refuse(model, f"its ensembles give their members arrays, but the {type(member).__name__} needs a data frame.")
    member = copy(member)
    del member.feature_names_in_
    return member


def voting(model: Any, X: Any, convert: Convert) -> Any:
    weights = None if model.weights is None else np.array(model.weights)  # skl2onnx takes no list
    sk_model = _named_ensemble(model, X, convert, weights=weights)
    if is_classifier(model):
        sk_model.le_ = LabelEncoder()
        sk_model.le_.classes_ = sk_model.classes_
    return sk_model


def stacking(model: Any, X: Any, convert: Convert) -> Any:
    if model._passes_frames:
        refuse(model, "its stacking passes columns through as an array, without their names and categories.")
    if isinstance(getattr(model, "classes_", None), list):
        refuse(model, "for a multilabel target, its stacking gives the probability that each label is absent.")
    sk_model = _named_ensemble(model, X, convert, final_estimator=convert(model.final_estimator, None))
    sk_model.final_estimator_ = convert(model.final_estimator_, None if X is None else model._final_input(X))
    vars(sk_model).pop("n_features_in_", None)  # it asks its first member
    internals.set_stacking_outputs(sk_model, model._widths)
    return sk_model


def _named_ensemble(model: Any, X: Any, convert: Convert, **changes: Any) -> Any:
    sk_model = with_attributes(unfitted_copy(model, estimators=convert(model.estimators, None), **changes), model)
    sk_model.estimators_ = [convert(member, X) for member in model.estimators_]
    converted = iter(sk_model.estimators_)
    named = model.named_estimators_.items()
    by_name = {name: one if isinstance(one, str) else next(converted) for name, one in named}
    sk_model.named_estimators_ = Bunch(**by_name)
    return sk_model
