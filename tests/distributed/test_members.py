"""Forests and bagging on a cluster give the model of one machine."""

import os
import pickle
import time
from pathlib import Path
from typing import ClassVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron

import soop.distributed
from soop.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from soop.naive_bayes import GaussianNB

generator = np.random.default_rng(0)
X = generator.normal(size=(300, 4))
amounts = X[:, 0] + X[:, 1] * X[:, 2]
labels = np.array(["low", "mid", "high"])[np.digitize(amounts, [-0.5, 0.5])]
weights = generator.integers(3, size=300).astype(float)


def assert_same(spread, local, table=X):
    method = "predict_proba" if hasattr(local, "predict_proba") else "predict"
    assert_array_equal(getattr(spread, method)(table), getattr(local, method)(table))
    assert_array_equal(spread.estimators_samples_, local.estimators_samples_)
    assert vars(spread).keys() == vars(local).keys()
    for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
        assert_array_equal(getattr(spread, name, 0), getattr(local, name, 0))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(20, oob_score=True, class_weight="balanced_subsample", n_jobs=2),
        ExtraTreesRegressor(2, ccp_alpha=0.01),
        BaggingRegressor(n_estimators=11, max_features=2, oob_score=True),
        BaggingClassifier(GaussianNB(), 11, bootstrap_features=True, oob_score=True),
    ],
    ids=["forest", "fewer trees than workers", "bagged trees", "bagged clones"],
)
def test_the_model_is_that_of_one_machine(client, model):
    y = labels if sklearn.base.is_classifier(model) else amounts
    local = clone(model.set_params(random_state=3)).fit(X, y, weights)
    parameters, chunks = model.get_params(), (100, 0, 7, 193)
    assert soop.distributed.fit(model, da.from_array(X, (chunks, 2)), y, da.from_array(weights, 50)) is model
    assert_same(model, local)
    assert model.get_params() == parameters


def test_frames_with_text_and_missing_values(client, capsys):
    frame = pd.DataFrame({"size": np.where(weights, X[:, 0], np.nan), "town": np.where(X[:, 1] > 0, "서울", "부산")})
    frame = frame.sort_values("town", ignore_index=True)  # so that the partitions have different categories
    spread = dd.from_pandas(frame, npartitions=4).astype({"town": "category"})
    model = soop.distributed.fit(RandomForestClassifier(9, random_state=0, verbose=1), spread, labels)
    assert "100%" in capsys.readouterr().err
    assert_same(model, RandomForestClassifier(9, random_state=0).fit(frame, labels), frame)


def test_sparse_rows_in_memory_and_a_generator_for_a_seed(client):
    local, spread = (RandomForestRegressor(7, keep_rows=True, random_state=np.random.RandomState(1)) for _ in "ab")
    table = csr_matrix(X * (X > 0))
    assert_same(soop.distributed.fit(spread, table, amounts), local.fit(table, amounts))
    assert_array_equal(spread.predict_quantiles(X), local.predict_quantiles(X))
    assert spread.random_state.randint(10**9) == local.random_state.randint(10**9)


@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
def test_a_warm_start_goes_on_from_a_local_fit(client, kind):
    model = kind(n_estimators=5, warm_start=True, random_state=0).fit(X, amounts)
    soop.distributed.fit(model.set_params(n_estimators=7), X, amounts)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        soop.distributed.fit(model, X, amounts)
    assert_same(model, kind(n_estimators=7, random_state=0).fit(X, amounts))


def test_warnings_and_errors_reach_the_caller(client):
    model = BaggingClassifier(Perceptron(max_iter=1), 4, random_state=0)
    with pytest.warns(ConvergenceWarning) as caught:
        soop.distributed.fit(model, X, labels)
    assert [warning.filename for warning in caught] == [__file__]
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        soop.distributed.fit(model, X, labels[1:])
    with pytest.raises(TypeError, match="unexpected keyword argument 'groups'"):
        soop.distributed.fit(RandomForestClassifier(), X, labels, groups=labels)
    assert pickle.dumps(model) == before


def witness(folder=None):
    """A member that the workers get by value. With a `folder`, the first one to be fitted kills its worker."""

    class Witness(RegressorMixin, BaseEstimator):
        __metadata_request__fit: ClassVar = {"shift": True}

        def fit(self, X, y, sample_weight=None, shift=0):
            if folder is not None and not Path(folder, "killed").exists():
                Path(folder, "killed").touch()
                os._exit(1)
            time.sleep(0.01)
            self.process_, self.table_ = os.getpid(), X.ctypes.data
            self.mean_ = np.average(y + shift, weights=sample_weight)
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    return Witness()


def test_every_worker_gets_the_table_once_and_the_client_never(client):
    def rows(block):
        return np.full(block.shape, os.getpid() * 1.0)

    table = da.zeros((300, 4), chunks=(100, 4)).map_blocks(rows, meta=X[:0])
    with sklearn.config_context(enable_metadata_routing=True):
        model = BaggingRegressor(witness().set_fit_request(sample_weight=True), 18)
        soop.distributed.fit(model, table, amounts, shift=da.full(300, 100))
    assert model.predict(X[:1]) == pytest.approx(100, abs=1)
    copies = {(member.process_, member.table_) for member in model}
    assert len(copies) == len(dict(copies)) == 3
    assert os.getpid() not in dict(copies)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    model = BaggingRegressor(witness(str(tmp_path)), 30, oob_score=True, random_state=0)
    soop.distributed.fit(model, da.from_array(X, (100, 4)), amounts)
    assert (tmp_path / "killed").exists()
    assert_same(model, clone(model).fit(X, amounts))
