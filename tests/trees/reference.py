"""CART by brute force, and a check of every node of a fitted tree against it."""

import itertools

import numpy as np
from scipy.special import xlogy

from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

CLASS_IMPURITIES = {"gini": lambda p: 1 - p @ p, "entropy": lambda p: -xlogy(p, p).sum() / np.log(2)}
CRITERIA = [*CLASS_IMPURITIES, "squared_error", "poisson", "absolute_error"]


def new_tree(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in CLASS_IMPURITIES else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **parameters)


def random_limits(rng):
    return {
        "min_samples_leaf": rng.choice([1, 1, 2, 5]),
        "min_samples_split": rng.choice([2, 2, 9]),
        "min_weight_fraction_leaf": rng.choice([0, 0, 0.03]),
    }


def weighted_median(y, weights):
    order = np.argsort(y)
    y, below = y[order], np.cumsum(weights[order])
    middle = np.searchsorted(below, below[-1] / 2 * (1 - 1e-12))
    return (
        (y[middle] + y[middle + 1]) / 2 if np.isclose(below[middle], below[-1] / 2, rtol=1e-12, atol=0) else y[middle]
    )


def value_and_impurity(criterion, y, weights):
    """For one output. Classes are numbered from 0."""
    if criterion in CLASS_IMPURITIES:
        shares = np.bincount(y, weights) / weights.sum()
        return shares, CLASS_IMPURITIES[criterion](shares)
    centre = weighted_median(y, weights) if criterion == "absolute_error" else np.average(y, weights=weights)
    if criterion == "poisson":
        losses = xlogy(y, y / centre) if centre else 0 * y
    else:
        losses = abs(y - centre) ** (1 if criterion == "absolute_error" else 2)
    return np.array([centre]), np.average(losses, weights=weights)


def cost(criterion, Y, weights):
    return weights.sum() * np.mean([value_and_impurity(criterion, y, weights)[1] for y in Y.T])


def partitions(x, is_categorical):
    """Every way for one column to send rows left."""
    is_missing = np.isnan(x)
    if is_categorical:
        x = np.where(is_missing, -1, x)
        categories = np.unique(x)
        for size in range(1, len(categories)):
            yield from (np.isin(x, chosen) for chosen in itertools.combinations(categories[1:], size))
        return
    for value in np.unique(x[~is_missing]):
        yield x <= value
        if is_missing.any():
            yield (x <= value) | is_missing


def is_allowed(model, left, Y, weights, total_weight):
    sides = (left, ~left)
    return (
        min(side.sum() for side in sides) >= model.min_samples_leaf
        and min(weights[side].sum() for side in sides) >= model.min_weight_fraction_leaf * total_weight * (1 - 1e-12)
        and (model.criterion != "poisson" or all(Y[side].sum(axis=0).min() > 0 for side in sides))
    )


def split_cost(criterion, left, Y, weights):
    return cost(criterion, Y[left], weights[left]) + cost(criterion, Y[~left], weights[~left])


def goes_left(model, node, X):
    tree = model.tree_
    x = X[:, tree.feature[node]]
    if np.isnan(tree.threshold[node]):
        left = ~np.isin(x, model.categories_[tree.feature[node]][tree.right_codes(node)].astype(float))
    else:
        left = x <= tree.threshold[node]
    return np.where(np.isnan(x), bool(tree.missing_go_to_left[node]), left)


def check_tree(model, X, y, weights=None, *, is_optimal=True):
    """Recount every node from the rows routed to it and, if `is_optimal`, look for a better split there."""
    tree, Y = model.tree_, y.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights
    leaves = model.apply(X)
    pending = [(0, np.flatnonzero(weights), 0)]
    while pending:
        node, rows, depth = pending.pop()
        own = Y[rows], weights[rows]
        slack = 1e-9 * cost(model.criterion, *own) + 1e-13 * own[1].sum()
        assert tree.n_node_samples[node] == len(rows)
        assert np.isclose(tree.weighted_n_node_samples[node], own[1].sum(), rtol=1e-12, atol=0)
        assert abs(tree.impurity[node] * own[1].sum() - cost(model.criterion, *own)) <= slack
        for output, column in enumerate(own[0].T):
            value = value_and_impurity(model.criterion, column, own[1])[0]
            np.testing.assert_allclose(tree.value[node, output, : len(value)], value, atol=1e-11)

        least = np.inf
        if (
            is_optimal
            and depth != model.max_depth
            and len(rows) >= model.min_samples_split
            and np.ptp(own[0], axis=0).any()
        ):
            for x, categories in zip(X[rows].T, model.categories_, strict=True):
                allowed = (
                    left
                    for left in partitions(x, categories is not None)
                    if is_allowed(model, left, *own, weights.sum())
                )
                least = min([least, *(split_cost(model.criterion, left, *own) for left in allowed)])
        if tree.children_left[node] < 0:
            assert least == np.inf, f"node {node} should have been split"
            assert (leaves[rows] == node).all()
            continue
        left = goes_left(model, node, X[rows])
        assert is_allowed(model, left, *own, weights.sum())
        assert not is_optimal or abs(split_cost(model.criterion, left, *own) - least) <= slack, f"at node {node}"
        pending += [
            (tree.children_left[node], rows[left], depth + 1),
            (tree.children_right[node], rows[~left], depth + 1),
        ]


def random_table(rng, n_rows, n_columns, missing=0.0):
    """Columns that are continuous, few-valued, many-valued or mostly zero."""
    X = rng.normal(size=(n_rows, n_columns))
    for column in X.T:
        kind = rng.integers(5)
        if kind == 1:
            column[:] = np.round(column * rng.choice([0.5, 1, 3]))
        elif kind == 2:
            column[:] = np.round(column * 12)
        elif kind == 3:
            column[rng.random(n_rows) < 0.8] = 0
        column[rng.random(n_rows) < missing * rng.integers(2)] = np.nan
    return X


def random_target(rng, X, criterion, n_outputs=1, n_classes=None):
    signal = np.sin(2 * np.nan_to_num(X, nan=1.0)) @ rng.normal(size=(X.shape[1], n_outputs))
    Y = signal * rng.choice([0, 1]) + rng.normal(size=signal.shape) * rng.choice([0.2, 2])
    if criterion in CLASS_IMPURITIES:
        edges = np.sort(rng.random((n_classes or rng.choice([2, 2, 3, 7])) - 1))
        Y = np.column_stack([np.unique(np.digitize(y, np.quantile(y, edges)), return_inverse=True)[1] for y in Y.T])
    elif criterion == "poisson":
        Y = rng.poisson(np.exp(Y / 3)) + (np.arange(len(Y)) == 0)[:, None] * 1.0
    return Y[:, 0] if n_outputs == 1 else Y


def random_weights(rng, n_rows):
    whole = rng.integers(0, 4, n_rows) + (np.arange(n_rows) == 0) * 1.0
    return [None, whole, rng.lognormal(sigma=2, size=n_rows)][rng.integers(3)]
