"""Both boosters on odd tables, against references that share no code with them."""

import numpy as np
import sklearn.ensemble
from scipy.sparse import csr_matrix
from scipy.special import expit, softmax
from sklearn.base import clone

from soop import ensemble
from soop.compat.scikit_learn import SKLEARN_VERSION
from soop.model.trees.predict import find_leaves


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def odd_table(random, n_rows, *, with_missing=True):
    """Few enough values in each column that every one has a bin."""
    columns = []
    for _ in range(pick(random, 1, 2, 3, 5, 9, 34)):
        values = random.integers(0, pick(random, 1, 2, 3, 7, 20), n_rows).astype(float)
        values[random.random(n_rows) < pick(random, 0, 0, 0.8)] = 0
        values[random.random(n_rows) < with_missing * pick(random, 0, 0, 0, 0.2, 1)] = np.nan
        columns.append(values)
    return np.array(np.transpose(columns), pick(random, np.float64, np.float32), order=pick(random, "C", "F"))


def odd_weights(random, n_rows):
    weights = pick(random, None, None, random.uniform(0.5, 2, n_rows), random.integers(0, 3, n_rows) * 1.0)
    if weights is not None:
        weights[:3] = 1
    return weights


def noisy_signal(random, X):
    return np.sin(np.nan_to_num(X, nan=2.5)) @ random.normal(size=X.shape[1]) + random.normal(size=len(X))


def best_gain(X, gradients, hessians, min_rows, l2):
    """Of all splits of these rows, with the missing values on either side."""
    sides = [
        (x[:, None] <= np.unique(x)) | (np.isnan(x) & missing_go_left)[:, None]
        for x in X.T
        for missing_go_left in (False, True)
    ]
    left = np.hstack(sides)
    left = left[:, (left.sum(axis=0) >= min_rows) & ((~left).sum(axis=0) >= min_rows)]
    gains = sum((gradients @ side) ** 2 / (hessians @ side + l2) for side in (left, ~left))
    return np.max(gains - gradients.sum() ** 2 / (hessians.sum() + l2), initial=0)


def check_a_histogram_tree_is_greedy(random):
    """Its splits are each node's best, and its leaves take Newton steps, in a later round and for any output."""
    n_rows, n_classes = pick(random, 3, 40, 63, 64, 65, 300, 1500), pick(random, 0, 0, 2, 3)
    X, weights = odd_table(random, n_rows), odd_weights(random, n_rows)
    y = noisy_signal(random, X)
    y = y.argsort().argsort() * n_classes // n_rows if n_classes else y
    min_rows, l2, n_leaves = pick(random, 1, 3, 20), pick(random, 0.0, 2.0), pick(random, 2, 7, 64, 65, None)
    kind = ensemble.HistGradientBoostingClassifier if n_classes else ensemble.HistGradientBoostingRegressor
    model = kind(max_iter=2, learning_rate=0.01, max_leaf_nodes=n_leaves, min_samples_leaf=min_rows)
    model = model.set_params(l2_regularization=l2).fit(X, y, weights)._model

    weights = np.ones(n_rows) if weights is None else weights
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    scores, output = next(model.staged_scores(X)), random.integers(len(model.baseline))
    if n_classes:
        probabilities = softmax(scores, axis=1)[:, output] if n_classes > 2 else expit(scores[:, 0])
        gradients, hessians = (
            probabilities - (y == (output if n_classes > 2 else 1)),
            probabilities * (1 - probabilities),
        )
    else:
        gradients, hessians = scores[:, 0] - y, 1
    gradients, hessians = weights * gradients, weights * hessians
    tree = model.fitted.trees.select(len(model.baseline) + output, len(model.baseline) + output + 1)
    nodes, members = tree.nodes, find_leaves(tree, X) == np.arange(len(tree.nodes))[:, None]
    splits = np.flatnonzero(nodes["jump"])
    for node in splits[::-1]:
        members[node] = members[node + nodes["jump"][node] :][:2].any(axis=0)
    steps, is_leaf = -(members @ gradients) / (members @ hessians + l2), nodes["jump"] == 0
    if hessians.min() < 1e-2:  # such leaves are bounded, and such splits refused
        return
    np.testing.assert_allclose(nodes["value"][is_leaf], 0.01 * steps[is_leaf], rtol=1e-4, atol=1e-7)
    assert len(nodes) == 1 or members.sum(axis=1).min() >= min_rows
    gains, made = -steps * (members @ gradients), []
    for node in splits:
        made.append(gains[node + nodes["jump"][node] :][:2].sum() - gains[node])
    for node in random.permutation(len(nodes))[:5]:
        rows = members[node]
        best, slack = best_gain(X[rows], gradients[rows], hessians[rows], min_rows, l2), 1e-5 * (1 + gains.max())
        if is_leaf[node]:
            is_full = is_leaf.sum() == n_leaves
            last = splits[(splits + nodes["jump"][splits]).argmax()] if is_full else None
            assert best <= (
                np.inf if node >= len(nodes) - 2 and is_full else slack + sum(np.compress(splits == last, made))
            )
        else:
            assert abs(made[splits.searchsorted(node)] - best) <= slack


