"""Weighted votes and means of named estimators of any kind."""

from soop.ensemble.voting.estimators import VotingClassifier, VotingRegressor

__all__ = ["VotingClassifier", "VotingRegressor"]
