"""The voting classifier and regressor."""

from typing import Any

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from soop.ensemble.voting.base import BaseVoting, documented
from soop.estimator.parameters import (
    FLAG,
    one_of,
    parameter,
    with_parameters,
)
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, Floats, FloatTable


def _is_soft(ensemble: "VotingClassifier") -> bool:
    if ensemble.voting == "hard":
        raise AttributeError("predict_proba is not available when voting='hard'")
    return True


@documented
@with_parameters
class VotingClassifier(ClassifierMixin, BaseVoting):
    """A weighted majority vote of named classifiers, or the weighted mean of their probabilities.

    Parameters
    ----------
    $estimators
    voting : {"hard", "soft"}, default="hard"
        "hard" counts the predicted classes. "soft" averages `predict_proba`, which suits well-calibrated members.
    $weights
    $n_jobs
    flatten_transform : bool, default=True
        With soft voting, whether `transform` puts the members' probabilities side by side in one matrix.
    $verbose

    Attributes
    ----------
    $estimators_
    $named_estimators_
    le_ : LabelEncoder
        Translates between the labels and their indices in `classes_`, on which the members are fitted.
    $classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it fits soop's members on threads by default, and refuses `weights` whose sum is not positive
    and finite.

    Examples
    --------
    >>> from soop.ensemble import VotingClassifier
    >>> from soop.naive_bayes import GaussianNB
    >>> from soop.tree import DecisionTreeClassifier
    >>> model = VotingClassifier([("tree", DecisionTreeClassifier()), ("bayes", GaussianNB())], voting="soft")
    >>> model.fit([[0], [1], [8], [9]], ["no", "no", "yes", "yes"]).predict([[7]]).tolist()
    ['yes']
    """

    voting: str = parameter(one_of("hard", "soft"), default="hard")
    flatten_transform: bool = parameter(FLAG, default=True)

    def _read_target(self, y: Any, n_rows: int) -> Array:
        if np.ndim(y) == 2 and y.shape[1] > 1:
            raise NotImplementedError("VotingClassifier only supports binary or multiclass classification.")
        self.classes_, labels = encode_classes(target_array(self, y, n_rows))
        return labels.astype(np.int64)

    @property
    def le_(self) -> Any:
        """Translates between the labels and the class indices that the members use."""
        from soop.ensemble.voting.label_encoder import ClassesEncoder

        check_is_fitted(self, "classes_")
        return ClassesEncoder(self)

    @le_.setter
    def le_(self, encoder: Any) -> None:
        self.classes_ = encoder.classes_

    @documented
    def predict(self, X: Any) -> Array:
        """Predict the class with the most votes, or with the highest mean probability.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels. A tie goes to the class that comes first in `classes_`.
        """
        scores = self.predict_proba(X) if self.voting == "soft" else self._votes(X)
        return self.classes_.take(scores.argmax(axis=1))

    def _votes(self, X: Any) -> FloatTable:
        choices, weights = self._member_outputs("predict", X).astype(np.intp), self._weights()
        votes, rows = np.zeros((choices.shape[1], len(self.classes_))), np.arange(choices.shape[1])
        for chosen, weight in zip(choices, np.ones(len(choices)) if weights is None else weights, strict=True):
            votes[rows, chosen.ravel()] += weight
        return votes

    @available_if(_is_soft)
    @documented
    def predict_proba(self, X: Any) -> FloatTable:
        """Predict the weighted mean of the members' probabilities. It needs ``voting="soft"``.

        Parameters
        ----------
        $X

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return np.average(self._member_outputs("predict_proba", X), axis=0, weights=self._weights())

    @documented
    def transform(self, X: Any) -> Array:
        """Return the predictions of each member.

        Parameters
        ----------
        $X

        Returns
        -------
        predictions : ndarray
            With hard voting, class indices of shape (n_samples, n_members). With soft voting, probabilities of shape
            (n_samples, n_members * n_classes), or (n_members, n_samples, n_classes) without `flatten_transform`.
        """
        if self.voting == "hard":
            return self._member_outputs("predict", X).T
        probabilities = self._member_outputs("predict_proba", X)
        return np.hstack(list(probabilities)) if self.flatten_transform else probabilities

    @documented
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        $input_features

        Returns
        -------
        names : ndarray of str
            The prefix ``votingclassifier_`` and a member's name, followed with soft voting by the index of a class.
        """
        self._fitted_members()
        if self.voting == "hard":
            return self._output_names(input_features)
        if not self.flatten_transform:
            raise ValueError(
                "get_feature_names_out is not supported when `voting='soft'` and `flatten_transform=False`"
            )
        return self._output_names(input_features, range(len(self.classes_)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


@documented
class VotingRegressor(RegressorMixin, BaseVoting):
    """The weighted mean of named regressors.

    Parameters
    ----------
    $estimators
    $weights
    $n_jobs
    $verbose

    Attributes
    ----------
    $estimators_
    $named_estimators_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it fits soop's members on threads by default, and refuses `weights` whose sum is not positive
    and finite.

    Examples
    --------
    >>> from soop.ensemble import VotingRegressor
    >>> from soop.linear_model import LinearRegression
    >>> from soop.tree import DecisionTreeRegressor
    >>> model = VotingRegressor([("tree", DecisionTreeRegressor()), ("line", LinearRegression())])
    >>> model.fit([[0], [1], [2]], [0, 10, 20]).predict([[4]]).round(6).tolist()
    [30.0]
    """

    def _read_target(self, y: Any, n_rows: int) -> Array:
        return regression_target(self, y, n_rows)

    @documented
    def predict(self, X: Any) -> Floats:
        """Predict the weighted mean of the members' predictions.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values.
        """
        return np.average(self._member_outputs("predict", X), axis=0, weights=self._weights())

    @documented
    def transform(self, X: Any) -> FloatTable:
        """Return the predictions of each member.

        Parameters
        ----------
        $X

        Returns
        -------
        predictions : ndarray of shape (n_samples, n_members)
            One column for each member.
        """
        return self._member_outputs("predict", X).T

    @documented
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        $input_features

        Returns
        -------
        names : ndarray of str
            For each member, its name after the prefix ``votingregressor_``.
        """
        return self._output_names(input_features)
