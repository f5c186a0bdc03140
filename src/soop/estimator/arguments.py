"""Checks of the arguments of public functions, and the column names that they display."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from soop.columns.frames import is_frame
from soop.estimator.parameters import InvalidParameterError, Rule, as_python_value

Function = TypeVar("Function", bound=Callable[..., Any])


def with_python_scalars(function: Function) -> Function:
    """Pass NumPy scalars to a public function as their Python values, as `fit` does with parameters."""

    @wraps(function)
    def converting(*args: Any, **keywords: Any) -> Any:
        return function(*map(as_python_value, args), **{name: as_python_value(each) for name, each in keywords.items()})

    return cast(Function, converting)


def check_arguments(function: str, **given: tuple[Any, Rule]) -> None:
    for name, (value, rule) in given.items():
        if not rule.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {function} must be {rule.wording}. Got {value!r} instead."
            )


def column_names(estimator: Any, X: Any = None) -> list[str]:
    """Return the names of a frame, or else those that the estimator saw, or else "x[0]", "x[1]" and so on."""
    names = X.columns if is_frame(X) else getattr(estimator, "feature_names_in_", None)
    if names is None:
        return [f"x[{column}]" for column in range(X.shape[1] if hasattr(X, "shape") else estimator.n_features_in_)]
    return [str(name) for name in names]
