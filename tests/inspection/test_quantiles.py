import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import make_friedman1

import soop
from soop.ensemble import ExtraTreesRegressor, RandomForestRegressor
from soop.model.explain.quantiles import find_neighbours, neighbour_quantiles
from tests.inspection.models import table


def wave(n_rows):
    generator = np.random.default_rng(0)
    x = generator.uniform(0, 10, n_rows)
    return x[:, None], np.sin(x) + generator.normal(0, 0.1 + x / 10)


def test_kernel_against_weights_counted_by_hand():
    X, y = make_friedman1(600, noise=1, random_state=0)
    weights, levels = 1.0 + np.arange(600) % 3, np.array([0, 0.05, 0.3, 0.5, 0.99, 1])
    forest = RandomForestRegressor(7, min_samples_leaf=30, random_state=0).fit(X, y, weights)
    found = neighbour_quantiles(find_neighbours(forest._trees.trees, X, y, weights, 1), X[:20], levels, 1)
    leaves = forest.apply(X)
    for own, quantiles in zip(leaves, found, strict=False):
        shared = (leaves == own) * weights[:, None]
        masses = (shared / shared.sum(axis=0)).mean(axis=1)[y.argsort()]
        targets, masses, count = np.sort(y)[masses > 0], masses[masses > 0], 1 / (masses**2).sum()
        places = ((masses.cumsum() - masses / 2) * count + 0.5) / (count + 1)
        np.testing.assert_allclose(quantiles, np.interp(levels, places, targets))


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("data", [wave(5000), make_friedman1(5000, noise=1, random_state=0)], ids=["1", "10 columns"])
def test_intervals_cover_held_out_rows(forest, data):
    X, y = data
    model = forest(40, keep_rows=True, random_state=0).fit(X[:2500], y[:2500])
    quantiles = model.predict_quantiles(X[2500:], [0.05, 0.25, 0.5, 0.75, 0.95])
    below = (y[2500:, None] < quantiles).mean(axis=0)
    assert 0.87 <= below[4] - below[0] <= 0.95
    np.testing.assert_allclose(below[1:4], [0.25, 0.5, 0.75], atol=0.04)
    assert (np.diff(quantiles) >= 0).all()


def test_large_leaves_are_sampled_evenly():
    y = np.random.default_rng(0).exponential(size=20_000)
    model = RandomForestRegressor(20, keep_rows=True, random_state=0).fit(np.zeros((len(y), 1)), y)
    below = (y[:, None] < model.predict_quantiles([[0]], [0.1, 0.5, 0.9])).mean(axis=0)
    np.testing.assert_allclose(below, [0.1, 0.5, 0.9], atol=0.025)


def test_shapes_outputs_and_weights():
    X, y = table()
    weights = np.arange(len(y)) % 2
    model = RandomForestRegressor(5, keep_rows=True).fit(X, np.c_[y, np.where(weights, -1.0, 1e9)], weights)
    quantiles = model.predict_quantiles(X, [0.9, 0.1, 0.9])
    assert quantiles.shape == (300, 2, 3)
    assert (quantiles[:, 1] == -1).all()
    assert (quantiles[:, 0, 0] > quantiles[:, 0, 1]).all()
    np.testing.assert_array_equal(model.predict_quantiles(X, 0.1), quantiles[..., 1])
    assert model.fit(X[:1], [4]).predict_quantiles(X[:2], 0.5).tolist() == [4, 4]


def test_nothing_is_kept_or_changed_unless_asked():
    X, y = wave(300)
    plain, keeping = (RandomForestRegressor(5, keep_rows=keep, random_state=0).fit(X, y) for keep in (False, True))
    np.testing.assert_array_equal(plain.predict(X), keeping.predict(X))
    assert X[:4].tobytes() not in pickle.dumps(plain)
    with pytest.raises(ValueError, match="keep_rows=True"):
        plain.predict_quantiles(X)
    with pytest.raises(ValueError, match="from 0 to 1"):
        keeping.predict_quantiles(X, [5, 95])


@pytest.mark.parametrize("convert", [np.asarray, csr_matrix])
def test_survives_saving_and_follows_the_trees(convert, tmp_path):
    X, y = wave(300)
    model = RandomForestRegressor(5, keep_rows=True, random_state=0).fit(convert(X), y)
    size, expected = len(pickle.dumps(model)), model.predict_quantiles(X)
    assert len(pickle.dumps(model)) == size
    soop.save(model, tmp_path / "model.soop")
    np.testing.assert_array_equal(soop.load(tmp_path / "model.soop").predict_quantiles(convert(X)), expected)
    del model.estimators_[2:]
    assert not np.array_equal(model.predict_quantiles(X), expected)
    model._training_rows = model._training_rows._replace(weights=np.ones(3))
    with pytest.raises(ValueError):  # noqa: PT011
        model._check_loaded()
