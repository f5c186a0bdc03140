"""What AdaBoost, bagging and voting do alike. tests/faults has what every estimator must survive."""

import _thread
import itertools
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop.ensemble
from soop.engine.cart import builder
from soop.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor
from soop.linear_model import Ridge
from soop.naive_bayes import GaussianNB
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

NAMES = [family + kind for family in ("AdaBoost", "Bagging", "Voting") for kind in ("Classifier", "Regressor")]
GROUPS = np.repeat([0, 1], 50)


def make(name, **parameters):
    if name.startswith("Voting"):
        tree = DecisionTreeClassifier if name.endswith("Classifier") else DecisionTreeRegressor
        members = [(f"tree{seed}", tree(max_depth=3 + seed, random_state=seed)) for seed in range(3)]
        return getattr(soop.ensemble, name)(members, **parameters)
    return getattr(soop.ensemble, name)(n_estimators=8, random_state=0, **parameters)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, BaggingClassifier])
def test_reordered_columns_are_refused_for_other_members(kind):
    frame = pd.DataFrame({"a": GROUPS, "b": np.arange(100)})
    with pytest.raises(ValueError, match="same order"):
        kind(GaussianNB()).fit(frame, GROUPS).predict(frame[["b", "a"]])


def test_other_members_give_the_same_bits_on_any_threads():
    X, y = make_classification(4000, 12, random_state=0)
    models = [make("BaggingClassifier", estimator=GaussianNB(), max_features=5, n_jobs=n) for n in (1, 5)]
    np.testing.assert_array_equal(*(model.fit(X, y).predict_proba(X) for model in models))


@pytest.mark.parametrize(
    "model",
    [
        BaggingRegressor(make("VotingRegressor"), 100_000),
        soop.ensemble.VotingClassifier([(name, AdaBoostClassifier(n_estimators=100_000)) for name in "ab"]),
    ],
    ids=["bagging", "voting"],
)
def test_ctrl_c_stops_ensembles_within_ensembles(model, monkeypatch):
    calls, grow = itertools.count(), builder.grow

    def counted(*args):
        if next(calls) == 6:
            _thread.interrupt_main()
        return grow(*args)

    monkeypatch.setattr(builder, "grow", counted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_classification(3000, 5, flip_y=0.3, random_state=0))
    n_calls = next(calls)
    time.sleep(0.1)
    assert next(calls) <= n_calls + 2
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    "model", [AdaBoostRegressor(), BaggingRegressor(), BaggingRegressor(Ridge())], ids=["adaboost", "trees", "ridge"]
)
def test_verbose_shows_progress(model, capsys):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model.set_params(n_estimators=4, verbose=1, random_state=0).fit(X, X[:, 0])
    assert "4/4" in capsys.readouterr().err


def test_one_family_is_imported_without_the_others():
    code = "import sys; from soop.ensemble import VotingClassifier; sys.exit('soop.engine' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def expected_failures(model):
    if isinstance(model, AdaBoostRegressor | BaggingClassifier | BaggingRegressor):
        reason = "weights are the odds of being drawn, which equals repeating rows only on average"
        return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    return {}


@parametrize_with_checks(
    [
        *map(make, NAMES),
        *(make(name, estimator=GaussianNB() if is_classifier(make(name)) else Ridge()) for name in NAMES[1:3]),
        make("VotingClassifier", voting="soft"),
    ],
)
def test_estimator_checks(estimator, check):
    if reason := expected_failures(estimator).get(check.func.__name__):
        pytest.skip(reason)  # not a strict xfail, since on so few rows two draws may give the same predictions
    check(estimator)
