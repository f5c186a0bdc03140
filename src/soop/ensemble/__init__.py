"""Forests, boosting, bagging and voting."""

from soop.lazy_imports import public_names

__getattr__, __dir__ = public_names(__name__)
