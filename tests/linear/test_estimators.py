import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, load_iris, make_classification, make_moons
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from soop.compat.scikit_learn import SKLEARN_VERSION
from soop.engine.linear import solve as solve_module
from soop.engine.linear.design import Design
from soop.engine.linear.objective import Objective
from soop.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from soop.model.linear import matrix as matrix_module
from soop.svm.linear import LinearSVC, LinearSVR

MODELS = [
    LogisticRegression(),
    LogisticRegression(l1_ratio=0.5, random_state=0),
    LinearSVC(random_state=0),
    LinearSVC(multi_class="crammer_singer", random_state=0),
    LinearSVR(random_state=0),
    LinearRegression(),
    Ridge(),
    RidgeClassifier(),
    Lasso(alpha=0.01),
    ElasticNet(alpha=0.01),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def table(n_rows=90):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=3, random_state=0)
    return (4 * X).round(), y


def outputs(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegression(solver="liblinear", l1_ratio=1),
        LinearSVC(),
        LinearSVR(),
        LinearRegression(),
        Ridge(),
    ],
    expected_failed_checks=lambda model: (
        {"check_non_transformer_estimators_n_iter": "a direct solver has no iterations"} if type(model) is Ridge else {}
    ),
)
def test_scikit_learn_checks(estimator, check):
    if SKLEARN_VERSION < (1, 7) and "liblinear" in repr(estimator) and "weight_equivalence" in repr(check):
        pytest.skip("for a binary classifier, this check of scikit-learn 1.6 gives its two fits different labels")
    check(estimator)


@pytest.mark.parametrize("solver", ["auto", "newton-cg", "newton-cholesky", "newton-cd-gram", "liblinear"])
@pytest.mark.parametrize("shape", [(15, 30), (60, 4)])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_weights_equal_repeated_rows_at_the_default_tol(solver, shape, form):
    random = np.random.default_rng(0)
    X, y, counts = random.random(shape), np.arange(shape[0]) % 3, random.integers(5, size=shape[0])
    y = y > 0 if solver == "liblinear" else y
    model = LogisticRegression(solver=solver, class_weight="balanced")
    repeated = clone(model).fit(form(X.repeat(counts, axis=0)), y.repeat(counts))
    np.testing.assert_allclose(outputs(model.fit(form(X), y, counts), X), outputs(repeated, X), atol=1e-9)


@every_model
def test_a_model_predicts_from_assigned_and_edited_attributes(model):
    X, y = table()
    fitted, assigned = clone(model).fit(X, y), clone(model)
    for name in ("coef_", "intercept_", "classes_")[: 2 + is_classifier(model)]:
        with pytest.raises(NotFittedError):
            assigned.predict(X)
        setattr(assigned, name, np.asarray(getattr(fitted, name)).tolist())
    np.testing.assert_array_equal(assigned.predict(csr_array(X)).round(8), fitted.predict(X).round(8))
    fitted.coef_[...], fitted.intercept_ = 0.0, 3.0
    assert (outputs(fitted, X) == 3).all()
    fitted.coef_ = np.ones(fitted.coef_.shape)[..., :2]
    assert (outputs(fitted, np.ones((4, 2))) == 5).all()
    fitted.intercept_ = [1.0, 2.0]
    with pytest.raises(ValueError, match="intercept_ has 2 values"):
        fitted.predict(X[:, :2])


def test_classes_must_match_the_coefficients():
    X, y = table()
    model = LogisticRegression().fit(X, y)
    model.classes_ = ["a", "b"]
    with pytest.raises(ValueError, match="classes_ has 2 labels"):
        model.predict(X)


