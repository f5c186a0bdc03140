"""Monotonic and interaction constraints, from scikit-learn's spelling to arrays."""

from numbers import Integral
from typing import Any

import numpy as np

from soop.runtime.arrays import ByteTable, Int8s

MAX_INTERACTING = {"no_interactions": 1, "pairwise": 2}


def monotonic_directions(estimator: Any) -> Int8s:
    wanted, n_features = estimator.monotonic_cst, estimator.n_features_in_
    if wanted is None:
        return np.zeros(n_features, np.int8)
    if estimator.n_trees_per_iteration_ > 1:
        raise ValueError("monotonic constraints are not supported for multiclass classification.")
    directions = _by_name(estimator, wanted) if isinstance(wanted, dict) else np.asarray(wanted)
    if unexpected := [value for value in directions.ravel().tolist() if value not in (-1, 0, 1)]:
        raise ValueError(
            f"monotonic_cst must be an array-like of -1, 0 or 1. Observed values: {sorted(set(unexpected))}."
        )
    if directions.shape != (n_features,):
        raise ValueError(f"monotonic_cst has shape {directions.shape} but the input data X has {n_features} features.")
    if estimator.is_categorical_ is not None and directions[estimator.is_categorical_].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return directions.astype(np.int8)


def _by_name(estimator: Any, wanted: dict[str, int]) -> Int8s:
    if not hasattr(estimator, "feature_names_in_"):
        raise ValueError(
            f"{type(estimator).__name__} was not fitted on data with feature names. "
            "Pass monotonic_cst as an integer array instead."
        )
    if unknown := sorted(wanted.keys() - set(estimator.feature_names_in_), key=str):
        shown = unknown if len(unknown) <= 5 else [*unknown[:5], "..."]
        raise ValueError(f"monotonic_cst contains {len(unknown)} unexpected feature names: {shown}.")
    for name, direction in wanted.items():
        if direction not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst['{name}'] must be either -1, 0 or 1. Got {direction!r}.")
    return np.array([wanted.get(name, 0) for name in estimator.feature_names_in_])


def interaction_groups(wanted: Any, n_features: int) -> ByteTable:
    """A mask [group, column]. The columns that no group names make one more group."""
    if wanted is None or isinstance(wanted, str):
        return np.empty((0, n_features), np.uint8)
    try:
        groups = [set(group) for group in wanted]
    except TypeError:
        raise ValueError(f"Interaction constraints must be a sequence of tuples or lists, got: {wanted!r}.") from None
    table = np.zeros((len(groups) + 1, n_features), np.uint8)
    for mask, group in zip(table, groups, strict=False):
        if not all(isinstance(column, Integral) and 0 <= int(column) < n_features for column in group):
            raise ValueError(
                f"Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_features - 1}], specifying the position of features, got invalid indices: {group!r}"
            )
        mask[list(group)] = 1
    table[-1] = ~table.any(axis=0)
    return table
