"""Converts trees, forests and exact boosting, for which scikit-learn keeps one ``Tree`` per member."""

from collections.abc import Iterable
from copy import copy, deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from soop.ensemble.members import tree_members
from soop.estimator.tables import prediction_table
from soop.export import internals
from soop.export.categories import ENCODE_FIRST, learn_codes, left_codes
from soop.export.copies import Convert, refuse, unfitted_copy, with_attributes
from soop.export.thresholds import check_for_dates, float32_thresholds
from soop.model.trees.trees import join_trees
from soop.runtime.arrays import Ints
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint


def tree(model: Any, X: Any, convert: Convert) -> Any:
    sk_model = with_attributes(_unfitted(model), model)
    (sk_model.tree_,) = _trees(model, [model], X, _set_columns(model, sk_model))
    return sk_model


def forest(model: Any, X: Any, convert: Convert) -> Any:
    sk_model = with_attributes(_unfitted(model, n_estimators=len(model)), model)
    sk_model.estimator_ = sk_model.estimator
    sk_model.estimators_ = _members(model, model.estimators_, X, _set_columns(model, sk_model))
    return sk_model


def embedding(model: Any, X: Any, convert: Convert) -> Any:
    _refuse_categories(model)
    sk_model = with_attributes(unfitted_copy(model, n_estimators=len(model)), model)
    sk_model.estimator_, sk_model.estimators_ = sk_model.estimator, _members(model, model.estimators_, X, {})
    internals.set_embedding_encoder(sk_model, model.one_hot_encoder_)
    return sk_model


def isolation_forest(model: Any, X: Any, convert: Convert) -> Any:
    _refuse_categories(model)
    sk_model = with_attributes(unfitted_copy(model, n_estimators=len(model)), model)
    sk_model.estimator_, sk_model.max_samples_ = convert(model.estimator_, None), model.max_samples_
    sk_model.estimators_features_ = features = [columns.copy() for columns in model.estimators_features_]
    if len(set(map(len, features))) > 1:
        refuse(model, "a warm start changed max_features, and its isolation forest has one value for all trees.")
    # The thresholds are placed for all trees at once, so the members are converted on all columns.
    sk_model.estimators_ = _members(model, tree_members(model, model.estimator_, 1, None), X, {})
    for member, columns in zip(sk_model.estimators_, features, strict=True):
        internals.keep_tree_columns(member, columns)
    internals.set_path_lengths(sk_model)
    return sk_model


def _refuse_categories(model: Any) -> None:
    if model.is_categorical_ is not None:
        refuse(model, f"its {type(model).__name__} takes no categories. {ENCODE_FIRST}")


def exact_booster(model: Any, X: Any, convert: Convert) -> Any:
    if model.is_categorical_ is not None:
        refuse(model, f"its exact boosting takes no categories, though its histogram boosting does. {ENCODE_FIRST}")
    if not isinstance(model.loss, str):
        refuse(model, "its exact boosting takes a loss only by name.")
    rate, members = model.learning_rate or 1.0, model.estimators_
    sk_model = unfitted_copy(model, n_estimators=len(members), learning_rate=rate, init=convert(model.init, None))
    with_attributes(sk_model, model).n_estimators_ = len(members)
    # A warm start may have changed the learning rate, and scikit-learn has one for all rounds.
    scales = np.where(model._rates, model._rates, 1.0).repeat(members.shape[1]) / rate
    sk_model.estimators_ = np.fromiter(_members(model, members.flat, X, {}, scales), object).reshape(members.shape)
    sk_model.init_ = _constant_init(model) if model._init is None else convert(model._init, None)
    internals.set_booster_loss(sk_model)
    return sk_model


def _constant_init(model: Any) -> Any:
    rows = np.zeros((len(getattr(model, "classes_", [0])), model.n_features_in_))
    if is_classifier(model):
        return DummyClassifier().fit(rows, np.arange(len(rows)), model.init_.predict_proba(rows)[0])
    return DummyRegressor().fit(rows, model.init_.predict(rows))


def _unfitted(model: Any, **changes: Any) -> Any:
    if model.criterion == "friedman_mse":
        changes["criterion"] = "squared_error"
    return unfitted_copy(model, categorical_features=deepcopy(model.is_categorical_), **changes)


def _set_columns(model: Any, sk_model: Any) -> dict[int, Ints]:
    """Tell the copy which columns are categorical, and return its codes for their categories."""
    internals.set_tree_columns(sk_model, model.is_categorical_)
    if model.is_categorical_ is None:
        return {}
    if not internals.HAS_CATEGORICAL_TREES:
        refuse(model, f"its trees take categories only from version 1.10 on. {ENCODE_FIRST}")
    return learn_codes(model, partial(internals.fit_tree_encoder, sk_model), np.arange(model.n_features_in_))


def _members(model: Any, members: Iterable[Any], X: Any, codes: dict[int, Ints], scales: Any = 1.0) -> list[Any]:
    """Convert the members. They receive the ensemble's encoded matrix, so they need no names and no encoder."""
    members, copies = list(members), []
    for member, nodes in zip(members, _trees(model, members, X, codes, scales), strict=True):
        sk_model = with_attributes(_unfitted(member), member)
        vars(sk_model).pop("feature_names_in_", None)
        internals.set_tree_columns(sk_model, model.is_categorical_)
        sk_model.tree_ = nodes
        copies.append(sk_model)
    return copies


def _trees(model: Any, members: list[Any], X: Any, codes: dict[int, Ints], scales: Any = 1.0) -> list[Any]:
    if X is None:
        check_for_dates(model, join_trees([member._trees.trees for member in members]))
    views = [copy(member).tree_ for member in members]  # of copies, so that the model does not keep their arrays
    sizes, width = [view.node_count for view in views], views[0].n_outputs * views[0].max_n_classes
    require_memory(sum(sizes) * (internals.NODE_BYTES + 8 * width), "scikit-learn's form of the trees")
    features, thresholds = (
        np.concatenate([getattr(view, name) for view in views]) for name in ("feature", "threshold")
    )
    rows = None if X is None else prediction_table(model, X, model._schema)
    thresholds = float32_thresholds(model, features, thresholds, rows)
    n_categories = np.array([len(codes[column]) if column in codes else -1 for column in range(model.n_features_in_)])
    trees = []
    views.reverse()
    for part, scale in zip(
        np.split(thresholds, np.cumsum(sizes[:-1])), np.broadcast_to(scales, len(sizes)), strict=True
    ):
        checkpoint()
        view = views.pop()
        trees.append(internals.new_tree(view, part, view.value * scale, left_codes(view, codes), n_categories))
    return trees
