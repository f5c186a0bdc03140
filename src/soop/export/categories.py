"""Categorical splits in scikit-learn's codes, which its own encoder assigns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from soop.export.internals import MOST_CATEGORIES
from soop.export.twins import column_name, refuse, table_of_levels
from soop.model.trees.view import TreeView
from soop.runtime.arrays import Ints

ENCODE_FIRST = "Encode the categories as numbers in a Pipeline, and fit again."


def learn_codes(model: Any, teach: Callable[[Any], Any], places: Ints) -> dict[int, Ints]:
    """By categorical column, scikit-learn's code for each of soop's. `teach` encodes column i at `places[i]`."""
    levels = model._schema.categories
    sizes = {column: len(found) for column, found in enumerate(levels) if found is not None}
    for column, size in sizes.items():
        if size > MOST_CATEGORIES:
            fault = f"column {column_name(model, column)} has {size:,} categories"
            refuse(model, f"{fault}, and its trees take at most {MOST_CATEGORIES}. {ENCODE_FIRST}")
    try:
        encoded = teach(table_of_levels(model, levels))
    except TypeError as error:
        refuse(model, f"its encoder does not take these categories. {error}")
    return {column: encoded[:size, places[column]].astype(np.int64) for column, size in sizes.items()}


def left_codes(view: TreeView, codes: dict[int, Ints]) -> dict[int, Ints]:
    """By categorical split, the codes that go left."""
    splits = np.flatnonzero(np.isnan(view.threshold)).tolist()
    return {node: np.delete(codes[view.feature[node]], view.right_codes(node)) for node in splits}
