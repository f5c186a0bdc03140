"""Compiles the kernels of trees and forests."""

import numpy as np
from scipy.sparse import csr_matrix

from soop.engine.cart.bootstrap import new_bootstrap
from soop.tree.single import DecisionTreeRegressor


def trees_and_forests() -> None:
    """The classifiers need no step of their own, since they share the machine code of these criteria."""
    X = np.arange(40.0)[:, None]
    for criterion in ("squared_error", "poisson", "absolute_error"):
        tree = DecisionTreeRegressor(criterion=criterion, ccp_alpha=0.1).fit(X, X[:, 0])
    tree.decision_path(X)
    tree.predict(csr_matrix(X))
    new_bootstrap(len(X), 1, X[:, 0]).drawn_rows(0)


STEPS = [trees_and_forests]