def check_the_running_scores_are_the_models(random):
    """With any parameters, the losses noted during a fit are those of its stages, and a warm start changes nothing."""
    n_rows = pick(random, 30, 129, 700, 5000)
    X, weights = odd_table(random, n_rows), odd_weights(random, n_rows)
    y, loss = np.exp(noisy_signal(random, X) / 4), pick(random, "squared_error", "absolute_error", "poisson")
    is_categorical = (random.random(X.shape[1]) < pick(random, 0, 0.5)) & ~np.isnan(X).all(axis=0)
    is_linear = loss != "absolute_error" and random.random() < 0.3
    model = ensemble.HistGradientBoostingRegressor(
        loss,
        max_iter=4,
        max_leaf_nodes=pick(random, 2, 31, 64, 65, None),
        max_depth=pick(random, None, None, 1, 4),
        min_samples_leaf=pick(random, 1, 10),
        max_features=pick(random, 1.0, 0.4),
        max_bins=pick(random, 255, 255, 20),
        categorical_features=is_categorical,
        monotonic_cst=None if is_linear else random.integers(-1, 2, X.shape[1]) * ~is_categorical * pick(random, 0, 1),
        interaction_cst=pick(random, None, None, "pairwise", [[0]]),
        subsample=pick(random, 1.0, 0.5, 0.02),
        linear_leaves=is_linear,
        early_stopping=True,
        random_state=int(random.integers(100)),
    )
    X_val, y_val = X[::-2].copy(), y[::2]
    X_val[::3] = np.nan
    model.fit(X, y, weights, X_val=X_val, y_val=y_val)
    for rows, targets, own, noted in (
        (X, y, weights, model.train_score_),
        (X_val, y_val, None, model.validation_score_),
    ):
        means = np.array(list(model.staged_predict(rows)))
        errors = abs(means - targets)
        losses = means - targets * np.log(means) if loss == "poisson" else errors ** (1 + (loss[0] == "s")) / 2
        expected = np.average(losses, axis=1, weights=own) * (1 + (loss == "absolute_error"))
        np.testing.assert_allclose(-noted[1:], expected, rtol=1e-7, atol=1e-9)
    resumed = clone(model).set_params(max_iter=2, warm_start=True).fit(X, y, weights, X_val=X_val, y_val=y_val)
    resumed.set_params(max_iter=4).fit(X, y, weights, X_val=X_val, y_val=y_val)
    np.testing.assert_array_equal(resumed.predict(X), model.predict(X))


def check_exact_boosting_equals_scikit_learn(random):
    """On rows and weights without ties, and with leaves large enough that no two columns part the same rows."""
    n_rows, n_classes = pick(random, 60, 200), pick(random, 0, 0, 2, 3)
    X = random.normal(size=(n_rows, pick(random, 1, 4))).astype(np.float32)
    X[random.random(X.shape) < pick(random, 0, 0.5)] = 0
    y, weights = noisy_signal(random, X), random.uniform(0.5, 2, n_rows)
    y = y.argsort().argsort() * n_classes // n_rows if n_classes else y
    losses = ["log_loss", "exponential"][: 4 - n_classes] if n_classes else ["squared_error", "huber", "quantile"]
    parameters = {
        "loss": pick(random, *losses),
        "n_estimators": 3,
        "min_samples_leaf": pick(random, 12, 0.15),
        "max_depth": pick(random, 1, 3, None),
        "min_impurity_decrease": 1e-6,
        "init": pick(random, None, "zero"),
    }
    name = "GradientBoostingClassifier" if n_classes else "GradientBoostingRegressor"
    ours = getattr(ensemble, name)(**parameters).fit(pick(random, X, csr_matrix(X)), y, weights)
    if SKLEARN_VERSION < (1, 9):  # which made this the only criterion
        parameters["criterion"] = "squared_error"
    theirs = getattr(sklearn.ensemble, name)(**parameters).fit(X, y, weights)
    method = "decision_function" if n_classes else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    np.testing.assert_allclose(getattr(ours, method)(csr_matrix(X)), getattr(ours, method)(X), atol=1e-12)
    np.testing.assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)
