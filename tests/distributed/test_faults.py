"""Bad input, lost workers and Ctrl-C end in the same model or a clear error, and leave the cluster fit for work."""

import _thread
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, wait
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor as TheirRegressor

from soop.distributed import ClusterError, fit
from soop.distributed.errors import WorkerLostError
from soop.distributed.rows import DistributedTable, with_recovery
from soop.ensemble import GradientBoostingRegressor
from soop.ensemble import HistGradientBoostingClassifier as Classifier
from soop.ensemble import HistGradientBoostingRegressor as Regressor
from soop.naive_bayes import GaussianNB
from soop.svm import SVR

X = np.random.default_rng(0).normal(size=(900, 3))
Y = X[:, 0] * X[:, 1] + X[:, 2]
CUTS = [300, 600]
IMPATIENT = {"distributed.comm.timeouts.connect": "0.5s"}
ENDLESS = {"max_iter": 10**7, "early_stopping": False}


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def merges(client):
    """By worker: how many each running fit has made."""

    def count(dask_worker):
        listener = dask_worker.extensions.get("soop")
        return [comm.n_allreduces for comm in listener.communicators.values()] if listener else []

    return client.run(count)


@contextmanager
def mid_fit(client, act):
    """Call `act` once the first trees are grown."""

    def wait_and_act():
        until(lambda: all(counts and counts[0] > 50 for counts in merges(client).values()))
        act()

    with ThreadPoolExecutor(1) as pool:
        acted = pool.submit(wait_and_act)
        yield
        acted.result()


def killer(client):
    """Kills the same one of the test's workers in every test, since a new process is slow to start."""
    names = client.run(lambda dask_worker: (dask_worker.name, os.getpid()))
    return psutil.Process(min(names.values())[1]).kill


class Logarithmic(Regressor):
    def fit(self, X, y):
        return super().fit(X, np.log(y))


@pytest.mark.parametrize("estimator", [SVR(), Logarithmic(), GradientBoostingRegressor(), TheirRegressor()])
def test_other_estimators_are_refused(estimator):
    with pytest.raises(TypeError, match=f"{type(estimator).__name__} cannot be fitted on a cluster"):
        fit(estimator, da.from_array(X), Y)


def test_without_a_client():
    with pytest.raises(ClusterError, match="no Dask client"):
        fit(Regressor(), da.from_array(X), Y)


def test_without_dask():
    program = "import sys; sys.modules['dask'] = None; import soop.distributed; soop.distributed.fit(None, None, None)"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    assert error.strip().endswith('pip install "soop[dask]"')


def test_without_workers():
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options) as cluster,
        Client(cluster),
        dask.config.set(IMPATIENT),
        pytest.raises(ClusterError, match="no workers"),
    ):
        fit(Regressor(), da.from_array(X), Y)


def test_bad_input_names_its_cause_and_changes_nothing(spread):
    table, y_with_nan, frame = (
        spread(X, CUTS),
        np.where(np.arange(900) == 700, np.nan, Y),
        pd.DataFrame(X).add_prefix("x"),
    )
    words = frame.astype(object)
    words.iloc[600:, 1] = "many"
    for estimator, arguments, message in [
        (Regressor(), (X, Y), "must be a Dask array or data frame"),
        (Regressor(), (table, None), "y is None"),
        (Regressor(), (table, "price"), "an entry for each row, not 'price'"),
        (Regressor(max_iter=0), (table, Y), "'max_iter' parameter"),
        (Regressor(), (table, Y[1:]), "X has 900, y has 899"),
        (Regressor(), (table[:0], Y[:0]), "0 samples"),
        (Regressor(), (table, y_with_nan), "(?s)y contains NaN.*rows 600 to 899"),
        (GaussianNB(), (table, Y > 0, np.zeros(900)), "at least one non-zero"),
        (GaussianNB(), (table, Y), "Unknown label type"),
        (Regressor(loss="poisson"), (table, Y), "non-negative y"),
        (Classifier(class_weight={0: 0, 1: 0}), (table, Y > 0), "at least one non-zero"),
        (Regressor(categorical_features=None), (spread(words, CUTS), Y), "hold numbers"),  # on one worker only
        (Regressor(), (spread(frame, CUTS), spread(pd.Series(Y)[::-1], CUTS)), "different orders"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fit(estimator, *arguments)
        assert vars(estimator) == vars(clone(estimator))


def test_fits_at_once_share_the_workers(spread, same_model):
    estimator, table = Regressor(max_iter=5, max_leaf_nodes=6, random_state=0), spread(X, CUTS)
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda factor: fit(clone(estimator), table, factor * Y), (1, 2, 3)))
    for factor, model in enumerate(models, 1):
        same_model(model, clone(estimator).fit(X, factor * Y))


