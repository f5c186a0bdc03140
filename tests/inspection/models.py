"""Small tables with missing values and categories, and one model of each kind that is a sum of trees."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from soop import ensemble, tree

CLASSIFIERS = {
    "tree": tree.DecisionTreeClassifier(max_depth=7, random_state=0),
    "forest": ensemble.RandomForestClassifier(4, min_samples_leaf=3, random_state=0),
    "extra trees": ensemble.ExtraTreesClassifier(3, random_state=0),
    "bagging": ensemble.BaggingClassifier(n_estimators=4, max_features=3, random_state=0),
    "AdaBoost": ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=5, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=3, subsample=0.8, random_state=0),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5, random_state=0),
}
REGRESSORS = {
    "tree": tree.DecisionTreeRegressor(criterion="absolute_error", max_depth=6, random_state=0),
    "forest": ensemble.RandomForestRegressor(3, random_state=0),
    "bagging": ensemble.BaggingRegressor(n_estimators=3, random_state=0),
    "boosting": ensemble.GradientBoostingRegressor(n_estimators=4, random_state=0),
    "histogram": ensemble.HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=5, random_state=0),
}
# With the number of classes, or 0.
CASES = [(name, n_classes) for name in CLASSIFIERS for n_classes in (2, 3)] + [(name, 0) for name in REGRESSORS]


def table(n_classes=0, n_rows=300, n_rare=80, n_common=9, seed=0):
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, n_rows))
    kind, town = generator.integers(4, size=n_rows), 9000 + generator.integers(n_common, size=n_rows)
    town[:n_rare] = 100 + seed * 50 + np.arange(n_rare)  # these push the common towns' codes beyond a mask's 64
    y = a + b * (kind % 2) + 3 * (town > 9004) + generator.normal(0, 0.3, n_rows)
    X = pd.DataFrame({"a": a, "b": b, "kind": [f"k{k}" for k in kind], "town": [f"t{t}" for t in town]})
    X = X.mask(generator.random(X.shape) < 0.08)
    return X, np.array(list("xyz"))[pd.qcut(y, n_classes, labels=False)] if n_classes else y


def model_for(name, n_classes):
    return clone((CLASSIFIERS if n_classes else REGRESSORS)[name])


def raw_prediction(model, X):
    return next(
        getattr(model, name) for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name)
    )(X)
