import copy

import numpy as np
import pytest
import sklearn.ensemble
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor

from soop.compat.scikit_learn import SKLEARN_VERSION
from soop.ensemble.boosting import GradientBoostingClassifier as Classifier
from soop.ensemble.boosting import GradientBoostingRegressor as Regressor

X, Y = make_friedman1(400, 5, noise=1, random_state=0)
X = X.astype(np.float32)  # as scikit-learn would
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 400)
SMALL = {"n_estimators": 8, "min_samples_leaf": 15}


@pytest.mark.parametrize(
    ("ours", "y"),
    [
        *((Regressor(loss=loss, **SMALL), Y) for loss in ("squared_error", "absolute_error", "huber", "quantile")),
        (Regressor(init="zero", max_leaf_nodes=5, max_depth=None, **SMALL), Y),
        (Regressor(init=LinearRegression(), ccp_alpha=0.2, **SMALL), Y),
        (Regressor(min_impurity_decrease=0.3, min_weight_fraction_leaf=0.1, **SMALL), Y),
        (Classifier(**SMALL), Y > 14),
        (Classifier(loss="exponential", **SMALL), Y > 14),
        (Classifier(**SMALL), np.digitize(Y, [12, 17])),
        (Classifier(init=LogisticRegression(), **SMALL), np.digitize(Y, [12, 17])),
    ],
)
def test_equals_scikit_learn(ours, y):
    parameters = clone(ours).get_params(deep=False)
    del parameters["categorical_features"]
    if SKLEARN_VERSION < (1, 9):  # which made this the only criterion
        parameters["criterion"] = "squared_error"
    theirs = getattr(sklearn.ensemble, type(ours).__name__)(**parameters).fit(X, y, WEIGHTS)
    ours.fit(X, y, WEIGHTS)
    method = "staged_predict_proba" if isinstance(ours, Classifier) else "staged_predict"
    np.testing.assert_allclose(list(getattr(ours, method)(X)), list(getattr(theirs, method)(X)), atol=1e-5)
    np.testing.assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    assert ours.estimators_.shape == theirs.estimators_.shape
    assert ours.apply(X).shape == theirs.apply(X).shape
    np.testing.assert_allclose(ours.estimators_[-1, -1].predict(X), theirs.estimators_[-1, -1].predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "training", "lowest", "highest"),
    [({}, 1, 0.958, 0.972), ({"max_depth": 1}, 0.991, 0.972, 0.972), ({"learning_rate": 0.01}, 0.988, 0.958, 0.958)],
)
def test_the_textbook_experiments(parameters, training, lowest, highest):
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model, one_row = Classifier(random_state=0, **parameters).fit(X, y), 1.1 / len(y_test)
    assert model.score(X, y) == pytest.approx(training, abs=0.001)
    assert lowest - one_row <= model.score(X_test, y_test) <= highest + one_row


def test_out_of_bag_losses():
    model = Regressor(n_estimators=30, subsample=0.4, random_state=0).fit(X, Y)
    assert {tree.tree_.n_node_samples[0] for (tree,) in model} == {160}
    errors = [np.mean((stage - Y) ** 2) for stage in model.staged_predict(X)]
    np.testing.assert_allclose(0.4 * model.train_score_ + 0.6 * model.oob_scores_, errors)
    np.testing.assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert model.oob_improvement_[0] > 0
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1.0).fit(X, Y), "oob_scores_")


def test_the_first_bag_after_a_warm_start_has_a_true_improvement(capsys):
    model = Regressor(n_estimators=2, warm_start=True, random_state=0).fit(X, Y)
    model.set_params(n_estimators=3, subsample=0.5, verbose=1).fit(X, Y)
    assert 0 < model.oob_improvement_[2] < model.oob_scores_[2]
    shown = capsys.readouterr().out.splitlines()[1].split()
    assert shown[:3] == ["3", f"{model.train_score_[2]:.4f}", f"{model.oob_improvement_[2]:.4f}"]


