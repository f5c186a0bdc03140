"""Bagging over any estimator."""

from soop.ensemble.bagging.estimators import BaggingClassifier, BaggingRegressor

__all__ = ["BaggingClassifier", "BaggingRegressor"]
