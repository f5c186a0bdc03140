"""The search on a cluster. tests/auto/test_executor.py has its choices, on workers that are simulated."""

import _thread
import math
import os
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numba.core import event
from numpy.testing import assert_array_equal

import soop
import soop.distributed
from soop import AutoClassifier, AutoRegressor
from soop.auto.search.clock import Clock
from soop.auto.search.progress import SearchProgress
from soop.distributed.trials import DaskExecutor
from soop.runtime.parallel.threads import checkpoint

generator = np.random.default_rng(0)
X = pd.DataFrame({"a": generator.normal(size=150), "b": generator.normal(size=150), "town": ["서울", "부산"] * 75})
y = X.a * X.b + (X.town == "서울") + generator.normal(size=150)
QUICK = ["linear", "tree", "svm", "voting"]


def after_trial(monkeypatch, number, act):
    monkeypatch.setattr(SearchProgress, "update", lambda _, search: search.n_completed() == number and act())


def assert_same(spread, local):
    assert spread.leaderboard_.drop(columns="seconds").equals(local.leaderboard_.drop(columns="seconds"))
    assert spread.assessment_ == local.assessment_
    assert_array_equal(spread._predict(X), local._predict(X))


def test_a_number_of_trials_gives_the_model_of_one_machine(client, tmp_path):
    groups, labels = np.arange(150) // 3, y > 0.5
    spread = AutoClassifier(trials=6)
    soop.distributed.fit(spread, dd.from_pandas(X, npartitions=3), labels, groups=groups)
    assert_same(spread, AutoClassifier(trials=6).fit(X, labels, groups=groups))
    assert {member.n_rows for member in spread.members_} == {150}
    soop.save(spread, tmp_path / "model.soop")
    assert_same(soop.load(tmp_path / "model.soop"), spread)


def test_a_warm_start_gives_the_model_of_one_machine(client):
    spread, local = (AutoRegressor(models=QUICK, trials=2, warm_start=True).fit(X, y) for _ in range(2))
    assert_same(soop.distributed.fit(spread, X, y), local.fit(X, y))


def test_ctrl_c_keeps_the_best_so_far(client, monkeypatch):
    after_trial(monkeypatch, 3, _thread.interrupt_main)
    model = soop.distributed.fit(AutoRegressor(models=QUICK, on_interrupt="keep"), X, y)
    assert model.interrupted_
    assert model.assessment_.score < model.assessment_.baseline


def test_work_that_outlasts_the_clock_is_given_up_and_stopped(client):
    def endless(shared, clock):
        while True:
            checkpoint()
            time.sleep(0.01)

    executor, clock = DaskExecutor(client, None), Clock(math.inf)
    with executor.sharing("shared", clock, 3):
        wanted = {"endless": endless, "also": endless, "brief": lambda shared, clock: shared}
        assert executor.run_until_any(wanted, 0) == {"brief": "shared"}
        clock.limit = clock.elapsed() + 0.1
        assert executor.run_until_any({"endless": endless, "also": endless}, 0) == {}
    # Each worker has one thread, which is free again.
    for address in client.nthreads():
        client.submit(os.getpid, workers=address, pure=False).result(timeout=30)


def test_the_clock_stands_still_while_a_worker_compiles(client):
    def compiling(shared, clock):
        with event.trigger_event("numba:compile"):
            time.sleep(0.5)

    executor, clock, discounted = DaskExecutor(client, None), Clock(math.inf), []
    clock.elapsed.discount = discounted.append
    with executor.sharing(None, clock, 1):
        executor.run_until_any({"compiling": compiling}, 0)
    assert sum(discounted) > 0.2


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    local, killed = AutoRegressor(models=QUICK, trials=12).fit(X, y), []

    def kill():
        killed.append(min(client.run(os.getpid).values()))
        os.kill(killed[0], 9)

    after_trial(monkeypatch, 3, kill)
    assert_same(soop.distributed.fit(AutoRegressor(models=QUICK, trials=12), X, y), local)
    assert len(killed) == 1
