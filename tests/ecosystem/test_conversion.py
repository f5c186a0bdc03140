import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import RegressorChain
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

import soop
from soop import to_sklearn
from soop.compat.scikit_learn import SKLEARN_VERSION
from soop.engine.losses.classification import Exponential
from soop.ensemble import BaggingClassifier, HistGradientBoostingClassifier, RandomForestRegressor
from soop.export.internals import HAS_CATEGORICAL_TREES
from soop.lazy_imports import own_names
from soop.svm import SVC
from soop.tree import DecisionTreeClassifier
from tests.ecosystem.families import ESTIMATORS, TREES, UNSUPERVISED, each, fitted, is_supervised, mixed, new, numbers

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*were not seen in training")
METHODS = ("predict", "predict_proba", "decision_function")


def converted(model, X, *given):
    """The scikit-learn copy, once it has been through a pickle without a trace of soop, and has predicted the same."""
    pickled = pickle.dumps(to_sklearn(model, *given))
    assert b"soop." not in pickled
    sk_model = pickle.loads(pickled)
    assert type(sk_model).__module__.startswith("sklearn.")
    for method in METHODS:
        if hasattr(model, method) and hasattr(sk_model, method):
            ours, theirs = (np.asarray(getattr(one, method)(X)) for one in (model, sk_model))
            if ours.dtype.kind == "f":
                np.testing.assert_allclose(theirs, ours, rtol=1e-7, atol=2e-7, err_msg=method)
            else:
                np.testing.assert_array_equal(theirs, ours, err_msg=method)
    return sk_model


def test_the_families_cover_every_estimator():
    packages = (soop.tree, soop.ensemble, soop.svm, soop.linear_model, soop.naive_bayes)
    names = {name for package in packages for name in own_names(package.__name__) if name[0].isupper()}
    assert names - {"BaseDecisionTree"} == {*ESTIMATORS, *UNSUPERVISED}


@each()
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_copy_predicts_the_same_on_new_rows(name, n_classes):
    model, (X, _) = fitted(name, n_classes), numbers(name, seed=1)
    before = pickle.dumps(model)
    sk_model = converted(model, X)
    assert type(sk_model).__name__ == name
    assert [hasattr(sk_model, method) for method in METHODS] == [hasattr(model, method) for method in METHODS]
    assert pickle.dumps(model) == before
    for attribute in ("feature_importances_", "coef_", "intercept_", "support_", "n_support_"):
        if hasattr(model, attribute) and not name.startswith("Hist"):
            np.testing.assert_allclose(getattr(sk_model, attribute), getattr(model, attribute), atol=1e-9)
    if hasattr(model, "apply"):
        np.testing.assert_array_equal(sk_model.apply(X), model.apply(X))


@each(where=is_supervised)
def test_the_copy_keeps_names_and_labels_and_can_be_fitted_again(name):
    X, y = numbers(name)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.array(list("xyz"))[y] if is_classifier(new(name)) else y
    sk_model = converted(new(name).fit(X, y), X, X)
    assert sk_model.feature_names_in_.tolist() == list("abcd")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert clone(sk_model).fit(X, y).score(X, y) > 0.3


@each(where=lambda one: get_tags(one).input_tags.sparse)
def test_sparse_rows(name):
    X, y = numbers(name)
    X = sparse.csr_array(X * (X >= 1))
    converted(new(name).fit(X, y), X, X)


@each("DecisionTree", "ExtraTree", "RandomForest", "HistGradientBoosting", "Bagging")
def test_missing_values(name):
    X, y = numbers(name)
    X[y > np.median(y), 3] = X[::7, 0] = np.nan
    rows = numbers(name, seed=1)[0]
    rows[np.random.default_rng(0).random(rows.shape) < 0.2] = np.nan
    converted(new(name).fit(X, y), np.r_[X, rows])


@each("DecisionTree", "ExtraTree", "RandomForest")
def test_several_outputs(name):
    X, y = numbers(name)
    converted(new(name).fit(X, np.c_[y, y[::-1]]), X)


