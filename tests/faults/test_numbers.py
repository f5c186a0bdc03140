"""Values at the edges of floating point."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss

import soop
from soop.naive_bayes import GaussianNB
from soop.tree import export_text
from tests.faults.learners import (
    ALL,
    BOOSTERS,
    CLASSIFIERS,
    COUNTERS,
    EVERY,
    GROUPS,
    KERNEL_MACHINES,
    OF_TREES,
    REGRESSORS,
    SEARCHES,
    assert_tells_apart,
    counts,
    indicators,
    named,
    outputs,
    over,
    set_if_taken,
    trees_of,
)

# Counts have no location, and a penalty on the intercept or on tiny columns rules the split out by definition.
UNPENALISED = ALL - COUNTERS - named("LinearSV", "Ridge", "Logistic", "Lasso", "Elastic")


def two_groups(first, second):
    return np.where(GROUPS, second, first)[:, None].astype(float)


@pytest.mark.parametrize("values", [(20240312, 20240313), (1.7e9, 1.7e9 + 10), (0, 1e-9)], ids=str)
@over(UNPENALISED | SEARCHES)
def test_two_close_groups_are_told_apart(model, values):
    X = two_groups(*values)
    assert_tells_apart(model.fit(X, GROUPS), X, GROUPS)


@pytest.mark.parametrize("values", [(20240312, 20240313), (1.7e9, 1.7e9 + 10)], ids=str)
@over(named("Ridge", "Logistic", "Lasso", "Elastic"))
def test_a_free_intercept_absorbs_any_offset(model, values):
    X = two_groups(*values)
    assert_tells_apart(model.fit(X, GROUPS), X, GROUPS)


@pytest.mark.parametrize(
    "values", [(1, np.nextafter(1, 2)), (0, 5e-324), (1.6e308, 1.7e308), (-1.7e308, 1.7e308)], ids=str
)
@over(OF_TREES)
def test_any_two_doubles_are_parted_by_a_finite_cut(model, values):
    X = two_groups(*values)
    assert_tells_apart(model.fit(X, GROUPS), X, GROUPS)
    for tree in trees_of(model)[:2]:
        assert values[0] <= tree.tree_.threshold[0] < values[1]


@pytest.mark.parametrize(
    "values", [(np.inf, np.nan), (7, np.nan), (-np.inf, np.nan), (-np.inf, np.inf), (0, np.inf)], ids=str
)
@over(OF_TREES)
def test_trees_split_infinities_and_missing_values(model, values):
    X = two_groups(*values)
    assert_tells_apart(model.fit(X, GROUPS), X, GROUPS)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e10)])
@over(REGRESSORS | {"AutoRegressor"})
def test_predictions_scale_and_shift_with_the_target(model, scale, shift, dtype):
    X, moved = two_groups(0, 1).astype(dtype), clone(model)
    if type(model).__name__ in named("SVR"):  # these parameters are in the target's units
        moved.set_params(**{name: scale * getattr(model, name) for name in {"C", "epsilon"} & set(vars(model))})
    if type(model).__name__ in named("Lasso", "Elastic"):  # so is the L1 term, but not the L2 term
        l1, l2 = scale * model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
        set_if_taken(moved, alpha=l1 + l2, l1_ratio=l1 / (l1 + l2))
    if type(model).__name__ == "LinearSVR" and shift:  # its intercept is penalised, by definition
        shift = 0
    expected = model.fit(X, GROUPS).predict(X)
    assert_allclose((moved.fit(X, GROUPS * scale + shift).predict(X) - shift) / scale, expected, atol=2e-3)


@over(OF_TREES)
def test_every_way_of_predicting_agrees_at_the_cuts(model, tmp_path):
    random = np.random.default_rng(0)
    x = np.sort(random.normal(size=80))
    model.fit(x[:, None], x + random.normal(size=80) > 0)
    cuts = [(x[1:] + x[:-1]) / 2, *(tree.tree_.threshold[tree.tree_.feature >= 0] for tree in trees_of(model)[:2])]
    cuts = np.concatenate(cuts)
    X = np.r_[np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf)][:, None]
    batch = outputs(model, X)
    assert_array_equal(np.concatenate([outputs(model, row[None]) for row in X]), batch)
    assert_array_equal(outputs(model, np.tile(X, (10, 1)))[: len(X)], batch)
    if type(model).__name__ not in named("Hist"):
        assert_array_equal(outputs(model, csr_array(X)), batch)
    soop.save(model, tmp_path / "model.soop")
    assert_array_equal(outputs(soop.load(tmp_path / "model.soop"), X), batch)


@over(named("DecisionTreeRegressor", "ExtraTreeRegressor"))
def test_an_exported_cut_is_the_one_that_predicts(model):
    X = two_groups(1 / 3, 2 / 3)
    cut = float(re.search(r"<= (\S+)", export_text(model.fit(X, GROUPS), decimals=17))[1])
    assert model.predict([[np.nextafter(cut, 0)], [cut], [np.nextafter(cut, 1)]]).tolist() == [0, 0, 1]


def test_gaussians_are_unharmed_by_huge_noise_and_give_the_priors_on_constants():
    random = np.random.default_rng(0)
    X = np.c_[6 * GROUPS + random.normal(size=100), 1e8 * random.normal(size=100)]
    assert GaussianNB().fit(X, GROUPS).score(X, GROUPS) > 0.98
    assert_allclose(GaussianNB().fit(np.ones((4, 2)), [0, 0, 0, 1]).predict_proba([[1, 1], [2, 0]]), [[0.75, 0.25]] * 2)


@over(EVERY - {"AdaBoostClassifier"})  # which refuses a first member that is no better than chance
def test_constant_columns_give_finite_outputs(model):
    X = np.ones((100, 2))
    assert np.isfinite(outputs(model.fit(X, GROUPS), X)).all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@over(KERNEL_MACHINES & ALL)  # A one-class SVM parts the rows from the origin, so there an offset counts by definition.
def test_an_offset_of_a_million_changes_no_kernel_machine(model, kernel):
    X, y = counts(400)
    X += np.random.default_rng(1).random(X.shape)
    model.set_params(kernel=kernel, gamma=0.2, tol=1e-7)
    assert_allclose(outputs(clone(model).fit(X + 1e6, y), X + 1e6), outputs(model.fit(X, y), X), atol=1e-4)


@over(KERNEL_MACHINES)
def test_scales_far_apart_get_the_float64_answer(model):
    X, y = counts(400, 6)
    X = (X + np.random.default_rng(1).random(X.shape)) * np.logspace(-3, 5, 6)
    gram = np.exp(-1e-10 * ((X[:, None] - X) ** 2).sum(axis=2))
    expected = outputs(clone(model).set_params(kernel="precomputed", tol=1e-7).fit(gram, y), gram)
    assert_allclose(outputs(model.set_params(gamma=1e-10, tol=1e-7).fit(X, y), X), expected, atol=1e-3, rtol=1e-3)


def _spoiled(value):
    return np.r_[value, np.ones(49), np.zeros(50)]


BAD_INPUTS = {
    "NaN target": ({"y": _spoiled(np.nan)}, "NaN|missing|empty"),
    "infinite target": ({"y": _spoiled(np.inf)}, "infinit"),
    "NaN weight": ({"sample_weight": _spoiled(np.nan)}, "sample_weight contains NaN"),
    "infinite weight": ({"sample_weight": _spoiled(np.inf)}, "sample_weight contains infinity"),
    "zero weights": ({"sample_weight": np.zeros(100)}, "non-zero|above zero"),
    "no rows": ({"X": np.empty((0, 2)), "y": []}, "0 sample|no rows|at least one row"),
    "too few targets": ({"y": GROUPS[1:]}, "inconsistent numbers"),
}


@pytest.mark.parametrize("fault", BAD_INPUTS)
@over(ALL | SEARCHES)
def test_bad_input_is_named_and_the_earlier_fit_is_kept(model, fault):
    good, (change, cause) = {"X": indicators(GROUPS), "y": GROUPS}, BAD_INPUTS[fault]
    before = outputs(model.fit(**good), good["X"])
    with pytest.raises(ValueError, match=cause):
        model.fit(**good | change)
    assert_array_equal(outputs(model, good["X"]), before)


@over(CLASSIFIERS | {"AutoClassifier"})
def test_one_class_is_refused_by_name_or_predicted(model):
    X, y = counts(40)[0], np.full(40, "only")
    if type(model).__name__ in named("SVC", "Logistic") | {"GradientBoostingClassifier", "AutoClassifier"}:
        with pytest.raises(ValueError, match=r"(1|one) (class|value)"):
            model.fit(X, y)
    else:
        assert_array_equal(model.fit(X, y).predict(X), y)


@over(OF_TREES - named("Ada"))
def test_the_rare_values_of_a_nearly_constant_column_decide(model):
    x = np.r_[np.zeros(49_000), np.random.default_rng(0).normal(size=1000)]
    y = (x != 0) & (np.sin(3 * x) > 0)
    if "early_stopping" in vars(model):
        model.set_params(early_stopping=False, min_samples_leaf=5)
    predicted = model.fit(x[:, None], y).predict(x[-1000:, None])
    assert np.mean((predicted if is_classifier(model) else predicted > 0.5) == y[-1000:]) > 0.9


@pytest.mark.parametrize("n_classes", [2, 6])
@over(BOOSTERS & CLASSIFIERS)
def test_a_vanishing_hessian_gives_bounded_leaves_and_a_falling_loss(model, n_classes):
    X, y = np.random.default_rng(0).normal(size=(5000, 4)), np.zeros(5000, int)
    y[: 3 * n_classes] = np.arange(3 * n_classes) % n_classes
    model.set_params(learning_rate=0.1, min_samples_leaf=20).fit(X, y)
    priors = np.tile(np.bincount(y) / 5000, (5000, 1))
    assert (np.diff([log_loss(y, shares) for shares in (priors, *model.staged_predict_proba(X))]) < 0).all()
    assert abs(model.decision_function(X)).max() < 40
