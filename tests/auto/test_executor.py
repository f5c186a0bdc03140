"""The search on several workers, which are simulated on a clock of their own."""

import pickle
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from soop import AutoRegressor
from soop.auto.dataset import FitInputs
from soop.auto.search import clock
from soop.auto.search.executor import Executor

generator = np.random.default_rng(0)
X = generator.normal(size=(100, 3))
y = X[:, 0] * X[:, 1] + X[:, 2] + generator.normal(size=100) / 2
FAMILIES = ["linear", "tree", "svm", "voting"]


def pickled(value):
    return pickle.loads(pickle.dumps(value))


class Workers(Executor):
    """A task takes from 0.5 to 1.5 seconds, except the one numbered `stuck`, which takes 1,000."""

    def __init__(self, n_workers, stuck=None):
        self._n_workers, self._stuck, self._generator = n_workers, stuck, np.random.default_rng(n_workers)
        self.now, self.n_started, self.most_at_once = 0.0, 0, 0

    def n_workers(self):
        return self._n_workers

    @contextmanager
    def sharing(self, shared, clock, n_tasks):
        self._shared, self._clock, self._ends = pickled(shared), clock, {}
        yield

    def run_until_any(self, wanted, overtime):
        for key in wanted:
            if key not in self._ends:
                self.n_started += 1
                self._ends[key] = 1000.0 if self.n_started == self._stuck else self.now + 0.5 + self._generator.random()
        self._ends = {key: self._ends[key] for key in wanted}
        self.most_at_once = max(self.most_at_once, len(wanted))
        first = min(wanted, key=self._ends.get)
        if self._ends[first] - self.now > self._clock.left() + overtime:
            self.now += self._clock.left() + overtime
            return {}
        self.now = self._ends.pop(first)
        return {first: pickled(pickled(wanted[first])(self._shared, self._clock))}


@pytest.fixture
def search(monkeypatch):
    def run(workers, **parameters):
        monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: workers.now))
        return AutoRegressor(**parameters)._fit(FitInputs(X, y, None, None, None), workers)

    return run


@pytest.mark.parametrize(("n_workers", "models"), [(2, FAMILIES), (9, FAMILIES), (4, None)])
def test_a_number_of_trials_gives_the_same_model_sooner(search, n_workers, models):
    workers, local = Workers(n_workers), AutoRegressor(models=models, trials=22).fit(X, y)
    parallel = search(workers, models=models, trials=22)
    assert parallel.leaderboard_.drop(columns="seconds").equals(local.leaderboard_.drop(columns="seconds"))
    assert_array_equal(parallel.predict(X), local.predict(X))
    assert len({id(each.preprocessor) for each in parallel.members_}) == len(
        {id(each.preprocessor) for each in local.members_}
    )
    assert workers.most_at_once == n_workers
    assert workers.now < 0.8 * 23


def test_more_workers_try_more_in_the_same_time(search):
    one, four = Workers(1), Workers(4)
    few, many = (search(workers, models=FAMILIES, time_limit=10) for workers in (one, four))
    assert max(one.now, four.now) <= 10
    assert len(many.leaderboard_) > 2.5 * len(few.leaderboard_)
    assert many.leaderboard_.validation[0] <= few.leaderboard_.validation[0]
    assert not many.leaderboard_.duplicated(["learner", "settings"]).any()
    assert {member.n_rows for member in many.members_} == {100}


def test_the_limit_holds_although_a_worker_never_answers(search):
    workers = Workers(2, stuck=3)
    model = search(workers, models=FAMILIES, time_limit=10)
    assert workers.now <= 1.1 * 10 + 2
    assert model.assessment_.score < model.assessment_.baseline
    assert "skipped: too slow for the time limit" in set(model.leaderboard_.note)


def test_the_required_trial_is_awaited_past_the_limit(search):
    model = search(Workers(1, stuck=1), models=FAMILIES, time_limit=10)
    assert model.best_name_ == "linear"
    assert "overran its time limit of 10 s" in model.notes_[0]


def test_compiling_elsewhere_is_discounted_once(monkeypatch):
    time = SimpleNamespace(now=0.0, perf_counter=lambda: time.now)
    monkeypatch.setattr(clock, "time", time)
    watch, time.now = clock.Stopwatch(1), 5.0
    for _ in range(4):  # one worker's reports, which arrive together
        watch.discount(0.1)
    assert watch() == pytest.approx(5.6)
    for _ in range(30):  # many workers, in the same moment
        watch.discount(0.1)
    assert watch() == pytest.approx(5.4)
