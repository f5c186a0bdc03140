"""Bagged classifiers and regressors."""

from functools import partial, reduce
from typing import Any

import numpy as np
import sklearn  # its metrics load on first use, which spares a new process 0.4 s
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from soop.ensemble.bagging.base import BaseBagging, MemberOutput, documented
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, FloatTable
from soop.tree.single import DecisionTreeClassifier, DecisionTreeRegressor


def _has_decision_function(ensemble: BaseBagging) -> bool:
    member = next(iter(vars(ensemble).get("_members", ())), ensemble._template())
    return callable(member.decision_function)


@documented
class BaggingClassifier(ClassifierMixin, BaseBagging):
    """The mean of classifiers that are each fitted on a random draw of the rows and columns.

    Parameters
    ----------
    estimator : classifier, default=None
        The member to clone. None means a decision tree, which accepts missing values and categorical or text columns.
    $n_estimators
    $max_samples
    $max_features
    $bootstrap
    $bootstrap_features
    $oob_score
    $warm_start
    $n_jobs
    $random_state
    $verbose

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    $estimators_features_
    $classes_
    $n_classes_
    $oob_score_
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag probabilities, with NaN for a row that every member drew. It needs ``oob_score=True``.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The members are fitted on the indices of the classes. Members without `predict_proba` vote.

    Unlike in scikit-learn, a row that every member drew is left out of `oob_score_`, a few rows of extreme sample
    weight get half of the draws rather than all of them, and a data frame with text reaches the members as a frame.

    References
    ----------
    * L. Breiman, "Bagging Predictors", 1996.
    * T. Ho, "The Random Subspace Method for Constructing Decision Forests", 1998.

    Examples
    --------
    >>> from soop.ensemble import BaggingClassifier
    >>> model = BaggingClassifier(random_state=0).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[7]]).tolist()
    ['b']
    """

    def _default_member(self) -> Any:
        return DecisionTreeClassifier()

    def _member_classes(self) -> Array:
        return np.arange(self.n_classes_)

    def _read_target(self, y: Any, n_rows: int) -> Array:
        self.classes_, labels = encode_classes(target_array(self, y, n_rows))
        self.n_classes_, self._n_outputs = len(self.classes_), 1
        return labels.astype(np.int64)

    def _member_output(self) -> MemberOutput:
        return partial(_probabilities, self.n_classes_)

    def _from_leaf_means(self, means: FloatTable) -> FloatTable:
        return np.concatenate([1 - means, means], axis=1) if self.n_classes_ == 2 else means

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        self.oob_decision_function_ = means
        return means.argmax(axis=1, keepdims=True), sklearn.metrics.accuracy_score

    @documented
    def predict(self, X: Any, **params: Any) -> Array:
        """Predict the class with the highest mean probability.

        Parameters
        ----------
        $X
        $params

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels.
        """
        probabilities = self._mean(X, self._routed("predict", None, params))
        return self.classes_.take(probabilities.argmax(axis=1))

    @documented
    def predict_proba(self, X: Any, **params: Any) -> FloatTable:
        """Predict the mean of the members' probabilities, or each class's fraction of their votes.

        Parameters
        ----------
        $X
        $params

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return self._mean(X, self._routed("predict_proba", None, params))

    @documented
    def predict_log_proba(self, X: Any, **params: Any) -> FloatTable:
        """Compute the logarithm of `predict_proba`, from the members' own logarithms if they have them.

        Parameters
        ----------
        $X
        $params

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        metadata = self._routed("predict_log_proba", None, params)
        if self._joined_trees() is None and all(hasattr(member, "predict_log_proba") for member in self._members):
            output = partial(_log_probabilities, self.n_classes_)
            logarithms = self._member_outputs(output, self._prediction_table(X), metadata)
            return reduce(np.logaddexp, logarithms) - np.log(len(self._members))
        probabilities = self._mean(X, metadata)
        with np.errstate(divide="ignore"):
            return np.log(probabilities)

    @available_if(_has_decision_function)
    @documented
    def decision_function(self, X: Any, **params: Any) -> Array:
        """Compute the mean of the members' `decision_function`, if they have one.

        Parameters
        ----------
        $X
        $params

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The mean scores, in the shape that the members give.
        """
        metadata, X = self._routed("decision_function", "decision_function", params), self._prediction_table(X)
        return sum(self._member_outputs(partial(_decisions, self.n_classes_), X, metadata)) / len(self._members)  # type: ignore[return-value]


