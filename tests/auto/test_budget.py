"""On a clock that the tests run_until_any, so that nothing here depends on the machine's speed."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import event

from soop import AutoClassifier, AutoRegressor
from soop.auto import dataset
from soop.auto.search import clock
from soop.auto.search.boosters import _Watch
from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import DEFAULT_FAMILIES, LEARNERS
from soop.runtime.parallel.threads import checkpoint


def table(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    return X, X[:, 0] * X[:, 1] + X[:, 2]


@pytest.fixture
def time(monkeypatch):
    """A fit takes `per_row` seconds a row, and a round of boosting a hundredth of that. A network takes more."""
    time, fit, should_stop = SimpleNamespace(now=0.0, per_row=0.0), Candidate.fit, _Watch.should_stop

    def slow_fit(candidate, fold, *more):
        passes = 2 * candidate.settings.get("length", 0) or bool(candidate.learner.build)
        time.now += time.per_row * len(fold.training.y) * passes
        time.n_rows = len(fold.training.y)
        return fit(candidate, fold, *more)

    def slow_round(*arguments):
        time.now += time.per_row * time.n_rows / 100
        return should_stop(*arguments)

    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: time.now))
    monkeypatch.setattr(Candidate, "fit", slow_fit)
    monkeypatch.setattr(_Watch, "should_stop", slow_round)
    return time


@pytest.mark.parametrize(("limit", "per_row"), [(10, 2e-4), (60, 3e-3)])
def test_the_limit_holds_and_what_it_rules_out_is_listed(time, limit, per_row):
    time.per_row, (X, y) = per_row, table(500)
    model = AutoRegressor(time_limit=limit, n_jobs=1).fit(X, y)
    assert 0.4 * limit < time.now <= 1.1 * limit
    assert model.score(X, y) > 0.8
    assert not model.notes_
    assert {member.n_rows for member in model.members_} == {500}
    board = model.leaderboard_
    assert set(board.learner) >= {learner.name for learner in LEARNERS if learner.family in DEFAULT_FAMILIES}
    assert board.note.str.contains("time ran out|too slow").any() == (limit == 60)


@pytest.mark.parametrize(
    ("n_classes", "models", "learner"),
    [(2, None, "histogram boosting"), (40, None, "naive Bayes"), (2, "forest", "extra trees")],
)
def test_one_learner_finishes_even_if_preparation_took_all_the_time(time, monkeypatch, n_classes, models, learner):
    split_rows = dataset.split_rows

    def slow_split(*arguments):
        time.now += 5
        return split_rows(*arguments)

    monkeypatch.setattr(dataset, "split_rows", slow_split)
    time.per_row, y = 1e-2, np.arange(400) % n_classes
    X = table(400)[0] / 10 + y[:, None]
    model = AutoClassifier(time_limit=2, models=models, n_jobs=1).fit(X, y)
    assert model.best_name_ == learner
    assert model.leaderboard_.validation.count() == 2  # Only the baseline was fitted beside it.
    assert model.score(X, y) > 0.95
    assert "overran its time limit of 2 s" in model.notes_[0]


def test_another_learner_finishes_if_the_required_one_fails(time, monkeypatch):
    fit = Candidate.fit

    def failing(candidate, *more):
        time.now += 5
        if candidate.learner.name == "histogram boosting":
            raise MemoryError
        return fit(candidate, *more)

    monkeypatch.setattr(Candidate, "fit", failing)
    assert AutoRegressor(time_limit=2, n_jobs=1).fit(*table(200)).best_name_ == "kernel SVM"


def test_it_ends_when_more_time_would_not_help(time):
    X, _ = table(100)
    model = AutoRegressor(models=["tree", "linear", "voting"]).fit(X, X.sum(axis=1))  # the clock stands still
    assert 5 < len(model.leaderboard_) < 50
    assert model.assessment_.score < 0.01


def test_too_many_rows_are_sampled_before_they_are_read(time, monkeypatch):
    seen, infer_types = [], dataset.infer_types
    monkeypatch.setattr(dataset, "infer_types", lambda t, *a, **k: seen.append(len(t)) or infer_types(t, *a, **k))
    X = np.broadcast_to(np.arange(5_000_000.0)[:, None], (5_000_000, 98))
    y = (np.arange(5_000_000) > 2_500_000) + 0
    y[7] = 2
    model = AutoClassifier(time_limit=1, models="baseline").fit(X, y)
    assert seen == [model.n_rows_] == [10_000]
    assert "sample of 10,000 of the 5,000,000 rows" in model.notes_[0]
    assert model.members_[0].classes.tolist() == [0, 1, 2]


def test_work_past_its_time_is_abandoned(time):
    def endless():
        time.now += 2
        while not threading.Event().wait(0.001):
            checkpoint()

    assert clock.Clock(10).with_timeout(1, lambda: "done") == "done"
    with pytest.raises(clock.OutOfTime):
        clock.Clock(10).with_timeout(1, endless)


def test_compiling_takes_none_of_the_time(time):
    with clock.running_clock(10) as running:
        time.now += 1
        with event.trigger_event("numba:compile"), event.trigger_event("numba:compile"):
            time.now += 50
            assert running.left() == 9
        time.now += 2
        assert running.left() == 7


@pytest.mark.parametrize("in_last_fit", [False, True])
def test_an_interrupted_fit_can_keep_the_best_model_so_far(monkeypatch, in_last_fit):
    fit, (X, y) = Candidate.fit, table(200)

    def interrupted(candidate, fold, *more):
        if fold.validation is None if in_last_fit else candidate.learner.family == "svm":
            raise KeyboardInterrupt
        time.n_rows = len(fold.training.y)
        return fit(candidate, fold, *more)

    monkeypatch.setattr(Candidate, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        AutoRegressor(trials=4).fit(X, y)
    model = AutoRegressor(trials=4, on_interrupt="keep").fit(X, y)
    assert model.interrupted_
    assert model.assessment_.score < model.assessment_.baseline
    assert model.score(X, y) > 0.7
    assert "of the 200 rows" in model.notes_[-1]


@pytest.mark.parametrize("on_terminal", [False, True])
def test_the_best_so_far_is_shown(capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    AutoRegressor(models="tree", trials=2, verbose=1).fit(*table(100))
    out = capsys.readouterr().out
    assert "trial 1: best so far RMSE" in out
    assert ("\r" in out, "%|" in out, "\n" in out) == (on_terminal, on_terminal, not on_terminal)
