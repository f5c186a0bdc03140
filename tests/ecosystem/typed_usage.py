"""A user's program, which `make lint` passes to pyright."""

from typing import assert_type

import soop
from soop.ensemble import AdaBoostRegressor, HistGradientBoostingClassifier, RandomForestClassifier
from soop.linear_model import BayesianRidge, LogisticRegression
from soop.naive_bayes import GaussianNB
from soop.svm import SVC
from soop.tree import DecisionTreeRegressor

X, y = [[0.0], [1.0]], [0, 1]
for model in (
    AdaBoostRegressor().fit(X, y),
    DecisionTreeRegressor(max_depth=2).fit(X, y),
    GaussianNB().fit(X, y),
    HistGradientBoostingClassifier().fit(X, y),
    LogisticRegression().fit(X, y),
    RandomForestClassifier(10).fit(X, y),
    SVC().fit(X, y),
    soop.AutoClassifier().fit(X, y),
):
    assert_type(model.n_features_in_, int)
    print(model.feature_names_in_.tolist(), model.predict(X))
BayesianRidge().fit(X, y)
