"""What differs between the supported versions of scikit-learn. `export/internals.py` has its private classes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pandas as pd
import sklearn
from narwhals.dependencies import is_polars_dataframe
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils.extmath import cartesian
from sklearn.utils.validation import validate_data

__all__ = ["CallbackSupportMixin", "with_callbacks"]

Function = TypeVar("Function", bound=Callable[..., Any])

SKLEARN_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))

ROUTES_TO_CALLBACKS = SKLEARN_VERSION >= (1, 10)
# Partial dependence follows the installed version, so that its curves equal scikit-learn's.
HAS_LINEAR_GRID_QUANTILES = SKLEARN_VERSION >= (1, 10)
AVERAGES_CATEGORIES_BY_BRUTE_FORCE = SKLEARN_VERSION >= (1, 10)
NO_SVC_PROBABILITY = "deprecated" if SKLEARN_VERSION >= (1, 9) else False
# What a ``ColumnTransformer`` holds that skops does not know.
PIPELINE_TYPES = ("sklearn.compose._column_transformer._RemainderColsList",) if SKLEARN_VERSION < (1, 7) else ()


def csr_class() -> Any:
    """Return the class of sparse results, which version 1.9 made a setting."""
    return csr_array if sklearn.get_config().get("sparse_interface") == "sparray" else csr_matrix


def logistic_penalty(l1_ratio: float) -> dict[str, Any]:
    """Return the parameters that give scikit-learn's ``LogisticRegression`` this share of L1 in its penalty."""
    if SKLEARN_VERSION >= (1, 8):
        return {"penalty": "deprecated", "l1_ratio": l1_ratio}
    if l1_ratio in (0, 1):
        return {"penalty": "l1" if l1_ratio else "l2", "l1_ratio": None}
    return {"penalty": "elasticnet", "l1_ratio": l1_ratio}


def dependence_by_recursion(estimator: Any, X: Any, columns: list[int], axes: list[Any]) -> Any:
    """Return the partial dependence of scikit-learn's own trees on a given grid, which it accepts from 1.7 on."""
    if SKLEARN_VERSION < (1, 7):
        return estimator._compute_partial_dependence_recursion(cartesian(axes), columns)
    from sklearn.inspection import partial_dependence  # slow to import, and every estimator imports this module

    options = {"custom_values": dict(zip(columns, axes, strict=True)), "categorical_features": columns}
    return partial_dependence(estimator, X, columns, method="recursion", **options).average


def validate_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the number and names of the columns, or compare them with those recorded.

    Before 1.9, scikit-learn reads a polars frame's names through a protocol that polars 2 has dropped. It would then
    take columns in the wrong order without a word.
    """
    header = pd.DataFrame(columns=X.columns) if SKLEARN_VERSION < (1, 9) and is_polars_dataframe(X) else X
    validate_data(estimator, header, reset=reset, skip_check_array=True)


class _UnheardTask:
    """A callback context without callbacks."""

    _callbacks = ()

    def subcontext(self, **_: Any) -> Self:
        return self

    def call_on_fit_task_begin(self, **_: Any) -> None:
        pass

    def call_on_fit_task_end(self, **_: Any) -> bool:
        return False


if TYPE_CHECKING or SKLEARN_VERSION >= (1, 9):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    class CallbackSupportMixin:
        def _init_callback_context(self, **_: Any) -> _UnheardTask:
            return _UnheardTask()

    def with_callbacks(fit: Function) -> Function:
        return fit
