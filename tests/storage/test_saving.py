"""What is saved comes back the same, and what cannot be saved is named."""

import datetime
import errno
import io
import os
import pickle
from copy import deepcopy
from decimal import Decimal
from uuid import UUID

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
import sklearn.linear_model
from scipy import sparse
from sklearn.base import clone

import soop
from soop import ensemble
from soop.linear_model import LogisticRegression, Ridge
from soop.naive_bayes import GaussianNB
from soop.storage.blocks import BLOCK_ITEMS
from soop.svm import SVC
from soop.tree import DecisionTreeClassifier
from tests.storage.samples import SAMPLES, answers, fitted, table, target

X, AMOUNTS, LABELS = table("numbers", range(36)), target("amount", 36), target("three", 36)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.soop"


@pytest.fixture
def reloaded(path):
    def reload(model):
        soop.save(model, path, overwrite=True)
        return soop.load(path)

    return reload


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def bits(results):
    return {
        key: (part.dtype, part.tolist() if part.dtype == object else part.tobytes()) for key, part in results.items()
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_answers_are_the_same_to_the_bit(name, reloaded):
    model = fitted(name)
    copies = [reloaded(model), pickle.loads(pickle.dumps(model)), through_joblib(model)]
    for rows in (range(1), range(1100)):
        expected = bits(answers(model, name, rows))
        assert expected
        assert all(bits(answers(each, name, rows)) == expected for each in copies)
    if name == "auto-with-splitter":  # a file holds only the description of a splitter
        assert repr(model.cv) in repr(copies[0].cv)
        copies[0].set_params(cv=model.cv)
    assert (type(copies[0]), repr(copies[0])) == (type(model), repr(model))


@pytest.mark.parametrize("name", SAMPLES)
def test_using_or_reloading_a_model_does_not_change_its_file(name, reloaded, path):
    model = reloaded(fitted(name))
    before = path.read_bytes()
    answers(model, name, range(1100))
    for attribute in ("tree_", "estimators_", "coef_", "feature_importances_"):
        getattr(model, attribute, None)
    reloaded(model)
    assert path.read_bytes() == before


def test_an_unfitted_search_is_refused_rather_than_saved_without_its_splitter(path):
    with pytest.raises(ValueError, match=r"AutoRegressor\.cv, which is .*KFold"):
        soop.save(clone(fitted("auto-with-splitter")), path)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"auto-with-splitter"}))
def test_an_unfitted_estimator_keeps_its_parameters(name, reloaded):
    model = clone(fitted(name))
    assert repr(reloaded(model)) == repr(model)


def test_training_goes_on_after_loading(reloaded):
    for model in (
        ensemble.RandomForestRegressor(3, warm_start=True, random_state=np.random.RandomState(1)),
        ensemble.GradientBoostingRegressor(n_estimators=3, warm_start=True, subsample=0.7),
    ):
        copies = [reloaded(model.fit(X, AMOUNTS)), model]
        np.testing.assert_array_equal(*(each.set_params(n_estimators=6).fit(X, AMOUNTS).predict(X) for each in copies))
    copies = [reloaded(model := GaussianNB().fit(X, LABELS)), model]
    np.testing.assert_array_equal(*(each.partial_fit(X + 1, LABELS).predict_proba(X) for each in copies))


@pytest.mark.parametrize(
    "kind", [ensemble.RandomForestClassifier, ensemble.BaggingClassifier, ensemble.AdaBoostClassifier]
)
def test_edited_and_extracted_members_are_saved(kind, reloaded):
    model = kind(n_estimators=5, random_state=0).fit(X, LABELS)
    for saved in (model.estimators_[3], model):
        model.estimators_ = model.estimators_[:2]
        np.testing.assert_array_equal(reloaded(saved).predict_proba(X), saved.predict_proba(X))


CATEGORIES = [
    ["", "\ud800", "한글\0"],
    [b"\xff", b"", b"a"],
    [1, "1", 2.5],
    [-(10**30), np.inf, (1, "a")],
    [Decimal("1.10"), UUID(int=5), datetime.time(1, 2)],
    [datetime.date(2020, 1, 2), datetime.timedelta(-1, 2, 3), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)],
    pd.to_datetime([1, 2, 10**18], utc=True).tz_convert("Asia/Seoul"),
    pd.to_timedelta([1, 2, 3], "ns"),
    pd.interval_range(0.5, 3.5),
    pd.period_range("2020", periods=3, freq="Q"),
]


