"""Compare the learners on a raw table and keep the best."""

from soop.auto.estimators import AutoClassifier, AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]
