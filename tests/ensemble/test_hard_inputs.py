"""Inputs on which other libraries go wrong, for AdaBoost, bagging and voting alike."""

import _thread
import hashlib
import itertools
import multiprocessing
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop.ensemble
from soop.engine.adaboost import draws, rounds, trees
from soop.engine.exact import grower
from soop.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor
from soop.ensemble.warmup import adaboost
from soop.linear_model import Ridge
from soop.model.ballots import counting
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


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


@pytest.fixture(params=NAMES)
def model(request):
    return make(request.param)


@pytest.mark.parametrize(
    "values",
    [
        (20240312, 20240313),
        (1.7e9, 1.7e9 + 10),
        (0, 1e-9),
        (1, np.nextafter(1, 2)),
        (1.6e308, 1.7e308),
        (np.inf, np.nan),
        (7, np.nan),
    ],
    ids=str,
)
def test_two_groups_are_separated(model, values):
    X = np.array(values, float)[GROUPS, None]
    np.testing.assert_array_equal(model.fit(X, GROUPS).predict(X), GROUPS)


@pytest.mark.parametrize("name", NAMES[1::2])
@pytest.mark.parametrize("targets", [(0, 1e-9), (1e10, 1e10 + 1)], ids=str)
def test_predictions_scale_and_shift_with_the_target(name, targets):
    X, y = GROUPS[:, None], np.array(targets)[GROUPS]
    np.testing.assert_allclose(make(name).fit(X, y).predict(X), y, rtol=0, atol=np.ptp(y) * 1e-5)


@pytest.mark.parametrize("name", NAMES[:4])
def test_rows_batches_and_a_reloaded_model_agree_at_the_thresholds(name):
    X, y = make_classification(
        200, 1, n_informative=1, n_redundant=0, n_clusters_per_class=1, flip_y=0.3, random_state=0
    )
    model = make(name).fit(X, y)
    cuts = np.concatenate([tree.tree_.threshold[tree.tree_.feature >= 0][:3] for tree in model])
    probes = np.r_[np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf)][:, None]
    by_row = np.concatenate([outputs(model, row[None]) for row in probes])
    batch = outputs(pickle.loads(pickle.dumps(model)), np.tile(probes, (200, 1)))
    np.testing.assert_array_equal(batch[: len(probes)], by_row)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.r_[np.nan, GROUPS[1:]]}, "y contains NaN"),
        ({"y": np.r_[np.inf, GROUPS[1:]]}, "y contains infinity"),
        ({"sample_weight": np.r_[np.nan, GROUPS[1:]]}, "sample_weight contains NaN"),
        ({"sample_weight": np.r_[np.inf, GROUPS[1:]]}, "sample_weight contains infinity"),
        ({"sample_weight": np.zeros(100)}, "non-zero"),
        ({"X": np.empty((0, 1)), "y": []}, "0 sample"),
    ],
)
def test_bad_input_is_named_and_the_earlier_fit_is_kept(model, change, message):
    good = {"X": GROUPS[:, None], "y": GROUPS}
    model.fit(**good)
    with pytest.raises(ValueError, match=message):
        model.fit(**good | change)
    assert model.score(**good) == 1


@pytest.mark.parametrize("weights", [np.r_[1e6, np.ones(99)], np.full(100, 1e-8)], ids=["giant", "tiny"])
def test_extreme_weights_do_not_hide_the_split(model, weights):
    X = GROUPS[:, None]
    np.testing.assert_array_equal(model.fit(X, GROUPS, weights).predict(X), GROUPS)


@pytest.mark.parametrize("name", NAMES[::2])
def test_a_class_of_weight_zero_leaves_the_others_their_labels(name):
    X, y = np.repeat([0, 1, 2], 30)[:, None], np.repeat(["a", "b", "c"], 30)
    assert make(name).fit(X, y, y != "a").predict(X[30:]).tolist() == y[30:].tolist()


