"""Plots of models and results. Each draws on `ax`, and uses pyplot only if it is given none."""

from soop.lazy_imports import public_names

__getattr__, __dir__ = public_names(__name__)
