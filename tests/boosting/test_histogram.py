import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from sklearn.datasets import load_breast_cancer, make_classification, make_friedman1
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from soop.ensemble.boosting import HistGradientBoostingClassifier as Classifier
from soop.ensemble.boosting import HistGradientBoostingRegressor as Regressor
from soop.model.trees.nodes import FEATURE_SHIFT


def theirs(ours, *data):
    parameters = {
        name: value for name, value in ours.get_params().items() if name not in ("subsample", "linear_leaves")
    }
    with threadpool_limits(1):
        return getattr(sklearn.ensemble, type(ours).__name__)(**parameters).fit(*data)


@pytest.fixture(scope="module")
def curve():
    """With few enough values that both libraries bin alike."""
    X, y = make_friedman1(1500, 6, noise=1, random_state=0)
    return X.round(2), np.abs(y) + 0.1


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "poisson", "l2_regularization": 5.0},
        {"loss": "gamma", "max_depth": 3},
        {"interaction_cst": [{0, 1}, {1, 2}]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
        {"early_stopping": True, "validation_fraction": None, "tol": 0.5, "n_iter_no_change": 2},
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_regression_equals_scikit_learn(parameters, is_weighted, curve):
    data = (*curve, np.random.default_rng(0).uniform(1, 2, 1500) if is_weighted else None)
    ours = Regressor(max_iter=25, max_leaf_nodes=12, **parameters).fit(*data)
    reference = theirs(ours, *data)
    np.testing.assert_allclose(ours.predict(curve[0]), reference.predict(curve[0]), rtol=1e-5)
    np.testing.assert_allclose(ours.train_score_, reference.train_score_, rtol=1e-5)
    assert ours.n_iter_ == reference.n_iter_


@pytest.mark.parametrize(("n_classes", "class_weight"), [(2, None), (2, "balanced"), (3, {0: 1, 1: 3, 2: 2})])
def test_classification_equals_scikit_learn(n_classes, class_weight, curve):
    X, y = curve[0], np.digitize(curve[1], [12, 17][: n_classes - 1])
    X, weights = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X), np.linspace(1, 2, len(X))
    ours = Classifier(max_iter=8, max_leaf_nodes=6, class_weight=class_weight).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs(ours, X, y, weights).predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_cover_their_share(quantile, curve):
    model = Regressor("quantile", quantile=quantile, max_iter=60).fit(*curve)
    assert np.mean(curve[1] <= model.predict(curve[0])) == pytest.approx(quantile, abs=0.03)


def test_quantile_leaves_interpolate_as_scikit_learns_do():
    rng = np.random.default_rng(0)
    X, y = np.repeat([[0], [1]], 25, axis=0), np.r_[rng.normal(size=25), rng.normal(3, 1, 25)]
    ours = Regressor("quantile", quantile=0.9, max_iter=3)
    for weights in (None, np.full(50, 2.0)):
        np.testing.assert_allclose(ours.fit(X, y, weights).predict(X), theirs(ours, X, y).predict(X))


def test_a_higher_verbosity_prints_the_scores(curve, capsys):
    model = Regressor(max_iter=2, early_stopping=True, verbose=2).fit(*curve)
    assert capsys.readouterr().out.endswith(f"validation score {model.validation_score_[2]:.5f}\n")


def test_absolute_error_ignores_outliers(curve):
    X, y = curve
    assert Regressor("absolute_error").fit(X, y + 1e4 * (np.arange(len(y)) % 20 == 0)).score(X, y) > 0.9


def test_the_textbook_experiment():
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    model = Classifier(random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert 0.951 <= model.score(X_test, y_test) <= 0.994


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "absolute_error", "quantile"])
def test_monotonic_constraints_hold(loss):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 3))
    y = 9 + 3 * X[:, 0] - 3 * X[:, 1] + np.sin(20 * X).sum(axis=1) + rng.normal(size=2000) * X[:, 2]
    model = Regressor(loss, quantile=0.9, max_iter=30, monotonic_cst=[1, -1, 0]).fit(X, y)
    for column, direction in ((0, 1), (1, -1)):
        grid = np.repeat(X[:30], 100, axis=0)
        grid[:, column] = np.tile(np.linspace(0, 1, 100), 30)
        steps = direction * np.diff(model.predict(grid).reshape(30, 100))
        assert steps.min() >= 0
        assert steps.sum(axis=1).min() > 1


def test_early_stopping_watches_the_given_rows(curve):
    X, X_val, y, y_val = train_test_split(*curve, random_state=0)
    weights = np.linspace(0, 1, len(y_val))
    model = Regressor(max_iter=1000, learning_rate=0.5).fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    losses = [mean_squared_error(y_val, stage, sample_weight=weights) / 2 for stage in model.staged_predict(X_val)]
    np.testing.assert_allclose(-model.validation_score_[1:], losses)
    assert model.n_iter_ == np.argmin(losses) + 11
    unwatched = Regressor(max_iter=model.n_iter_, learning_rate=0.5).fit(X, y)
    np.testing.assert_allclose(model.predict(X), unwatched.predict(X), atol=1e-6)


