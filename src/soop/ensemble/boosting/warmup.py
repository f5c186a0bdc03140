"""Compiles the kernels of both boosters."""

import numpy as np
from scipy.sparse import csr_array

from soop.ensemble.boosting.classic import GradientBoostingClassifier, GradientBoostingRegressor
from soop.ensemble.boosting.histogram import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from soop.runtime.parallel.spin_pool import SpinPool, wait_for_batch

_X = np.arange(1200.0)[:, None]
_Y = _X[:, 0] + 1


def histogram_boosting() -> None:
    for loss in ("squared_error", "absolute_error", "poisson", "gamma", "tweedie", "quantile"):
        model = HistGradientBoostingRegressor(loss, quantile=0.5, max_iter=2, early_stopping=True).fit(_X, _Y)
    model.predict(_X)
    for row in range(200):
        model.predict(_X[row : row + 1])
    model.feature_importances_  # noqa: B018
    for n_classes in (2, 3):
        HistGradientBoostingClassifier(max_iter=2, linear_leaves=True).fit(_X, _Y % n_classes).predict(_X[:1])
    pool = SpinPool(2, 2)
    wait_for_batch(pool.queue, 0)
    pool.map(max, 2)


def classic_boosting() -> None:
    GradientBoostingClassifier(loss="exponential", n_estimators=2).fit(_X, _Y % 2).predict(_X[:1])
    GradientBoostingRegressor(loss="huber", n_estimators=2).fit(_X, _Y).predict(csr_array(_X * 0))


STEPS = [histogram_boosting, classic_boosting]
