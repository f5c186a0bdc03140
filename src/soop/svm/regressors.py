"""Kernel SVMs for regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from soop.engine.svm.fit_state import EPSILON_SVR, NU_SVR
from soop.engine.svm.training import train_regressor
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import (
    parameter,
    real,
    with_parameters,
)
from soop.estimator.targets import regression_target
from soop.model.svm.machine import KernelMachine
from soop.runtime.arrays import Floats
from soop.svm.base import C_RULE, NU_RULE, KernelSVM, checked_weights
from soop.svm.docstrings import SVM_ENTRIES


class _KernelRegressor(RegressorMixin, KernelSVM):
    @fitting
    @shared_docs()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight multiplies its `C`.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The targets.
        $sample_weight

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X = self._training_matrix(X)
        targets = regression_target(self, y, X.shape[0])
        weights = checked_weights(sample_weight, len(targets))
        # Targets that span less than `tol` would otherwise be fitted by a constant.
        tol_scale = min(1.0, np.ptp(targets[weights > 0])) or 1.0
        result = train_regressor(self._job(X, tol_scale), targets, weights)
        self.n_iter_ = int(result.n_steps[0])
        self._set_result(result)
        return self

    @shared_docs()
    def predict(self, X: Any) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            The values of the fitted function.
        """
        return self._apply(KernelMachine.decide, X)[:, 0]


@shared_docs(SVM_ENTRIES)
@with_parameters
class SVR(_KernelRegressor):
    """Support vector regression, which ignores errors smaller than `epsilon`.

    Scale the columns first, and mind that `C` and `epsilon` are in the target's units.

    Parameters
    ----------
    $kernel
    $degree
    $gamma
    $coef0
    $tol
    C : float, default=1.0
        The penalty on each unit of error outside the tube. Larger values fit the training rows more closely.
    epsilon : float, default=0.1
        The half-width of the tube, inside which errors cost nothing.
    $shrinking
    $cache_size
    $verbose
    $max_iter

    Attributes
    ----------
    $support_
    $support_vectors_
    $n_support_
    $dual_coef_
    $intercept_
    $coef_
    n_iter_ : int
        The number of solver steps.
    $fit_status_
    $shape_fit_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    This solves the same problem as scikit-learn's class, and adds the Laplacian kernel. If the targets span less than
    1, `tol` is tightened in proportion. `n_iter_` counts this solver's steps, which are more and cheaper than LIBSVM's.

    References
    ----------
    - A. Smola and B. Schölkopf, "A tutorial on support vector regression", Statistics and Computing, 2004.
    - C.-C. Chang and C.-J. Lin, "LIBSVM: a library for support vector machines", ACM TIST, 2011.

    Examples
    --------
    >>> from soop.svm import SVR
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(6).tolist()
    [7.0]
    """

    C: float = parameter(C_RULE, default=1.0)
    epsilon: float = parameter(real(0.0), default=0.1)

    _svm_type = EPSILON_SVR


@shared_docs(SVM_ENTRIES)
@with_parameters
class NuSVR(_KernelRegressor):
    """Support vector regression that is given the fraction of support vectors instead of `epsilon`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this fraction of the rows lies outside the tube, and at least this fraction are support vectors.
    C : float, default=1.0
        The penalty on each unit of error outside the tube. Larger values fit the training rows more closely.
    $kernel
    $degree
    $gamma
    $coef0
    $shrinking
    $tol
    $cache_size
    $verbose
    $max_iter

    Attributes
    ----------
    $support_
    $support_vectors_
    $n_support_
    $dual_coef_
    $intercept_
    $coef_
    n_iter_ : int
        The number of solver steps.
    $fit_status_
    $shape_fit_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The notes on `SVR` apply. `C` must be finite.

    References
    ----------
    - B. Schölkopf, A. Smola, R. Williamson and P. Bartlett, "New support vector algorithms", Neural Computation, 2000.
    - C.-C. Chang and C.-J. Lin, "LIBSVM: a library for support vector machines", ACM TIST, 2011.

    Examples
    --------
    >>> from soop.svm import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(6).tolist()
    [7.0]
    """

    nu: float = parameter(NU_RULE, default=0.5)
    C: float = parameter(real(0.0, brackets="()"), default=1.0)

    _svm_type = NU_SVR
