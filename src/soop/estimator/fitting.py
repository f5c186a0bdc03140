"""What happens around every `fit`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from soop.estimator.parameters import check_parameters

Method = TypeVar("Method", bound=Callable[..., Any])


def fitting(method: Method) -> Method:
    """Check the parameters first, and leave the estimator as it was if the fit fails or is interrupted.

    Half of a new model beside half of an old one could send a kernel out of bounds. The method must
    replace fitted attributes rather than change them in place.
    """

    @wraps(method)
    def guarded(self: Any, *args: Any, **keywords: Any) -> Any:
        before = dict(vars(self))
        try:
            check_parameters(self)
            return method(self, *args, **keywords)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        finally:  # scikit-learn requires that a fit leaves the parameters as they were given
            vars(self).update({name: before[name] for name in self._rules if isinstance(before.get(name), np.generic)})

    return cast(Method, guarded)
