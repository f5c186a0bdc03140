"""What public functions do alike with their arguments: check them by rules, and name the columns."""

from typing import Any

from soop.columns.frames import is_frame
from soop.estimator.parameters import InvalidParameterError, Rule


def check_arguments(function: str, **given: tuple[Any, Rule]) -> None:
    for name, (value, rule) in given.items():
        if not rule.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {function} must be {rule.wording}. Got {value!r} instead."
            )


def column_names(estimator: Any, X: Any = None) -> list[str]:
    """Those of a frame, or else those that the estimator saw, or else "x[0]", "x[1]" and so on."""
    names = X.columns if is_frame(X) else getattr(estimator, "feature_names_in_", None)
    if names is None:
        return [f"x[{column}]" for column in range(X.shape[1] if hasattr(X, "shape") else estimator.n_features_in_)]
    return [str(name) for name in names]