def test_early_stopping_follows_tol():
    rounds = [
        Regressor(n_estimators=2000, n_iter_no_change=5, tol=tol, random_state=0).fit(X, Y).n_estimators_
        for tol in (1.0, 1e-3)
    ]
    assert 5 < rounds[0] < rounds[1] < 2000


def test_a_monitor_sees_the_model_so_far_and_can_end_the_fit():
    seen = []

    def monitor(number, estimator, _):
        seen.append(estimator.predict(X))
        return number == 3

    model = Regressor().fit(X, Y, monitor=monitor)
    np.testing.assert_array_equal(seen, list(model.staged_predict(X)))
    assert len(model.train_score_) == model.n_estimators_ == 4


def test_sparse_input_gives_the_dense_model():
    dense = np.where(X > 0.6, X, 0)
    model = Regressor(random_state=0, **SMALL)
    expected = clone(model).fit(dense, Y).predict(dense)
    np.testing.assert_allclose(model.fit(csr_matrix(dense), Y).predict(csr_matrix(dense)), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_very_sparse_rows_get_the_bits_of_dense_ones(n_classes):
    rng = np.random.default_rng(0)
    dense = rng.choice([0, -1.5, 2, np.nan], (600, 60), p=[0.976, 0.01, 0.01, 0.004])
    model = Classifier(n_estimators=12, max_depth=5).fit(dense, rng.integers(0, n_classes, 600))
    np.testing.assert_array_equal(model.decision_function(csr_matrix(dense)), model.decision_function(dense))
    assert model._model._zero_paths is not None


def test_members_take_the_frame_and_add_up(mixed):
    frame, y = mixed(500)
    model = Regressor(n_estimators=5).fit(frame, y)
    members = sum(tree.predict(frame) for tree in model.estimators_[:, 0])
    np.testing.assert_allclose(model.init_.predict(frame) + 0.1 * members, model.predict(frame))
    np.testing.assert_array_equal(model.apply(frame)[:, 2], model.estimators_[2, 0].apply(frame))


def test_refusals():
    with pytest.raises(ValueError, match="does not support sample weights"):
        Regressor(init=KNeighborsRegressor()).fit(X, Y, WEIGHTS)
    with pytest.raises(ValueError, match="only suitable for a binary"):
        Classifier(loss="exponential").fit(X, np.arange(400) % 3)
    with pytest.raises(ValueError, match="y contains 1 class"):
        Classifier().fit(X, Y > 14, Y > 14)


def test_members_keep_the_depth_and_rate_of_their_own_fit():
    model = Regressor(n_estimators=2, max_depth=1, warm_start=True).fit(X, Y)
    first, second, third = model.set_params(n_estimators=3, max_depth=2, learning_rate=0.5).fit(X, Y).estimators_[:, 0]
    assert [(tree.get_depth(), tree.max_depth) for tree in (first, second, third)] == [(1, 1), (1, 1), (2, 2)]
    model.set_params(n_estimators=4, max_leaf_nodes=6, max_depth=None).fit(X, Y).set_params(max_leaf_nodes=None)
    np.testing.assert_array_equal(model.apply(X).T, [tree.apply(X) for (tree,) in model])
    expected = Y.mean() + 0.1 * (first.predict(X) + second.predict(X)) + 0.5 * third.predict(X)
    np.testing.assert_allclose(list(model.staged_predict(X))[2], expected)


def test_an_edit_to_the_members_raises():
    model = Regressor(n_estimators=3).fit(X, Y)
    expected, tree = model.predict(X), model.estimators_[0, 0]
    with pytest.raises(AttributeError):
        model.estimators_ = model.estimators_[:1]
    for array in (model.estimators_, model[0], tree.tree_.value, tree.tree_.threshold, model.init_.constant_):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = array[-1]
    with pytest.raises(ValueError, match="read-only member"):
        tree.fit(X, -Y)
    assert copy.deepcopy(tree).fit(X, -Y).score(X, -Y) > 0
    np.testing.assert_array_equal(model.predict(X), expected)
