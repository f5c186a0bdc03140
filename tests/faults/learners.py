"""Every estimator in a small configuration, and the one routine that runs a fault over those it can reach."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import soop
from benchmarks.learners import HOMES, UNSUPERVISED, learner, set_if_taken

EVERY = frozenset(HOMES)
ALL = EVERY - set(UNSUPERVISED)  # those that learn a target
CLASSIFIERS = frozenset(name for name in ALL if is_classifier(learner("soop", name)))
REGRESSORS = ALL - CLASSIFIERS
SEARCHES = frozenset({"AutoClassifier", "AutoRegressor"})


def named(*parts):
    return frozenset(name for name in ALL if any(part in name for part in parts))


OF_TREES = named("Tree", "Forest", "Boost", "Bagging", "Voting")
BOOSTERS = named("GradientBoosting")
KERNEL_MACHINES = named("SV") - named("Linear") | {"OneClassSVM"}
COUNTERS = named("NB") - {"GaussianNB"}

GROUPS = np.repeat([0, 1], 50)


def over(names):
    """Run a test once for each of these estimators, which it takes as `model`."""
    return pytest.mark.parametrize("model", sorted(names), indirect=True)


def make(name):
    if name in SEARCHES:
        return getattr(soop, name)(trials=2, models=["tree", "linear"])
    model = learner("soop", name)
    if name.startswith(("Voting", "Stacking")):
        tree = name.replace("Voting", "DecisionTree").replace("Stacking", "DecisionTree")
        model.estimators = [(f"tree{depth}", learner("soop", tree, max_depth=depth)) for depth in (2, 4, None)]
        final = learner("soop", tree, max_depth=3)  # a penalised one would depend on the scale of the weights
        return set_if_taken(model, voting="soft", final_estimator=final, cv=2 + (not is_classifier(model)))
    if name in BOOSTERS:
        return set_if_taken(model, n_estimators=15, max_iter=15, learning_rate=0.6)
    if name in ("Lasso", "ElasticNet"):  # the default penalty leaves no coefficient on a target of zeros and ones
        return model.set_params(alpha=0.01)
    return set_if_taken(model, n_estimators=9, sparse_output=False)


def outputs(model, X):
    """The most telling numbers that the model gives."""
    method = next(
        name for name in ("predict_proba", "decision_function", "predict", "transform") if hasattr(model, name)
    )
    return getattr(model, method)(X)


def counts(n_rows, n_columns=4, n_classes=2):
    """A noisy problem in small whole numbers, which every estimator takes."""
    random = np.random.default_rng(0)
    y = random.permutation(n_rows) % n_classes
    rates = random.uniform(0.3, 3, (n_classes, n_columns))
    return random.poisson(rates[y]).clip(0, 9).astype(float), y


def indicators(y):
    """A column for each class, which every estimator can learn from."""
    return np.eye(y.max() + 1)[y]


def trees_of(model):
    """The trees that a fitted model shows. Histogram boosting shows none."""
    members = getattr(model, "estimators_", [model])
    return [tree for tree in getattr(members, "flat", members) if hasattr(tree, "tree_")]


def assert_tells_apart(model, X, y):
    predicted = model.predict(X)
    if is_classifier(model):
        np.testing.assert_array_equal(predicted, y)
    else:
        assert predicted[y == 0].max() < predicted[y == 1].min()
