"""Bagged classifiers and regressors."""

from functools import partial, reduce
from typing import Any

import numpy as np
import sklearn  # its metrics load on first use, which spares a new process 0.4 s
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from soop.ensemble.bagging.base import BaseBagging, Opinion
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, FloatTable
from soop.tree.single import DecisionTreeClassifier, DecisionTreeRegressor


def _members_decide(ensemble: BaseBagging) -> bool:
    member = next(iter(vars(ensemble).get("_members", ())), ensemble._template())
    return callable(member.decision_function)


class BaggingClassifier(ClassifierMixin, BaseBagging):
    """Averages classifiers that are each fitted on a random draw of the rows and columns.

    `estimator` is any classifier; by default a tree, which takes missing values and category or text columns.
    Members without `predict_proba` vote. The parameters and attributes are scikit-learn's.

    >>> BaggingClassifier(random_state=0).fit([[0], [1], [8], [9]], list("aabb")).predict([[7]]).tolist()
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

    def _opinion(self) -> Opinion:
        return partial(_shares, self.n_classes_)

    def _widened(self, means: FloatTable) -> FloatTable:
        return np.concatenate([1 - means, means], axis=1) if self.n_classes_ == 2 else means

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        self.oob_decision_function_ = means
        return means.argmax(axis=1, keepdims=True), sklearn.metrics.accuracy_score

    def predict(self, X: Any, **params: Any) -> Array:
        """The class with the highest `predict_proba`."""
        shares = self._mean(X, self._routed("predict", None, params))
        return self.classes_.take(shares.argmax(axis=1))

    def predict_proba(self, X: Any, **params: Any) -> FloatTable:
        """The mean of the members' probabilities, or each class's share of their votes."""
        return self._mean(X, self._routed("predict_proba", None, params))

    def predict_log_proba(self, X: Any, **params: Any) -> FloatTable:
        """The logarithm of `predict_proba`, from the members' own logarithms if they have them."""
        metadata = self._routed("predict_log_proba", None, params)
        if self._joined_trees() is None and all(hasattr(member, "predict_log_proba") for member in self._members):
            logarithms = self._opinions(partial(_logarithms, self.n_classes_), self._prediction_table(X), metadata)
            return reduce(np.logaddexp, logarithms) - np.log(len(self._members))
        shares = self._mean(X, metadata)
        with np.errstate(divide="ignore"):
            return np.log(shares)

    @available_if(_members_decide)
    def decision_function(self, X: Any, **params: Any) -> Array:
        """The mean of the members' `decision_function`."""
        metadata, X = self._routed("decision_function", "decision_function", params), self._prediction_table(X)
        return sum(self._opinions(partial(_decisions, self.n_classes_), X, metadata)) / len(self._members)  # type: ignore[return-value]


def _shares(n_classes: int, member: Any, X: Any, metadata: dict[str, Any]) -> FloatTable:
    if hasattr(member, "predict_proba"):
        return _by_class(n_classes, member, member.predict_proba(X, **metadata), 0.0)
    return (np.reshape(member.predict(X, **metadata), (-1, 1)) == np.arange(n_classes)).astype(np.float64)


def _logarithms(n_classes: int, member: Any, X: Any, metadata: dict[str, Any]) -> FloatTable:
    return _by_class(n_classes, member, member.predict_log_proba(X, **metadata), -np.inf)


def _by_class(n_classes: int, member: Any, scores: FloatTable, absent: float) -> FloatTable:
    """A member's draw may have missed some classes."""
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


class BaggingRegressor(RegressorMixin, BaseBagging):
    """Averages regressors that are each fitted on a random draw of the rows and columns.

    `estimator` is any regressor; by default a tree. `y` may have several columns if the members take that.
    """

    def _default_member(self) -> Any:
        return DecisionTreeRegressor()

    def _member_classes(self) -> None:
        return None

    def _read_target(self, y: Any, n_rows: int) -> Array:
        y = regression_target(self, y, n_rows, multi_output=True)
        self._n_outputs = y.size // n_rows
        return column_or_1d(y, warn=True) if self._n_outputs == 1 else y

    def _opinion(self) -> Opinion:
        return _values

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        self.oob_prediction_ = means[:, 0] if self._n_outputs == 1 else means
        return means, sklearn.metrics.r2_score

    def predict(self, X: Any, **params: Any) -> Array:
        """The mean of the members' predictions."""
        means = self._mean(X, self._routed("predict", "predict", params))
        return means[:, 0] if self._n_outputs == 1 else means


def _values(member: Any, X: Any, metadata: dict[str, Any]) -> FloatTable:
    return np.asarray(member.predict(X, **metadata), np.float64).reshape(X.shape[0], -1)
