"""What every conversion starts from: an unfitted scikit-learn copy, the plain attributes, or a refusal."""

from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from inspect import signature
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from soop.runtime.arrays import Array

Convert = Callable[[Any, Any], Any]  # converts a part of the model, given the rows that reach it or None


class ConversionError(ValueError):
    """No scikit-learn estimator would predict the same as the model."""


def refuse(model: Any, reason: str) -> NoReturn:
    raise ConversionError(f"This {type(model).__name__} has no faithful equivalent in scikit-learn: {reason}")


def unfitted_copy(model: Any, **changes: Any) -> Any:
    """Return scikit-learn's estimator of the same name, with the model's parameters and then `changes`.

    A parameter at soop's default gets scikit-learn's default, which may be spelled differently. One that scikit-learn
    lacks is dropped.
    """
    package = type(model).__module__.split(".")[1]
    kind = getattr(import_module(f"sklearn.{package}"), type(model).__name__)
    ours, theirs = signature(type(model)).parameters, signature(kind).parameters
    given = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if type(value) is not type(ours[name].default) or value != ours[name].default
    }
    return kind(**{name: value for name, value in (deepcopy(given) | changes).items() if name in theirs})


def with_attributes(sk_model: Any, model: Any) -> Any:
    """Copy the model's stored public attributes to `sk_model`, except for its members."""
    for name, value in vars(model).items():
        if name.endswith("_") and not name.startswith("_") and name not in ("estimator_", "estimators_"):
            vars(sk_model)[name] = deepcopy(value)
    return sk_model


def table_of_categories(model: Any, categories: Any) -> Any:
    """Return a table whose row i holds the i-th category of each column, to fit scikit-learn's encoder on."""
    n_rows = max(len(values) for values in categories if values is not None) or 1
    columns = [[0.0] if values is None else list(values) or [np.nan] for values in categories]
    frame = pd.DataFrame({index: cells + cells[-1:] * (n_rows - len(cells)) for index, cells in enumerate(columns)})
    names: Array | None = getattr(model, "feature_names_in_", None)
    if names is not None:
        return frame.set_axis(names, axis=1)
    # Booleans beside numbers would give an object array, and an encoder fitted on that refuses numeric arrays.
    return frame.astype({index: int for index in frame if frame[index].dtype == bool}).to_numpy()


def column_name(model: Any, column: int) -> str:
    return repr(model.feature_names_in_[column]) if hasattr(model, "feature_names_in_") else str(column)
