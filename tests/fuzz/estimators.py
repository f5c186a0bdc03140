"""What holds for every estimator, whatever its parameters and however odd its table."""

import pickle
import tempfile
import traceback
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array, issparse
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

import soop
from benchmarks.learners import learner
from tests.faults.learners import ALL, COUNTERS, KERNEL_MACHINES, OF_TREES, make, outputs

FLAG = [False, True]
# Values that an estimator's own rules refuse are passed over.
CHOICES = {
    "C": [1e-4, 1, 100],
    "alpha": [0, 0.3, 0.9, 50],
    "binarize": [0.0, 1.5],
    "bootstrap": FLAG,
    "bootstrap_features": FLAG,
    "break_ties": FLAG,
    "cache_size": [0.001, 200],
    "ccp_alpha": [0, 0.01],
    "class_weight": [None, "balanced", "balanced_subsample"],
    "coef0": [0, -1.0, 2],
    "criterion": ["gini", "entropy", "squared_error", "absolute_error", "poisson"],
    "degree": [0, 1, 2, 3],
    "early_stopping": FLAG,
    "epsilon": [0, 0.5, 1e6],
    "fit_intercept": FLAG,
    "fit_prior": FLAG,
    "gamma": ["scale", "auto", 0.0, 3.0],
    "interaction_cst": [None, "pairwise", "no_interactions"],
    "kernel": ["linear", "poly", "rbf", "sigmoid"],
    "l1_ratio": [0, 0.5, 1],
    "l2_regularization": [0, 5],
    "learning_rate": [0.01, 1.0],
    "linear_leaves": FLAG,
    "loss": [
        *("log_loss", "exponential", "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma"),
        *("hinge", "squared_hinge", "squared_epsilon_insensitive", "square"),
    ],
    "max_bins": [2, 3, 17, 255],
    "max_depth": [1, 2, 7, None],
    "max_features": [1, 0.5, 1.0, "sqrt", None],
    "max_iter": [1, 7],
    "max_leaf_nodes": [2, 3, 70, None],
    "max_samples": [1, 0.5, None],
    "min_impurity_decrease": [0, 0.02],
    "min_samples_leaf": [1, 2, 9, 0.2],
    "min_samples_split": [2, 11, 0.5],
    "min_weight_fraction_leaf": [0, 0.2, 0.5],
    "multi_class": ["ovr", "crammer_singer"],
    "n_estimators": [1, 2, 9],
    "n_iter_no_change": [1, None],
    "norm": FLAG,
    "nu": [0.05, 0.5, 1.0],
    "oob_score": FLAG,
    "penalty": ["l1", "l2"],
    "positive": FLAG,
    "probability": FLAG,
    "quantile": [0.1, 0.5],
    "shrinking": FLAG,
    "solver": ["lbfgs", "liblinear", "newton-cholesky", "saga", "svd", "cholesky", "lsqr"],
    "splitter": ["best", "random"],
    "subsample": [0.1, 0.7, 1.0],
    "voting": ["hard", "soft"],
}
# Around the widths of vectors and tiles, where a loop's last step goes wrong.
ROWS = [1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 199, 201, 255, 256, 257, 513, 1025]
COLUMNS = [1, 1, 2, 3, 4, 7, 8, 9, 15, 17, 33, 65]


def pick(random, options):
    return options[random.integers(len(options))]


def random_model(random, name):
    model = make(name)
    for parameter, rule in model._rules.items():
        accepted = [value for value in CHOICES.get(parameter, ()) if rule.accepts(value)]
        if accepted and random.random() < 0.4:
            setattr(model, parameter, pick(random, accepted))
    if "estimator" in model._rules and random.random() < 0.4:
        members = ["GaussianNB", "ExtraTreeClassifier"] if is_classifier(model) else ["Ridge", "ExtraTreeRegressor"]
        model.estimator = learner("soop", pick(random, members))
    return model


