"""The parameters that shape a tree: their defaults, their valid values, and their conversion for the engine."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from soop.columns.schema import Schema
from soop.engine.cart.criteria import CRITERIA
from soop.engine.cart.params import TreeParams
from soop.engine.cart.targets import TreeTargets
from soop.estimator.parameters import (
    NONE,
    SEED,
    Rule,
    fraction,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.tables import CATEGORICAL_FEATURES
from soop.runtime.arrays import Int8s

_FEATURE_COUNT = whole(1) | fraction("(]") | one_of("sqrt", "log2") | NONE
_NO_LIMIT = 2**40


@with_parameters
class GrowthParameters:
    """The parameters of every tree, forest and classic booster."""

    max_depth: int | None = parameter(whole(1) | NONE, default=None)
    min_samples_split: float = parameter(whole(2) | fraction("(]"), default=2)
    min_samples_leaf: float = parameter(whole(1) | fraction("()"), default=1)
    min_weight_fraction_leaf: float = parameter(real(0.0, 0.5, "[]"), default=0.0)
    max_features: float | str | None = parameter(_FEATURE_COUNT, default=None)
    max_leaf_nodes: int | None = parameter(whole(2) | NONE, default=None)
    min_impurity_decrease: float = parameter(real(0.0), default=0.0)
    ccp_alpha: float = parameter(real(0.0), default=0.0)
    categorical_features: Any = parameter(CATEGORICAL_FEATURES, default="from_dtype")
    random_state: Any = parameter(SEED, default=None)


def criterion_rule(*, is_classification: bool) -> Rule:
    """Accept the registered criteria for that kind of target, even those that are registered later."""

    def accepts(name: Any) -> bool:
        return isinstance(name, str) and name in CRITERIA and CRITERIA[name].is_classification == is_classification

    return Rule(accepts, one_of(*filter(accepts, CRITERIA)).wording)


def tree_params(
    estimator: Any, shape: tuple[int, int], targets: TreeTargets, schema: Schema | None, *, random_splits: bool
) -> TreeParams:
    """Resolve the estimator's `GrowthParameters`. It need not have `monotonic_cst`."""
    n_rows, n_features = shape
    min_samples_leaf = _row_count(estimator.min_samples_leaf, n_rows)
    return TreeParams(
        max_depth=min(estimator.max_depth or _NO_LIMIT, _NO_LIMIT),
        max_leaf_nodes=min(estimator.max_leaf_nodes or 0, _NO_LIMIT),
        max_features=min(feature_count(estimator.max_features, n_features), n_features),
        min_samples_split=max(_row_count(estimator.min_samples_split, n_rows), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction_leaf=estimator.min_weight_fraction_leaf,
        min_impurity_decrease=estimator.min_impurity_decrease,
        random_splits=random_splits,
        monotonic_cst=_monotonic_constraints(getattr(estimator, "monotonic_cst", None), n_features, targets, schema),
    )


def _row_count(limit: Any, n_rows: int) -> int:
    return min(int(limit), _NO_LIMIT) if isinstance(limit, Integral) else math.ceil(limit * n_rows)


def feature_count(max_features: Any, n_features: int) -> int:
    """The number of features that `max_features` stands for."""
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    return n_features if max_features is None else max(1, int(max_features * n_features))


def _monotonic_constraints(monotonic_cst: Any, n_features: int, targets: TreeTargets, schema: Schema | None) -> Int8s:
    if monotonic_cst is None:
        return np.empty(0, np.int8)
    constraints = np.asarray(monotonic_cst)
    if targets.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if constraints.shape != (n_features,):
        raise ValueError(f"monotonic_cst has shape {len(constraints)} but the input data X has {n_features} features.")
    if not np.isin(constraints, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(constraints)}")
    if targets.n_classes > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification")
    if schema is not None and constraints[schema.is_categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return constraints.astype(np.int8)
