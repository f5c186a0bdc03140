import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.stats import norm
from sklearn import naive_bayes as reference
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from soop.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

KINDS = [GaussianNB, MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB]
SPARSE_KINDS = KINDS[1:4]
VARIANTS = [
    *((kind, {}) for kind in KINDS),
    (GaussianNB, {"var_smoothing": 0.1}),
    (MultinomialNB, {"alpha": 0.01, "fit_prior": False}),
    (ComplementNB, {"norm": True}),
    (BernoulliNB, {"binarize": 2.0, "alpha": 3}),
    (CategoricalNB, {"min_categories": 9}),
]
strict = pytest.mark.filterwarnings("error")


def table(seed=0, n_rows=120, n_columns=5, n_classes=3):
    random = np.random.default_rng(seed)
    y = random.permutation(n_rows) % n_classes
    X = random.poisson(random.uniform(1, 3, (n_classes, n_columns))[y]).astype(float)
    return X, y, random.uniform(0.1, 2, n_rows)


@pytest.fixture
def small_blocks(monkeypatch):
    for module in ("model.linear.matrix", "model.bayes.likelihoods", "engine.bayes.moments", "engine.bayes.counts"):
        monkeypatch.setattr(f"soop.{module}.BLOCK_VALUES", 256)


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@strict
@pytest.mark.parametrize(("kind", "options"), VARIANTS)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.usefixtures("small_blocks")
def test_attributes_and_probabilities_are_scikit_learns(kind, options, seed):
    X, y, weights = table(seed, 700, [1, 3, 8, 9, 21, 4][seed], [2, 3, 2, 11, 9, 1][seed])
    weights = weights if seed % 2 and not (kind is GaussianNB and options) else None
    if options.get("norm") and X.shape[1] == 1:
        X = np.c_[X, X[::-1]]
    theirs = getattr(reference, kind.__name__)(**options).fit(X, y, weights)
    for form in (X, csr_array(X)) if kind in SPARSE_KINDS else (X,):
        ours = kind(**options).fit(form, y, weights)
        for name in (name for name in vars(theirs) if name.endswith("_")):
            mine, expected = (getattr(model, name) for model in (ours, theirs))
            mine, expected = (np.hstack(value) if isinstance(value, list) else value for value in (mine, expected))
            np.testing.assert_allclose(mine, expected, atol=1e-9, err_msg=name)
        for method in ("predict_proba", "predict_log_proba", "predict_joint_log_proba"):
            np.testing.assert_allclose(getattr(ours, method)(form), getattr(theirs, method)(X), atol=1e-7)
        np.testing.assert_array_equal(ours.predict(form), ours.predict_joint_log_proba(form).argmax(axis=1))