@pytest.mark.parametrize("scoring", ["neg_log_loss", lambda model, X, y: -log_loss(y, model.predict_proba(X.copy()))])
def test_a_scorer_sees_the_model_so_far(scoring, mixed):
    X, y = mixed(1200)
    X, y = X.drop(columns="many"), np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]
    by_loss = Classifier(max_iter=5, early_stopping=True, random_state=0).fit(X, y)
    scored = Classifier(max_iter=5, early_stopping=True, random_state=0, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(scored.validation_score_, by_loss.validation_score_)
    np.testing.assert_allclose(scored.train_score_, by_loss.train_score_)


def test_stages_end_in_the_prediction(mixed, monkeypatch):
    monkeypatch.setattr("soop.model.trees.boosted._STAGED_LEAVES", 11_000)  # three rounds at a time
    X, y = mixed(1200)
    for linear_leaves in (False, True):
        model = Classifier(max_iter=4, linear_leaves=linear_leaves).fit(X, np.digitize(y, [-1, 1]))
        for method in ("predict", "predict_proba", "decision_function"):
            stages = list(getattr(model, f"staged_{method}")(X))
            assert len(stages) == 4
            np.testing.assert_array_equal(stages[-1], getattr(model, method)(X))


def test_subsample_and_max_features_draw_their_share(curve):
    model = Regressor(max_iter=40, subsample=0.3, max_features=0.1, max_depth=1, random_state=0).fit(*curve)
    fitted = model._model.fitted
    assert fitted.leaf_rows.sum() / 40 == pytest.approx(450, rel=0.05)
    assert set(fitted.trees.nodes["test"] >> FEATURE_SHIFT) == set(range(6))


def test_importances_are_shares_of_the_gain(mixed):
    X, y = mixed(8000)
    shares = dict(zip(X, Regressor(max_iter=30).fit(X, y).feature_importances_, strict=True))
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares[name] for name in ("a", "b", "few", "many")) > 0.05 > 0.01 > max(shares["c"], shares["t"])


def test_linear_leaves_carry_a_trend_on():
    rng = np.random.default_rng(0)
    years = np.sort(rng.uniform(1957, 2015, 400))
    log_prices = 18 - 0.4 * (years - 1957) + 0.8 * np.sin(years / 1.5) + rng.normal(size=400) / 5
    X, is_past = np.c_[years, rng.normal(size=400)], years < 2000
    scores = [
        Regressor(linear_leaves=linear).fit(X[is_past], log_prices[is_past]).score(X[~is_past], log_prices[~is_past])
        for linear in (False, True)
    ]
    assert scores[0] < -1 < 0.6 < scores[1]


def test_linear_leaves_take_missing_and_wild_values(curve):
    X, y = curve[0].copy(), curve[1]
    X[::50, 0], X[1::50, 1], X[2, 3] = np.nan, np.inf, 1e300
    model = Regressor(linear_leaves=True, max_iter=40, early_stopping=True, validation_fraction=None).fit(X, y)
    assert -2 * model.train_score_[-1] == pytest.approx(mean_squared_error(y, model.predict(X)))
    assert model.score(X, y) > 0.9
    assert np.isfinite(model.predict([[np.nan] * 6, [np.inf] * 6])).all()


def test_rare_categories_are_learned():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=2000), rng.integers(0, 2000, 16_000)
    X, y = pd.DataFrame({"shop": pd.Categorical(codes)}), effects[codes] + rng.normal(size=16_000)
    model = Regressor(random_state=0).fit(X[:12_000], y[:12_000])
    # With six rows a category, the best possible error is about 1 + 1/6.
    assert mean_squared_error(y[12_000:], model.predict(X[12_000:])) < 1.22


@pytest.mark.parametrize("n_categories", [300, 50_000])
def test_categories_that_say_nothing_leak_nothing(n_categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": rng.permutation(100_000) % n_categories}).astype("category")
    y = rng.integers(0, 2, 100_000)
    model = Classifier(max_iter=20, early_stopping=False, random_state=0).fit(X[:80_000], y[:80_000])
    assert log_loss(y[80_000:], model.predict_proba(X[80_000:])) < np.log(2) + 0.005


@pytest.mark.parametrize(
    ("parameters", "keywords", "message"),
    [
        ({"loss": "quantile"}, {}, "needs a quantile"),
        ({"loss": "poisson"}, {}, "non-negative y"),
        ({"loss": "gamma"}, {}, "strictly positive"),
        ({"loss": "absolute_error", "linear_leaves": True}, {}, "Hessian"),
        ({"monotonic_cst": [1, 0], "linear_leaves": True}, {}, "one or the other"),
        ({"monotonic_cst": [2, 0]}, {}, "-1, 0 or 1"),
        ({"monotonic_cst": [1]}, {}, "has 2 features"),
        ({"monotonic_cst": {"a": 1}}, {}, "feature names"),
        ({"monotonic_cst": [1, 0], "categorical_features": [0]}, {}, "Categorical features cannot"),
        ({"interaction_cst": [[0, 2]]}, {}, "integer indices"),
        ({"interaction_cst": [0, 1]}, {}, "sequence of tuples"),
        ({"early_stopping": True, "validation_fraction": 4}, {}, "no rows to train on"),
        ({}, {"X_val": [[0, 0]]}, "y_val was not provided"),
        ({"early_stopping": False}, {"X_val": [[0, 0]], "y_val": [1]}, "early_stopping is False"),
        ({"learning_rate": 1e30, "min_samples_leaf": 1}, {}, "overflowed"),
    ],
)
def test_refusals(parameters, keywords, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit([[0, 1], [1, 0], [2, 2], [3, 1]], [-1, 0, 1, 2], **keywords)


def test_progress_is_shown(capsys):
    Classifier(max_iter=7, verbose=1).fit(*make_classification(random_state=0))
    assert "7/7" in capsys.readouterr().err
