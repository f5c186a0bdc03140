"""Keys of every width, and the network that sorts them."""

import numpy as np
import pytest
from numba import njit
from scipy.sparse import csc_array

from soop.engine.cart import ranking, workspace
from soop.engine.cart.sorting_network import MAX_SORTED_SAMPLES, POSITION_BITS, SORTED_KEY_LIMIT, sorting_network
from soop.engine.cart.vectors import LANES
from soop.runtime.jit.span import span
from soop.tree import DecisionTreeRegressor


def test_the_network_sorts_every_size():
    sort = njit(lambda network, keys, size, items: network.sort(span(keys), size, span(items)))
    rng, items = np.random.default_rng(0), np.empty((MAX_SORTED_SAMPLES, LANES), np.uint32)
    assert workspace._SAMPLES_PER_LANE * LANES <= MAX_SORTED_SAMPLES
    for size in range(1, MAX_SORTED_SAMPLES + 1):
        keys = rng.integers([2, 2, 2, 5, 50, 1000, SORTED_KEY_LIMIT, 2], size=items.shape, dtype=np.int32)
        keys[:, -1] += SORTED_KEY_LIMIT - 2
        sort(sorting_network(), keys.ravel(), size, items.ravel())
        np.testing.assert_array_equal(items[:size] % 2**POSITION_BITS, keys[:size].argsort(axis=0, kind="stable"))
        np.testing.assert_array_equal(items[:size] >> POSITION_BITS, np.sort(keys[:size], axis=0))


@pytest.mark.parametrize(("n_values", "width"), [(256, 1), (257, 2), (2**16, 2), (2**16 + 1, 3)])
def test_ranks_take_the_fewest_bytes(n_values, width):
    places = np.random.default_rng(0).permutation(n_values)
    columns = ranking.rank_columns(places[:, None] / 7, None, 1)
    assert columns.info["width"][0] == width
    np.testing.assert_array_equal(ranking.unpacked_keys(columns, 0), places)


@pytest.mark.parametrize("form", [np.asarray, csc_array])
def test_a_tree_on_keys_of_three_bytes_fits_every_row(form):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=70_000), rng.integers(200, size=70_000)])
    y = np.floor(100 * X[:, 0]) + X[:, 1] % 2
    np.testing.assert_array_equal(DecisionTreeRegressor(random_state=0).fit(form(X), y).predict(X), y)


def test_keys_too_large_to_sort_give_the_same_tree(monkeypatch):
    rng, rank_columns = np.random.default_rng(0), ranking.rank_columns
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    expected = DecisionTreeRegressor(random_state=0).fit(X, y)._trees.trees.nodes

    def with_large_keys(*args, **keywords):
        columns = rank_columns(*args, **keywords)
        ranks = np.zeros((3, 400), np.int32)
        ranks[:, :300] = [ranking.unpacked_keys(columns, feature) + SORTED_KEY_LIMIT - 150 for feature in range(3)]
        columns.ranks, columns.flat_ranks = ranks.view(np.uint8), ranks.view(np.uint8).ravel()
        columns.info["width"] = 4
        return columns

    monkeypatch.setattr("soop.tree.builder.rank_columns", with_large_keys)
    assert DecisionTreeRegressor(random_state=0).fit(X, y)._trees.trees.nodes.tobytes() == expected.tobytes()
