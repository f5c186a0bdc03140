"""AdaBoost, bagging and voting, whose members are converted one by one."""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from soop.ensemble.delegation import take_columns
from soop.export.twins import Convert, refuse, unfitted_twin, with_attributes


def adaboost(model: Any, X: Any, convert: Convert) -> Any:
    twin = _clone_ensemble(model, X, convert)
    n_members = len(twin.estimators_)
    twin.estimator_weights_ = twin.estimator_weights_[:n_members]
    twin.estimator_errors_ = twin.estimator_errors_[:n_members]
    return twin


def bagging(model: Any, X: Any, convert: Convert) -> Any:
    twin = _clone_ensemble(model, X, convert)
    twin.estimators_features_ = list(model.estimators_features_[: len(twin.estimators_)])
    return twin


def _clone_ensemble(model: Any, X: Any, convert: Convert) -> Any:
    members = list(model.estimators_)
    twin = unfitted_twin(model, estimator=convert(model.estimator, None), n_estimators=len(members))
    with_attributes(twin, model).estimator_ = convert(model.estimator_, None)
    table: Any = None if X is None else model._member_table(X)
    table = table.to_numpy() if hasattr(table, "to_numpy") else table
    twin.estimators_ = []
    for index, member in enumerate(members):
        has_own_columns = table is not None and hasattr(model, "estimators_features_")
        own = take_columns(table, model.estimators_features_[index]) if has_own_columns else table
        twin.estimators_.append(convert(_for_arrays(model, member), own))
    return twin


def _for_arrays(model: Any, member: Any) -> Any:
    if not hasattr(member, "feature_names_in_"):
        return member
    if not hasattr(member, "_schema"):
        refuse(model, f"its ensembles give their members arrays, but the {type(member).__name__} needs a data frame.")
    member = copy(member)
    del member.feature_names_in_
    return member


def voting(model: Any, X: Any, convert: Convert) -> Any:
    weights = None if model.weights is None else np.array(model.weights)  # skl2onnx takes no list
    twin = with_attributes(unfitted_twin(model, estimators=convert(model.estimators, None), weights=weights), model)
    twin.estimators_ = [convert(member, X) for member in model.estimators_]
    converted = iter(twin.estimators_)
    named = model.named_estimators_.items()
    twin.named_estimators_ = Bunch(**{name: one if isinstance(one, str) else next(converted) for name, one in named})
    if is_classifier(model):
        twin.le_ = model.le_
    return twin