def _probabilities(n_classes: int, member: Any, X: Any, metadata: dict[str, Any]) -> FloatTable:
    if hasattr(member, "predict_proba"):
        return _by_class(n_classes, member, member.predict_proba(X, **metadata), 0.0)
    return (np.reshape(member.predict(X, **metadata), (-1, 1)) == np.arange(n_classes)).astype(np.float64)


def _log_probabilities(n_classes: int, member: Any, X: Any, metadata: dict[str, Any]) -> FloatTable:
    return _by_class(n_classes, member, member.predict_log_proba(X, **metadata), -np.inf)


def _by_class(n_classes: int, member: Any, scores: FloatTable, absent: float) -> FloatTable:
    """Give a member's scores a column for every class, since its draw may have missed some."""
    if scores.shape[1] == n_classes:
        return np.asarray(scores, np.float64)
    table = np.full((len(scores), n_classes), absent)
    table[:, np.asarray(member.classes_, np.intp)] = scores[:, : len(member.classes_)]
    return table


def _decisions(n_classes: int, member: Any, X: Any, metadata: dict[str, Any]) -> Array:
    decisions = member.decision_function(X, **metadata)
    if len(getattr(member, "classes_", range(n_classes))) != n_classes:
        raise ValueError("A member drew no row of some class, so decisions cannot be averaged. Use predict_proba.")
    return decisions


@documented
class BaggingRegressor(RegressorMixin, BaseBagging):
    """The mean of regressors that are each fitted on a random draw of the rows and columns.

    Parameters
    ----------
    estimator : regressor, default=None
        The member to clone. None means a decision tree, which accepts missing values and categorical or text columns.
    $n_estimators
    $max_samples
    $max_features
    $bootstrap
    $bootstrap_features
    $oob_score
    $warm_start
    $n_jobs
    $random_state
    $verbose

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    $estimators_features_
    $oob_score_
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag predictions, with NaN for a row that every member drew. It needs ``oob_score=True``.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike in scikit-learn, a row that every member drew is left out of `oob_score_`, a few rows of extreme sample
    weight get half of the draws rather than all of them, and a data frame with text reaches the members as a frame.

    References
    ----------
    * L. Breiman, "Bagging Predictors", 1996.
    * T. Ho, "The Random Subspace Method for Constructing Decision Forests", 1998.

    Examples
    --------
    >>> from soop.ensemble import BaggingRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [5.0] * 20
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[3], [35]]).tolist()
    [1.0, 5.0]
    """

    def _default_member(self) -> Any:
        return DecisionTreeRegressor()

    def _read_target(self, y: Any, n_rows: int) -> Array:
        y = regression_target(self, y, n_rows, multi_output=True)
        self._n_outputs = y.size // n_rows
        return column_or_1d(y, warn=True) if self._n_outputs == 1 else y

    def _member_output(self) -> MemberOutput:
        return _values

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        self.oob_prediction_ = means[:, 0] if self._n_outputs == 1 else means
        return means, sklearn.metrics.r2_score

    @documented
    def predict(self, X: Any, **params: Any) -> Array:
        """Predict the mean of the members' predictions.

        Parameters
        ----------
        $X
        $params

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.
        """
        means = self._mean(X, self._routed("predict", "predict", params))
        return means[:, 0] if self._n_outputs == 1 else means


def _values(member: Any, X: Any, metadata: dict[str, Any]) -> FloatTable:
    return np.asarray(member.predict(X, **metadata), np.float64).reshape(X.shape[0], -1)
