"""A searched model is explained, exported and asked about one record, with members of every kind."""

import warnings
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

import soop
from soop.auto.ensemble.calibration import Calibration
from soop.auto.ensemble.members import Route
from soop.auto.features.preprocessors import (
    NO_PAIRS,
    Cycle,
    Pairs,
    ScaledPreprocessor,
    TreePreprocessor,
    learn_cross,
    learn_frequency,
    learn_group_mean,
    quantile_maps,
)
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import BASELINE, BOOSTER, LEARNERS
from soop.columns.encoder import ColumnEncoder
from soop.columns.frames import as_known_frame
from soop.export.onnx.graph import DOUBLE, INT64, Graph, Port, Tensor
from soop.export.onnx.preprocessors import _float_bits
from soop.inspection import shap_values
from tests.ecosystem.test_onnx import assert_same, run

pytestmark = pytest.mark.filterwarnings("ignore::soop.columns.errors.ColumnWarning")
TASKS = pytest.mark.parametrize("n_classes", [0, 2, 3])


def table(n_classes, seed=0, n_rows=200):
    random = np.random.default_rng(seed)
    size, floor, town = random.normal(size=n_rows), random.integers(-2, 4, n_rows) / 2, random.integers(5, size=n_rows)
    day = pd.Timestamp("1896-01-01") + pd.to_timedelta(random.integers(5 * 10**9, size=n_rows), "s")
    X = pd.DataFrame({"size": size, "floor": floor, "town": [f"마을 {code}" for code in town + seed], "day": day})
    X = X.assign(is_new=size > floor, noise=random.random(n_rows))
    y = np.exp((size * floor + town % 2 + np.asarray(day.day_of_week > 4)) / 2)
    X[["size", "town", "day"]] = X[["size", "town", "day"]].mask(random.random((n_rows, 3)) < 0.05)
    return X.assign(constant=1), y.argsort().argsort() * n_classes // n_rows if n_classes else y


@cache
def searched(n_classes):
    """Each learner of the portfolio is a member, whether a search would have chosen it or not."""
    X, y = table(n_classes)
    kind = soop.AutoClassifier if n_classes else soop.AutoRegressor
    model = kind(models="tree", trials=1, split="random").fit(X, y)
    encoder = model.encoder_
    codes = encoder.transform(X)
    plain, scaling = TreePreprocessor(encoder.n_categories(), NO_PAIRS, []), encoder.scaling_
    derived = plain._replace(
        pairs=Pairs(np.array([[0, 0, 1], [1, 0, 1], [2, 0, 1]]), np.array([1.0, 3.0, 0.3])),
        crosses=[learn_cross(codes, np.array(columns)) for columns in ([1], [1, 2], [1, 2, 10])],
        group_means=(learn_group_mean(codes, 0, 2),),
        frequencies=tuple(learn_frequency(codes, column) for column in range(3)),
    )
    scaled = ScaledPreprocessor(
        scaling, quantile_maps(scaling, codes), np.linspace(0.5, 2, scaling.width() + 2), cycles=(Cycle(1, 7.0),)
    )
    candidates = [(Candidate(one, one.start), plain if one.start["input"] == "codes" else scaled) for one in LEARNERS]
    booster = Candidate(BOOSTER, BOOSTER.start | {"rate": 0.4})
    candidates += [
        (Candidate(BASELINE, {}), plain),
        (booster.changed(target="log"), derived),
        (booster.changed(target="root", linear=True), plain),
        (booster, scaled),
    ]
    problem, rows = Problem(n_classes, model.metric_, 1, 0), EncodedRows(codes, y, None)
    fold = Fold(problem, rows.take(np.arange(150)), rows.take(np.arange(150, 200)))
    members = [one.fit(fold, own).member for one, own in candidates if n_classes or not one.learner.needs_classes]
    calibration = Calibration(0.8, 0.3) if n_classes else Calibration(1.1, shift=0.2)
    model.members_ = [
        member._replace(weight=1.0 + index, calibration=calibration if index % 2 else Calibration())
        for index, member in enumerate(members)
    ]
    return model


