"""Text models and the parts of short strings, from the kernels up to a saved search."""

import re
import unicodedata
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.features.text import TextModels, score_names
from soop.auto.problem import EncodedRows, Problem
from soop.columns.encoder import ColumnEncoder
from soop.columns.typed_table import infer_types
from soop.engine.linear.many_ridges import solve_ridges
from soop.model import ngrams
from soop.model.ngrams import NgramModel, Vectorizer


def hashed(values, key):
    for value in values:
        key = ((key ^ value) * 0x2C1B3C6D + 1) % 2**32
        key ^= key >> 15
    return key


def reference_counts(cell, n_characters, n_bits):
    """This also pins the hash, on which stored models depend."""
    text, half = " ".join(unicodedata.normalize("NFKC", cell or "").lower().split()), 2 ** (n_bits - 1)
    words = [hashed(map(ord, word), 1) for word in re.findall(r"[^\W_]+|\S", text)]
    pairs = [hashed([0, word], previous) for previous, word in zip([1, *words], words, strict=False)]
    padded = f" {text} " if text else " "
    starts = range(len(padded) - 1)
    runs = [
        padded[start : start + n] for start in starts for n in range(1, n_characters + 1) if start + n <= len(padded)
    ]
    keys = [key % half for key in (*words, *pairs, hashed(map(ord, text), 2))]
    return Counter(keys + [half + hashed(map(ord, run), 3) % half for run in runs])


@pytest.mark.parametrize("n_characters", [0, 3])
def test_vectors_match_a_plain_tf_idf(n_characters, monkeypatch):
    monkeypatch.setattr(ngrams, "_BLOCK_BYTES", 200)
    generator, alphabet = np.random.default_rng(0), [*"aAb1 \t!_é한中。😀", "e\u0301", "\uff21"]
    cells = ["".join(generator.choice(alphabet, generator.integers(25))) for _ in range(60)] + [None, " "]
    vectorizer, vectors = Vectorizer.learn(pa.array(["sliced off", *cells])[1:], n_characters, 10_000)
    counts = [reference_counts(cell, n_characters, vectorizer.n_bits) for cell in cells]
    n_cells = Counter(bucket for own in counts for bucket in own)
    buckets = sorted(bucket for bucket, n in n_cells.items() if n > 1)
    assert vectorizer.buckets.tolist() == buckets
    expected = np.array([[1 + np.log(own[bucket]) if bucket in own else 0 for bucket in buckets] for own in counts])
    expected *= [1 + np.log((1 + len(cells)) / (1 + n_cells[bucket])) for bucket in buckets]
    for half in np.split(expected, [np.searchsorted(buckets, 2 ** (vectorizer.n_bits - 1))], axis=1):
        half /= np.maximum(np.linalg.norm(half, axis=1, keepdims=True), 1e-9)
    assert_allclose(vectors.toarray(), expected, atol=1e-6)
    model = NgramModel(vectorizer, ["score"], generator.normal(size=(len(buckets), 1)).astype(np.float32))
    assert_allclose(model.scores(pa.array(cells)), expected @ model.coefficients, atol=1e-5)
    assert model.scores(pa.array([], pa.string())).shape == (0, 1)
    assert_allclose(model.scores(pa.array([None], pa.string())), model.scores(pa.array([""])))


@pytest.mark.parametrize("n_scores", [1, 3, 37])
def test_scores_round_each_product_as_every_processor_does(n_scores):
    cells = pa.array(["red fox ran", "a red hen", "", "the fox and the hen ran"])
    vectorizer, vectors = Vectorizer.learn(cells, 3, 100)
    coefficients = np.random.default_rng(0).normal(size=(vectors.shape[1], n_scores)).astype(np.float32)
    entries = vectors.tocoo()
    expected = np.zeros((len(cells), n_scores), np.float32)
    for row, column, value in zip(entries.row, entries.col, entries.data, strict=True):
        expected[row] += value * coefficients[column]
    assert_array_equal(vectorizer.products(cells, coefficients), expected)


def test_a_very_long_cell_is_cut_even_inside_a_character():
    cell = "한" * ngrams.MAX_CELL_BYTES
    _, vectors = Vectorizer.learn(pa.array([cell, cell + " more"]), 4, 100)
    assert vectors.nnz
    assert (vectors[[0]] != vectors[[1]]).nnz == 0


def test_many_ridges_reach_the_solutions_of_the_normal_equations():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(40, 12)) * (generator.random((40, 12)) < 0.3) / 2
    targets, costs = generator.normal(size=(40, 19)), generator.integers(3, size=(40, 19)) / 2
    solution = solve_ridges(sparse.csr_array(X), targets, costs, 60, 0)
    for own, y, cost in zip(solution.T, targets.T, costs.T, strict=True):
        assert_allclose(own, np.linalg.solve(X.T * cost @ X + np.eye(12), X.T @ (cost * y)), atol=1e-4)


def reviews(n_rows, n_classes=2, separator=" "):
    """Each of many rare words hints at the class only through its stem, so whole words cannot find it."""
    generator, syllables = np.random.default_rng(0), [chr(0xAC00 + 28 * index) for index in range(200)]
    y = generator.integers(n_classes, size=n_rows)
    cells = [["".join(word) for word in generator.choice(syllables[40:], (5, 3))] for _ in y]
    for words, label in zip(cells, y, strict=True):
        words[2] = syllables[label * 8 + generator.integers(8)] + words[2]
    return pd.DataFrame({"review": [separator.join(words) for words in cells]}), y


