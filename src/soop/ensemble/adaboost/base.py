"""What the AdaBoost classifier and regressor share: the fit, and the members' weights and predictions."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import sklearn  # its metrics load on first use, which spares a new process 0.4 s
from sklearn.base import is_classifier

from soop.engine.boosting.adaboost.rounds import Algorithm, Learner, Rounds, boost
from soop.engine.boosting.adaboost.trees import CartLearner
from soop.engine.boosting.cart_trees import join_cart_trees
from soop.ensemble.clones import CloneEnsemble
from soop.ensemble.docstrings import ADABOOST_ENTRIES, ENSEMBLE_ENTRIES
from soop.ensemble.members import member_seeds
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import (
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.weights import row_weights
from soop.model.voting.trees import predictions_by_tree, voting_trees
from soop.runtime.arrays import Array, Floats
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.progress import progress_bar
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_types
from soop.tree.builder import TrainingSet

documented = shared_docs(ENSEMBLE_ENTRIES, ADABOOST_ENTRIES)


class Setup(NamedTuple):
    learn: Learner
    algorithm: Algorithm
    run: Callable[[Callable[[], Rounds]], Rounds] = operator.call  # calls the rounds, with any threads that they need


@with_parameters
class BaseAdaBoost(CloneEnsemble):
    n_estimators: int = parameter(whole(1), default=50)
    learning_rate: float = parameter(real(0.0, brackets="()"), default=1.0)

    _allows_nd = True
    _n_outputs = 1

    @fitting
    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members, one round after another.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        $self
        """
        X = self._read_table(X)
        weights = row_weights(1.0 if sample_weight is None else sample_weight, X.shape[0])
        assert weights is not None
        learn, algorithm, run = self._prepare(X, y, weights)
        seeds = member_seeds(self.random_state, self.n_estimators)
        with progress_bar(type(self).__name__, len(seeds), "round", shown=bool(self.verbose)) as advance:
            rounds = run(partial(boost, learn, algorithm, weights, seeds, float(self.learning_rate), advance))
        if is_classifier(self) and rounds.errors[0] == 1:
            raise ValueError("The first member is worse than random, or no better, so there is nothing to boost.")
        if rounds.has_overflowed:
            message = f"Sample weights have reached infinite values in round {len(rounds.members)}, so boosting stopped"
            warn_caller(f"{message}. Lower learning_rate.")
        self.estimator_weights_, self.estimator_errors_ = rounds.alphas, rounds.errors
        self._seeds = seeds[: len(rounds.members)]
        if self._grows_trees():
            self._trees = join_cart_trees(rounds.members)
            self._voting_trees = voting_trees(self._trees.trees, getattr(self, "n_classes_", 0))
        else:
            self._members = rounds.members
            self.__dict__.pop("_voting_trees", None)
        return self

    def _prepare(self, X: Any, y: Any, weights: Floats) -> Setup:
        """Check `y`, and return how to fit one member, how to reweigh the rows and how to run the rounds."""
        raise NotImplementedError

    def _member_predictions(self, member: Any, X: Any) -> Floats:
        """Return the values, or the indices of the classes, that one member predicts."""
        raise NotImplementedError

    def _tree_learner(self, data: TrainingSet) -> CartLearner:
        return CartLearner(data.X, self._n_categories(), data.targets, data.params, self.estimator_.ccp_alpha)

    def _member_classes(self) -> Array | None:
        return getattr(self, "classes_", None)

    def _weights(self) -> Floats:
        n_members = len(self)
        weights = np.ascontiguousarray(self.estimator_weights_[:n_members], np.float64)
        if weights.shape != (n_members,):
            raise ValueError(f"estimator_weights_ must have a number for each of the {n_members} members.")
        return weights

    def _predictions_by_member(self, X: Any) -> Iterator[Floats]:
        """Yield the predictions of one member at a time. `X` comes from `_prediction_table`."""
        if self._trees is not None:
            yield from predictions_by_tree(self._voting_trees, X)
        for member in self._members:
            checkpoint()
            yield self._member_predictions(member, X)

    @documented
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy or R² after each round.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Yields
        ------
        score : float
            The score of the members so far.
        """
        metric = sklearn.metrics.accuracy_score if is_classifier(self) else sklearn.metrics.r2_score
        for predicted in self.staged_predict(X):
            yield metric(y, predicted, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> Floats:
        """The members' importances, averaged by `estimator_weights_`."""
        weights, members = self._weights(), self.estimators_
        try:
            importances = [member.feature_importances_ for member in members]
        except AttributeError as error:
            raise AttributeError("Unable to compute feature importances: the members have none.") from error
        return np.average(importances, axis=0, weights=weights if weights.any() else None)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, estimator_weights_=Any, estimator_errors_=Floats)
        self._weights()
        if self._trees is not None:  # deriving them again is cheaper than checking a stored copy
            self._voting_trees = voting_trees(self._trees.trees, len(getattr(self, "classes_", ())))
