"""Forests, boosting, bagging, voting and stacking."""

from soop.lazy_imports import public_names

__getattr__, __dir__ = public_names(__name__)
