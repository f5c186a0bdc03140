"""What keeps a long search from fitting its validation rows, and its model from growing slow."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from soop import AutoRegressor
from soop.auto.ensemble import cost
from soop.auto.ensemble.members import vote
from soop.auto.ensemble.selection import select_blend
from soop.auto.features.preprocessors import NO_PAIRS, TreePreprocessor
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.candidates import Candidate
from soop.auto.search.clock import Clock
from soop.auto.search.portfolio import BOOSTER
from soop.auto.search.rounds import common_rounds
from soop.auto.search.trials import CrossValidator, TrialPlan
from soop.auto.validation.shrinkage import trusted_share
from soop.model.trees.predict import find_leaves
from soop.runtime.parallel.threads import run_tasks

REGRESSION = Problem(0, "rmse", 1, 0)


def booster(**settings):
    return Candidate(BOOSTER, BOOSTER.start | settings)


def plain(*n_categories):
    return TreePreprocessor(np.array(n_categories), NO_PAIRS, [])


def weights_of(errors, *arguments):
    """`errors` is (n_trials, n_rows), best first."""
    trials = [type("Trial", (), {"predictions": own[:, None]})() for own in errors]
    blend = select_blend(REGRESSION, EncodedRows(None, np.zeros(errors.shape[1]), None), trials, 10, *arguments)
    return np.array([blend.get(trial, 0) for trial in trials])


def test_the_common_round_is_best_for_the_folds_together():
    assert common_rounds([np.array(own) for own in ([5.0, 4, 3, 4], [5, 6, 6, 7], [9, 8, 4, 5])]) == 3
    # Only one fold has reached its own best round, and the others' losses there are unknown.
    assert common_rounds([np.array(own) for own in ([5.0, 6], [5, 6], [9, 8, 7, 1])]) == 1


@pytest.mark.parametrize(("n_classes", "linear"), [(0, False), (0, True), (2, False), (3, True)])
def test_the_folds_predict_with_the_trees_of_the_common_round(n_classes, linear):
    generator, rows = np.random.default_rng(0), np.arange(600)
    y = rows // 4 % n_classes if n_classes else generator.normal(size=600)  # The folds have the same prior.
    codes = np.c_[generator.normal(size=(600, 2)) + y[:, None], generator.integers(300, size=600)]
    problem, splits = REGRESSION._replace(n_classes=n_classes), [(rows[rows % 4 != k], rows[k::4]) for k in range(4)]
    problem = problem._replace(metric="log_loss") if n_classes else problem
    validator = CrossValidator(problem, EncodedRows(np.asfortranarray(codes), y, None), splits)
    candidate, preprocessor = booster(linear=linear, leaves=4), plain(-1, -1, 300)
    trial = validator.run(TrialPlan(candidate), preprocessor, Clock(np.inf))
    assert len({candidate.fit(fold, preprocessor).member.learner.n_rounds for fold in validator.folds}) > 1
    assert len({member.learner.n_rounds for member in trial.members}) == 1
    again = [vote([member], fold.validation.codes) for member, fold in zip(trial.members, validator.folds, strict=True)]
    assert_allclose(trial.predictions, np.concatenate(again), atol=1e-6)


@pytest.mark.parametrize("n_missing", [0, 20])
def test_random_thresholds_are_uniform_among_those_that_leave_enough_rows(n_missing):
    x = np.r_[np.repeat(np.arange(10.0), 10), np.full(n_missing, np.nan)][:, None]
    fold = Fold(REGRESSION, EncodedRows(x, np.nan_to_num(x[:, 0]) ** 2, None), None)
    candidate = booster(thresholds="random", leaves=2, leaf_rows=12, rounds=600, rate=1e-3)
    fits = [run_tasks(lambda _: candidate.fit(fold, plain(-1)), 1, n_threads)[0] for n_threads in (1, 2)]
    assert_array_equal(*(fit.member.predict(x) for fit in fits))
    leaves = find_leaves(fits[0].member.learner.fitted.trees, x)
    counts = np.bincount((leaves[:, :100] == leaves[:, :1]).sum(axis=1) // 10, minlength=11)
    assert counts[1:10].min() > 30
    assert counts.max() < 100
    assert fits[0].member.learner.fitted.leaf_rows.min() >= min(12, len(x) // 10)


def test_trials_share_the_vote_more_evenly_when_few_groups_tell_them_apart():
    generator, groups = np.random.default_rng(0), np.arange(6000) % 12
    errors = generator.normal(size=12)[groups] + generator.normal(size=(2, 6000)) * [[0.3], [0.6]]
    assert weights_of(errors)[0] == pytest.approx(0.8, abs=0.05)
    assert 0.5 <= weights_of(errors, None, groups)[0] < 0.7


def test_a_blend_leaves_out_what_is_too_slow_to_predict_with():
    errors = np.random.default_rng(0).normal(size=(4, 2000)) * [[1], [1.1], [1.2], [1.3]]
    assert (weights_of(errors, np.ones(4)) > 0).all()
    assert (weights_of(errors, np.array([1.0, 100, 1, 1])) > 0).tolist() == [True, False, True, True]
    assert (weights_of(errors, np.full(4, 100.0)) > 0).tolist() == [True, True, True, False]


def test_the_fitted_model_keeps_to_its_cost(monkeypatch):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 3))
    y, costs = X[:, 0] * X[:, 1] + generator.normal(size=300), SimpleNamespace()
    for name, limit in (("free", 100), ("bound", 0)):
        monkeypatch.setattr(cost, "_FREE_COST", limit)
        monkeypatch.setattr(cost, "_COST_OVER_BEST", 1.5)
        model = AutoRegressor(models=["forest", "voting"], trials=3).fit(X, y)
        setattr(costs, name, [cost.prediction_cost(member) for member in model.members_])
    assert sum(costs.bound) <= 1.5 * max(costs.bound) < sum(costs.free)


@pytest.mark.parametrize(("n_groups", "is_within", "share"), [(20, False, 0.05), (2000, False, 1), (20, True, 1)])
def test_a_weak_signal_is_trusted_only_if_many_groups_or_their_own_rows_show_it(n_groups, is_within, share):
    generator, groups = np.random.default_rng(0), np.arange(4000) % n_groups
    signal = 0.4 * (generator.normal(size=4000) if is_within else generator.normal(size=n_groups)[groups])
    rows = EncodedRows(None, signal + generator.normal(size=n_groups)[groups], None)
    assert trusted_share(rows, signal[:, None], np.zeros((4000, 1)), groups) == pytest.approx(share, abs=0.1)


def test_importances_do_not_flatter_a_learner_on_a_wide_table_of_noise():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(75, 300)), generator.normal(size=75)
    board = AutoRegressor(models=["boosting", "svm"], trials=2).fit(X, y).leaderboard_.set_index("model")
    assert "stretched" in board.settings["kernel SVM"]
    assert board.validation["kernel SVM"] > 0.97 * board.validation["baseline"]
