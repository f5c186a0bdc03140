"""What every conversion starts from: the twin with its parameters and plain attributes, or a refusal."""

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
    """A model that no scikit-learn estimator would be faithful to."""


def refuse(model: Any, reason: str) -> NoReturn:
    raise ConversionError(f"This {type(model).__name__} has no faithful equivalent in scikit-learn: {reason}")


def unfitted_twin(model: Any, **changes: Any) -> Any:
    """Parameters at soop's default take scikit-learn's, which may be spelled otherwise. Those it lacks are dropped."""
    package = type(model).__module__.split(".")[1]
    kind = getattr(import_module(f"sklearn.{package}"), type(model).__name__)
    ours, theirs = signature(type(model)).parameters, signature(kind).parameters
    given = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if type(value) is not type(ours[name].default) or value != ours[name].default
    }
    return kind(**{name: value for name, value in (deepcopy(given) | changes).items() if name in theirs})


def with_attributes(twin: Any, model: Any) -> Any:
    """Give `twin` a copy of each public attribute that the fit stored, other than members."""
    for name, value in vars(model).items():
        if name.endswith("_") and not name.startswith("_") and name not in ("estimator_", "estimators_"):
            vars(twin)[name] = deepcopy(value)
    return twin


def table_of_levels(model: Any, levels: Any) -> Any:
    """A table like the model's own, whose row i has each column's i-th category. An encoder learns them from it."""
    n_rows = max(len(found) for found in levels if found is not None) or 1
    columns = [[0.0] if found is None else list(found) or [np.nan] for found in levels]
    frame = pd.DataFrame({index: cells + cells[-1:] * (n_rows - len(cells)) for index, cells in enumerate(columns)})
    names: Array | None = getattr(model, "feature_names_in_", None)
    if names is not None:
        return frame.set_axis(names, axis=1)
    # An encoder that learned from objects cannot take an array of numbers, and pandas makes objects of flags.
    return frame.astype({index: int for index in frame if frame[index].dtype == bool}).to_numpy()


def column_name(model: Any, column: int) -> str:
    return repr(model.feature_names_in_[column]) if hasattr(model, "feature_names_in_") else str(column)
