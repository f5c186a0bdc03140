"""Model search: compare, tune and blend the learners on a raw table, and score the result on a holdout."""

from soop.auto.estimators import AutoClassifier, AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]
