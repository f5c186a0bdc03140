"""Puts soop's classes where scikit-learn's tests will look for its own, and proves that they did."""

import sys
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest.mock import patch

from sklearn.utils import all_estimators

from soop.estimator.parameters import InvalidParameterError
from soop.lazy_imports import MIRRORED, own_names


def substitute():
    """Rebind the public names for good, and return {their object: ours}."""
    all_estimators()  # the rest of scikit-learn binds its own learners first, as it has in a user's program
    ours_for = {}
    for package in MIRRORED:
        theirs, ours = import_module(f"sklearn.{package}"), import_module(f"soop.{package}")
        for name in sorted(own_names(ours.__name__).keys() & theirs.__all__):
            original, replacement = getattr(theirs, name), getattr(ours, name)
            assert original.__module__.startswith("sklearn.")
            assert replacement.__module__.startswith("soop.")
            ours_for[original] = replacement
            setattr(theirs, name, replacement)
    for original in ours_for:
        if isinstance(original, type):
            original.__new__ = _refusing_tests(ours_for)
    return ours_for


def _refusing_tests(ours_for):
    def make(cls, *args, **keywords):
        caller = sys._getframe(1).f_globals["__name__"]
        assert not (cls in ours_for and ".tests." in caller), f"{caller} made scikit-learn's own {cls.__name__}"
        return object.__new__(cls)

    return make


@contextmanager
def also_in_private_modules(ours_for):
    """For while a test module is imported, since some take a class from the private module that defines it."""
    with ExitStack() as stack:
        stack.enter_context(patch("sklearn.utils._param_validation.InvalidParameterError", InvalidParameterError))
        for original, replacement in ours_for.items():
            stack.enter_context(patch.object(sys.modules[original.__module__], original.__name__, replacement))
        yield