@every_model
def test_a_fit_leaves_no_working_memory_to_the_garbage_collector(model):
    X, y = table()
    clone(model).fit(X, y)  # Compiling makes cycles of its own.
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) in (Design, Objective) for each in gc.get_objects())
        clone(model).fit(X, y)
        assert sum(type(each) in (Design, Objective) for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_ransac_works_with_its_defaults():
    X = np.arange(40.0)[:, None]
    model = RANSACRegressor(LinearRegression(), random_state=0).fit(X, 2 * X[:, 0] + 500 * (X[:, 0] % 10 == 0))
    assert type(model.estimator_) is LinearRegression
    np.testing.assert_allclose(model.estimator_.coef_, 2)


def test_textbook_experiments():
    X, X_test, y, y_test = train_test_split(*make_moons(500, noise=0.3, random_state=42), random_state=42)
    model = LogisticRegression(solver="liblinear").fit(X, y)
    assert (model.score(X, y), model.score(X_test, y_test)) == pytest.approx((0.843, 0.864), abs=5e-4)
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
    bag = BaggingClassifier(LogisticRegression(solver="liblinear"), 100, oob_score=True, random_state=0).fit(X, y)
    assert 0.960 - 1 / len(y) <= bag.score(X, y) <= 0.9625 + 1 / len(y)
    assert bag.score(X_test, y_test) == pytest.approx(0.958, abs=0.0075)
    assert 0.948 - 1 / len(y) <= bag.oob_score_ <= 0.9555 + 1 / len(y)


@every_model
def test_sparse_forms_give_the_same_model_and_are_left_alone(model):
    X, y = table()
    expected, doubled = outputs(clone(model).fit(X, y), X), csr_array(X / 2)
    doubled = csr_array((doubled.data.repeat(2), doubled.indices.repeat(2), 2 * doubled.indptr), X.shape)
    for form in (csr_array(X), csc_array(X), doubled):
        before = pickle.dumps(form)
        np.testing.assert_allclose(outputs(clone(model).fit(form, y), form), expected, atol=1e-4)
        assert pickle.dumps(form) == before or isinstance(form, csc_array)


@every_model
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_threads_do_not_change_a_bit(model, form, monkeypatch):
    monkeypatch.setattr(matrix_module, "BLOCK_VALUES", 4096)
    monkeypatch.setattr("soop.runtime.parallel.threads._cores", lambda: 5)
    monkeypatch.setattr("soop.svm.linear._THREADED_VALUES", 0)
    monkeypatch.setattr(solve_module, "_suits_newton", lambda *_: False)
    X, y = table(2100)
    results, blas = set(), threadpool_info()
    for n_threads in "125":
        monkeypatch.setenv("SOOP_NUM_THREADS", n_threads)
        results.add(outputs(clone(model).fit(form(X), y), form(X)).tobytes())
    with ThreadPoolExecutor(3) as pool:
        results |= set(pool.map(lambda _: outputs(clone(model).fit(form(X), y), form(X)).tobytes(), range(3)))
    assert len(results) == 1
    assert threadpool_info() == blas


@every_model
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.filterwarnings("error")
def test_bad_numbers_are_named(model, form, value, cause):
    X, y = table()
    fitted, spoilt, weights = clone(model).fit(X, y), X.copy(), np.ones(len(y))
    spoilt[7, 2], weights[7] = value, 0
    for call in (
        lambda: fitted.fit(form(spoilt), y),
        lambda: fitted.fit(form(spoilt), y, weights),
        lambda: fitted.fit(form(np.tile(spoilt[5:14], 60)), y[5:14]),
        lambda: fitted.predict(form(spoilt)),
        lambda: fitted.fit(X, spoilt[:, 2]),
        lambda: fitted.fit(X, y, abs(spoilt[:, 2])),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(ValueError, match="too large"):
        fitted.fit(form(X * 1e200), y)


@every_model
def test_damaged_input_and_coefficients_never_reach_a_kernel(model):
    X, y = table()
    fitted, damaged = clone(model).fit(X, y), csr_array(X)
    damaged.indices[3] = 10**6
    with pytest.raises(ValueError, match="ind"):
        fitted.predict(damaged)
    fitted.coef_ = fitted.coef_[..., 1:]
    with pytest.raises(ValueError, match="expecting 5 features"):
        fitted.predict(csr_array(X))


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
@pytest.mark.filterwarnings("error")
def test_classes_of_no_weight_or_one_row(model):
    X, y = load_iris(return_X_y=True)
    fitted = clone(model).fit(X, y, (y > 0) * 1.0)
    assert fitted.classes_.tolist() == [0, 1, 2]
    assert fitted.score(X[50:], y[50:]) > 0.9
    assert clone(model).fit(X, np.append(y[:-1], 9)).decision_function(X).shape == (150, 4)
    with pytest.raises(ValueError, match="one class"):
        clone(model).fit(X[:50], y[:50])


@pytest.mark.parametrize(("low", "high"), [(20240312, 20240313), (1.7e9, 1.7e9 + 10), (0, 1e-9)])
def test_two_groups_are_told_apart_wherever_they_lie(low, high):
    X, y = np.repeat([[low], [high]], 50, axis=0), np.repeat([0, 1], 50)
    assert LogisticRegression(alpha=0).fit(X, y).score(X, y) == 1
    np.testing.assert_allclose(LinearRegression().fit(X, y).predict(X), y, atol=1e-7)


def test_weights_of_any_size():
    X, y = table()
    tiny = LogisticRegression(alpha=1e-8).fit(X, y, np.full(len(y), 1e-8))
    np.testing.assert_allclose(tiny.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-8)
    X, y = np.repeat([[0.0], [1]], 50, axis=0), np.repeat([0, 1], 50)
    for model in (LogisticRegression(), LinearSVC(), LinearSVC(loss="hinge")):
        assert model.fit(X, y, np.append(1e6, np.ones(99))).score(X, y) == 1


def test_the_spellings_of_a_penalty_agree():
    X, y = table()
    for spellings in [
        [{"C": 0.25}, {"alpha": 4}, {"alpha": 4, "C": "deprecated"}, {"C": 0.25, "penalty": "l2", "solver": "sag"}],
        [{"l1_ratio": 1}, {"penalty": "l1", "solver": "saga"}, {"penalty": "elasticnet", "l1_ratio": 1}],
        [{"penalty": None}, {"C": np.inf}, {"alpha": 0, "l1_ratio": 0.5}],
    ]:
        assert len({LogisticRegression(**options).fit(X, y).coef_.tobytes() for options in spellings}) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(C=2, alpha=2), "not both"),
        (LogisticRegression(solver="lbfgs", l1_ratio=1), "only 'l2'"),
        (LogisticRegression(dual=True), "dual=False"),
        (LogisticRegression(solver="liblinear"), "multiclass"),
        (LogisticRegression(class_weight={0: -1}), "class_weight"),
        (LinearSVC("l1", "hinge"), "Unsupported"),
        (LinearSVC("l1", dual=True), "Unsupported"),
        (LinearSVR(dual=False), "Unsupported"),
        (Ridge([1, 2]), "penalties"),
        (Ridge(solver="lbfgs"), "positive=True"),
    ],
)
def test_contradictions_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*table())


