import distributed
import pytest
from sklearn.datasets import load_iris

import soop
from soop.ensemble import RandomForestClassifier


@pytest.mark.parametrize("model", [RandomForestClassifier(5), soop.AutoClassifier(trials=1, models=["tree"])])
def test_an_adaptive_cluster_without_workers_scales_up(model):
    X, y = load_iris(return_X_y=True)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, silence_logs=50, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=600)
        with distributed.Client(cluster):
            assert soop.distributed.fit(model, X, y).score(X, y) > 0.9