def around(model):
    """For each threshold of each tree, rows of one column that hold its float32 and the two next to it."""
    cuts = np.concatenate([one.tree_.threshold[one.tree_.feature >= 0] for one in np.ravel(model.estimators_)])
    cells = cuts.astype(np.float32)
    return np.concatenate([np.nextafter(cells, -np.inf), cells, np.nextafter(cells, np.inf)])[:, None]


@each("RandomForestRegressor", "ExtraTreesRegressor", "GradientBoostingRegressor")
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("kind", ["float32 decimals", "float32", "float64"])
def test_float32_rows_keep_their_way_at_every_threshold(name, scale, kind):
    X, y = np.random.default_rng(0).normal(size=(2, 200, 1))
    X = ((X.round(2) if "decimals" in kind else X) * scale).astype(kind.split()[0])
    model = new(name).fit(X, y[:, 0])
    converted(model, around(model))


@each("RandomForestRegressor", "ExtraTreesRegressor", "GradientBoostingRegressor", "BaggingRegressor")
def test_given_rows_settle_the_way_of_values_that_round_to_a_threshold(name):
    X, y = np.random.default_rng(0).normal(size=(2, 60, 1))
    model = new(name).fit(X, y[:, 0])
    nodes = np.ravel(model.estimators_)[0].tree_
    for rows in (nodes.threshold[:1, None], np.nextafter(nodes.threshold[:1, None], np.inf)):
        converted(model, rows, rows)


@pytest.mark.parametrize(
    "values", [(20240312, 20240313), (1.7e9, 1.7e9 + 10), (1e300, 2e300), (0, 1e-60), (1, 1 + 1e-9, 1 + 2e-9)]
)
def test_splits_that_float32_cannot_express_are_refused(values):
    X, y = pd.DataFrame({"when": np.repeat(values, 30)}), np.arange(len(values)).repeat(30)
    model = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"float32.*column 'when'"):
        to_sklearn(model)
    with pytest.raises(ValueError, match="float32"), np.errstate(over="ignore"):
        to_sklearn(model, X)
    converted(HistGradientBoostingClassifier(max_iter=3).fit(X, y), X)


def test_rows_clear_the_doubt_about_large_values():
    X = np.array([[1e9], [3e9]])
    converted(DecisionTreeClassifier().fit(X, [0, 1]), X, X)


@each(*TREES)
def test_dates_are_never_misread(name):
    X, y = numbers(name)
    X = pd.DataFrame({"day": pd.to_datetime(X[:, 0] * 5000 + 9000, unit="D")})
    for rows in (None, X):
        with pytest.raises(ValueError, match="no faithful equivalent"):
            to_sklearn(new(name).fit(X, y), rows)


def test_infinities_in_the_fit():
    X, y = np.array([[-np.inf], [0], [1], [np.inf], [np.nan]]).repeat(30, axis=0), np.arange(5).repeat(30)
    converted(HistGradientBoostingClassifier(max_iter=3).fit(X, y), X)
    converted(DecisionTreeClassifier().fit(X, y), np.array([[-1e38], [0], [1], [1e38], [np.nan]]))


@each(*TREES, "Bagging", "AdaBoost")
@pytest.mark.parametrize("n_towns", [5, 100])
def test_categories(name, n_towns):
    (X, y), (rows, _) = mixed(name, n_towns=n_towns), mixed(name, seed=1, n_towns=n_towns + 2)
    model = new(name).fit(X, y)
    if name.startswith("Hist") or (HAS_CATEGORICAL_TREES and not name.startswith("Gradient")):
        rows = rows.dropna() if name.startswith("AdaBoost") else rows
        converted(model, rows, rows)
    else:
        with pytest.raises(ValueError, match="Encode the categories"):
            to_sklearn(model)


@each("HistGradientBoosting", *["RandomForest"] * HAS_CATEGORICAL_TREES)
def test_categories_as_numbers_in_an_array_and_after_a_warm_start(name):
    X, y = numbers(name)
    X[:, 1] = X[:, 1] // 0.5 * 3 - 4
    model = new(name, categorical_features=[1], warm_start=True).fit(X[X[:, 1] > 0], y[X[:, 1] > 0])
    model.set_params(**{"max_iter" if name.startswith("Hist") else "n_estimators": 8}).fit(X, y)
    converted(model, X)