@strict
@pytest.mark.parametrize(("kind", "options"), VARIANTS)
def test_batches_merge_into_the_model_of_all_rows(kind, options):
    X, y, weights = table()
    whole, pieces = kind(**options).fit(X, y, weights), kind(**options)
    for rows in np.split(np.argsort(y), [1, 30, 45, 100]):  # most batches lack a class
        pieces = pickle.loads(pickle.dumps(pieces)).partial_fit(X[rows], y[rows], [2, 0, 1], weights[rows])
        assert np.isfinite(pieces.predict_proba(X)).all()
    np.testing.assert_allclose(pieces.predict_joint_log_proba(X), whole.predict_joint_log_proba(X), rtol=1e-11)
    with pytest.raises(ValueError, match="do not exist in the initial classes"):
        pieces.partial_fit(X, y + 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("small_blocks")
def test_threads_and_layouts_do_not_change_the_model(kind, monkeypatch):
    monkeypatch.setattr("soop.runtime.parallel.threads._cores", lambda: 5)
    X, y, weights = table(n_rows=900)
    frozen, results = X.copy(), set()
    frozen.flags.writeable = False
    for n_threads, form in zip("12525", [X, frozen, np.asfortranarray(X), X.astype(int), X.astype("f")], strict=True):
        monkeypatch.setenv("SOOP_NUM_THREADS", n_threads)
        model = kind().fit(form, y, weights)
        results.add(model.predict_proba(X).tobytes())
        np.testing.assert_allclose(model.predict_proba(form), model.predict_proba(X))
        np.testing.assert_allclose(model.predict_proba(form[:1]), model.predict_proba(X)[:1])
    assert len(results) == 1


def test_the_textbook_counts():
    X = [[0, 1, 0, 1], [1, 0, 1, 1], [0, 0, 0, 1], [1, 0, 1, 0]]
    assert BernoulliNB().fit(X, [0, 1, 0, 1]).feature_count_.tolist() == [[0, 1, 0, 2], [2, 0, 2, 1]]


@strict
@pytest.mark.parametrize("var_smoothing", [0, 1e-9])
def test_constant_columns_give_the_priors(var_smoothing):
    model = GaussianNB(var_smoothing=var_smoothing).fit(np.tile([0.1, 0, 7e9], (1000, 1)), np.arange(1000) < 300)
    np.testing.assert_allclose(model.predict_proba([[0.1, 0, 7e9], [500, 1, 0]]), [[0.7, 0.3]] * 2)


@strict
@pytest.mark.parametrize(("low", "high"), [(20240312, 20240313), (1.7e9, 1.7e9 + 10), (0, 1e-9)])
@pytest.mark.parametrize("weights", [None, np.full(100, 1e-8), np.append(1e6, np.ones(99))], ids=["1", "tiny", "huge"])
def test_two_groups_are_told_apart_wherever_they_lie(low, high, weights):
    X, y = np.repeat([[low], [high]], 50, axis=0), np.repeat([0, 1], 50)
    assert GaussianNB().fit(X, y, weights).score(X, y) == 1


@strict
@pytest.mark.usefixtures("small_blocks")
def test_gaussians_skip_missing_values():
    X, y, _ = table(n_rows=600)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    means, deviations = (np.array([f(X[y == k], axis=0) for k in range(3)]) for f in (np.nanmean, np.nanstd))
    expected = np.nansum(norm.logpdf(X[:, None], means, deviations), axis=2) + np.log(1 / 3)
    np.testing.assert_allclose(GaussianNB().fit(X + 1e8, y).predict_joint_log_proba(X + 1e8), expected, rtol=1e-6)
    X[:, 0], X[y == 1, 1] = np.nan, np.nan
    model = GaussianNB().fit(X, y)
    assert model.theta_[1, 1] == pytest.approx(np.nanmean(X[:, 1]))
    np.testing.assert_allclose(model.predict_proba([[3] + [np.nan] * 4]), 1 / 3)


@strict
def test_missing_values_and_unseen_categories_count_for_no_class():
    X, y, _ = table()
    without = CategoricalNB().fit(X[:, 1:], y).predict_proba(X[:, 1:])
    model = CategoricalNB().fit(X, y)
    for value in (np.nan, model.n_categories_[0], 1e300):
        np.testing.assert_allclose(model.predict_proba(np.c_[np.full(120, value), X[:, 1:]]), without)
    X[::2, 0] = np.nan
    expected = CategoricalNB().fit(X[1::2], y[1::2]).feature_log_prob_[0]
    np.testing.assert_allclose(CategoricalNB().fit(X, y).feature_log_prob_[0], expected)


@strict
@pytest.mark.parametrize("library", [pd, pl])
def test_text_columns_match_by_value_also_across_batches(library):
    X, y, _ = table(n_columns=2)
    frame = library.DataFrame({"도시, <b>": [f"c{code:.0f}" for code in X[:, 0]], "size": X[:, 1]})
    codes = np.c_[np.unique(X[:, 0], return_inverse=True)[1], X[:, 1]]
    expected = CategoricalNB().fit(codes, y).predict_proba(codes)
    pieces = CategoricalNB().partial_fit(frame[:3], y[:3], [0, 1, 2]).partial_fit(frame[3:], y[3:])
    for model in (CategoricalNB().fit(frame, y), pieces):
        np.testing.assert_allclose(model.predict_proba(frame), expected)
        np.testing.assert_allclose(model.predict_proba(frame[7:9]), expected[7:9])
        with pytest.raises(ValueError, match="feature names"):
            model.predict(frame[["size", "도시, <b>"]])


def test_many_categories_fit_and_absurd_codes_are_refused():
    X, y = np.arange(50_000)[:, None], np.arange(50_000) % 2
    assert CategoricalNB().fit(X, y).score(X, y) == 1
    for model, values in [(CategoricalNB(), X * 10**9), (CategoricalNB(min_categories=10**12), X)]:
        with pytest.raises(ValueError, match="Column 0 has category codes up to"):
            model.fit(values, y)


@strict
@pytest.mark.parametrize("kind", KINDS[1:])
def test_no_smoothing_gives_certainty_rather_than_nan(kind):
    np.testing.assert_allclose(kind(alpha=0).fit(np.eye(2), [0, 1]).predict_proba(np.eye(2)), np.eye(2))


@strict
@pytest.mark.parametrize("kind", KINDS)
def test_bad_values_are_named(kind):
    X, y, _ = table()
    model = kind().fit(X, y)
    for value, cause, refused in [(np.inf, "infinity", True), (np.nan, "NaN", kind in SPARSE_KINDS)]:
        spoilt = X.copy()
        spoilt[5, 1] = value
        for form in ([spoilt, csr_array(spoilt)] if kind in SPARSE_KINDS else [spoilt]) * refused:
            with pytest.raises(ValueError, match=cause):
                clone(model).fit(form, y, np.arange(120) != 5)
            with pytest.raises(ValueError, match=cause):
                model.predict(form)
    if kind not in (GaussianNB, BernoulliNB):
        with pytest.raises(ValueError, match="Negative values"):
            model.fit(X - 1, y)


@pytest.mark.parametrize("kind", SPARSE_KINDS)
def test_a_sparse_matrix_is_never_made_dense_and_repeated_entries_add(kind):
    n_rows, y = 100_000, np.arange(100_000) % 2
    X = csr_array((np.ones(2 * n_rows), np.arange(n_rows).repeat(2), 2 * np.arange(n_rows + 1)), (n_rows, 200_000))
    model = kind().fit(X, y)
    assert model.score(X, y) == 1
    assert model.feature_count_.max() == (1 if kind is BernoulliNB else 2)


def one_hot_table(n_rows=3000):
    """Two informative columns, one in large units, and a categorical column that is noise with many rare values."""
    random = np.random.default_rng(0)
    y = (random.random(n_rows) < 0.25).astype(int)
    dummies = np.eye(150)[random.zipf(1.5, n_rows) % 150]
    return np.c_[2 * y + random.normal(size=n_rows), 1e4 * (y + random.normal(size=n_rows)), dummies], y


@strict
def test_rare_indicators_do_not_outweigh_the_other_columns():
    X, y = one_hot_table()
    noisy = np.c_[X, 1e8 * np.random.default_rng(1).normal(size=len(y))]

    def score(kind, X):
        return kind().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])

    for form in (X, noisy, np.delete(X, 1, axis=1)):
        assert score(GaussianNB, form) >= score(reference.GaussianNB, form) - 0.02
    assert min(score(GaussianNB, X), score(GaussianNB, noisy)) >= score(GaussianNB, X[:, :2]) - 0.02


