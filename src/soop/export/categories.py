"""Translates categorical splits from soop's category codes to those that scikit-learn's encoder assigns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from soop.export.copies import column_name, refuse, table_of_categories
from soop.export.internals import MAX_CATEGORIES
from soop.model.trees.view import TreeView
from soop.runtime.arrays import Ints

ENCODE_FIRST = "Encode the categories as numbers in a Pipeline, and fit again."


def learn_codes(model: Any, fit_encoder: Callable[[Any], Any], positions: Ints) -> dict[int, Ints]:
    """Fit scikit-learn's encoder, and return for each categorical column its code for each of soop's codes.

    `fit_encoder` returns the encoded table, in which column i is at ``positions[i]``.
    """
    categories = model._schema.categories
    sizes = {column: len(values) for column, values in enumerate(categories) if values is not None}
    for column, size in sizes.items():
        if size > MAX_CATEGORIES:
            fault = f"column {column_name(model, column)} has {size:,} categories"
            refuse(model, f"{fault}, and its trees take at most {MAX_CATEGORIES}. {ENCODE_FIRST}")
    try:
        encoded = fit_encoder(table_of_categories(model, categories))
    except TypeError as error:
        refuse(model, f"its encoder does not take these categories. {error}")
    return {column: encoded[:size, positions[column]].astype(np.int64) for column, size in sizes.items()}


def left_codes(view: TreeView, codes: dict[int, Ints]) -> dict[int, Ints]:
    """Return scikit-learn's codes of the categories that go left, for each categorical split."""
    splits = np.flatnonzero(np.isnan(view.threshold)).tolist()
    return {node: np.delete(codes[view.feature[node]], view.right_codes(node)) for node in splits}