@pytest.mark.parametrize("categories", CATEGORIES, ids=range(len(CATEGORIES)))
def test_categories_of_any_usual_type(categories, reloaded):
    categories = pd.Index(categories, dtype=object if isinstance(categories, list) else None)
    frame = pd.DataFrame({"category": pd.Categorical.from_codes([0, 1, 2], categories)})
    model = DecisionTreeClassifier().fit(frame, list("abc"))
    loaded = reloaded(model)
    assert loaded.predict(frame).tolist() == list("abc")
    assert [(type(category), category) for category in loaded.categories_[0]] == [
        (type(category), category) for category in model.categories_[0]
    ]


@pytest.mark.parametrize(
    "value",
    [
        np.arange(24.0).reshape(2, 3, 4).T,
        np.arange(3 * BLOCK_ITEMS + 1) % 1000 / 7,
        np.arange(40 * BLOCK_ITEMS, dtype=np.int32),
        np.empty((0, 3), np.float32),
        np.array([-0.0, np.nan, np.inf]),
        np.array(["2020-01-02"], "M8[D]"),
        np.array([[None, "a"]], object),
        np.array(True),
        [np.float32(0.1), np.str_("a"), np.str_(""), np.bool_(True), np.uint64(2**64 - 1), -0.0, float("-inf"), 1.0, 1],
        {1: "a", "1": (None, {2, 3}), "array": range(3), (1, 2): {"record": 0}},
        pd.Index(["a", "b"]),
        pd.Series([1.5, 2], ["a", "b"]),
        sparse.csr_matrix([[0, 1.5], [2, 0]]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_plain_data_comes_back_as_it_was(value, reloaded):
    model = deepcopy(fitted("ridge"))
    model.note = value
    note = reloaded(model).note
    assert (type(note), repr(note)) == (type(value), repr(value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        assert (note.tobytes(), note.flags.f_contiguous) == (value.tobytes(), value.flags.f_contiguous)


def test_strided_and_big_endian_arrays_keep_their_values(reloaded):
    values = np.arange(20, dtype=">f8")[::-3]
    np.testing.assert_array_equal(reloaded(Ridge(values)).alpha, values)


def test_metadata_requests_are_kept(reloaded):
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight="trust").set_score_request(sample_weight=False).fit(X, AMOUNTS)
        assert repr(clone(reloaded(model)).get_metadata_routing()) == repr(model.get_metadata_routing())


class OwnRidge(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(kernel=np.inner), r"SVC\.kernel, which is the callable inner"),
        (OwnRidge(), r"OwnRidge, which is a .*OwnRidge"),
        (sklearn.linear_model.Ridge(), r"Ridge, which is a sklearn\..*Ridge"),
        (
            ensemble.VotingClassifier([("a", LogisticRegression()), ("b", sklearn.linear_model.Perceptron())]),
            r"VotingClassifier\.estimators\[1\]\[1\], which is a sklearn\..*Perceptron",
        ),
        (LogisticRegression(class_weight={"a": 1j}), r"class_weight\['a'\], which is a complex"),
        ("model.soop", "takes an estimator and then a path"),
    ],
)
def test_what_cannot_be_stored_is_named(model, message, path):
    with pytest.raises(ValueError, match=message):
        soop.save(model, path)
    assert not list(path.parent.iterdir())


def test_a_model_that_would_not_load_is_not_saved(path):
    model = deepcopy(fitted("ridge"))
    model.intercept_ = np.zeros(7)
    with pytest.raises(ValueError, match="would not load again: in Ridge, intercept_"):
        soop.save(model, path)
    model.coef_ = model
    with pytest.raises(ValueError, match="contains itself"):
        soop.save(model, path)


def test_a_file_is_replaced_only_when_asked_and_only_whole(path, monkeypatch):
    path.write_text("earlier")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        soop.save(Ridge(), path)

    def fill_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_disk)
        with pytest.raises(OSError, match="No space"):
            soop.save(Ridge(), path, overwrite=True)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]
    soop.save(Ridge(2.0), str(path), overwrite=True)
    assert soop.load(str(path)).alpha == 2.0


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor", "ExtraTreesRegressor"])
@pytest.mark.parametrize("least_rows", [1, 5])
def test_a_forest_takes_at_most_a_quarter_of_scikit_learns_pickle(name, least_rows, path):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 8))
    y = X[:, 0] + generator.normal(size=3000)
    y = np.digitize(y, [-1, 0, 1]) if "Classifier" in name else y
    ours, theirs = (
        getattr(library, name)(8, min_samples_leaf=least_rows, random_state=0).fit(X, y)
        for library in (ensemble, sklearn.ensemble)
    )
    soop.save(ours, path)
    assert path.stat().st_size <= len(pickle.dumps(theirs)) / 4