def random_column(random, n_rows, name, *, with_missing):
    makers = [
        lambda: random.integers(pick(random, [1, 2, 5, 300]), size=n_rows),
        lambda: random.poisson(0.1, n_rows),
        lambda: random.normal(size=n_rows),
        lambda: random.normal(size=n_rows) * 10.0 ** random.integers(-9, 9) + pick(random, [0, 0, 1e6]),
        lambda: random.choice([-np.inf, -1e308, -0.0, 0.0, 5e-324, 1e308, np.inf], n_rows),
    ]
    column = pick(random, makers[: 2 if name in COUNTERS else 5 if name in OF_TREES and with_missing else 4])().astype(
        float
    )
    return np.where(random.random(n_rows) < pick(random, [0, 0, 0.3, 1]) * with_missing, np.nan, column)


def random_case(random):
    name = pick(random, sorted(ALL))
    model, n_rows = random_model(random, name), pick(random, ROWS)
    with_missing = get_tags(model).input_tags.allow_nan and random.random() < 0.5
    X = np.stack(
        [random_column(random, n_rows, name, with_missing=with_missing) for _ in range(pick(random, COLUMNS))], axis=1
    )
    y = random.integers(pick(random, [2, 2, 3, 9]), size=n_rows)
    if not is_classifier(model):
        y = (y + pick(random, [0, 1]) * random.random(n_rows)) * 10.0 ** pick(random, [0, 0, -8, 8])
    weights = [None, None, random.integers(3, size=n_rows), random.lognormal(0, pick(random, [1, 8]), n_rows)]
    return model, X, y, pick(random, weights)


def in_some_form(random, model, X):
    forms = [np.ascontiguousarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2]]
    return pick(random, forms + [csr_array, csc_array] * get_tags(model).input_tags.sparse)(X)


def _fitted(model, X, y, weights):
    """None for a refusal, which must be soop's or scikit-learn's own and not an accident inside NumPy."""
    try:
        return clone(model).fit(X, y, sample_weight=weights)
    except ValueError as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if not (origin.line.startswith("raise") and {"soop", "sklearn"} & set(Path(origin.filename).parts)):
            raise
        return None


def check_any_estimator(random):
    model, X, y, weights = random_case(random)
    original, form = X.copy(), in_some_form(random, model, X)
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", RuntimeWarning)
            if (fitted := _fitted(model, form, y, weights)) is not None:
                needs_the_same = type(model).__name__ in KERNEL_MACHINES and not issparse(form)  # as in scikit-learn
                _check_predictions(fitted, X, form if needs_the_same else in_some_form(random, model, X))
                with patch("soop.runtime.parallel.threads._cores", lambda: 3):
                    assert_array_equal(outputs(_fitted(model, form, y, weights), X), outputs(fitted, X))
        assert_array_equal(X, original)
    except Exception as error:
        error.add_note(f"{model!r} on {type(form).__name__} {X.shape}, weighted: {weights is not None}")
        raise


def _check_predictions(model, X, form):
    batch = outputs(model, X)
    assert len(batch) == len(X)
    assert np.isfinite(batch).all()
    if hasattr(model, "predict_proba"):
        assert batch.min() >= 0
        assert_allclose(batch.sum(axis=1), 1)
    if is_classifier(model):
        assert np.isin(model.predict(X), model.classes_).all()
    rounding = 0 if type(model).__name__ in OF_TREES and not getattr(model, "estimator", None) else 1e-5
    cancelled = (abs(model.coef_) @ abs(X).T).max() if hasattr(model, "coef_") else 0
    closeness = {"rtol": rounding, "atol": rounding * abs(batch).max() + 1e-13 * cancelled}
    assert_allclose(outputs(model, X[-1:]), batch[-1:], **closeness)
    assert_allclose(outputs(model, form), batch, **closeness)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), batch)
    with tempfile.TemporaryDirectory() as folder:
        soop.save(model, Path(folder, "model.soop"))
        assert_array_equal(outputs(soop.load(Path(folder, "model.soop")), X), batch)
