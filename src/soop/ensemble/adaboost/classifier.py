"""AdaBoost for classification, by the SAMME algorithm."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import has_fit_parameter

from soop.engine.boosting.adaboost.rounds import Samme
from soop.ensemble.adaboost.base import BaseAdaBoost, Setup, documented
from soop.ensemble.delegation import fit_member, seeded_clone
from soop.estimator.targets import encode_classes, target_array
from soop.model.voting.counting import add_votes
from soop.model.voting.trees import tree_votes
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree.single import DecisionTreeClassifier


@documented
class AdaBoostClassifier(ClassifierMixin, BaseAdaBoost):
    """A weighted vote of classifiers, each fitted with more weight on the rows that earlier ones got wrong.

    Parameters
    ----------
    estimator : classifier, default=None
        The member to clone. Its `fit` must take `sample_weight`. None means a decision tree of depth 1, which accepts
        missing values and categorical or text columns.
    $n_estimators
    $learning_rate
    $random_state
    $verbose

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimator_weights_
    $estimator_errors_
    $feature_importances_
    $classes_
    $n_classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The algorithm is SAMME. A member with weighted error ``e`` gets the weight
    ``learning_rate * log((1 - e) * (n_classes - 1) / e)``.

    Unlike scikit-learn's, it accepts missing values and data frames with text if its members do, and has `verbose`.

    References
    ----------
    * Y. Freund and R. Schapire, "A Decision-Theoretic Generalization of On-Line Learning and an Application to
      Boosting", 1997.
    * J. Zhu, H. Zou, S. Rosset and T. Hastie, "Multi-class AdaBoost", 2009.

    Examples
    --------
    >>> from soop.ensemble import AdaBoostClassifier
    >>> model = AdaBoostClassifier(random_state=0).fit([[0], [1], [2], [3]], ["a", "b", "b", "a"])
    >>> model.predict([[1.2], [3.5]]).tolist()
    ['b', 'a']
    """

    def _default_member(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _prepare(self, X: Any, y: Any, weights: Floats) -> Setup:
        y = target_array(self, y, X.shape[0])
        self.classes_, labels = encode_classes(y)
        self.n_classes_ = len(self.classes_)
        algorithm = Samme(labels, self.n_classes_)
        if self._grows_trees():
            data = self._training_set(X, y)
            trees, by_class = self._tree_learner(data), data.weights
            if by_class is None:
                return Setup(trees.on_weights, algorithm, trees.run)
            return Setup(lambda seed, weights: trees.on_weights(seed, weights * by_class), algorithm, trees.run)
        if not has_fit_parameter(self.estimator_, "sample_weight"):
            raise ValueError(f"{type(self.estimator_).__name__} doesn't support sample_weight, which boosting needs.")

        def learn(seed: int, weights: Floats) -> tuple[Any, Floats]:
            member = fit_member(seeded_clone(self.estimator_, seed), X, y, {"sample_weight": weights.copy()})
            return member, self._member_predictions(member, X)

        return Setup(learn, algorithm)

    def _member_predictions(self, member: Any, X: Any) -> Floats:
        labels = np.reshape(member.predict(X), X.shape[0])
        indices = self.classes_[:-1].searchsorted(labels)
        if (self.classes_[indices] != labels).any():
            raise ValueError(f"{type(member).__name__} predicted a label that is not in classes_.")
        return indices.astype(np.float64)

    def _votes(self, X: Any) -> tuple[FloatTable, float]:
        """Return the weight of the members that predict each class, by row and class, and the weight of all members."""
        X, weights = self._prediction_table(X), self._weights()
        if self._trees is not None:
            return tree_votes(self._voting_trees, X, weights, len(self.classes_)), weights.cumsum()[-1]
        return deque(self._count_votes(X, weights), maxlen=1).pop()

    def _staged_votes(self, X: Any) -> Iterator[tuple[FloatTable, float]]:
        return self._count_votes(self._prediction_table(X), self._weights())

    def _count_votes(self, X: Any, weights: Floats) -> Iterator[tuple[FloatTable, float]]:
        votes, totals = np.zeros((X.shape[0], len(self.classes_))), weights.cumsum()
        for index, predictions in enumerate(self._predictions_by_member(X)):
            add_votes(predictions[:, None], weights[index : index + 1], votes)
            yield votes, totals[index]

    @documented
    def predict(self, X: Any) -> Array:
        """Predict the class with the largest total weight of votes.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted labels.
        """
        votes, _ = self._votes(X)
        return self.classes_.take(votes.argmax(axis=1))

    @documented
    def decision_function(self, X: Any) -> Array:
        """Compute the weighted mean vote for each class.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            From ``-1 / (n_classes - 1)`` to 1. With two classes, the second's score minus the first's.
        """
        return _decisions(*self._votes(X))

    @documented
    def predict_proba(self, X: Any) -> FloatTable:
        """Predict probabilities, as the softmax of the mean votes divided by ``n_classes - 1``.

        Parameters
        ----------
        $X

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return _probabilities(*self._votes(X))

    @documented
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

    @documented
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the result of `predict` after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The labels that the members so far predict.
        """
        return (self.classes_.take(votes.argmax(axis=1)) for votes, _ in self._staged_votes(X))

    @documented
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield the result of `decision_function` after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            The mean votes of the members so far.
        """
        return (_decisions(*stage) for stage in self._staged_votes(X))

    @documented
    def staged_predict_proba(self, X: Any) -> Iterator[FloatTable]:
        """Yield the result of `predict_proba` after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        probabilities : ndarray of shape (n_samples, n_classes)
            The probabilities from the members so far.
        """
        return (_probabilities(*stage) for stage in self._staged_votes(X))


def _mean_votes(votes: FloatTable, total: float) -> FloatTable:
    """A member gives 1 to the class that it predicts, and -1 / (n_classes - 1) to each other class."""
    n_classes = votes.shape[1]
    return (votes / total * n_classes - 1) / max(1, n_classes - 1)


def _decisions(votes: FloatTable, total: float) -> Array:
    return (votes[:, 1] - votes[:, 0]) * (2 / total) if votes.shape[1] == 2 else _mean_votes(votes, total)


def _probabilities(votes: FloatTable, total: float) -> FloatTable:
    odds = np.exp(_mean_votes(votes, total) / max(1, votes.shape[1] - 1))
    return odds / odds.sum(axis=1, keepdims=True)
