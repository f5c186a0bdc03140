"""A scikit-learn copy predicts the same as its model, or the conversion is refused."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from soop import to_sklearn
from soop.export.copies import ConversionError
from soop.export.internals import HAS_CATEGORICAL_TREES
from soop.svm import OneClassSVM
from tests.ecosystem.families import ESTIMATORS, TREES, new

CHOICES = {
    "max_depth": (1, 3, None),
    "max_leaf_nodes": (2, 7, None),
    "max_features": (0.5, 1.0),
    "min_samples_leaf": (1, 4),
    "max_bins": (3, 255),
    "subsample": (0.7, 1.0),
    "class_weight": (None, "balanced"),
    "fit_intercept": (True, False),
    "kernel": ("rbf", "linear", "poly"),
    "break_ties": (True, False),
    "nu": (0.01,),
}


def pick(random, options):
    return options[random.integers(len(options))]


def model_and_target(random, name, n_rows):
    model = new(name)
    model.set_params(**{key: pick(random, options) for key, options in CHOICES.items() if key in model.get_params()})
    y = random.permutation(n_rows) % random.integers(2, 5) if is_classifier(model) else random.normal(size=n_rows)
    return model, y


def assert_same(model, sk_model, X):
    if isinstance(model, OneClassSVM):  # rounding decides the label of a row that lies on the boundary
        distances = model.decision_function(X)
        np.testing.assert_allclose(sk_model.decision_function(X), distances, rtol=1e-4, atol=1e-4)
        is_clear = np.abs(distances) > 1e-9
        np.testing.assert_array_equal(sk_model.predict(X)[is_clear], model.predict(X)[is_clear])
        return
    for method in ("predict_proba", "decision_function") if is_classifier(model) else ("predict",):
        if hasattr(model, method) and not (method == "decision_function" and hasattr(model, "break_ties")):
            ours, theirs = getattr(model, method)(X), getattr(sk_model, method)(X)
            np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-4, err_msg=repr(model))


def check_numbers(random):
    name, n_rows, n_columns = pick(random, list(ESTIMATORS)), random.integers(8, 80), random.integers(1, 6)
    model, y = model_and_target(random, name, n_rows)
    X = random.uniform(0, 4, (2 * n_rows, n_columns)).round(random.integers(3)).astype(pick(random, "fd"))
    if name.startswith(("Decision", "ExtraTree", "Random", "Hist", "Bagging")):
        X[random.random(X.shape) < pick(random, (0, 0.2))] = np.nan
    X[0] = 4  # CategoricalNB has then seen the highest code
    weights = pick(random, (None, random.uniform(0.5, 2, n_rows)))
    try:
        model.fit(X[:n_rows], y, weights)
    except ValueError as error:
        assert name == "AdaBoostClassifier", error  # noqa: PT017
        return
    try:
        sk_model = to_sklearn(model)
    except ConversionError:
        if name not in ("NuSVC", "OneClassSVM"):  # whose margins can vanish, which leaves coefficients that cancel
            raise
    else:
        assert_same(model, sk_model, X)


def check_categories(random):
    name = pick(random, [name for name in ESTIMATORS if name.startswith((*TREES, "Bagging"))])
    n_rows = random.integers(8, 200)
    model, y = model_and_target(random, name, n_rows)
    columns = {"amount": random.integers(9, size=2 * n_rows) / 4}
    for index in range(random.integers(1, 4)):
        codes = random.integers(pick(random, (1, 3, 40, 90)), size=2 * n_rows)
        cells = pd.Series(pick(random, (np.char.add("k", codes.astype(str)), codes - 5, codes / 2, codes > 1)))
        cells = cells.astype("category" if cells.dtype.kind in "ifb" else pick(random, ("str", "string", object)))
        columns[f"kind {index}"] = cells.mask(random.random(len(cells)) < pick(random, (0, 0.2)))
    X = pd.DataFrame(columns).iloc[:, random.permutation(len(columns))]
    model.fit(X[:n_rows], y)
    try:
        sk_model = to_sklearn(model)
    except ConversionError:
        if name.startswith("Hist") or (HAS_CATEGORICAL_TREES and not name.startswith("Gradient")):
            raise
    else:
        assert_same(model, sk_model, X)
