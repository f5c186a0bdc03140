import gc
import threading
import time
import weakref

import joblib
import numpy as np
import pytest
import sklearn  # noqa: F401  (loads OpenMP)
from threadpoolctl import threadpool_limits

from soop.runtime.parallel import threads
from soop.runtime.parallel.threads import checkpoint, run_blocks, run_tasks, thread_count


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    threads._openmp_libraries.cache_clear()
    with threadpool_limits(8, user_api="openmp"):
        yield


def test_results_keep_their_order_and_threads_really_overlap():
    together = threading.Barrier(3, timeout=30)
    assert run_tasks(lambda index: (together.wait(), index)[1], 9, 3) == list(range(9))
    assert run_blocks(lambda start, stop: (start, stop), 7, 3, 2) == [(0, 3), (3, 6), (6, 7)]
    assert run_blocks(lambda start, stop: 1 / 0, 0, 3, 2) == []


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_first_error_stops_the_other_tasks(error):
    started, together = [], threading.Barrier(2, timeout=30)

    def task(index):
        started.append(index)
        together.wait()
        while index:
            run_tasks(lambda _: checkpoint(), 1, 1)
            time.sleep(0.001)
        raise error

    with pytest.raises(error):
        run_tasks(task, 100, 2)
    assert sorted(started) == [0, 1]


def test_counts(eight_cores, monkeypatch):
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -3, -99, 3, 12)] == [8, 8, 6, 1, 3, 12]
    monkeypatch.setenv("SOOP_NUM_THREADS", "2")
    assert [thread_count(n_jobs) for n_jobs in (None, 1, 12)] == [2, 1, 2]
    monkeypatch.setenv("SOOP_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="SOOP_NUM_THREADS"):
        thread_count()


def test_the_default_keeps_to_the_limits_of_openmp(eight_cores, monkeypatch):
    with threadpool_limits(1):
        assert [thread_count(n_jobs) for n_jobs in (None, -1, 3)] == [1, 8, 3]
    for setting, expected in (("1", 1), ("3,2", 3), ("64", 8), ("", 8), ("0", 8)):
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert thread_count() == expected


def test_nested_work_shares_the_cores(eight_cores):
    assert run_tasks(lambda _: thread_count(), 2, 8) == [4, 4]
    counts = [joblib.delayed(thread_count)()] * 2
    assert joblib.Parallel(2, backend="threading")(counts) == [1, 1]
    assert joblib.Parallel(1)(counts) == [8, 8]


def test_joblib_processes_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert max(joblib.Parallel(2)([joblib.delayed(thread_count)()] * 2)) <= max(1, joblib.cpu_count() // 2)


def test_a_cpu_quota_is_respected(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    assert thread_count() == 1


def test_threads_are_reused():
    run_tasks(lambda _: time.sleep(0.001), 4, 2)
    before = threading.active_count()
    for _ in range(500):
        run_tasks(lambda index: index, 2, 2)
    assert threading.active_count() <= before + 1


def test_a_worker_that_has_not_started_keeps_nothing_alive(monkeypatch):
    class Memory:
        pass

    pool = threads._Pool()
    monkeypatch.setattr(pool, "_serve", lambda: None)  # so the request stays in the queue
    monkeypatch.setattr(threads, "_pool", lambda: pool)
    argument = Memory()
    results = run_tasks(lambda _, argument=argument: Memory(), 2, 2)
    references = [weakref.ref(item) for item in (argument, *results)]
    del argument, results
    assert [reference() for reference in references] == [None] * 3
    pool._requests.get_nowait()()  # the late worker finds nothing to do


def test_a_failed_job_frees_its_arrays_without_the_garbage_collector():
    def fail_with(array):
        with pytest.raises(ZeroDivisionError):
            run_tasks(lambda _: len(array) / 0, 1, 1)

    array = np.ones(3)
    reference = weakref.ref(array)
    gc.disable()
    try:
        fail_with(array)
        del array
        assert reference() is None
    finally:
        gc.enable()
