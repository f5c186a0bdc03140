"""The fast kernels against slow, obvious references."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from soop.engine.boosting.communicator import LOCAL
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.binning import bin_rows, find_bins
from soop.engine.boosting.hist.partition import IN_BAG, DataPartition
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.boosting.sampling import VALIDATION, hold_out, initial_roles
from soop.ensemble.boosting import GradientBoostingRegressor
from soop.ensemble.boosting import HistGradientBoostingClassifier as Classifier
from soop.ensemble.boosting import HistGradientBoostingRegressor as Regressor
from soop.model.trees.binned_predictor import make_binned_predictor
from soop.model.trees.nodes import FEATURE_SHIFT, THRESHOLD
from soop.model.trees.predict import add_predictions, find_leaves
from soop.model.trees.quickscorer import leaf_masks, row_scorers
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span

quick = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow])


def binned(X, max_bins=255, weights=None):
    samples = Samples(np.zeros(len(X)), weights, initial_roles(weights, len(X)))
    mapper = find_bins([X], np.full(X.shape[1], -1), samples, max_bins=max_bins, seed=0, n_threads=1)
    return mapper, bin_rows(mapper, [X], 1)


@quick
@given(st.lists(st.floats(), min_size=1, max_size=60), st.integers(2, 70))
def test_a_bin_counts_the_edges_below(values, max_bins):
    x = np.array(values)
    mapper, bins = binned(x[:, None], max_bins)
    edges, n_distinct = mapper.edges[0, : mapper.n_bins[0] - 2], len(np.unique(x[~np.isnan(x)]))
    np.testing.assert_array_equal(bins[0], np.where(np.isnan(x), 0, 1 + np.searchsorted(edges, x)))
    assert len(set(bins[0]) - {0}) == min(n_distinct, max_bins)


def test_bins_have_equal_weight_and_a_heavy_value_has_its_own():
    x = np.random.default_rng(0).normal(size=50_000)
    counts = np.bincount(binned(x[:, None], 50)[1][0])[1:]
    assert counts.tolist() == [1000] * 50
    x[500:] = 0.25
    codes = binned(x[:, None], 51)[1][0]
    assert codes[-1] not in codes[:500]
    assert np.bincount(codes[:500]).max() <= 15


def test_a_weight_bins_like_repeated_rows():
    rng = np.random.default_rng(0)
    X, repeats = rng.normal(size=(900, 2)), rng.integers(0, 4, 900)
    weighted, repeated = binned(X, 20, repeats * 1.0)[1], binned(X.repeat(repeats, axis=0), 20)[1]
    assert (weighted.repeat(repeats, axis=1) == repeated).mean() > 0.98


@quick
@given(st.integers(0, 10**6), st.sampled_from([0.125, 0.5, 0.75]), st.booleans())
def test_group_quantiles(seed, quantile, is_weighted):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(1, 300)
    values = rng.normal(size=n_rows).round(rng.integers(0, 9)) * 10.0 ** rng.integers(-30, 30)
    groups, weights = rng.integers(-1, 4, n_rows, np.int32), rng.choice([1, 2, 4], n_rows) if is_weighted else None
    for interpolate in (False, True):
        method = ("averaged_inverted_cdf" if is_weighted else "linear") if interpolate else "inverted_cdf"
        scaled = weights * 1e-8 if is_weighted else None
        for group, found in enumerate(group_quantiles(LOCAL, values, scaled, groups, 5, quantile, interpolate)):
            own = values.repeat((groups == group) * (weights if is_weighted else 1))
            expected = np.quantile(own, quantile, method=method) if len(own) else 0
            assert found == pytest.approx(expected, rel=0, abs=1e-14 * abs(values).max())


def test_validation_rows_are_stratified_and_every_class_keeps_a_row():
    labels, roles = np.repeat([0, 1, 2], [899, 100, 1]), np.zeros(1000, np.uint8)
    hold_out(LOCAL, roles, labels, 3, 0.1, seed=0)
    assert np.bincount(labels[roles == VALIDATION], minlength=3).tolist() == [90, 10, 0]


@pytest.mark.parametrize("seed", range(5))
def test_a_partition_is_stable_and_leaves_other_nodes_alone(seed):
    rng = np.random.default_rng(seed)
    bins, goes_right = rng.integers(0, 256, 300, np.uint8), (rng.random(256) < seed / 4).astype(np.uint8)
    rows, bounds = rng.permutation(300).astype(np.uint16), np.zeros((1, 12), np.int32)
    partition = DataPartition(
        indices=rows[None],
        bounds=bounds,
        scratch=np.empty((1, 300), np.int32),
        tile_rows=300,
        is_replicated=False,
        roles=np.zeros(300, np.uint8),
        subsample=1.0,
        seed=0,
        row_numbers=np.empty(0, np.int64),
    )
    for size in (*range(18), 200):
        start, expected = rng.integers(50), rows.copy()
        own, bounds[0, :2] = expected[start : start + size], (start, start + size)
        own[:] = own[np.argsort(goes_right[bins[own]], kind="stable")]
        split_root(partition, bins, goes_right)
        middle = start + size - int(goes_right[bins[own]].sum())
        np.testing.assert_array_equal(rows, expected)
        assert bounds[0, [4, 5, 8, 9]].tolist() == [start, middle, middle, start + size]


@jit_entry
def split_root(partition, bins, goes_right):
    partition.split(0, 1, 0, IN_BAG, span(bins), span(goes_right), 0)


def greedy_tree(X, y, weights, n_leaves, min_rows, l2):
    """Predictions of a best-first regression tree, by trying every split of every leaf."""

    def merit(rows):
        return (weights * y)[rows].sum() ** 2 / (weights[rows].sum() + l2)

    def best_split(rows):
        options = [(0.0, rows, rows)]
        for x, missing_go_left in itertools.product(X.T, (False, True)):
            for cut in np.unique(x[rows & ~np.isnan(x)]):
                left = rows & ((x <= cut) | (np.isnan(x) & missing_go_left))
                if min_rows <= left.sum() <= rows.sum() - min_rows:
                    options.append((merit(left) + merit(rows & ~left) - merit(rows), left, rows & ~left))
        return max(options, key=lambda option: option[0])

    leaves = [(best_split(np.ones(len(y), bool)), np.ones(len(y), bool))]
    while len(leaves) < n_leaves and max(split[0] for split, _ in leaves) > 0:
        (_, *halves), _ = leaves.pop(np.argmax([split[0] for split, _ in leaves]))
        leaves += [(best_split(half), half) for half in halves]
    return sum(rows * (weights * y)[rows].sum() / (weights[rows].sum() + l2) for _, rows in leaves)


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_is_the_greedy_one(seed):
    rng = np.random.default_rng(seed)
    n_rows = (60, 400, 4000)[seed % 3]  # the larger tables bundle their columns
    X = rng.integers(0, [2, 3, 5, 1, 12, 30], (n_rows, 6)).astype(float)
    X[rng.random(X.shape) < [0, 0.2, 0, 0.5, 0, 0.1]] = np.nan
    y = np.nan_to_num(X, nan=2.0) @ rng.normal(size=6) / 5 + rng.normal(size=n_rows)
    weights, l2, min_rows = rng.uniform(0.5, 2, n_rows), seed % 2 * 3.0, rng.integers(1, 9)
    model = Regressor(max_iter=1, learning_rate=1, max_leaf_nodes=9, min_samples_leaf=min_rows, l2_regularization=l2)
    mean = np.average(y, weights=weights)
    expected = mean + greedy_tree(X, y - mean, weights, 9, min_rows, l2)
    np.testing.assert_allclose(model.fit(X, y, weights).predict(X), expected, atol=1e-5)


def test_node_statistics_equal_a_recount(mixed):
    X, y = mixed(3000)
    X, weights = X.drop(columns="many"), np.random.default_rng(0).uniform(0.5, 2, 3000)
    model = Regressor(max_iter=4).fit(X, y, weights)
    fitted = model._model.fitted
    leaves = (find_leaves(fitted.trees, model._matrix(X)) + fitted.trees.starts[:-1, :1]).ravel()
    table, is_leaf = fitted.node_table(), fitted.trees.nodes["jump"] == 0
    np.testing.assert_array_equal(table.n_rows[is_leaf], np.bincount(leaves)[is_leaf])
    np.testing.assert_allclose(table.weights[is_leaf], np.bincount(leaves, np.tile(weights, 4))[is_leaf], rtol=1e-6)


def test_a_categorical_split_is_the_best_of_all_subsets():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 8, 8000)
    y = rng.normal(size=8)[codes]
    model = Regressor(max_iter=1, learning_rate=1, max_leaf_nodes=2, categorical_features=[0]).fit(codes[:, None], y)
    sides = (np.isin(codes, subset) for size in range(1, 5) for subset in itertools.combinations(range(8), size))
    least = min(y[side].var() * side.mean() + y[~side].var() * (~side).mean() for side in sides)
    assert np.mean((model.predict(codes[:, None]) - y) ** 2) == pytest.approx(least)


@pytest.mark.parametrize(
    "parameters", [{}, {"max_depth": 12}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.01}, {"subsample": 0.5}]
)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_the_partition_gives_the_leaves_that_prediction_finds(parameters, n_threads, mixed, monkeypatch):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    monkeypatch.setattr("soop.runtime.parallel.threads._cores", lambda: n_threads)
    for name in ("_WORK_PER_THREAD", "_MIN_STOLEN_WORK", "_WORK_BETWEEN_STEALS"):
        monkeypatch.setattr(f"soop.engine.cart.parallel.{name}", 1000)
    X, y = mixed(3000)
    scores = []
    model = GradientBoostingRegressor(n_estimators=3, random_state=0, **parameters)
    model.fit(X, y, monitor=lambda _, __, variables: scores.append(variables["raw_predictions"][:, 0].copy()))
    np.testing.assert_allclose(scores, list(model.staged_predict(X)), rtol=0, atol=1e-12)


def hard_rows(trees, X):
    """Rows with values at, just below and just above thresholds, and with codes that are no category."""
    rng, nodes, X = np.random.default_rng(0), trees.nodes, np.array(X[:700])
    for column in range(X.shape[1]):
        edges = nodes["value"][(nodes["test"] >> FEATURE_SHIFT == column) & (nodes["test"] & THRESHOLD > 0)]
        odd = [np.nan, np.inf, -np.inf, -0.0, -0.5, 0.5, 63, 64, 251, 252, 253, 300, 2.0**31 - 1, 2.0**31]
        values = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), odd]
        X[:, column] = np.where(rng.random(len(X)) < 0.5, rng.choice(values, len(X)), X[:, column])
    return X


@pytest.mark.parametrize(
    ("estimator", "n_classes", "has_masks"),
    [
        (Regressor(max_iter=140), 0, True),
        (Classifier(max_iter=11), 3, True),
        (Regressor(max_iter=3, max_leaf_nodes=256, min_samples_leaf=2), 0, False),
        (Regressor(max_iter=2, min_samples_leaf=10**6), 0, True),
        (GradientBoostingRegressor(n_estimators=150, max_depth=5, learning_rate=1), 0, True),
    ],
)
def test_the_quick_predictors_give_the_bits_of_the_general_one(estimator, n_classes, has_masks, mixed, monkeypatch):
    monkeypatch.setattr("soop.engine.boosting.hist.target_encoding._RARE_ROWS", 0)
    X, y = mixed(3000)
    X["many"] = "id " + X["many"].str[-2:]
    model = estimator.fit(X, np.digitize(y, [-1, 1]) if n_classes else y)._model
    trees, rows = model.fitted.trees, hard_rows(model.fitted.trees, estimator._matrix(X))
    expected = model.baselines(len(rows))
    add_predictions(trees, rows, expected)
    shallow = make_binned_predictor(trees)
    for layout in (np.ascontiguousarray(rows), np.asfortranarray(rows), np.repeat(rows, 2, axis=1)[:, ::2]):
        sums = model.baselines(len(rows))
        shallow.add_predictions(layout, sums)
        np.testing.assert_array_equal(sums, expected)
    masks, sums = leaf_masks(shallow, model.baseline), model.baselines(len(rows))
    assert (masks is not None) == has_masks
    if has_masks:
        score_row, add_row = row_scorers(masks)
        for row, own in zip(rows, sums, strict=True):
            add_row(row[None], own)
        np.testing.assert_array_equal(sums, expected)
        assert n_classes or [score_row(row[None]) for row in rows] == expected[:, 0].tolist()


def test_derived_predictors_are_not_pickled():
    X = np.random.default_rng(0).normal(size=(1500, 3))
    model = Regressor(max_iter=5).fit(X, X.sum(axis=1))
    before, batch = pickle.dumps(model), model.predict(X)
    for rows in (X, np.asfortranarray(X)):
        np.testing.assert_array_equal([model.predict(rows[row : row + 1])[0] for row in range(300)], batch[:300])
    assert model._model._add_row is not None
    assert len(pickle.dumps(model)) == len(before)


def test_a_damaged_model_is_refused(mixed):
    model = Regressor(max_iter=2, linear_leaves=True).fit(*mixed(500))
    model._check_loaded()
    model._model.linear.columns[0, 0] = 99
    with pytest.raises(ValueError, match="damaged"):
        model._check_loaded()