def test_ctrl_c_stops_the_workers(client, spread):
    estimator = Regressor(**ENDLESS)
    with mid_fit(client, _thread.interrupt_main), pytest.raises(KeyboardInterrupt):
        fit(estimator, spread(X, CUTS), Y)
    assert not hasattr(estimator, "n_features_in_")
    until(lambda: not any(merges(client).values()))


def test_a_client_that_leaves_stops_the_workers(client, cluster):
    with Client(cluster) as leaving, mid_fit(client, leaving.close), pytest.raises(ClusterError):
        fit(Regressor(**ENDLESS), da.block([[da.from_delayed(own, (300, 3), float)] for own in scattered(leaving)]), Y)
    until(lambda: not any(merges(client).values()))


def scattered(client):
    return [
        client.scatter(own, [worker], hash=False) for own, worker in zip(np.split(X, 3), client.nthreads(), strict=True)
    ]


def test_a_killed_worker_costs_the_rounds_since_the_checkpoint_and_changes_no_bit(
    client, spread, same_model, rounds_until_killed
):
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=pd.Categorical(np.arange(900) % 40))
    estimator = Regressor(max_iter=12, max_leaf_nodes=8, subsample=0.5, early_stopping=True, scoring="r2")
    rounds, seed = rounds_until_killed(8), np.random.RandomState
    model = fit(clone(estimator).set_params(random_state=seed(0)), spread(frame, CUTS), spread(Y, CUTS))
    same_model(model, estimator.set_params(random_state=seed(0)).fit(frame, Y))
    assert not model.warm_start
    assert rounds() == [*range(9), *range(8, 12)]


def test_data_that_died_with_its_worker(client):
    table = da.concatenate([da.from_delayed(own, (300, 3), float) for own in scattered(client)])
    with mid_fit(client, killer(client)), pytest.raises(ClusterError, match="lost data"):
        fit(Regressor(**ENDLESS), table, Y)


def test_data_that_comes_back_different(client, spread):
    table, other = (
        DistributedTable(client, spread(X, CUTS), Y, None),
        DistributedTable(client, spread(X[::-1], CUTS), Y, None),
    )
    assert len(table.partitions()) == len(table.partitions()) == 3
    table._pieces = other._pieces
    with pytest.raises(ClusterError, match="part of X differently"):
        table.partitions()


def test_a_worker_that_stays_paused(client, spread):
    def set_status(name, dask_worker):
        dask_worker.status = type(dask_worker.status)[name]

    table, worker = spread(X, CUTS).persist(), min(client.nthreads())
    wait(table)
    client.run(set_status, "paused", workers=[worker])
    try:
        with dask.config.set(IMPATIENT), pytest.raises(ClusterError, match="memory is full"):
            fit(Regressor(), table, Y)
    finally:
        client.run(set_status, "running", workers=[worker])


def test_recovery_gives_up_in_the_end():
    def attempt():
        raise WorkerLostError("Gone.")

    with pytest.raises(ClusterError, match=r"each of 4 attempts.*Gone"):
        with_recovery(attempt)
