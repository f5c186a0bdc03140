"""On a clock that the tests run_until_any, so that nothing here depends on the machine's speed."""

import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import event

from soop import AutoClassifier, AutoRegressor
from soop.auto import dataset as dataset
from soop.auto.search import clock
from soop.auto.search.boosters import _Watch
from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import LEARNERS
from soop.runtime.parallel.threads import checkpoint


def table(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3))
    return X, X[:, 0] * X[:, 1] + X[:, 2]


@pytest.fixture
def time(monkeypatch):
    """A fit takes `per_row` seconds a row, and a round of boosting a hundredth of that."""
    time, fit, should_stop = SimpleNamespace(now=0.0, per_row=0.0), Candidate.fit, _Watch.should_stop

    def slow_fit(candidate, fold, *more):
        time.now += time.per_row * len(fold.training.y) * bool(candidate.learner.build)
        return fit(candidate, fold, *more)

    def slow_round(watch, number):
        time.now += time.per_row * watch._n_rows / 100
        return should_stop(watch, number)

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
    assert {member.n_rows for member in model.members_} == {500}
    board = model.leaderboard_
    assert set(board.learner) >= {learner.name for learner in LEARNERS}
    assert board.note.str.contains("time ran out|too slow").any() == (limit == 60)


def test_it_ends_when_more_time_would_not_help(time):
    X, _ = table(100)
    model = AutoRegressor(models=["tree", "linear", "voting"]).fit(X, X.sum(axis=1))  # the clock stands still
    assert 5 < len(model.leaderboard_) < 50
    assert model.assessment_.score < 0.01


def test_too_many_rows_are_sampled_before_they_are_read(time, monkeypatch):
    seen, infer_columns = [], dataset.infer_columns
    monkeypatch.setattr(dataset, "infer_columns", lambda t, *a, **k: seen.append(len(t)) or infer_columns(t, *a, **k))
    X = np.broadcast_to(np.arange(5_000_000.0)[:, None], (5_000_000, 98))
    y = (np.arange(5_000_000) > 2_500_000) + 0
    y[7] = 2
    model = AutoClassifier(time_limit=1, models="baseline").fit(X, y)
    assert seen == [model.n_rows_] == [10_001]
    assert "sample of 10,001 of the 5,000,000 rows" in model.notes_[0]
    assert model.members_[0].classes.tolist() == [0, 1, 2]


def test_work_past_its_time_is_abandoned(time):
    def endless():
        time.now += 2
        while not threading.Event().wait(0.001):
            checkpoint()

    assert clock.Clock(10).within(1, lambda: "done") == "done"
    with pytest.raises(clock.OutOfTime):
        clock.Clock(10).within(1, endless)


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
    assert ("\r" in out, "\n" in out) == (on_terminal, not on_terminal)
