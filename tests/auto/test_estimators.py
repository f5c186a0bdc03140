import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto import candidates, search
from soop.auto.candidates import CANDIDATES, Candidate
from soop.runtime.threads import thread_count


def shop(n_rows, seed):
    """A frame in which a number, a category, a date and a word each move the amount."""
    generator = np.random.default_rng(seed)
    size, city, word = (
        generator.normal(size=n_rows),
        generator.integers(3, size=n_rows),
        generator.integers(2, size=n_rows),
    )
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(365, size=n_rows), unit="D")
    frame = pd.DataFrame(
        {
            "id": np.arange(n_rows),
            "size": np.where(generator.random(n_rows) < 0.03, np.nan, 1e6 + 1e3 * size),
            "city": np.array(["서울", "Busan", "Jeju"])[city],
            "day": day.strftime("%d/%m/%Y"),
            "review": [f"order {generator.integers(999)} was {['bad', 'great'][w]} today" for w in word],
        }
    )
    return frame, size + 2.0 * (city == 1) + 2 * (day.day_of_week > 4) + 2 * word


@pytest.fixture(scope="module", params=["classes", "amounts"])
def fitted(request):
    (X, y), (X_new, y_new) = shop(300, 0), shop(300, 1)
    if request.param == "amounts":
        return AutoRegressor().fit(X, 1e6 * y), X_new, 1e6 * y_new
    return AutoClassifier().fit(X, np.where(y > 2.2, "high", "low")), X_new, np.where(y_new > 2.2, "high", "low")


def test_every_candidate_learns_from_a_raw_frame(fitted):
    model, X, y = fitted
    board = model.leaderboard_.set_index("model")
    assert set(board.index) == {candidate.name for candidate in CANDIDATES} | {"voting"}
    assert not board.note.str.startswith("failed").any()
    scores = board[model.metric_].dropna()
    assert scores.is_monotonic_increasing
    assert model.best_name_ == board.index[0]
    quality = board["accuracy" if isinstance(model, AutoClassifier) else "r2"].drop("baseline").dropna()
    assert (quality > 0.65).all(), quality
    assert model.score(X, y) > 0.88
    assert [column.kind for column in model.encoder_.columns_] == ["identifier", "number", "category", "date", "text"]


def test_a_saved_model_predicts_the_same(fitted, tmp_path):
    model, X, _ = fitted
    soop.save(model, tmp_path / "model.soop")
    for copy in (soop.load(tmp_path / "model.soop"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.leaderboard_.equals(model.leaderboard_)
    assert_array_equal(model.predict(pl.from_pandas(X)), model.predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[X.columns[::-1]])


@pytest.mark.parametrize("damage", ["members", "offset", "scaling"])
def test_parts_that_do_not_fit_are_refused(fitted, tmp_path, damage):
    model = pickle.loads(pickle.dumps(fitted[0]))
    if damage == "members":
        model.members_ = []
    elif damage == "offset":
        model.members_[0] = model.members_[0]._replace(offset=np.zeros(7))
    else:
        model.encoder_.scaling_.scaled[0] = model.encoder_.scaling_.scaled[0]._replace(source=10**6)
    with pytest.raises(ValueError, match=r"member|fit together"):
        soop.save(model, tmp_path / "model.soop")


def test_noise_reads_as_chance():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"code": generator.integers(150, size=400).astype(str), "x": generator.normal(size=400)})
    model = AutoClassifier(models="forest", metric="auc", kinds={"code": "category"}).fit(
        X, generator.integers(2, size=400)
    )
    assert model.leaderboard_.auc.max() < 0.6


def test_a_seed_fixes_the_result_whatever_the_threads():
    X, y = shop(120, 0)
    first, second = (
        AutoRegressor(models=["forest", "linear", "voting"], n_jobs=n).fit(X, y).predict(X) for n in (1, 2)
    )
    assert_array_equal(first, second)


@pytest.mark.parametrize("y", [[0] * 11 + [1], [0] * 6 + [1] * 5 + [2], [0, 1]], ids=["two", "three", "two rows"])
def test_a_class_of_one_row(y):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    model = AutoClassifier().fit(X, y)
    assert not model.leaderboard_.note.str.startswith("failed").any(), model.leaderboard_.note.tolist()
    assert model.predict_proba(X).shape == (len(y), max(y) + 1)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_failures_and_samples_are_on_the_leaderboard(monkeypatch):
    seen = set()

    def failing(training):
        raise ValueError("no luck")

    def watched(training):
        seen.add((len(training.y), thread_count()))
        return candidates._linear(training)

    table = [Candidate("a", "tree", failing), Candidate("b", "linear", watched, scaled=True, most_rows=lambda _: 50)]
    monkeypatch.setattr(search, "CANDIDATES", table)
    X, y = shop(100, 0)
    assert AutoRegressor(n_jobs=1).fit(X, y).leaderboard_.note.tolist() == [
        "learns from a sample of 50 rows",
        "failed: no luck",
    ]
    assert seen == {(50, 1)}
    with pytest.raises(ValueError, match="a failed: no luck"):
        AutoRegressor(models="tree").fit(X, y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (AutoClassifier(), [1] * 6, "only one class"),
        (AutoRegressor(), [1, 2, 3, 4, 5, np.nan], "NaN"),
        (AutoClassifier(metric="rmse"), [0, 1] * 3, "'metric' parameter"),
        (AutoClassifier(models="nets"), [0, 1] * 3, "'models' parameter"),
        (AutoClassifier(models="voting"), [0, 1] * 3, "combines other families"),
        (AutoRegressor(models="bayes"), range(6), "predicts only classes"),
        (AutoRegressor(metric="rmsle", models="tree"), range(-1, 5), "never negative"),
    ],
)
def test_bad_input(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(12.0).reshape(6, 2), list(y))


@parametrize_with_checks([AutoClassifier(models="linear"), AutoRegressor(models="linear")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
