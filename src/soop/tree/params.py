"""The parameters that shape a tree, from scikit-learn's spelling to the engine's rules."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from soop.columns.schema import Schema
from soop.engine.cart.params import TreeParams
from soop.engine.cart.targets import TreeTargets
from soop.estimator.parameters import ARRAY, NONE, SEED, fraction, one_of, real, whole
from soop.estimator.tables import CATEGORICAL_FEATURES
from soop.runtime.arrays import Int8s

GROWTH_RULES = {
    "max_depth": whole(1) | NONE,
    "min_samples_split": whole(2) | fraction("(]"),
    "min_samples_leaf": whole(1) | fraction("()"),
    "min_weight_fraction_leaf": real(0.0, 0.5, "[]"),
    "max_features": whole(1) | fraction("(]") | one_of("sqrt", "log2") | NONE,
    "max_leaf_nodes": whole(2) | NONE,
    "min_impurity_decrease": real(0.0),
    "ccp_alpha": real(0.0),
    "monotonic_cst": ARRAY | NONE,
    "categorical_features": CATEGORICAL_FEATURES,
    "random_state": SEED,
}

_NO_LIMIT = 2**40


def tree_params(
    estimator: Any, shape: tuple[int, int], task: TreeTargets, schema: Schema | None, *, random_splits: bool
) -> TreeParams:
    """Reads the parameters named in `GROWTH_RULES`, of which `monotonic_cst` may be absent."""
    n_rows, n_features = shape
    min_leaf_rows = _count(estimator.min_samples_leaf, n_rows)
    return TreeParams(
        max_depth=min(estimator.max_depth or _NO_LIMIT, _NO_LIMIT),
        max_leaf_nodes=min(estimator.max_leaf_nodes or 0, _NO_LIMIT),
        max_features=min(feature_count(estimator.max_features, n_features), n_features),
        min_samples_split=max(_count(estimator.min_samples_split, n_rows), 2 * min_leaf_rows),
        min_samples_leaf=min_leaf_rows,
        min_weight_fraction_leaf=estimator.min_weight_fraction_leaf,
        min_impurity_decrease=estimator.min_impurity_decrease,
        random_splits=random_splits,
        monotonic_cst=_directions(getattr(estimator, "monotonic_cst", None), n_features, task, schema),
    )


def _count(limit: Any, n_rows: int) -> int:
    return min(int(limit), _NO_LIMIT) if isinstance(limit, Integral) else math.ceil(limit * n_rows)


def feature_count(max_features: Any, n_features: int) -> int:
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    return n_features if max_features is None else max(1, int(max_features * n_features))


def _directions(monotonic_cst: Any, n_features: int, task: TreeTargets, schema: Schema | None) -> Int8s:
    if monotonic_cst is None:
        return np.empty(0, np.int8)
    directions = np.asarray(monotonic_cst)
    if task.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if directions.shape != (n_features,):
        raise ValueError(f"monotonic_cst has shape {len(directions)} but the input data X has {n_features} features.")
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(directions)}")
    if task.n_classes > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification")
    if schema is not None and directions[schema.is_categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return directions.astype(np.int8)
