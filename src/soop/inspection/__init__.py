"""Explanations of fitted models: which columns matter, why a row gets its prediction, and how deep trees should be."""

from soop.lazy_imports import public_names

__getattr__, __dir__ = public_names(__name__)
