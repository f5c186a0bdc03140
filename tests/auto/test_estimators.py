import gc
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.dataset import Dataset
from soop.auto.features.preprocessors import Pairs, TreePreprocessor
from soop.auto.problem import Fold
from soop.auto.search import scheduler
from soop.auto.search.portfolio import FAMILIES, LEARNERS
from soop.auto.search.sampler import _OPENING
from soop.runtime.parallel.threads import thread_count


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
        return AutoRegressor(trials=len(_OPENING), models=FAMILIES).fit(X, 1e6 * y), X_new, 1e6 * y_new
    labels, new_labels = (np.where(amounts > 2.2, "high", "low") for amounts in (y, y_new))
    return AutoClassifier(trials=len(_OPENING), models=FAMILIES).fit(X, labels), X_new, new_labels


def test_every_learner_learns_from_a_raw_frame(fitted):
    model, X, y = fitted
    board, classifies = model.leaderboard_, isinstance(model, AutoClassifier)
    assert set(board.learner) - {"voting"} == {learner.name for learner in LEARNERS} | {"baseline"}
    assert board.model.is_unique
    assert board.note[board.validation.isna()].tolist() == ["skipped: it predicts only classes"] * (not classifies)
    assert board.validation.dropna().is_monotonic_increasing
    assert model.best_name_ == board.model[0]
    assert board.weight.sum() == pytest.approx(1)
    reported = ["accuracy", "precision", "recall", "f1"] if classifies else ["r2", "rmse", "mae"]
    tried = board[board.validation.notna() & ~board.family.isin(["baseline", "voting"])]
    assert len(tried) == len(_OPENING)
    assert (tried[[*reported, "training", "spread", "seconds"]] > 0).all(axis=None)
    assert (tried.groupby("learner")[reported[0]].max() > 0.65).all()
    assert model.score(X, y) > 0.88
    assert {member.n_rows for member in model.members_} == {300}
    assert [column.kind for column in model.encoder_.columns_] == ["identifier", "number", "category", "date", "text"]


