"""Presents a bagged tree as a member of `estimators_`, which reads only the columns that it drew."""

from copy import copy
from typing import Any

import numpy as np

from soop.ensemble.delegation import distinct_names
from soop.model.trees.nodes import FEATURE_SHIFT
from soop.runtime.arrays import Ints


def on_own_columns(member: Any, columns: Ints) -> Any:
    """Renumber the features of a tree that reads the whole table, so that it reads only its sorted `columns`."""
    if np.array_equal(columns, np.arange(member.n_features_in_)):
        return member
    trees = copy(member._trees.trees)
    trees.nodes = trees.nodes.copy()
    features, flags = np.divmod(trees.nodes["test"], 1 << FEATURE_SHIFT)
    trees.nodes["test"] = columns.searchsorted(features) << FEATURE_SHIFT | flags
    member._trees, member.n_features_in_ = member._trees._replace(trees=trees), len(columns)
    if member._schema is not None:
        member._schema = member._schema.select(columns)
        if not isinstance(member.categorical_features, str | None):
            member.categorical_features = member._schema.is_categorical
    if member.monotonic_cst is not None:
        member.monotonic_cst = np.asarray(member.monotonic_cst)[columns]
    if hasattr(member, "feature_names_in_"):
        member.feature_names_in_ = np.array(distinct_names(member.feature_names_in_[columns]), object)
    member._describe_growth()
    return member