def test_an_indicator_that_gives_the_class_stays_decisive():
    y = np.arange(5000) < 3
    assert GaussianNB().fit(y[:, None], y).score(y[:, None], y) == 1


@strict
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("kind", "name"),
    [(GaussianNB, name) for name in ("theta_", "var_", "class_prior_")]
    + [(kind, "feature_log_prob_") for kind in KINDS[1:]]
    + [(kind, "class_log_prior_") for kind in (MultinomialNB, BernoulliNB, CategoricalNB)],
)
def test_an_edited_attribute_acts_as_in_scikit_learn(kind, name, in_place):
    X, y, _ = table()
    ours, theirs = kind().fit(X, y), getattr(reference, kind.__name__)().fit(X, y)
    before = ours.predict_proba(X)
    for model in (ours, theirs):
        edited = getattr(model, name) if in_place else copy.deepcopy(getattr(model, name))
        edited[0] *= 1.5
        setattr(model, name, edited)
    assert not np.allclose(ours.predict_proba(X), before)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    setattr(ours, name, edited[:-1])
    with pytest.raises(ValueError, match=f"{name} must"):
        ours.predict(X)


@pytest.mark.parametrize(("kind", "name"), [(MultinomialNB, "feature_count_"), (CategoricalNB, "category_count_")])
def test_partial_fit_continues_from_edited_counts(kind, name):
    X, y, _ = table()
    model = kind().fit(X, y)
    model.class_count_, halved = model.class_count_ / 2, [part / 2 for part in getattr(model, name)]
    setattr(model, name, halved)
    expected = kind().fit(X, y, np.full(len(y), 1.5)).predict_proba(X)
    np.testing.assert_allclose(model.partial_fit(X, y).predict_proba(X), expected)


def test_an_edit_to_a_copied_categorical_model_takes_effect():
    X, y, _ = table()
    model = CategoricalNB().fit(X, y)
    copied = copy.deepcopy(model)
    for each in (model, copied):
        each.feature_log_prob_[-1][0] *= 1.5
    np.testing.assert_array_equal(copied.predict_proba(X), model.predict_proba(X))


def test_an_edited_constant_column_counts():
    model = GaussianNB().fit(np.zeros((4, 1)), [0, 0, 1, 1])
    model.theta_[1] = 5
    assert model.predict([[0], [5]]).tolist() == [0, 1]
