"""The one-class SVM, which detects outliers."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from soop.engine.svm.fit_state import ONE_CLASS
from soop.engine.svm.training import train_one_class
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import (
    parameter,
    with_parameters,
)
from soop.model.svm.machine import KernelMachine
from soop.runtime.arrays import Floats, Ints, read_only
from soop.svm.base import NU_RULE, KernelSVM, checked_weights
from soop.svm.docstrings import SVM_ENTRIES


@shared_docs(SVM_ENTRIES)
@with_parameters
class OneClassSVM(OutlierMixin, KernelSVM):
    """Learns a region that holds most of the training rows, and calls the rows outside it outliers.

    Scale the columns first. A larger `gamma` makes the region follow the rows more closely.

    Parameters
    ----------
    $kernel
    $degree
    $gamma
    $coef0
    $tol
    nu : float, default=0.5
        At most this fraction of the training rows lies outside the region, and at least this fraction are support
        vectors.
    $shrinking
    $cache_size
    $verbose
    $max_iter

    Attributes
    ----------
    $support_
    $support_vectors_
    n_support_ : ndarray of shape (1,)
        The number of support vectors. Read-only.
    dual_coef_ : {ndarray, sparse matrix} of shape (1, n_support_vectors)
        The coefficient of each support vector. They add up to `nu` times the total weight. Read-only.
    intercept_ : ndarray of shape (1,)
        The constant of the decision function. Read-only.
    offset_ : ndarray of shape (1,)
        The value of `score_samples` on the boundary, which is ``-intercept_``. Read-only.
    $coef_
    n_iter_ : int
        The number of solver steps.
    $fit_status_
    $shape_fit_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    This solves the same problem as scikit-learn's class, and adds the Laplacian kernel. The boundary is moved outwards
    by `tol`, so that the training rows that lie on it are inliers. In LIBSVM their labels are left to chance.

    References
    ----------
    - B. Schölkopf, J. Platt, J. Shawe-Taylor, A. Smola and R. Williamson, "Estimating the support of a high-dimensional
      distribution", Neural Computation, 2001.

    Examples
    --------
    >>> from soop.svm import OneClassSVM
    >>> OneClassSVM(gamma=0.1, nu=0.2).fit([[0], [1], [2], [3], [4]]).predict([[2], [9]]).tolist()
    [1, -1]
    """

    nu: float = parameter(NU_RULE, default=0.5)

    _svm_type = ONE_CLASS

    @property
    def offset_(self) -> Floats:
        """The value of `score_samples` on the boundary."""
        return read_only(-self.intercept_)

    @fitting
    @shared_docs()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A row's weight is the most that its coefficient may be.

        Parameters
        ----------
        $X
        y : None
            Not used. It lets the estimator stand in a pipeline.
        $sample_weight

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X = self._training_matrix(X)
        weights = checked_weights(sample_weight, X.shape[0])
        # The decision values are proportional to the weights, so with small ones any solution would be within `tol`.
        result = train_one_class(self._job(X, min(1.0, weights.max())), weights)
        self.n_iter_ = int(result.n_steps[0])
        self._set_result(result)
        return self

    @shared_docs()
    def decision_function(self, X: Any) -> Floats:
        """Compute how far inside the region each row lies.

        Parameters
        ----------
        $X

        Returns
        -------
        decisions : ndarray of shape (n_samples,)
            They are negative for outliers.
        """
        return self._apply(KernelMachine.decide, X)[:, 0]

    @shared_docs()
    def score_samples(self, X: Any) -> Floats:
        """Compute ``decision_function(X) + offset_``, the weighted sum of kernel values against the support vectors.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            They are lower for more unusual rows.
        """
        return self.decision_function(X) + self.offset_

    @shared_docs()
    def predict(self, X: Any) -> Ints:
        """Tell inliers from outliers.

        Parameters
        ----------
        $X

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            1 for an inlier and -1 for an outlier.
        """
        return np.where(self._apply(KernelMachine.is_positive, X), 1, -1)
