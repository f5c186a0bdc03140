"""Compiles the kernels of the ensembles. Forests and bagging need only those of the trees."""

import numpy as np

from soop.ensemble.adaboost import AdaBoostClassifier, AdaBoostRegressor
from soop.ensemble.boosting.warmup import STEPS as BOOSTING_STEPS


def adaboost() -> None:
    X = np.arange(40.0)[:, None]
    for model in (AdaBoostClassifier(n_estimators=2), AdaBoostRegressor(n_estimators=2)):
        model.fit(X, X[:, 0] // 15 % 2).predict(X)


STEPS = [*BOOSTING_STEPS, adaboost]
