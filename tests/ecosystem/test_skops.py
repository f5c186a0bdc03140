"""skops stores a model from its state, without pickle."""

import numpy as np
import pytest

from tests.ecosystem.families import each, fitted, mixed, new, numbers, scores

skops = pytest.importorskip("skops.io")


def assert_survives(model, X):
    stored = skops.dumps(model)
    loaded = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    np.testing.assert_array_equal(scores(loaded, X), scores(model, X))


@each()
def test_every_estimator(name):
    assert_survives(fitted(name), numbers(name, seed=1)[0])


@each("RandomForest", "HistGradientBoosting", "Bagging")
def test_categories_and_missing_values(name):
    X, y = mixed(name)
    assert_survives(new(name).fit(X, y), X)
