import os
import pickle
from contextlib import ExitStack
from functools import cache
from itertools import cycle, pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import pytest

from soop.engine.boosting.hist.booster import HistBooster
from tests.boosting.conftest import mixed, same_model  # noqa: F401


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process of pytest-xdist, and so one cluster, runs all the tests that need it."""
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("dask"))


_running = ExitStack()


@cache
def _start_cluster():
    # Or the cluster gives up on a worker that is slow to come back, or is killed twice in a short time.
    _running.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}))
    _running.callback(_start_cluster.cache_clear)
    return _running.enter_context(
        distributed.LocalCluster(
            n_workers=3,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=50,
        )
    )


@pytest.fixture
def cluster():
    """Three one-thread processes on loopback. A worker that is killed comes back, as a new process."""
    return _start_cluster()


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """The scheduler allocates in the background, which would disturb the later tests that look for leaks."""
    if nextitem is None or nextitem.path.parent != item.path.parent:
        _running.close()


@pytest.fixture
def client(cluster):
    """The current client, for this test alone, once all three workers are there."""
    with distributed.Client(cluster) as client:
        client.wait_for_workers(3, timeout=60)
        yield client


@pytest.fixture
def rounds_until_killed(client, tmp_path):
    """Makes a worker die as it starts a round of a joint fit. The result lists the rounds that the cluster started."""
    log = tmp_path / "rounds"

    class Saboteur(distributed.WorkerPlugin):
        def __init__(self, fatal_round):
            self.fatal_round = fatal_round

        def setup(self, worker):
            self.add_round = add_round = HistBooster.add_round

            def logged(booster, number):
                if getattr(booster.objective.comm, "rank", None) == 0:
                    started = log.read_text().split() if log.exists() else []
                    log.write_text(" ".join([*started, str(number)]))
                    if number == self.fatal_round and str(number) not in started:
                        os._exit(1)
                add_round(booster, number)

            HistBooster.add_round = logged

        def teardown(self, worker):
            HistBooster.add_round = self.add_round

    def arrange(fatal_round):
        client.register_plugin(Saboteur(fatal_round), name="saboteur")
        return lambda: list(map(int, log.read_text().split()))

    with dask.config.set({"soop.checkpoint-interval": 0}):
        yield arrange
    client.wait_for_workers(3, timeout=60)
    client.unregister_worker_plugin("saboteur")


@pytest.fixture
def spread(client):
    """Makes a Dask collection with its pieces on the workers in turn, from where Dask can also make them again."""

    def make(data, cuts=None):
        """`data` is a list of pieces, or is cut before the given rows."""
        if data is None:
            return None
        pieces = data
        if cuts is not None:
            pieces = [getattr(data, "iloc", data)[start:stop] for start, stop in pairwise([0, *cuts, data.shape[0]])]
        futures = [
            client.submit(pickle.loads, pickle.dumps(piece), workers=[worker], allow_other_workers=True, pure=False)
            for piece, worker in zip(pieces, cycle(sorted(client.nthreads())))
        ]
        if hasattr(pieces[0], "iloc"):
            with dask.config.set({"dataframe.convert-string": False}):
                return dd.from_delayed(futures, meta=pieces[0].iloc[:0], verify_meta=False)
        pairs = zip(futures, pieces, strict=True)
        return da.concatenate([da.from_delayed(future, own.shape, meta=own[:0]) for future, own in pairs])

    return make
