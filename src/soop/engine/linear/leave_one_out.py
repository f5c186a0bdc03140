"""The choice of a ridge penalty by leave-one-out cross-validation, from one singular value decomposition.

A row's residual without it is its ordinary residual over one minus its leverage. See Hastie, Tibshirani and Friedman,
The Elements of Statistical Learning, section 7.10.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from soop.runtime.arrays import Floats
from soop.runtime.linalg.lapack import svd
from soop.runtime.memory import require_memory


def best_alpha(X: Any, y: Floats, weights: Floats | None, alphas: Sequence[float]) -> float:
    """Return the penalty with the least weighted squared error, for a model with an intercept."""
    require_memory(24 * X.shape[0] * X.shape[1], "choosing the ridge penalty")
    X = np.asarray(X.toarray() if issparse(X) else X, np.float64)
    shares = np.ones(len(X)) if weights is None else weights
    roots, total = np.sqrt(shares), shares.sum()
    U, singular_values, _ = svd((X - shares @ X / total) * roots[:, None])
    targets = (y - shares @ y / total) * roots
    filters = singular_values**2 / (singular_values**2 + np.array(alphas)[:, None])
    residuals = targets - (filters * (targets @ U)) @ U.T
    leverages = filters @ (U * U).T + shares / total
    errors = (residuals / np.maximum(1 - leverages, 1e-12)) ** 2
    return alphas[int(errors.sum(axis=1).argmin())]
