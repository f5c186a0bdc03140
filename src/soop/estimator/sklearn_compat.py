"""What differs between the supported versions of scikit-learn. `export/internals.py` has its private classes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import sklearn

__all__ = ["CallbackSupportMixin", "with_callbacks"]

Function = TypeVar("Function", bound=Callable[..., Any])

SKLEARN_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))

ROUTES_TO_CALLBACKS = SKLEARN_VERSION >= (1, 10)
# Partial dependence follows the installed version, so that its curves equal scikit-learn's.
HAS_LINEAR_GRID_QUANTILES = SKLEARN_VERSION >= (1, 10)
AVERAGES_CATEGORIES_BY_BRUTE_FORCE = SKLEARN_VERSION >= (1, 10)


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
