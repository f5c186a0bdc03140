"""AdaBoost over any estimator: SAMME for classes, R2 for numbers."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import sklearn  # its metrics load on first use, which spares a new process 0.4 s
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import has_fit_parameter

from soop.engine.boosting.adaboost.draws import draw_rows
from soop.engine.boosting.adaboost.rounds import R2, Learner, Samme, Scheme, boost
from soop.engine.boosting.adaboost.trees import TreeLearner
from soop.ensemble.clones import CLONE_RULES, CloneEnsemble
from soop.ensemble.delegation import fitted, seeded_clone, take_rows
from soop.ensemble.extreme_weights import discounts, discounts_for_copies
from soop.ensemble.members import member_seeds
from soop.estimator.fitting import fitting
from soop.estimator.parameters import keep_parameters, one_of, real
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.estimator.warning import warn_caller
from soop.estimator.weights import row_weights
from soop.model.trees.statistics import join_fitted
from soop.model.voting.counting import add_votes, weighted_medians
from soop.model.voting.trees import combine_predictions, predictions_by_tree, tree_votes, voting_trees
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.progress import progress_bar
from soop.storage.checks import check_types
from soop.tree.builder import TrainingSet
from soop.tree.single import DecisionTreeClassifier, DecisionTreeRegressor

_RULES = CLONE_RULES | {"learning_rate": real(0.0, brackets="()")}


class BaseAdaBoost(CloneEnsemble):
    _takes_tensors = True
    _n_outputs = 1

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost on whatever the members take. For soop's trees that is an array, a sparse matrix or a data frame."""
        X = self._read_table(X)
        weights = row_weights(1.0 if sample_weight is None else sample_weight, X.shape[0])
        assert weights is not None
        learn, scheme = self._prepare(X, y, weights)
        seeds = member_seeds(self.random_state, self.n_estimators)
        with progress_bar(type(self).__name__, len(seeds), "round", shown=bool(self.verbose)) as advance:
            rounds = boost(learn, scheme, weights, seeds, float(self.learning_rate), advance)
        if is_classifier(self) and rounds.errors[0] == 1:
            raise ValueError("The first member is worse than random, or no better, so there is nothing to boost.")
        if rounds.has_overflowed:
            message = f"Sample weights have reached infinite values in round {len(rounds.members)}, so boosting stopped"
            warn_caller(f"{message}. Lower learning_rate.")
        self.estimator_weights_, self.estimator_errors_ = rounds.votes, rounds.errors
        self._seeds = seeds[: len(rounds.members)]
        if self._grows_trees():
            self._trees = join_fitted(rounds.members)
            self._voting_trees = voting_trees(self._trees.trees, getattr(self, "n_classes_", 0))
        else:
            self._members = rounds.members
            self.__dict__.pop("_voting_trees", None)
        return self

    def _prepare(self, X: Any, y: Any, first_weights: Floats) -> tuple[Learner, Scheme]:
        raise NotImplementedError

    def _cast(self, member: Any, X: Any) -> Floats:
        """One member's ballots."""
        raise NotImplementedError

    def _tree_learner(self, problem: TrainingSet) -> TreeLearner:
        return TreeLearner(problem.X, self._n_levels(), problem.targets, problem.params, self.estimator_.ccp_alpha)

    def _member_classes(self) -> Array | None:
        return getattr(self, "classes_", None)

    def _weights(self) -> Floats:
        n_members = len(self)
        weights = np.ascontiguousarray(self.estimator_weights_[:n_members], np.float64)
        if weights.shape != (n_members,):
            raise ValueError(f"estimator_weights_ must have a number for each of the {n_members} members.")
        return weights

    def _ballots_by_member(self, X: Any) -> Iterator[Floats]:
        """`X` comes from `_prediction_table`."""
        if self._trees is not None:
            yield from predictions_by_tree(self._voting_trees, X)
        for member in self._members:
            checkpoint()
            yield self._cast(member, X)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each round."""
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
        if self._trees is not None:  # cheaper to make again than to check
            self._voting_trees = voting_trees(self._trees.trees, len(getattr(self, "classes_", ())))


class AdaBoostClassifier(ClassifierMixin, BaseAdaBoost):
    """A weighted vote of classifiers, each fitted with more weight on the rows that the last one got wrong (SAMME).

    `estimator` is any classifier that takes `sample_weight`; by default a tree of depth 1, which takes missing
    values and category or text columns. The parameters and attributes are scikit-learn's, and `verbose` shows a
    progress bar.

    >>> AdaBoostClassifier().fit([[0], [1], [2], [3]], list("abba")).predict([[1.2], [3.5]]).tolist()
    ['b', 'a']
    """

    _rules: ClassVar = _RULES

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        keep_parameters(self, locals())

    def _default_member(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _prepare(self, X: Any, y: Any, first_weights: Floats) -> tuple[Learner, Scheme]:
        y = target_array(self, y, X.shape[0])
        self.classes_, labels = encode_classes(y)
        self.n_classes_ = len(self.classes_)
        scheme = Samme(labels, self.n_classes_)
        if self._grows_trees():
            problem = self._pose(X, y)
            grow, by_class = self._tree_learner(problem).on_weights, problem.weights
            return grow if by_class is None else lambda seed, weights: grow(seed, weights * by_class), scheme
        if not has_fit_parameter(self.estimator_, "sample_weight"):
            raise ValueError(f"{type(self.estimator_).__name__} doesn't support sample_weight, which boosting needs.")

        def learn(seed: int, weights: Floats) -> tuple[Any, Floats]:
            member = fitted(seeded_clone(self.estimator_, seed), X, y, {"sample_weight": weights.copy()})
            return member, self._cast(member, X)

        return learn, scheme

    def _cast(self, member: Any, X: Any) -> Floats:
        labels = np.reshape(member.predict(X), X.shape[0])
        numbers = self.classes_[:-1].searchsorted(labels)
        if (self.classes_[numbers] != labels).any():
            raise ValueError(f"{type(member).__name__} predicted a label that is not in classes_.")
        return numbers.astype(np.float64)

    def _votes(self, X: Any) -> tuple[FloatTable, float]:
        """`[row, class]`: the weight of the members that choose the class. Then the weight of all."""
        X, weights = self._prediction_table(X), self._weights()
        if self._trees is not None:
            return tree_votes(self._voting_trees, X, weights, len(self.classes_)), weights.cumsum()[-1]
        return deque(self._count_votes(X, weights), maxlen=1).pop()

    def _staged_votes(self, X: Any) -> Iterator[tuple[FloatTable, float]]:
        return self._count_votes(self._prediction_table(X), self._weights())

    def _count_votes(self, X: Any, weights: Floats) -> Iterator[tuple[FloatTable, float]]:
        votes, totals = np.zeros((X.shape[0], len(self.classes_))), weights.cumsum()
        for index, ballots in enumerate(self._ballots_by_member(X)):
            add_votes(ballots[:, None], weights[index : index + 1], votes)
            yield votes, totals[index]

    def predict(self, X: Any) -> Array:
        """The class with the largest weight of votes."""
        votes, _ = self._votes(X)
        return self.classes_.take(votes.argmax(axis=1))

    def decision_function(self, X: Any) -> Array:
        """Each class's mean vote, from -1 / (K - 1) to 1. For two classes, the second's less the first's."""
        return _decisions(*self._votes(X))

    def predict_proba(self, X: Any) -> FloatTable:
        """The softmax of the mean votes, divided by K - 1."""
        return _probabilities(*self._votes(X))

    def predict_log_proba(self, X: Any) -> FloatTable:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return (self.classes_.take(votes.argmax(axis=1)) for votes, _ in self._staged_votes(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return (_decisions(*stage) for stage in self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[FloatTable]:
        """`predict_proba` after each round."""
        return (_probabilities(*stage) for stage in self._staged_votes(X))


def _mean_votes(votes: FloatTable, total: float) -> FloatTable:
    """A member gives 1 to its choice, and -1 / (K - 1) to each other class."""
    n_classes = votes.shape[1]
    return (votes / total * n_classes - 1) / max(1, n_classes - 1)


def _decisions(votes: FloatTable, total: float) -> Array:
    return (votes[:, 1] - votes[:, 0]) * (2 / total) if votes.shape[1] == 2 else _mean_votes(votes, total)


def _probabilities(votes: FloatTable, total: float) -> FloatTable:
    odds = np.exp(_mean_votes(votes, total) / max(1, votes.shape[1] - 1))
    return odds / odds.sum(axis=1, keepdims=True)


class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """The weighted median of regressors, each fitted on rows drawn by the errors of those before it (AdaBoost.R2).

    `estimator` is any regressor; by default a tree of depth 3. The rest is as in `AdaBoostClassifier`.
    """

    _rules: ClassVar = _RULES | {"loss": one_of("linear", "square", "exponential")}

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        keep_parameters(self, locals())

    def _default_member(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _prepare(self, X: Any, y: Any, first_weights: Floats) -> tuple[Learner, Scheme]:
        y = regression_target(self, y, X.shape[0])
        scheme = R2(y, self.loss)
        if self._grows_trees():
            return partial(self._tree_learner(self._pose(X, y)).on_draws, discounts(first_weights)), scheme
        takes_weights = has_fit_parameter(self.estimator_, "sample_weight")
        factors = discounts(first_weights) if takes_weights else discounts_for_copies(first_weights)
        makes_up = takes_weights and factors.max() > 1

        def learn(seed: int, weights: Floats) -> tuple[Any, Floats]:
            rows = draw_rows(seed, weights / factors)
            metadata = {"sample_weight": factors[rows]} if makes_up else {}
            member = fitted(seeded_clone(self.estimator_, seed), take_rows(X, rows), y[rows], metadata)
            return member, self._cast(member, X)

        return learn, scheme

    def _cast(self, member: Any, X: Any) -> Floats:
        return np.asarray(member.predict(X), np.float64).reshape(X.shape[0])

    def _combine(self, X: Any, combine: Callable[[FloatTable], Array]) -> Array:
        if self._trees is not None:
            return combine_predictions(self._voting_trees, X, combine)
        return combine(np.stack(list(self._ballots_by_member(X)), axis=1))

    def predict(self, X: Any) -> Floats:
        """The median of the members' predictions, weighted by `estimator_weights_`."""
        X, weights = self._prediction_table(X), self._weights()
        return self._combine(X, lambda ballots: weighted_medians(ballots, weights))

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """`predict` after each round."""
        X, weights = self._prediction_table(X), self._weights()
        ballots = self._combine(X, lambda ballots: ballots)
        for n_rounds in range(1, len(weights) + 1):
            yield weighted_medians(ballots, weights[:n_rounds])
