"""Gradient boosting, with exact splits or on histograms."""

from soop.ensemble.boosting.classic import GradientBoostingClassifier, GradientBoostingRegressor
from soop.ensemble.boosting.histogram import HistGradientBoostingClassifier, HistGradientBoostingRegressor

__all__ = [
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
]
