"""Kernel SVMs for classification."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from soop.engine.svm.fit_state import C_SVC, NU_SVC
from soop.engine.svm.training import train_classifier
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import (
    DICT,
    FLAG,
    NONE,
    SEED,
    one_of,
    parameter,
    with_parameters,
)
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, target_array
from soop.model.svm.machine import KernelMachine
from soop.model.svm.multiclass import class_probabilities, class_scores, count_votes
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.svm.base import C_RULE, NU_RULE, KernelSVM, checked_weights
from soop.svm.docstrings import SVM_ENTRIES


@with_parameters
class _KernelClassifier(ClassifierMixin, KernelSVM):
    probability: bool | str = parameter(FLAG | one_of("deprecated"), default=False)
    class_weight: dict[Any, float] | str | None = parameter(one_of("balanced") | DICT | NONE, default=None)
    decision_function_shape: str = parameter(one_of("ovr", "ovo"), default="ovr")
    break_ties: bool = parameter(FLAG, default=False)
    random_state: Any = parameter(SEED, default=None)

    def _wants_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)  # "deprecated" is scikit-learn's default

    @fitting
    @shared_docs()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one model for each pair of classes. A row's weight multiplies its `C`.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The class labels.
        $sample_weight

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X = self._training_matrix(X)
        y = target_array(self, y, X.shape[0])
        self.classes_, labels = encode_classes(y)
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class")
        row_weights = checked_weights(sample_weight, len(labels))
        self.class_weight_ = self._class_weights(y)
        weights = row_weights * self.class_weight_[labels]
        self._check_feasible(np.bincount(labels, weights))
        platt = (row_weights, seed_from(self.random_state)) if self._wants_probabilities() else (None, 0)
        result = train_classifier(self._job(X), labels, weights, *platt)
        self.n_iter_ = result.n_steps
        self.probA_, self.probB_ = result.sigmoids
        self._predicts_most_probable = False  # Only a model from a file of format version 1 or 2 does.
        self._set_result(result)
        return self

    def _class_weights(self, y: Array) -> Floats:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if not (np.isfinite(weights).all() and weights.min() >= 0):
            raise ValueError(f"class_weight must hold finite numbers that are not negative, not {self.class_weight}.")
        return weights

    def _check_feasible(self, class_totals: Floats) -> None:
        if np.count_nonzero(class_totals) < 2:
            raise ValueError("Invalid input - all samples with positive weights belong to the same class.")

    @shared_docs()
    def decision_function(self, X: Any) -> Array:
        """Compute the decision values.

        Parameters
        ----------
        $X

        Returns
        -------
        decisions : ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, a value that is positive for the second. With more, a column for each class or each
            pair, as `decision_function_shape` says.
        """
        n_classes = len(self._fitted().n_support)
        if n_classes == 2:
            return self._apply(KernelMachine.decide, X)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._apply(KernelMachine.decide, X)
        return self._apply(KernelMachine.decide, X, partial(class_scores, n_classes=n_classes))

    @shared_docs()
    def predict(self, X: Any) -> Array:
        """Predict the class that wins the most pairs.

        Parameters
        ----------
        $X

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            An element of `classes_` for each row.
        """
        n_classes = len(self._fitted().n_support)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if n_classes == 2 and not self._predicts_most_probable:
            return self.classes_.take(self._apply(KernelMachine.is_positive, X))
        return self.classes_.take(self._apply(KernelMachine.decide, X, self._winners))

    @available_if(_wants_probabilities)
    @shared_docs()
    def predict_proba(self, X: Any) -> FloatTable:
        """Compute the probability of each class. The model must have been fitted with ``probability=True``.

        Parameters
        ----------
        $X

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        self._fitted()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._apply(KernelMachine.decide, X, self._probabilities)

    @available_if(_wants_probabilities)
    @shared_docs()
    def predict_log_proba(self, X: Any) -> FloatTable:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        $X

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return np.log(self.predict_proba(X))

    def _probabilities(self, decisions: FloatTable) -> FloatTable:
        n_classes = len(self._machine.n_support)
        if np.shape(self.probA_) != decisions.shape[1:] or np.shape(self.probB_) != decisions.shape[1:]:
            raise ValueError("probA_ and probB_ must have one value for each pair of classes.")
        return class_probabilities(-decisions if n_classes == 2 else decisions, self.probA_, self.probB_, n_classes)

    def _winners(self, decisions: FloatTable) -> Array:
        if self._predicts_most_probable:
            return self._probabilities(decisions).argmax(axis=1)
        n_classes = len(self._machine.n_support)
        scores = class_scores(decisions, n_classes) if self.break_ties else count_votes(decisions, n_classes)[0]
        return scores.argmax(axis=1)


