"""A final estimator that learns from the cross-validated predictions of named estimators of any kind."""

from soop.ensemble.stacking.estimators import StackingClassifier, StackingRegressor

__all__ = ["StackingClassifier", "StackingRegressor"]
