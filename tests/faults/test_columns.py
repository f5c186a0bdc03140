"""Columns, categories, classes and the forms of an array."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

import soop
from benchmarks.learners import set_if_taken
from tests.faults.learners import (
    CLASSIFIERS,
    EVERY,
    OF_TREES,
    SEARCHES,
    counts,
    named,
    outputs,
    over,
    trees_of,
)

TAKE_TEXT = OF_TREES | {"CategoricalNB"}
ODD_NAMES = ["a,b", "[0]", "\"숲\" 'x'", "<script>$1$</script>"]


def towns(values, categories=None):
    return pd.DataFrame({"town": pd.Categorical(values, categories)})


@over(TAKE_TEXT | SEARCHES)
def test_categories_match_by_value_and_unseen_ones_are_missing(model):
    seen = ["서울", "부산", "제주", None]
    expected = outputs(model.fit(towns(seen * 40), [0, 1, 0, 1] * 40), towns(seen))
    assert not np.allclose(expected[0], expected[1])
    assert_array_equal(outputs(model, towns(["제주", "부산"], ["제주", "부산"])), expected[[2, 1]])
    assert_array_equal(outputs(model, towns(["대구", "서울"], ["서울", "대구"])), expected[[3, 0]])


@over(named("Tree", "Forest", "GradientBoosting", "CategoricalNB"))
def test_a_code_beyond_the_table_is_missing(model):
    X = np.tile([0, 1, 2, np.nan], 40)[:, None]
    set_if_taken(model, categorical_features=[0]).fit(X, [0, 1, 0, 1] * 40)
    assert_array_equal(outputs(model, [[3], [255], [70_000], [2**40]]), outputs(model, [[np.nan]] * 4))


@pytest.mark.parametrize("n_categories", [300, 50_000])
@over(TAKE_TEXT)
def test_a_column_of_many_categories_fits(model, n_categories):
    codes = np.arange(max(2 * n_categories, 12_000)) % n_categories
    X, y = (
        pd.DataFrame({"id": np.char.add("k", codes.astype(str)), "half": codes % 2 * (n_categories > 300)}),
        codes % 2,
    )
    assert set_if_taken(model, n_estimators=5).fit(X, y).score(X, y) > 0.95


@over(EVERY)
def test_reordered_columns_are_refused(model):
    X, y = counts(60)
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        outputs(model.fit(frame, y), frame.iloc[:, ::-1])


@over(EVERY | SEARCHES)
def test_odd_names_survive_fitting_and_saving(model, tmp_path):
    X, y = counts(100)
    frame = pd.DataFrame(X, columns=ODD_NAMES)
    soop.save(model.fit(frame, y), tmp_path / "model.soop")
    loaded = soop.load(tmp_path / "model.soop")
    assert loaded.feature_names_in_.tolist() == ODD_NAMES
    assert_array_equal(outputs(loaded, frame), outputs(model, frame))


@over(named("DecisionTree", "ExtraTreeC", "ExtraTreeR"))
def test_odd_names_survive_drawing(model):
    X, y = counts(200)
    (tree,) = trees_of(model.set_params(max_features=None).fit(pd.DataFrame(X, columns=ODD_NAMES), y))
    figure = Figure()
    boxes = soop.tree.plot_tree(tree, max_depth=2, ax=figure.subplots())
    figure.draw_without_rendering()
    assert ODD_NAMES[tree.tree_.feature[0]] in boxes[0].get_text().replace(r"\$", "$")
    assert all(name in soop.tree.export_text(tree, max_depth=None) for name in ODD_NAMES)


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:Number of classes in training fold")
@over(CLASSIFIERS - {"NuSVC"} | {"AutoClassifier"})  # no useful nu is feasible for a class of one row
def test_a_class_of_one_row_gets_its_column(model):
    X, y = counts(10_001)
    X[:, 0], y[17] = 9 * y, 2
    set_if_taken(model, probability=True, n_iter_no_change=3)
    assert outputs(model.fit(X, y), X[:50]).shape == (50, 3)
    if hasattr(model, "predict_proba"):
        shares = cross_val_predict(model, X[:150], y[:150], cv=5, method="predict_proba")
        assert shares.shape == (150, 3)
        assert_allclose(shares.sum(axis=1), 1)


def _forms(X, folder):
    np.save(folder / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    yield from (np.load(folder / "X.npy", mmap_mode="r"), np.asfortranarray(X), unaligned, X.tolist())
    yield from (np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1])
    yield from (X.astype(dtype) for dtype in (np.float32, np.float16, np.int8, np.uint64, ">f8", object))
    yield from (pd.DataFrame(X).astype(dtype) for dtype in ("float64", "Int64", "Float32", "int32[pyarrow]"))


@over(EVERY)
def test_no_form_of_an_array_changes_the_result_or_is_changed(model, tmp_path):
    X, y = counts(300)
    weights = y + 1.0
    expected = outputs(clone(model).fit(X, y, weights), X)
    y.flags.writeable = weights.flags.writeable = False
    for form in _forms(X, tmp_path):
        result = outputs(clone(model).fit(form, y, weights), form)
        assert_allclose(result, expected, rtol=1e-9, atol=1e-12 if result.dtype == np.float64 else 1e-6)
        assert_array_equal(np.asarray(form, float), X)
    flags = X > 1
    assert_allclose(*(outputs(clone(model).fit(form, y), form) for form in (flags, flags * 1.0)), rtol=1e-9)