@each("HistGradientBoosting", *["RandomForest"] * HAS_CATEGORICAL_TREES)
def test_categories_of_polars(name):
    if SKLEARN_VERSION < (1, 9):  # the copy cannot read the column names of polars 2
        warnings.filterwarnings("ignore", "X does not have valid feature names")
    X, y = mixed(name)
    X = pl.from_pandas(X.drop(columns="grade"))
    converted(new(name).fit(X, y), X, X)


def test_text_columns_of_naive_bayes():
    X, y = mixed("CategoricalNB")
    X, y = X.assign(size=X["size"] // 1).drop(columns="age").dropna(), y[X.drop(columns="age").notna().all(axis=1)]
    late = (X["town"] == "마을 0").to_numpy()
    model = new("CategoricalNB").partial_fit(X[~late], y[~late], [0, 1, 2]).partial_fit(X[late], y[late])
    assert isinstance(converted(model, X), Pipeline)


VARIANTS = [
    ("DecisionTreeRegressor", {"criterion": "friedman_mse", "max_leaf_nodes": 9}),
    ("DecisionTreeRegressor", {"criterion": "absolute_error", "ccp_alpha": 0.01}),
    ("DecisionTreeClassifier", {"min_samples_split": 1000}),
    ("RandomForestRegressor", {"keep_rows": True, "monotonic_cst": [1, -1, 0, 0]}),
    ("GradientBoostingRegressor", {"loss": "quantile", "subsample": 0.5}),
    ("GradientBoostingRegressor", {"loss": "huber", "init": "zero"}),
    ("GradientBoostingRegressor", {"n_estimators": 200, "learning_rate": 1.0, "n_iter_no_change": 1}),
    ("GradientBoostingRegressor", {"learning_rate": 0.0}),
    ("GradientBoostingClassifier", {"loss": "exponential"}),
    ("GradientBoostingClassifier", {"init": DecisionTreeClassifier(max_depth=1)}),
    *[("HistGradientBoostingRegressor", {"loss": loss}) for loss in ("poisson", "gamma", "absolute_error")],
    ("HistGradientBoostingRegressor", {"loss": "quantile", "quantile": 0.2, "subsample": 0.7}),
    ("AdaBoostClassifier", {"estimator": soop.naive_bayes.GaussianNB()}),
    ("AdaBoostClassifier", {"estimator": DecisionTreeClassifier()}),
    ("BaggingClassifier", {"max_features": 3, "bootstrap_features": True}),
    ("BaggingClassifier", {"estimator": SVC(), "max_features": 2}),
    ("BaggingClassifier", {"estimator": make_pipeline(StandardScaler(), SVC(probability=True))}),
    ("VotingClassifier", {"voting": "hard", "line": "drop"}),
    *[("SVC", {"kernel": kernel, "coef0": 0.5}) for kernel in ("linear", "poly", "sigmoid", "laplacian", np.inner)],
    ("NuSVC", {"probability": True}),
    ("SVR", {"epsilon": 100}),
    ("LinearSVC", {"fit_intercept": False, "multi_class": "crammer_singer"}),
    ("LogisticRegression", {"C": 0.1, "l1_ratio": 1.0}),
    ("LogisticRegression", {"alpha": 3.0, "solver": "liblinear"}),
    ("ComplementNB", {"norm": True}),
]


@pytest.mark.parametrize(("name", "parameters"), VARIANTS, ids=[name for name, _ in VARIANTS])
def test_parameters(name, parameters):
    converted(new(name, **parameters).fit(*numbers(name, 2)), numbers(name, seed=1)[0])


def test_a_penalty_is_spelled_as_the_installed_version_wants():
    X, y = numbers("LogisticRegression", 2)
    for parameters in ({"C": 0.05}, {"alpha": 20.0}):
        model = new("LogisticRegression", tol=1e-8, **parameters).fit(X, y)
        np.testing.assert_allclose(clone(to_sklearn(model)).fit(X, y).coef_, model.coef_, atol=1e-4)


def test_learning_rates_that_a_warm_start_changed():
    X, y = numbers("GradientBoostingRegressor")
    model = new("GradientBoostingRegressor", warm_start=True).fit(X, y)
    converted(model.set_params(n_estimators=9, learning_rate=0.7).fit(X, y), X)


def test_svms_with_a_precomputed_kernel_and_with_rows_of_no_weight():
    X, y = numbers("SVC")
    converted(SVC(kernel="precomputed").fit(X @ X.T, y, np.arange(len(y)) % 3), X[:20] @ X.T)
    converted(SVC(decision_function_shape="ovo").fit(X, y, 1.0 * (y > 0)), X)


def test_naive_bayes_where_it_differs_from_sklearns():
    X, y = numbers("GaussianNB")
    X[:, 2], X[:, 3] = 7, X[:, 3] * 1e8
    converted(new("GaussianNB").fit(X, y), X + np.array([0, 0, 1e9, 0]))
    converted(new("MultinomialNB", alpha=0).fit(np.eye(3), [0, 1, 2]), np.eye(3))


class Subclass(SVC):
    pass


def refusals():
    X, y = numbers("SVC")
    yield "linear_leaves=False", lambda: new("HistGradientBoostingClassifier", linear_leaves=True).fit(X, y)
    yield "no Exponential loss", lambda: new("HistGradientBoostingClassifier", loss=Exponential()).fit(X, y > 0)
    yield "'town' has .* categories", lambda: new("HistGradientBoostingClassifier").fit(*mixed("SVC", n_towns=400))
    yield "more than two classes", lambda: SVC(probability=True).fit(X, y)
    yield "lose digits", lambda: SVC(kernel="linear").fit(X + 1e7, y)
    yield "larger alpha", lambda: new("BernoulliNB", alpha=0).fit(X + 1, y)
    yield "subclass", lambda: make_pipeline(StandardScaler(), Subclass()).fit(X, y)
    member = make_pipeline(OneHotEncoder(handle_unknown="ignore"), SVC())
    yield "needs a data frame", lambda: BaggingClassifier(member, 2).fit(*mixed("SVC"))
    yield "soop.save", lambda: soop.load("tests/storage/fixtures/version-1/auto-classifier.soop")


@pytest.mark.parametrize(("reason", "make"), list(refusals()), ids=[reason for reason, _ in refusals()])
def test_a_refusal_says_why(reason, make, request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    model = make()
    with pytest.raises(ValueError, match=f"no faithful equivalent in scikit-learn: .*{reason}"):
        to_sklearn(model)


def test_rows_that_sklearn_does_not_take_are_reported():
    X, y = numbers("GradientBoostingRegressor")
    X[0, 0] = np.nan
    with pytest.raises(ValueError, match=r"does not take these rows.*NaN"):
        to_sklearn(new("GradientBoostingRegressor").fit(X, y), X)


def test_only_a_fitted_estimator_is_taken():
    with pytest.raises(NotFittedError):
        to_sklearn(SVC())
    with pytest.raises(TypeError, match="not an estimator"):
        to_sklearn("model.soop")


FOREST = new("RandomForestClassifier")
CONTAINERS = [
    make_pipeline(StandardScaler(), "passthrough", FOREST),
    GridSearchCV(Pipeline([("scaler", StandardScaler()), ("model", FOREST)]), {"model": [FOREST, SVC(C=1e-3)]}, cv=2),
    StackingClassifier([("forest", FOREST), ("svm", SVC())], new("GradientBoostingClassifier"), cv=2),
    CalibratedClassifierCV(FOREST, cv=2),
    RFE(FOREST),
    RegressorChain(RandomForestRegressor(3)),
]


@pytest.mark.parametrize("container", CONTAINERS, ids=lambda one: type(one).__name__)
def test_estimators_inside_those_of_sklearn(container):
    X, y = numbers("SVC")
    model = clone(container).fit(X, y if is_classifier(container) else np.c_[y, y])

    assert type(converted(model, X, X)) is type(model)
    assert b"soop." in pickle.dumps(model)
