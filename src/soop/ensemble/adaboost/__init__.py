"""AdaBoost over any estimator: SAMME for classification and AdaBoost.R2 for regression."""

from soop.ensemble.adaboost.classifier import AdaBoostClassifier
from soop.ensemble.adaboost.regressor import AdaBoostRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor"]