def test_no_score_has_seen_its_own_row_its_unit_or_a_validation_row():
    X, y = reviews(120)
    problem, typed, units = Problem(2, "log_loss", 1, 0), infer_types(X), np.arange(120) // 3

    def scores(y):
        encoder = ColumnEncoder()
        rows = EncodedRows(encoder.learn(typed.used(), typed.columns, score_names(problem)), y, None)
        (fold,) = TextModels(problem, encoder, typed.used(), rows).fold_scores([np.split(np.arange(120), [90])], units)
        return np.r_[fold.training, fold.validation]

    original = scores(y)
    assert_array_equal(scores(np.r_[y[:90], 1 - y[90:]]), original)
    flipped = scores(np.r_[1 - y[:3], y[3:]])
    assert_allclose(flipped[:3], original[:3], atol=1e-5)
    assert np.abs(flipped - original).max() > 0.01


@pytest.mark.parametrize(("n_classes", "models"), [(2, "linear"), (3, "boosting"), (0, "linear")])
def test_the_search_learns_from_parts_of_words_and_saves_what_it_learned(n_classes, models, tmp_path):
    X, y = reviews(900, n_classes or 2)
    estimator = AutoClassifier if n_classes else AutoRegressor
    one, two = (estimator(models=models, trials=1, n_jobs=n).fit(X[:700], y[:700]) for n in (1, 2))
    assert (np.round(one.predict(X[700:])) == y[700:]).mean() > 0.93
    soop.save(one, tmp_path / "model.soop")
    method = "predict_proba" if n_classes else "predict"
    for other in (two, soop.load(tmp_path / "model.soop")):
        assert_array_equal(getattr(other, method)(X[700:]), getattr(one, method)(X[700:]))


def test_text_that_says_nothing_scores_no_better_than_a_constant():
    X, _ = reviews(150)
    generator = np.random.default_rng(1)
    X = X.sample(900, replace=True, random_state=0).assign(noise=generator.normal(size=900))
    model = AutoClassifier(models="boosting", metric="log_loss", trials=1).fit(X, generator.integers(2, size=900))
    assert model.leaderboard_.validation.min() > 0.68
    assert model.assessment_.score == pytest.approx(np.log(2), abs=0.03)


def test_a_model_with_damaged_ngrams_is_refused(tmp_path):
    model = AutoClassifier(models="linear", trials=1).fit(*reviews(60))
    model.encoder_.features_[0].ngrams.vectorizer.buckets[-1] = 2**30
    with pytest.raises(ValueError, match="do not fit together"):
        soop.save(model, tmp_path / "model.soop")


def encoded(cells, kind):
    typed, encoder = infer_types(pd.DataFrame({"x": cells}), {"x": kind}), ColumnEncoder()
    encoder.learn(typed.used(), typed.columns, ["score"])
    return encoder


def test_a_compound_code_is_split_into_categories_and_numbers():
    encoder = encoded([f"{'AAB'[row % 3]}/{row}/{'PS'[row % 2]}" for row in range(60)] + [None], "category")
    assert encoder.get_feature_names_out().tolist() == ["x", "x: part 1", "x: part 2 as a number", "x: part 3"]
    codes = encoder.codes(pa.table({"x": ["B/777/P", "Z/x", None]}))
    assert_array_equal(codes[:, 1:], [[1, 777, 0], [np.nan] * 3, [np.nan] * 3])
    assert encoded([f"c{row}" for row in range(60)], "category").roles() == ["category"]


def test_a_part_that_rows_share_is_a_category_as_well_as_a_number():
    encoder = encoded([f"{row // 2:04}_{row % 2:02}" for row in range(100)], "category")
    assert encoder.n_categories().tolist() == [100, -1, 50, -1]


@pytest.mark.parametrize("kind", ["category", "text"])
def test_job_titles_are_both_a_category_and_a_text(kind):
    titles = [f"{level} {field}x officer" for level in ("aa", "bb", "cc", "dd", "ee", "ff") for field in "uvwxyz"] * 3
    assert {"category", "score"} <= set(encoded(titles, kind).roles())


def test_names_and_codes_that_seldom_repeat_are_not_identifiers():
    words = [first + second for first in "bcdfg" for second in "aeiou"]
    names = [f"{first} {second}" for first in words for second in words]
    codes = [f"{'ABC'[row % 3]}/{row % 618}/{'PS'[row % 2]}" for row in range(625)]
    files = [f"{['cat', 'dog'][row % 2]}_{row}" for row in range(625)]  # This must stay out: it spells the label.
    columns = infer_types(pd.DataFrame({"product": names, "cabin": codes, "file": files})).columns
    assert [column.kind for column in columns] == ["text", "category", "identifier"]


def test_both_routes_of_a_table_with_entities_use_the_text(tmp_path):
    X, y = reviews(1200)
    generator = np.random.default_rng(0)
    writers = generator.integers(80, size=1200)
    X["writer_id"] = [f"w{writer}" for writer in writers]
    amounts = 2 * y + generator.normal(size=80)[writers]
    model = AutoRegressor(models="linear", trials=1).fit(X[:1000], amounts[:1000])
    assert {member.route.is_known for member in model.members_} == {False, True}
    scores = model.encoder_.summary_.percentiles[:, np.array(model.encoder_.roles()) == "score"]
    assert scores.std(axis=0).min() > 0.01
    soop.save(model, tmp_path / "model.soop")
    for rows in (X[1000:], X[1000:].assign(writer_id=["new", None] * 100)):
        with warnings.catch_warnings(action="ignore"):  # The new writer is reported.
            predictions = soop.load(tmp_path / "model.soop").predict(rows)
        assert predictions[y[1000:] == 1].mean() - predictions[y[1000:] == 0].mean() > 1.3
