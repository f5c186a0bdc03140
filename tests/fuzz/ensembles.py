"""AdaBoost, bagging and voting on odd problems, against the textbook sums over their own members."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from soop import ensemble
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor


def _table(random, *, with_missing=True):
    shape = random.choice([1, 2, 3, 9, 17, 64, 130]), random.choice([1, 2, 5, 11])
    X = random.integers(3, size=shape) * 1.0 if random.random() < 0.4 else random.normal(size=shape)
    X *= random.choice([0, 1e-9, 1, 1e9], shape[1])
    if with_missing and random.random() < 0.3:
        X[random.random(shape) < 0.2] = random.choice([np.nan, np.inf])
    X = np.asarray(X, random.choice([np.float32, np.float64]), order=random.choice(["C", "F"]))
    return random.choice([sparse.csr_array, sparse.csc_matrix])(X) if random.random() < 0.25 else X


def _weights(random, n_rows):
    if random.random() < 0.4:
        return None
    weights = random.choice([0, 0.5, 1, 3], n_rows) * random.choice([1e-8, 1, 1e8])
    weights[random.integers(n_rows)] = (weights.max() or 1) * random.choice([1, 1e6])
    return weights


def _targets(random, n_rows, classifies):
    if classifies:
        return random.choice(["z", "y", "x", "w"][: random.integers(1, 5)], n_rows)
    return random.normal(size=n_rows).round(random.choice([0, 9])) * random.choice([0, 1e-9, 1, 1e9])


def _tree(random, classifies):
    return (DecisionTreeClassifier if classifies else DecisionTreeRegressor)(
        max_depth=random.choice([1, 2, 5, None]),
        min_samples_leaf=random.choice([1, 1, 4]),
        max_features=random.choice([None, 1, 0.5, "sqrt"]),
        splitter=str(random.choice(["best", "random"])),
        ccp_alpha=random.choice([0, 0.01]),
    )


def _quietly_fitted(model, *data):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit(*data)


def _opinion(member, X, n_classes):
    if not n_classes:
        return member.predict(X)[:, None]
    shares = np.zeros((X.shape[0], n_classes))
    shares[:, member.classes_] = member.predict_proba(X)
    return shares


def check_bagging(random):
    classifies, kind = random.random() < 0.5, random.choice(["tree", "tree", "pipeline", "neighbours"])
    X = _table(random, with_missing=kind != "neighbours")
    (n_rows, n_columns), member = X.shape, _tree(random, classifies)
    if kind != "tree":
        neighbours = KNeighborsClassifier(1) if classifies else KNeighborsRegressor(1)
        member = make_pipeline(member) if kind == "pipeline" else neighbours
    y, weights, bootstrap = _targets(random, n_rows, classifies), _weights(random, n_rows), random.random() < 0.7
    n_drawable = n_rows if weights is None else np.count_nonzero(weights)
    model = (ensemble.BaggingClassifier if classifies else ensemble.BaggingRegressor)(
        member,
        random.integers(1, 5),
        max_samples=random.integers(1, 2 * n_rows + 1 if bootstrap else n_drawable + 1),
        max_features=random.integers(1, n_columns + 1),
        bootstrap=bootstrap,
        bootstrap_features=random.random() < 0.3,
        oob_score=bootstrap and random.random() < 0.5,
        random_state=random.integers(99),
    )
    model = pickle.loads(pickle.dumps(_quietly_fitted(model, X, y, weights)))
    n_classes, predicted = getattr(model, "n_classes_", 0), (model.predict_proba if classifies else model.predict)(X)
    pairs = zip(model, model.estimators_features_, strict=True)
    opinions = np.array([_opinion(one, X[:, columns], n_classes) for one, columns in pairs])
    close = {"rtol": 1e-9, "atol": 1e-12 * np.abs(opinions).max()}
    assert_allclose(predicted.reshape(n_rows, -1), opinions.mean(axis=0), **close)
    counts = np.array([np.bincount(rows, minlength=n_rows) for rows in model.estimators_samples_])
    assert (counts.sum(axis=1) == model.max_samples).all()
    assert bootstrap or counts.max() == 1
    assert weights is None or not counts[:, weights == 0].any()
    if model.oob_score:
        unseen = (counts == 0)[:, :, None]
        with np.errstate(invalid="ignore"):
            expected = (opinions * unseen).sum(axis=0) / unseen.sum(axis=0)
        found = model.oob_decision_function_ if classifies else model.oob_prediction_[:, None]
        assert_allclose(found, expected, **close)


def check_samme(random):
    X = _table(random)
    y, weights = _targets(random, X.shape[0], True), _weights(random, X.shape[0])
    rate, n_classes = random.choice([0.1, 1, 1.5]), len(set(y))
    model = ensemble.AdaBoostClassifier(_tree(random, True), n_estimators=6, learning_rate=rate, random_state=0)
    try:
        model.fit(X, y, weights)
    except ValueError as error:
        if "worse than random" in str(error):
            return
        raise
    weights = np.ones(len(y)) if weights is None else weights.copy()
    votes = np.zeros((len(y), n_classes))
    for member, error, vote in zip(model, model.estimator_errors_, model.estimator_weights_, strict=False):
        weights = np.where(weights > 0, np.maximum(weights / weights.sum(), np.finfo(float).eps), 0)
        is_wrong = member.predict(X) != y
        assert error == pytest.approx(np.average(is_wrong, weights=weights), rel=1e-6)
        assert vote == pytest.approx(rate * np.log((1 - error) / error * (n_classes - 1)) if error else 1, abs=1e-9)
        weights *= np.exp(vote * is_wrong)
        votes += vote * (member.predict(X)[:, None] == model.classes_)
    assert_array_equal(model.predict(X), model.classes_[votes.argmax(axis=1)])
    assert_array_equal(model.predict_proba(X), list(model.staged_predict_proba(X))[-1])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def check_r2(random):
    X, member = _table(random), _tree(random, False)
    y, weights = _targets(random, X.shape[0], False), _weights(random, X.shape[0])
    model = ensemble.AdaBoostRegressor(
        [member, member, make_pipeline(member), DummyRegressor()][random.integers(4)],
        n_estimators=random.integers(1, 11),
        loss=str(random.choice(["linear", "square", "exponential"])),
        random_state=random.integers(99),
    ).fit(X, y, weights)
    predicted, votes = model.predict(X), model.estimator_weights_[: len(model)]
    predictions, half = np.array([one.predict(X) for one in model]), votes.sum() / 2
    assert (predictions == predicted).any(axis=0).all()
    assert (votes @ (predictions < predicted) <= half * (1 + 1e-9)).all()
    assert (votes @ (predictions <= predicted) >= half * (1 - 1e-9)).all()
    assert_array_equal(list(model.staged_predict(X))[-1], predicted)


def check_voting(random):
    X, kind = _table(random), random.choice(["hard", "soft", "mean"])
    y, weights = _targets(random, X.shape[0], kind != "mean"), _weights(random, X.shape[0])
    trees = [_tree(random, kind != "mean").set_params(random_state=seed) for seed in range(random.integers(1, 5))]
    shares, members = random.integers(1, 4, len(trees) + 1), [(f"tree{n}", tree) for n, tree in enumerate(trees)]
    members.insert(0, ("none", "drop"))
    alone = [clone(tree).fit(X, y, weights) for tree in trees]
    if kind == "mean":
        model = ensemble.VotingRegressor(members, weights=shares).fit(X, y, weights)
        assert_allclose(model.predict(X), np.average([tree.predict(X) for tree in alone], axis=0, weights=shares[1:]))
        return
    model = ensemble.VotingClassifier(members, voting=str(kind), weights=shares).fit(X, y, weights)
    cast = [tree.predict_proba(X) if kind == "soft" else tree.predict(X)[:, None] == tree.classes_ for tree in alone]
    assert_array_equal(model.predict(X), model.classes_[np.average(cast, axis=0, weights=shares[1:]).argmax(axis=1)])