def scores(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def with_members(model, members):
    changed = object.__new__(type(model))
    vars(changed).update(vars(model), members_=members)
    return changed


def routed(model):
    members = [one._replace(route=Route(2, 2.0, index % 2 == 0)) for index, one in enumerate(model.members_[:5])]
    return with_members(model, members)


@TASKS
def test_the_graph_predicts_as_the_model_does(n_classes, tmp_path):
    soop.save(searched(n_classes), tmp_path / "model.soop")
    model, X = soop.load(tmp_path / "model.soop"), pd.concat([table(n_classes, seed)[0] for seed in (0, 1)])
    assert_same(model, X)
    assert_same(routed(model), X)


def test_a_tuned_threshold_decides_the_label():
    X, y = table(2)
    model = soop.AutoClassifier(models="linear", trials=1, threshold=0.8, split="random").fit(X[["size", "floor"]], y)
    assert_same(model, X[["size", "floor"]])
    assert_same(model.fit(X[["noise", "floor"]].to_numpy(), y), X[["noise", "floor"]].to_numpy())


def test_the_bits_of_a_float():
    random, graph = np.random.default_rng(0), Graph()
    powers = np.ldexp(1.0, np.arange(-1074, 1024))
    values = np.r_[powers, np.nextafter(powers, 0), -np.nextafter(powers, np.inf), random.normal(size=99), np.inf]
    port = Port("X", Tensor(graph), DOUBLE)
    model = graph.to_model("bits", [port], [Port("bits", _float_bits(port.tensor), INT64)], {})
    np.testing.assert_array_equal(run(model, values)["bits"], values.view(np.int64))


def test_free_text_is_refused_by_name_and_left_out_on_request():
    X, y = table(2)
    X = X[["size", "floor"]].assign(note=[f"we saw {i} rooms and {i % 7} doors" for i in range(len(y))])
    X["cabin"] = [f"{'ABC'[i % 3]}/{i % 40}" for i in range(len(y))]
    model = soop.AutoClassifier(models="linear", trials=1, split="random")
    with pytest.raises(ValueError, match=r"'note'.*exportable=True"):
        soop.to_onnx(model.fit(X, y))
    assert_same(model.set_params(exportable=True).fit(X, y), X)
    assert any("'note'" in note for note in model.notes_)


@TASKS
def test_shap_values_add_up_by_the_users_columns(n_classes):
    X = table(n_classes, seed=1)[0][:2]
    for model, background in [(searched(n_classes), None), (routed(searched(n_classes)), table(n_classes)[0])]:
        result = shap_values(model, X[X.columns[::-1]], background=background, n_permutations=8)
        assert result.feature_names == list(X.columns)
        assert result.values.shape[:2] == X.shape
        assert not result.values[:, -1].any()
        np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), scores(model, X), atol=1e-10)


def test_a_sum_of_trees_gets_tree_shap():
    X, y = table(0)
    X = X[["size", "floor", "noise"]]
    model = soop.AutoRegressor(models="tree", trials=1, split="random").fit(X, np.log(y))
    expected = sum(
        one.weight * one.link.scale * shap_values(one.learner, X[:5].to_numpy()).values for one in model.members_
    ) / sum(one.weight for one in model.members_)
    np.testing.assert_allclose(shap_values(model, X[:5]).values, expected, atol=1e-12)


def outcome(predict, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return predict(X).round(12).tolist(), [str(each.message) for each in caught]
        except ValueError as error:
            return str(error)


CELLS = [
    None,
    np.nan,
    np.inf,
    3,
    np.float32(0.5),
    2**70,
    True,
    "",
    "?",
    "1.25",
    "007",
    "1,5",
    "1.234",
    "many",
    " 마을 2 ",
]
CELLS += ["TRUE", "2024-02-29", "2024-02-30", "2024-02-29 13:05:00", "3/4/2024", date(1969, 12, 31), pd.NaT, pd.NA]
CELLS += [pd.Timestamp("2024-02-29 23:30", tz="Asia/Seoul"), [1.0, 2.0]]


@pytest.mark.parametrize("column", ["size", "town", "day", "is_new", "constant"])
def test_a_record_gets_the_codes_warnings_and_errors_of_a_frame(column):
    model, record = searched(2), table(2)[0].dropna().iloc[0].to_dict()
    assert model.encoder_.record_codes(record) is not None
    for cell in CELLS:
        changed = record | {column: cell}
        assert outcome(model.predict_proba, changed) == outcome(model.predict_proba, as_known_frame(changed)), cell
    del record[column]
    assert outcome(model.predict_proba, record) == outcome(model.predict_proba, pd.DataFrame([record]))


@TASKS
def test_one_row_is_predicted_as_it_is_among_many(n_classes):
    X, model = pd.concat([table(n_classes, seed)[0][:20] for seed in (0, 1)]), searched(n_classes)
    alone = np.concatenate([scores(model, record) for record in X.to_dict("records")])
    np.testing.assert_allclose(alone, scores(model, X), rtol=1e-10)


def test_a_record_with_a_time_zone_is_read_in_utc():
    X = pd.DataFrame({"day": pd.date_range("2023-12-25", periods=60, freq="5h", tz="Asia/Seoul")})
    encoder = ColumnEncoder().fit(X)
    np.testing.assert_array_equal(
        np.vstack([encoder.record_codes({"day": day}) for day in X.day]), encoder.transform(X)
    )


def test_a_run_reads_a_record_as_it_reads_a_frame(tmp_path):
    X, y = table(2)
    X["cabin"] = [f"{'ABC'[i % 3]}/{i % 40}" for i in range(len(y))]
    X["note"] = [f"we saw {i} rooms and {i % 7} doors" for i in range(len(y))]
    X.assign(y=y).to_csv(tmp_path / "train.csv", index=False)
    model = soop.train(tmp_path / "train.csv", "y", models="linear", trials=1, split="random").model
    record = X.dropna().iloc[0].to_dict()
    assert model.predictors_[0].encoder().record_codes(record) is not None
    for changed in (record | {column: cell} for column in ("size", "is_new", "day", "note", "cabin") for cell in CELLS):
        assert outcome(model.predict_proba, changed) == outcome(model.predict_proba, as_known_frame(changed)), changed
    soop.save(model, tmp_path / "model.soop")
    assert soop.load(tmp_path / "model.soop").predict(record) == model.predict(record)