@shared_docs(SVM_ENTRIES)
@with_parameters
class SVC(_KernelClassifier):
    """A support vector classifier, with one model for each pair of classes.

    Scale the columns first, because a kernel weighs each by its spread.

    Parameters
    ----------
    C : float, default=1.0
        The penalty on rows inside the margin. Larger values fit the training rows more closely.
    $kernel
    $degree
    $gamma
    $coef0
    $shrinking
    $probability
    $tol
    $cache_size
    $class_weight
    $verbose
    $max_iter
    $decision_function_shape
    $break_ties
    $random_state

    Attributes
    ----------
    $support_
    $support_vectors_
    $n_support_
    $dual_coef_
    $intercept_
    $coef_
    $classes_
    $class_weight_
    $probA_
    $probB_
    $n_iter_
    $fit_status_
    $shape_fit_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    This solves the same problem as scikit-learn's class, and adds the Laplacian kernel. `probability` is not
    deprecated, and its folds are stratified. `n_iter_` counts this solver's steps, of which it takes more than LIBSVM.
    `predict` goes by the votes, so it can differ from the most probable class, above all with `class_weight`.

    References
    ----------
    - C. Cortes and V. Vapnik, "Support-vector networks", Machine Learning, 1995.
    - J. Platt, "Probabilistic outputs for support vector machines", 1999.
    - C.-C. Chang and C.-J. Lin, "LIBSVM: a library for support vector machines", ACM TIST, 2011.

    Examples
    --------
    >>> from soop.svm import SVC
    >>> SVC().fit([[0, 0], [0, 1], [2, 2], [3, 2]], ["a", "a", "b", "b"]).predict([[3, 3]]).tolist()
    ['b']
    """

    C: float = parameter(C_RULE, default=1.0)

    _svm_type = C_SVC


@shared_docs(SVM_ENTRIES)
@with_parameters
class NuSVC(_KernelClassifier):
    """A support vector classifier that is given the fraction of support vectors instead of `C`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this fraction of the rows lies inside the margin, and at least this fraction are support vectors. It
        cannot exceed twice the smaller class's fraction of any pair of classes.
    $kernel
    $degree
    $gamma
    $coef0
    $shrinking
    $probability
    $tol
    $cache_size
    $class_weight
    $verbose
    $max_iter
    $decision_function_shape
    $break_ties
    $random_state

    Attributes
    ----------
    $support_
    $support_vectors_
    $n_support_
    $dual_coef_
    $intercept_
    $coef_
    $classes_
    $class_weight_
    $probA_
    $probB_
    $n_iter_
    $fit_status_
    $shape_fit_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The notes on `SVC` apply. Unlike scikit-learn's class, this one honours `class_weight`. Its `tol` also holds after
    the solution is divided by the margin, and it warns if the margin vanishes.

    References
    ----------
    - B. Schölkopf, A. Smola, R. Williamson and P. Bartlett, "New support vector algorithms", Neural Computation, 2000.
    - C.-C. Chang and C.-J. Lin, "LIBSVM: a library for support vector machines", ACM TIST, 2011.

    Examples
    --------
    >>> from soop.svm import NuSVC
    >>> NuSVC(nu=0.5).fit([[0, 0], [0, 1], [2, 2], [3, 2]], ["a", "a", "b", "b"]).predict([[3, 3]]).tolist()
    ['b']
    """

    nu: float = parameter(NU_RULE, default=0.5)

    _svm_type = NU_SVC

    def _check_feasible(self, class_totals: Floats) -> None:
        weighted = class_totals[class_totals > 0]
        highest = 2 * weighted.min() / (weighted.min() + weighted.max()) if len(weighted) > 1 else 0.0
        if self.nu > highest * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: with classes of these weights it can be {highest:.4g} at most."
            )