@pytest.mark.parametrize("name", NAMES[::2])
def test_a_class_of_one_row_has_its_column(name):
    X = np.arange(10_001.0)[:, None]
    model = make(name, **{"voting": "soft"} if name == "VotingClassifier" else {})
    shares = model.fit(X, np.r_[np.repeat([0, 1], 5000), 2]).predict_proba(X)
    assert shares.shape == (10_001, 3)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_categories_match_by_value_and_unseen_ones_are_missing(model):
    towns = np.tile(["서울", "부산", "제주", None], 40)
    y = np.tile([0, 1, 0, 1], 40)
    model.fit(pd.DataFrame({'<b>, "숲"': pd.Categorical(towns)}), y)
    new = pd.DataFrame({'<b>, "숲"': pd.Categorical(["제주", "부산", "대구"], ["제주", "대구", "부산"])})
    assert model.predict(new).tolist() == [0, 1, 1]
    assert model.feature_names_in_.tolist() == list(new)


@pytest.mark.parametrize("n_levels", [300, 50_000])
def test_many_categories(model, n_levels):
    codes = np.arange(max(2 * n_levels, 9000)) % n_levels
    frame, y = pd.DataFrame({"id": codes.astype(str), "half": codes % 2 * (n_levels > 300)}), codes % 2
    assert model.fit(frame, y).score(frame, y) > 0.99


@pytest.mark.parametrize("member", [None, GaussianNB()], ids=["tree", "bayes"])
@pytest.mark.parametrize("kind", [AdaBoostClassifier, BaggingClassifier])
def test_reordered_columns_are_refused(kind, member):
    frame = pd.DataFrame({"a": GROUPS, "b": np.arange(100)})
    with pytest.raises(ValueError, match="same order"):
        kind(member).fit(frame, GROUPS).predict(frame[["b", "a"]])


def test_layouts_and_dtypes_change_nothing_and_compile_nothing(model, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (120, 3)).astype(float)
    y = (X[:, 0] + rng.integers(0, 5, 120) > 6) * 1.0
    adaboost()
    kernels = [one for module in (draws, rounds, trees, counting) for one in vars(module).values()]
    kernels = [one for one in kernels if hasattr(one, "signatures")]
    expected, before = outputs(model.fit(X, y, y + 1), X), [len(one.signatures) for one in kernels]
    np.save(tmp_path / "table.npy", np.c_[X, y, y + 1])
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    for form in (mapped[:, :3], np.asfortranarray(X), X.astype(np.int8), np.float32(X), pd.DataFrame(X, dtype="Int64")):
        np.testing.assert_array_equal(outputs(model.fit(form, mapped[:, 3], mapped[:, 4]), form), expected)
    assert [len(one.signatures) for one in kernels] == before


def fingerprints(_=None):
    X, y = make_classification(4000, 12, random_state=0)
    models = [make(name) for name in NAMES] + [make("BaggingClassifier", estimator=GaussianNB(), max_features=5)]
    return tuple(hashlib.sha256(outputs(model.fit(X, y), X).tobytes()).digest() for model in models)


def test_one_seed_gives_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    results = set()
    for n_cores in (1, 2, 5):
        monkeypatch.setattr("soop.runtime.threads._cores", lambda n_cores=n_cores: n_cores)
        results.add(fingerprints())
    with ThreadPoolExecutor(8) as pool:
        assert len(results | set(pool.map(fingerprints, range(8)))) == 1


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_then_fork_then_fit():
    expected = fingerprints()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprints).get(timeout=120) == expected


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(n_estimators=100_000),
        BaggingRegressor(n_estimators=100_000),
        BaggingRegressor(make("VotingRegressor"), 100_000),
        soop.ensemble.VotingClassifier([(name, AdaBoostClassifier(n_estimators=100_000)) for name in "ab"]),
    ],
    ids=["adaboost", "bagged trees", "bagging", "voting"],
)
def test_ctrl_c_stops_the_fit_and_every_thread(model, monkeypatch):
    calls, grow = itertools.count(), grower.grow

    def counted(*args):
        if next(calls) == 6:
            _thread.interrupt_main()
        return grow(*args)

    monkeypatch.setattr(grower, "grow", counted)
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
    expected_failed_checks=expected_failures,
    xfail_strict=False,  # on so few rows, two draws may give the same predictions
)
def test_estimator_checks(estimator, check):
    check(estimator)
