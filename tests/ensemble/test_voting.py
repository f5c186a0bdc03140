import re
import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import soop.ensemble
from soop.ensemble import RandomForestClassifier, VotingClassifier, VotingRegressor
from soop.naive_bayes import GaussianNB, MultinomialNB
from soop.runtime.parallel.threads import thread_count
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, numbers = load_iris(return_X_y=True, as_frame=True)
y = np.array(["z", "y", "x"])[numbers]
CLASSIFIERS = [
    ("stump", DecisionTreeClassifier(max_depth=1, random_state=0)),
    ("gone", "drop"),
    ("bayes", GaussianNB()),
    ("near", KNeighborsClassifier(30)),
]
REGRESSORS = [("tree", DecisionTreeRegressor(max_depth=2, random_state=0)), ("line", LinearRegression())]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("VotingClassifier", {}),
        ("VotingClassifier", {"weights": [2, 9, 1, 1]}),
        ("VotingClassifier", {"voting": "soft", "weights": [5, 9, 1, 0.5]}),
        ("VotingClassifier", {"voting": "soft", "flatten_transform": False}),
        ("VotingRegressor", {}),
        ("VotingRegressor", {"weights": np.array([1, 3])}),
    ],
    ids=str,
)
def test_equals_scikit_learn(name, parameters):
    members, target = (CLASSIFIERS, y) if name == "VotingClassifier" else (REGRESSORS, numbers)
    ours, theirs = (
        getattr(library, name)(members, **parameters).fit(X, target) for library in (soop.ensemble, sklearn.ensemble)
    )
    compare = np.testing.assert_array_equal if is_classifier(ours) else np.testing.assert_allclose
    for method in ("predict", "predict_proba", "transform"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(theirs, method):
            compare(getattr(ours, method)(X), getattr(theirs, method)(X))
    if parameters.get("flatten_transform", True):
        assert list(ours.set_output(transform="pandas").transform(X)) == list(theirs.get_feature_names_out())
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert repr(ours.named_estimators_) == repr(theirs.named_estimators_)
    np.testing.assert_array_equal(ours.feature_names_in_, theirs.feature_names_in_)


def test_members_and_their_parameters_can_be_searched():
    model = VotingClassifier(CLASSIFIERS)
    grid = {"stump__max_depth": [1, 3], "near": ["drop"], "bayes": ["drop"]}
    best = GridSearchCV(model, grid, cv=3).fit(X, y).best_estimator_
    assert (len(best.estimators_), best.named_estimators_.stump.max_depth) == (1, 3)
    assert best.le_.inverse_transform(best.transform(X)[:, 0]).tolist() == best.predict(X).tolist()
    assert model.named_estimators.stump.max_depth == 1


def test_input_reaches_the_members_as_it_is():
    texts, labels = ["win cash now", "cash prize", "see you at lunch", "lunch today"], ["spam", "spam", "ham", "ham"]
    model = VotingClassifier([("words", make_pipeline(CountVectorizer(), MultinomialNB()))]).fit(texts, labels)
    assert model.predict(["cash"]).tolist() == ["spam"]
    frame = pd.DataFrame({"town": ["서울", None, "부산", "부산"], "size": [np.nan, 1, 1, 1]})
    assert VotingClassifier([("tree", DecisionTreeClassifier())]).fit(frame, labels).score(frame, labels) == 1


def test_weights_of_rows_reach_the_members_that_ask_for_them():
    weights = (y != "x") * 1.0
    members = [(name, DecisionTreeClassifier()) for name in ("asks", "declines")]
    assert "x" not in VotingClassifier(members).fit(X, y, weights).predict(X)
    with pytest.raises(TypeError, match="KNeighborsClassifier does not support sample weights"):
        VotingClassifier(CLASSIFIERS).fit(X, y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            VotingClassifier(members).fit(X, y, sample_weight=weights)
        for name, member in members:
            member.set_fit_request(sample_weight=name == "asks")
        choices = VotingClassifier(members).fit(X, y, sample_weight=weights).transform(X)
    assert (choices == 0).any(axis=0).tolist() == [False, True]


def test_members_are_fitted_at_the_same_time_and_each_may_use_every_thread(monkeypatch):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    meeting, seen, fit = threading.Barrier(2), [], GaussianNB.fit

    def meet(self, X, y):
        meeting.wait(timeout=60)
        seen.append((thread_count(), sklearn.get_config()["assume_finite"]))
        return fit(self, X, y)

    monkeypatch.setattr(GaussianNB, "fit", meet)
    with sklearn.config_context(assume_finite=True):
        VotingClassifier([("a", GaussianNB()), ("b", GaussianNB())], n_jobs=2).fit(*make_classification(1000))
    assert seen == [(2, True)] * 2


def test_numpys_global_seed_fixes_the_result_on_any_number_of_threads():
    X, y = make_classification(1200, random_state=0)
    model = VotingClassifier([(name, RandomForestClassifier(2, max_depth=3)) for name in "abcde"], voting="soft")
    results = set()
    for n_jobs in (1, 2, 5):
        np.random.seed(0)  # noqa: NPY002
        fitted = clone(model).set_params(n_jobs=n_jobs).fit(X, y)
        results.add(fitted.transform(X).tobytes())
    assert len(results) == 1
    assert fitted.estimators_[0].random_state is None


def test_verbose_reports_each_member(capsys):
    VotingRegressor(REGRESSORS, verbose=True).fit(X, numbers)
    assert re.findall(r"\((\d) of 2\) Processing (\w+)", capsys.readouterr().out) == [("1", "tree"), ("2", "line")]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"estimators": []}, "non-empty list"),
        ({"estimators": [GaussianNB()]}, "non-empty list"),
        ({"estimators": [("a", GaussianNB())] * 2}, "not unique"),
        ({"estimators": [("weights", GaussianNB())]}, "conflict"),
        ({"estimators": [("a__b", GaussianNB())]}, "must not contain __"),
        ({"estimators": [("a", "drop")]}, "All estimators are dropped"),
        ({"estimators": REGRESSORS}, "should be a classifier"),
        ({"weights": [1, 2]}, "weights must be equal"),
        ({"weights": [0, 1, 0, 0]}, "positive, finite sum"),
        ({"weights": [np.nan, 1, 1, 1]}, "positive, finite sum"),
    ],
)
def test_mistakes_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        VotingClassifier(**{"estimators": CLASSIFIERS} | parameters).fit(X, y)