def test_a_saved_model_predicts_the_same(fitted, tmp_path):
    model, X, _ = fitted
    soop.save(model, tmp_path / "model.soop")
    for copy in (soop.load(tmp_path / "model.soop"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.leaderboard_.equals(model.leaderboard_)
        assert copy.assessment_ == model.assessment_
        assert copy.holdout_ is None
    assert_array_equal(model.predict(pl.from_pandas(X)), model.predict(X))


def test_columns_are_matched_by_name(fitted):
    model, X, _ = fitted
    expected = model.predict(X)
    shuffled = X[X.columns[::-1]].assign(extra=1)
    for frame in (shuffled, pl.from_pandas(shuffled), X.drop(columns="id"), X.rename(columns=str.upper)):
        assert_array_equal(model.predict(frame), expected)
    with pytest.raises(ValueError, match="no column 'size'"):
        model.predict(X.drop(columns="size"))
    with pytest.raises(ValueError, match="several columns named 'size'"):
        model.predict(pd.concat([X, X[["size"]]], axis=1))


def test_a_missing_column_is_not_replaced_by_its_namesake():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["t", "T"])
    model = AutoRegressor(models="linear", trials=1).fit(X, X["T"])
    with pytest.raises(ValueError, match="no column 'T'"):
        model.predict(X[["t"]])


def test_working_memory_is_free_when_fit_returns():
    gc.collect()
    gc.disable()
    try:
        AutoRegressor(trials=5).fit(*shop(60, 0))
        assert not any(type(each) in (Fold, Dataset) for each in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.parametrize("damage", ["members", "prior", "preprocessor", "scaling"])
def test_parts_that_do_not_fit_are_refused(fitted, tmp_path, damage):
    model = pickle.loads(pickle.dumps(fitted[0]))
    if damage == "members":
        model.members_ = []
    elif damage == "prior":
        model.members_[0] = model.members_[0]._replace(prior=np.zeros(7))
    elif damage == "preprocessor":
        n_categories, pairs = model.encoder_.n_categories(), Pairs(np.array([[0, 0, 10**6]]), np.ones(1))
        model.members_[0] = model.members_[0]._replace(preprocessor=TreePreprocessor(n_categories, pairs, []))
    else:
        model.encoder_.scaling_.scaled[0] = model.encoder_.scaling_.scaled[0]._replace(source=10**6)
    with pytest.raises(ValueError, match=r"member|fit together"):
        soop.save(model, tmp_path / "model.soop")


def test_the_holdout_rows_give_the_score(fitted):
    model = fitted[0]
    X, rows, y, _, predictions, fold_model = model.holdout_
    assert_array_equal(X["id"], rows)
    assert_array_equal(fold_model.predict_codes(fold_model.encoder_.transform(X)), predictions)
    assert max(member.n_rows for member in fold_model.members_) == 200
    _, score, low, high, baseline, n_rows = model.assessment_[:6]
    assert score == model.score_predictions(y, predictions)
    assert low < score < high < baseline
    assert n_rows == len(X) == 60


def test_trials_repeat_to_the_bit_whatever_the_threads():
    X, y = shop(120, 0)
    first, second = (AutoClassifier(trials=10, n_jobs=n).fit(X, y > 2) for n in (1, 3))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert first.assessment_ == second.assessment_


@pytest.mark.parametrize("family", ["tree", "svm"])
def test_one_family_gives_one_tuned_model(family):
    X, y = shop(200, 0)
    model = AutoRegressor(models=family, trials=8).fit(X, y)
    board = model.leaderboard_.query("family != 'baseline'")
    assert set(board.family) == {family}
    assert board.settings.nunique() == 8
    (member,) = model.members_
    assert type(member.learner).__name__ == {"tree": "DecisionTreeRegressor", "svm": "SVR"}[family]
    assert model.best_name_ == board.model.iloc[0]


@pytest.mark.parametrize("y", [[0] * 29 + [1], [0] * 6 + [1] * 5 + [2], [0, 1]], ids=["two", "three", "two rows"])
def test_a_class_of_one_row(y):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    model = AutoClassifier(trials=20).fit(X, y)
    assert not model.leaderboard_.note.str.startswith("failed").any(), model.leaderboard_.note.tolist()
    assert model.predict_proba(X).shape == (len(y), max(y) + 1)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.assessment_.score) == (len(y) > 2)


def test_failures_and_samples_are_on_the_leaderboard(monkeypatch):
    seen, (_, linear, tree, *_) = set(), LEARNERS

    def failing(*_):
        raise ValueError("no luck")

    def watched(settings, data):
        seen.add((len(data.X), thread_count()))
        return linear.build(settings, data)

    monkeypatch.setattr(
        scheduler, "LEARNERS", [tree._replace(build=failing), linear._replace(build=watched, max_rows=50)]
    )
    X, y = shop(120, 0)
    notes = AutoRegressor(n_jobs=1, trials=2).fit(X, y).leaderboard_.set_index("model").note
    assert (notes["linear"], notes["decision tree"]) == ("on a sample of 40 rows", "failed: no luck")
    assert seen == {(40, 1), (50, 1)}
    with pytest.raises(ValueError, match="decision tree failed: no luck"):
        AutoRegressor(models="tree", trials=1).fit(X, y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (AutoClassifier(), [1] * 6, "only one class"),
        (AutoRegressor(), [1, 2, 3, 4, 5, np.nan], "NaN"),
        (AutoClassifier(metric="rmse"), [0, 1] * 3, "'metric' parameter"),
        (AutoClassifier(models="nets"), [0, 1] * 3, "'models' parameter"),
        (AutoClassifier(time_limit=0), [0, 1] * 3, "'time_limit' parameter"),
        (AutoClassifier(positive=2), [0, 1] * 3, "one of two classes"),
        (AutoClassifier(models="voting"), [0, 1] * 3, "combines other families"),
        (AutoRegressor(models="bayes", trials=1), range(6), "predicts only classes"),
        (AutoRegressor(metric="rmsle", models="tree"), range(-1, 5), "never negative"),
    ],
)
def test_bad_input(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(12.0).reshape(6, 2), list(y))


@parametrize_with_checks(
    [AutoClassifier(models="linear", trials=1), AutoRegressor(models="linear", trials=1)],
    expected_failed_checks=lambda model: {
        "check_sample_weight_equivalence_on_dense_data": "repeating rows changes the folds"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
