"""soop's estimators inside scikit-learn's tools. Each result is compared with the same steps taken by hand."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

from soop.compat.scikit_learn import SKLEARN_VERSION
from soop.linear_model import LogisticRegression, Ridge
from tests.ecosystem.families import ESTIMATORS, each, fitted, is_supervised, mixed, new, numbers, scores

pytestmark = pytest.mark.filterwarnings("error")
FOLDS = KFold(2)


def fold_scores(name, X, y, weights=None):
    return [
        new(name).fit(X[rest], y[rest], None if weights is None else weights[rest]).score(X[held_out], y[held_out])
        for rest, held_out in FOLDS.split(X)
    ]


@each()
def test_a_pipeline_with_a_column_transformer(name):
    X, y = mixed(name)
    encoder, filler = OneHotEncoder(sparse_output=False), make_pipeline(SimpleImputer(), MinMaxScaler())
    columns = ColumnTransformer([("text", encoder, ["town", "grade"]), ("numbers", filler, ["size", "age"])])
    pipeline = Pipeline([("columns", columns.set_output(transform="pandas")), ("model", new(name))]).fit(X, y)
    table = pipeline["columns"].transform(X)
    assert pipeline["model"].feature_names_in_.tolist() == table.columns.tolist()
    np.testing.assert_allclose(scores(pipeline, X), scores(new(name).fit(table.to_numpy(), y), table.to_numpy()))


@pytest.mark.parametrize("is_kind", [is_classifier, is_regressor])
def test_a_grid_search_in_two_processes(is_kind):
    names = [name for name, estimator in ESTIMATORS.items() if is_kind(estimator)]
    (X, y), grid = numbers(names[0]), {"model": [new(name) for name in names]}
    search = GridSearchCV(Pipeline([("model", new(names[0]))]), grid, cv=FOLDS, n_jobs=2, error_score="raise").fit(X, y)
    expected = [np.mean(fold_scores(name, X, y)) for name in names]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert type(search.best_estimator_["model"]).__name__ == names[np.argmax(expected)]


@each(where=is_supervised)
def test_cross_validate(name):
    X, y = numbers(name)
    np.testing.assert_allclose(cross_validate(new(name), X, y, cv=FOLDS)["test_score"], fold_scores(name, X, y))


@each(where=lambda one: is_supervised(one) and not hasattr(one, "final_estimator"))
def test_metadata_routing_brings_the_weights(name):
    (X, y), weights = numbers(name), np.random.default_rng(0).uniform(0.2, 3, 150)
    with config_context(enable_metadata_routing=True):
        model = new(name)
        for consumer in [member for _, member in model.estimators] if name.startswith("Voting") else [model]:
            consumer.set_fit_request(sample_weight="importance")
        metric = "accuracy" if is_classifier(model) else "r2"
        found = cross_validate(
            Pipeline([("model", model)]), X, y, cv=FOLDS, scoring=metric, params={"importance": weights}
        )
    np.testing.assert_allclose(found["test_score"], fold_scores(name, X, y, weights))


@each(where=is_classifier)
def test_calibration(name):
    X, y = numbers(name, 2)
    shares = CalibratedClassifierCV(new(name), cv=FOLDS, ensemble=False).fit(X, y).predict_proba(X)[:, 1]
    raw = scores(fitted(name, 2), X).reshape(len(X), -1)[:, -1]
    assert np.ptp(shares) > 0.3
    assert np.diff(shares[raw.argsort()]).min() > -1e-9


@pytest.mark.parametrize("is_kind", [is_classifier, is_regressor])
def test_stacking(is_kind):
    members = [(name, new(name)) for name, estimator in ESTIMATORS.items() if is_kind(estimator)]
    X, y = numbers(members[0][0], 2)
    kind, final = (StackingClassifier, LogisticRegression) if is_kind is is_classifier else (StackingRegressor, Ridge)
    stack = kind(members, final(), cv=FOLDS).fit(X, y)
    opinions = [
        cross_val_predict(member, X, y, cv=FOLDS, method=method).reshape(len(X), -1)[:, -1]
        for (_, member), method in zip(members, stack.stack_method_, strict=True)
    ]
    np.testing.assert_allclose(stack.final_estimator_.coef_, final().fit(np.transpose(opinions), y).coef_, atol=1e-9)
    assert stack.score(X, y) > 0.85


@each(
    where=lambda one: (
        is_supervised(one)
        and (hasattr(type(one), "feature_importances_") or hasattr(one, "kernel") or hasattr(one, "fit_intercept"))
    )
)
def test_recursive_elimination_keeps_the_columns_that_matter(name):
    X, _ = numbers(name)
    y = X[:, 1] - X[:, 3]
    model = new(name, **{"kernel": "linear"} if hasattr(new(name), "kernel") else {})
    selector = RFE(model, n_features_to_select=2).fit(X, y > 0 if is_classifier(model) else y)
    assert selector.get_support(indices=True).tolist() == [1, 3]


@each(where=is_supervised)
def test_partial_dependence(name):
    if name == "BernoulliNB" and SKLEARN_VERSION < (1, 7):
        pytest.skip("scikit-learn 1.6 takes a grid of two values for the two classes")
    model, (X, _) = fitted(name, 2), numbers(name, 2)
    found = partial_dependence(model, X, [0], grid_resolution=3)
    rows = [np.c_[np.full(len(X), value), X[:, 1:]] for value in found["grid_values"][0]]
    np.testing.assert_allclose(
        found["average"][0], [scores(model, one).T.reshape(-1, len(X))[-1].mean() for one in rows]
    )


@each("RandomForest", "HistGradientBoosting", "GradientBoosting")
def test_partial_dependence_on_a_text_column(name):
    X, y = mixed(name, 2)
    X = X.fillna({"town": "none"})
    model = new(name).fit(X, y)
    found = partial_dependence(model, X, ["town"], categorical_features=["town"])
    expected = [scores(model, X.assign(town=town)).T.reshape(-1, len(X))[-1].mean() for town in found["grid_values"][0]]
    np.testing.assert_allclose(found["average"][0], expected)


@pytest.fixture
def recorder():
    class Recorder(pytest.importorskip("sklearn.callback").FitCallback):
        def __init__(self):
            self.tasks, self.models = [], []

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            self.tasks.append(context.task_name)
            self.models += [fitted_estimator] * (fitted_estimator is not None)

    return Recorder()


def test_a_callback_follows_the_iterations_of_logistic_regression(recorder):
    X, y = numbers("LogisticRegression")
    model = LogisticRegression().set_callbacks(recorder).fit(X, y)
    losses = [log_loss(y, so_far.predict_proba(X)) for so_far in recorder.models]
    assert recorder.tasks.count("iteration") >= model.n_iter_[0] > 1
    assert losses[0] > losses[-1] == pytest.approx(log_loss(y, model.predict_proba(X)))


@each(where=is_supervised)
def test_a_callback_on_a_search_sees_each_fit(name, recorder):
    search = GridSearchCV(new(name), {}, cv=FOLDS).set_callbacks(recorder).fit(*numbers(name))
    assert recorder.tasks.count("candidate-split-evaluation") == 2
    assert search.best_score_ == pytest.approx(np.mean(fold_scores(name, *numbers(name))))
