"""The stacking classifier and regressor."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from soop.engine.linear.leave_one_out import best_alpha
from soop.ensemble.stacking.base import STACK_METHODS, BaseStacking, documented, final_has
from soop.estimator.inputs import numeric_matrix
from soop.estimator.parameters import one_of, parameter, with_parameters
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.linear_model import LogisticRegression, Ridge
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.storage.checks import check_types, count_classes, lies_within, require

_ALPHAS = (0.1, 1.0, 10.0)  # those of scikit-learn's RidgeCV


@documented
@with_parameters
class StackingClassifier(ClassifierMixin, BaseStacking):
    """A classifier that learns from the cross-validated predictions of named estimators.

    Parameters
    ----------
    $estimators
    final_estimator : classifier, default=None
        Combines the members' predictions. None stands for ``LogisticRegression()``.
    $cv
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        The method that is called on the members. "auto" takes the first of these three that a member has.
    $n_jobs
    $passthrough
    $verbose

    Attributes
    ----------
    $estimators_
    $named_estimators_
    final_estimator_ : classifier
        The fitted final estimator. Like the members, it knows the classes by their indices in `classes_`.
    $stack_method_
    classes_ : ndarray of shape (n_classes,) or list of ndarray
        The class labels, sorted. A multilabel target has an array for each label.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The members get `X` unchanged, so soop's trees take its text columns and missing values. A member may be a
    regressor, which then learns the classes' indices.

    Unlike scikit-learn's, it fits soop's members on threads by default. For a multilabel target, `predict_proba`
    gives the probability that each label is present, where scikit-learn's gives the probability that it is absent.

    References
    ----------
    * D. Wolpert, "Stacked generalization", 1992.

    Examples
    --------
    >>> from soop.ensemble import StackingClassifier
    >>> from soop.naive_bayes import GaussianNB
    >>> from soop.tree import DecisionTreeClassifier
    >>> model = StackingClassifier([("tree", DecisionTreeClassifier()), ("bayes", GaussianNB())])
    >>> model.fit([[0], [1], [8], [9]] * 5, ["no", "no", "yes", "yes"] * 5).predict([[7]]).tolist()
    ['yes']
    """

    stack_method: str = parameter(one_of("auto", *STACK_METHODS), default="auto")

    def _check_kinds(self) -> None:
        for name, member in self._active().items():
            if not hasattr(member, "fit"):
                raise ValueError(f"The member {name!r} should be an estimator or 'drop'. Got {member!r}.")

    def _default_final(self, stacked: Any = None, y: Array | None = None, weights: Floats | None = None) -> Any:
        return LogisticRegression()

    def _read_target(self, y: Any, n_rows: int) -> Array:
        is_multilabel = np.ndim(y) == 2 and y.shape[1] > 1
        y = target_array(self, y, n_rows, multi_output=is_multilabel)
        classes, codes = zip(*map(encode_classes, y.reshape(n_rows, -1).T), strict=True)
        if is_multilabel and max(map(len, classes)) > 2:
            raise ValueError("StackingClassifier takes several outputs only if none has more than two classes.")
        self.classes_: Any = list(classes) if is_multilabel else classes[0]
        return np.stack(codes, axis=1, dtype=np.int64).reshape(y.shape)

    @available_if(final_has("predict"))
    @documented
    def predict(self, X: Any, **predict_params: Any) -> Array:
        """Predict the classes.

        Parameters
        ----------
        $X
        **predict_params : dict
            Arguments for the final estimator's `predict`.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The predicted labels.
        """
        indices = np.asarray(self._predict(X, predict_params), np.intp)
        if isinstance(self.classes_, list):
            return np.stack([classes[own] for classes, own in zip(self.classes_, indices.T, strict=True)], axis=1)
        return self.classes_[indices]

    @available_if(final_has("predict_proba"))
    @documented
    def predict_proba(self, X: Any) -> FloatTable:
        """Predict class probabilities, if the final estimator can.

        Parameters
        ----------
        $X

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
            The columns follow `classes_`. For a multilabel target, each is the probability of a label's last class.
        """
        stacked = self._final_input(X)
        probabilities = self.final_estimator_.predict_proba(stacked)
        if isinstance(probabilities, list):
            return np.stack([of_label[:, -1] for of_label in probabilities], axis=1)
        return probabilities

    @available_if(final_has("decision_function"))
    @documented
    def decision_function(self, X: Any) -> Array:
        """Return the scores of the final estimator, if it has a `decision_function`.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a positive score stands for the second.
        """
        stacked = self._final_input(X)
        return self.final_estimator_.decision_function(stacked)

    def _check_loaded(self) -> None:
        check_types(self, classes_=np.ndarray | list)
        sizes = list(map(count_classes, self.classes_ if isinstance(self.classes_, list) else [self.classes_]))
        super()._check_loaded()
        known = self.final_estimator_.classes_
        require(len(sizes) > 1 or lies_within(known, sizes[0]), "the final estimator has other classes")


@documented
class StackingRegressor(RegressorMixin, BaseStacking):
    """A regressor that learns from the cross-validated predictions of named regressors.

    Parameters
    ----------
    $estimators
    final_estimator : regressor, default=None
        Combines the members' predictions. None stands for a `Ridge` whose `alpha` is the best of 0.1, 1 and 10 by
        leave-one-out error.
    $cv
    $n_jobs
    $passthrough
    $verbose

    Attributes
    ----------
    $estimators_
    $named_estimators_
    final_estimator_ : regressor
        The fitted final estimator.
    $stack_method_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The members get `X` unchanged, so soop's trees take its text columns and missing values.

    Unlike scikit-learn's, it fits soop's members on threads by default. Its default final estimator has the
    coefficients of scikit-learn's ``RidgeCV``, but is a `Ridge`, which `soop.save` can store.

    References
    ----------
    * L. Breiman, "Stacked regressions", 1996.

    Examples
    --------
    >>> from soop.ensemble import StackingRegressor
    >>> from soop.linear_model import LinearRegression
    >>> from soop.tree import DecisionTreeRegressor
    >>> model = StackingRegressor([("tree", DecisionTreeRegressor()), ("line", LinearRegression())])
    >>> model.fit([[x] for x in range(20)], range(0, 200, 10)).predict([[25]]).round().tolist()
    [250.0]
    """

    def _default_final(self, stacked: Any = None, y: Array | None = None, weights: Floats | None = None) -> Any:
        if stacked is None or y is None:
            return Ridge()
        matrix = numeric_matrix(Ridge(), stacked, reset=True)  # its error names a column of text
        return Ridge(best_alpha(matrix, y, weights, _ALPHAS))

    def _read_target(self, y: Any, n_rows: int) -> Array:
        return regression_target(self, y, n_rows)

    @available_if(final_has("predict"))
    @documented
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """Predict the target values.

        Parameters
        ----------
        $X
        **predict_params : dict
            Arguments for the final estimator's `predict`, such as ``return_std``.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values, or whatever else the final estimator returns for those arguments.
        """
        return self._predict(X, predict_params)
