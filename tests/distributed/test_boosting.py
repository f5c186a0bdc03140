"""A booster fitted on the cluster is the one-machine booster, to the bit."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import futures_of, wait
from sklearn.base import clone

import soop
from soop.distributed import fit
from soop.distributed.collective import TRAFFIC_TOPIC
from soop.ensemble import HistGradientBoostingClassifier as Classifier
from soop.ensemble import HistGradientBoostingRegressor as Regressor

SMALL = {"max_iter": 3, "max_leaf_nodes": 6, "random_state": 3}
STOPPING = {**SMALL, "early_stopping": True}
CUTS = [0, 1, 200, 200, 900, 1000, 1700]  # with two empty partitions, and one of a single row


@pytest.mark.parametrize(
    ("estimator", "n_classes", "is_weighted"),
    [
        (Classifier(**STOPPING, class_weight="balanced"), 2, False),
        (Classifier(**STOPPING, subsample=0.7, max_features=0.5, class_weight={"a": 0, "c": 3}), 4, True),
        (Regressor(**STOPPING, loss="quantile", quantile=0.8, monotonic_cst={"a": 1}), 0, True),
        (Regressor(**SMALL, loss="absolute_error", interaction_cst="pairwise"), 0, False),
        (Regressor(**STOPPING, linear_leaves=True, validation_fraction=None), 0, True),
        (Regressor(**SMALL, loss="poisson"), 0, False),
        (Regressor(**SMALL, loss="gamma"), 0, True),
    ],
    ids=["two classes", "four classes", "quantile", "absolute", "linear", "poisson", "gamma"],
)
def test_same_model(estimator, n_classes, is_weighted, spread, mixed, same_model):
    X, y = mixed(2000)
    X, y = X.iloc[np.argsort(y)], np.sort(y)  # so that most partitions lack some class
    if n_classes:
        y = np.array(list("abcd"))[np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1])]
    elif estimator.loss in ("poisson", "gamma"):
        y = np.maximum(y, 0) + (estimator.loss == "gamma")
    weights = np.random.default_rng(0).exponential(size=2000).round(1) * (np.arange(2000) > 0) if is_weighted else None
    model = fit(clone(estimator), spread(X, CUTS), spread(y, [700, 950]), spread(weights, CUTS))
    local = clone(estimator).fit(X, y, weights)
    same_model(model, local)
    assert vars(model).keys() == vars(local).keys()
    np.testing.assert_array_equal(model.predict(X), local.predict(X), strict=True)


@pytest.mark.parametrize("chunks", [(210_000, 3), (110_000, 2), (23_000, 3)], ids=["one", "two", "ten"])
def test_a_table_larger_than_the_sample_for_its_bins(chunks, client, same_model):
    X = da.random.default_rng(0).normal(size=(210_000, 3), chunks=(105_000, 3)).astype(np.float32).rechunk(chunks)
    y = X[:, 0] > X[:, 1] * X[:, 2]
    estimator = Classifier(**SMALL)
    assert fit(estimator, X, y) is estimator
    assert estimator.do_early_stopping_
    same_model(estimator, Classifier(**SMALL).fit(X.compute(), y.compute()))


def test_stopping_early_on_given_rows_and_going_on(spread, mixed, same_model, tmp_path):
    (X, y), (X_val, y_val) = mixed(600), mixed(300, seed=1)
    estimator = Regressor(max_iter=2, learning_rate=0.9, max_leaf_nodes=6, n_iter_no_change=2, warm_start=True)
    local, model = (clone(estimator).set_params(random_state=0) for _ in range(2))
    for max_iter in (2, 50):
        local.set_params(max_iter=max_iter).fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=abs(y_val))
        validation = {"X_val": spread(X_val, [9, 50]), "y_val": y_val, "sample_weight_val": abs(y_val)}
        fit(model.set_params(max_iter=max_iter), spread(X, [200]), list(y), **validation)
        same_model(model, local)
    assert 2 < model.n_iter_ < 50
    soop.save(model, tmp_path / "model.soop")
    for copy in (soop.load(tmp_path / "model.soop"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), local.predict(X))


def test_partitions_that_spell_their_columns_differently(spread, same_model):
    random = np.random.default_rng(0)
    pieces = [
        pd.DataFrame(
            {
                "size": pd.Categorical(random.choice(sizes, 90), [*sizes, 99]),
                "town": pd.Series(random.choice(towns, 90), dtype=object),
                "rooms": random.integers(0, 9, 90).astype(dtype),
            }
        )
        for sizes, towns, dtype in [([3, 1], [None], int), ([2, 3], ["z", "a"], float), ([0], [7, 8], np.float32)]
    ]
    X = pd.concat(pieces).astype({"size": "category"})
    y = X["size"].astype(int) % 2 + (X["town"] == "a") + (X["town"] == 7) + X["rooms"] / 9
    model, local = fit(Regressor(**SMALL), spread(pieces), spread(y, [90, 180])), Regressor(**SMALL).fit(X, y)
    same_model(model, local)
    np.testing.assert_array_equal(model.predict(X), local.predict(X))


def test_category_codes_in_an_array(spread, same_model):
    X = np.random.default_rng(0).integers(0, 9, (300, 2)) + np.arange(300)[:, None] // 100
    estimator, y = Classifier(**SMALL, categorical_features=[1]), X[:, 1] % 2
    same_model(fit(clone(estimator), spread(X, [100, 200]), y, 0.5), estimator.fit(X, y, 0.5))


def test_rows_stay_and_traffic_does_not_grow_with_them(client):
    def transfers(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)

    sent = []
    for n_rows in (210_000, 630_000):
        X = da.random.default_rng(0).normal(size=(n_rows, 2), chunks=(n_rows // 6, 2))
        frame = dd.from_dask_array(X, columns=["a", "b"]).persist()
        wait(frame)
        before = sum(client.run(transfers).values())
        fit(Regressor(**SMALL), frame, frame["a"])
        assert sum(client.run(transfers).values()) - before < n_rows  # bytes
        assert all(future.status == "finished" for future in futures_of(frame))
        events = [event for _, event in client.get_events(TRAFFIC_TOPIC)]
        sent.append(sum(event["bytes"] for event in events if event["fit"] == events[-1]["fit"]))
    assert 0 < sent[1] < 1.5 * sent[0]


def test_rows_heaped_on_one_worker_are_pointed_out(spread, monkeypatch):
    monkeypatch.setattr("soop.distributed.collective._ROWS_WORTH_SPREADING", 100)
    X = np.arange(200.0)[:, None]
    with pytest.warns(UserWarning, match="One of the 3 workers holds"):
        fit(Regressor(**SMALL), spread(X, [180]), X[:, 0])


def test_progress_is_shown_by_the_client(spread, capsys):
    X = np.arange(200.0)[:, None]
    fit(Regressor(**SMALL, verbose=1), spread(X, [100]), X[:, 0])
    assert "3/3" in capsys.readouterr().err


def spread_of_scores(estimator, X, y, sample_weight):
    """A scorer that reads the rows themselves, in their order."""
    return float(np.cumsum(X[:, 0] * sample_weight * (estimator.predict(X) == y)).sum())


@pytest.mark.parametrize("scoring", ["roc_auc_ovr", None, spread_of_scores])
def test_early_stopping_takes_any_scorer(spread, same_model, scoring):
    random = np.random.default_rng(0)
    X, weights, cuts = random.normal(size=(300, 3)), random.random(300), [50, 50, 120, 200]
    y = np.array(list("abc"))[(X + random.normal(size=X.shape)).argmax(axis=1)]
    estimator = Classifier(
        max_iter=8, max_leaf_nodes=3, early_stopping=True, n_iter_no_change=2, scoring=scoring, random_state=0
    )
    same_model(fit(clone(estimator), spread(X, cuts), y, weights), estimator.fit(X, y, weights))