@pytest.mark.parametrize("model", MODELS[:5], ids=repr)
def test_max_iter_warns_and_verbose_shows_progress(model, capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert clone(model).set_params(max_iter=1, verbose=1).fit(*table()).n_iter_ == 1
    assert "iterations" in capsys.readouterr().err


@pytest.mark.parametrize("n_copies", [1, 50])
def test_a_warm_start_begins_at_the_last_fit(n_copies):
    X, y = table()
    X = np.tile(X, n_copies)
    model = LogisticRegression(warm_start=True, tol=1e-6).fit(X, y)
    before = model.coef_
    assert model.n_iter_ > model.sparsify().fit(X, y).n_iter_ == 1
    np.testing.assert_allclose(model.coef_, before, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X), model.sparsify().predict_proba(X))


@pytest.fixture
def callback():
    return pytest.importorskip("sklearn.callback")


def test_a_callback_sees_each_iteration_and_can_stop_the_fit(callback):
    seen = []

    class StopAtThree(callback.FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            seen.append(fitted_estimator.coef_)
            return len(seen) == 3

    model = LogisticRegression(tol=1e-8).set_callbacks(StopAtThree()).fit(*table())
    assert model.n_iter_ == 3
    assert not np.allclose(seen[1], seen[2])
    np.testing.assert_array_equal(seen[2], model.coef_)


def test_a_callback_is_given_the_weights_and_is_torn_down_after_a_failure(callback):
    (X, y), given, endings = table(), [], []
    weights = 1.0 + 5 * y

    class Weighing(callback.FitCallback):
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context): ...
        def _accept_sample_weight(self, hook_name):
            return hook_name == "on_fit_task_begin"

        if hasattr(callback.CallbackSupportMixin, "get_metadata_routing"):  # scikit-learn 1.10

            def on_fit_task_begin(self, estimator, context, *, sample_weight=None):
                given.append(sample_weight)
        else:

            def on_fit_task_begin(self, estimator, context, *, metadata=None):
                given.append(metadata["sample_weight"])

    LogisticRegression().set_callbacks(Weighing()).fit(X, y, weights)
    assert len(given) > 2
    assert all(each is weights for each in given)

    class Failing(callback.FitCallback):
        def setup(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            raise ZeroDivisionError

        def teardown(self, estimator, context):
            endings.append(estimator)

    with pytest.raises(ZeroDivisionError):
        LogisticRegression().set_callbacks(Failing()).fit(X, y)
    assert len(endings) == 1


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (LogisticRegression(solver="newton-cg"), "newton_cg_steps"),
        (LogisticRegression(solver="newton-cd", l1_ratio=1), "prox_newton_steps"),
        (LogisticRegression(solver="newton-cholesky"), "lbfgs_steps"),
        (LogisticRegression(solver="liblinear", dual=True), "dual_cd_steps"),
        (LinearSVC(dual=True), "dual_cd_steps"),
        (LinearSVC(dual=False), "lbfgs_steps"),
        (LinearSVR(dual=True), "dual_cd_steps"),
    ],
)
def test_solver_and_dual_choose_the_method(model, method, monkeypatch):
    (X, y), run, methods = table(), solve_module._Progress.run, []

    def noting(progress, steps, *until):
        methods.append(steps.__name__)
        run(progress, steps, *until)

    monkeypatch.setattr(solve_module._Progress, "run", noting)
    model.fit(X, y > 0)
    assert methods[0] == method


def test_float32_is_kept_unless_it_would_spoil_the_scores():
    X, y = table()
    single = X.astype(np.float32)
    assert LogisticRegression().fit(single, y).coef_.dtype == np.float32
    assert Ridge().fit(single, y.astype(np.float32)).coef_.dtype == np.float32
    assert Ridge().fit(single, y + 1e10).predict(single).dtype == np.float64
    moved = LogisticRegression().fit(single + 1e6, y).predict_proba(single + 1e6)
    np.testing.assert_allclose(moved, LogisticRegression().fit(X, y).predict_proba(X), atol=1e-4)
