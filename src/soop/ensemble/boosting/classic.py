"""Gradient boosting with exact splits, with scikit-learn's interface."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import is_classifier

from soop.engine.boosting.classic import ClassicBooster, ClassicParams
from soop.engine.boosting.communicator import LOCAL
from soop.engine.boosting.gradients import Samples, baseline_scores
from soop.engine.boosting.sampling import VALIDATION, initial_roles
from soop.engine.cart.targets import TreeTargets
from soop.engine.losses.base import Loss
from soop.engine.losses.classification import Binomial, Exponential, Multinomial
from soop.engine.losses.regression import AbsoluteError, Huber, Pinball, SquaredError
from soop.ensemble.boosting.base import BoostedClassifier, BoostedRegressor, Boosting
from soop.ensemble.boosting.docstrings import BOOSTING, CLASSIC
from soop.ensemble.boosting.history import DERIVED, Monitor, RoundHistory
from soop.ensemble.boosting.losses import LOSS_OBJECT
from soop.ensemble.boosting.members import (
    TREE_PARAMETERS,
    Constant,
    fitted_init,
    init_scores,
    member_trees,
    node_numbers,
)
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    FLAG,
    NONE,
    VERBOSITY,
    has_methods,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.weights import row_weights
from soop.model.trees.predict import find_leaves
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Floats, FloatTable, read_only
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import thread_count
from soop.storage.checks import check_floats, check_member, require
from soop.tree.params import GrowthParameters, feature_count, tree_params


def _require_two_classes(samples: Samples) -> None:
    n_weighted = np.count_nonzero(np.bincount(samples.targets.astype(np.intp), samples.weights))
    if n_weighted < 2:
        raise ValueError(
            f"y contains {n_weighted} class after sample_weight trimmed classes with zero weights, "
            "while a minimum of 2 classes are required."
        )


@with_parameters
class _BoostingParameters(GrowthParameters):
    learning_rate: float = parameter(real(0.0), default=0.1)
    n_estimators: int = parameter(whole(1), default=100)
    subsample: float = parameter(real(0.0, 1.0, "(]"), default=1.0)
    criterion: str = parameter(one_of("squared_error", "friedman_mse", "deprecated"), default="deprecated")
    max_depth: int | None = 3
    verbose: int = parameter(VERBOSITY, default=0)
    warm_start: bool = parameter(FLAG, default=False)
    validation_fraction: float = parameter(real(0.0, 1.0, "()"), default=0.1)
    n_iter_no_change: int | None = parameter(whole(1) | NONE, default=None)
    tol: float = parameter(real(0.0), default=1e-4)


class BaseGradientBoosting(_BoostingParameters, Boosting):
    _sparse: ClassVar[Literal["csr"]] = "csr"
    _rates: Floats  # the learning rate of each round
    _growths: list[tuple[int, dict[str, Any]]]  # each fit's first round, and the parameters that shaped its trees

    @shared_docs()
    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Monitor | None = None) -> Self:
        """Fit the boosted trees.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The targets.
        $sample_weight
        monitor : callable, default=None
            ``monitor(round_number, estimator, variables)`` is called after each round, and ends the fit by returning
            True. The dict ``variables`` holds "i", "self" and "raw_predictions".

        Returns
        -------
        self
            The fitted estimator.
        """
        if self.criterion != "deprecated":
            warnings.warn("The parameter `criterion` is deprecated. It has no effect.", FutureWarning, stacklevel=3)
        X = self._begin(X, sparse="csc")
        weights = row_weights(sample_weight, X.shape[0])
        samples = Samples(self._read_targets(y, X.shape[0]), weights, initial_roles(weights, X.shape[0]))
        if is_classifier(self):
            _require_two_classes(samples)
            self.n_classes_ = len(self.classes_)
        self._loss = self._new_loss()
        self.max_features_ = feature_count(self.max_features, self.n_features_in_)
        if self.n_iter_no_change is not None:
            self._hold_out(samples, float(self.validation_fraction), LOCAL)
        n_scores = X.shape[0] * self.n_trees_per_iteration_  # Each has two derivatives and, at first, a copy.
        require_memory(32 * n_scores, f"boosting {X.shape[0]:,} rows with {self.n_trees_per_iteration_:,} outputs")
        baseline, scores = self._starting_scores(X, samples)
        tree = tree_params(
            self,
            (int(np.count_nonzero(samples.roles != VALIDATION)), X.shape[1]),
            TreeTargets.from_values(samples.targets[None]),
            self._schema,
            random_splits=False,
        )
        huber_quantile = self.alpha if self.loss == "huber" else None
        params = ClassicParams(tree, self.learning_rate, self.subsample, self.ccp_alpha, huber_quantile, self._seed)
        n_categories = None if self._schema is None else self._schema.n_categories
        booster = ClassicBooster(X, n_categories, samples, self._loss, scores.T.copy(), params, thread_count())
        history = RoundHistory(self, booster, baseline, monitor)
        earlier = [growth for growth in self._growths if growth[0] < history.rounds.start] if self._continues() else []
        self._growths = [*earlier, (history.rounds.start, {name: getattr(self, name) for name in TREE_PARAMETERS})]
        booster.boost(history.rounds, history.should_stop)
        history.publish()
        return self

    def _starting_scores(self, X: Any, samples: Samples) -> tuple[Floats, FloatTable]:
        """The model's baseline, and each row's scores."""
        if self._continues():
            if self.n_estimators < self.n_estimators_:
                raise ValueError(
                    f"n_estimators={self.n_estimators} must be larger or equal to "
                    f"estimators_.shape[0]={self.n_estimators_} when warm_start==True"
                )
            rows = X if isinstance(X, np.ndarray) else X.tocsr()
            return self._model.baseline, self._model.scores(rows, self._init_scores(rows))
        baseline = np.zeros(self.n_trees_per_iteration_)
        self._init = self.init if self.init is None or isinstance(self.init, str) else fitted_init(self, X, samples)
        if self.init is None:
            baseline = baseline_scores(self._loss, samples, len(baseline), LOCAL)
        start = self._init_scores(X)
        return baseline, np.tile(baseline, (X.shape[0], 1)) if start is None else start

    def _init_scores(self, X: Any) -> FloatTable | None:
        return None if self._init is None or isinstance(self._init, str) else init_scores(self, X)

    @property
    def init_(self) -> Any:
        """The estimator that gives the first predictions, or "zero"."""
        check_fitted(self)
        if self._init is not None:
            return self._init
        return Constant(read_only(self._loss.inverse_link(self._model.baseline)))

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        check_fitted(self)
        return self._model.n_rounds

    @property
    def estimators_(self) -> Array:
        """Read-only copies of the trees, by round and output. Their values do not include the learning rate."""
        check_fitted(self)
        if "_estimators" not in vars(self):
            self._estimators = member_trees(self)
        return self._estimators

    @shared_docs()
    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_estimators_) or (n_samples, n_estimators_, n_trees_per_iteration_)
            The leaves' node numbers. A classifier gives the second shape.
        """
        X = self._matrix(X)
        if "_node_numbers" not in vars(self):
            self._node_numbers = node_numbers(self)
        trees = self._model.fitted.trees
        leaves = find_leaves(trees, X)
        leaves += trees.starts[:-1, NODES, None].astype(np.int32)
        table = self._node_numbers[leaves].T
        return table.reshape(len(table), -1, self.n_trees_per_iteration_) if is_classifier(self) else table

    def __len__(self) -> int:
        return self.n_estimators_

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in DERIVED}

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_floats(self, _rates=(self._model.n_rounds,), train_score_=(self._model.n_rounds,))
        firsts = [first for first, _ in self._growths]
        require(firsts[:1] == [0] and firsts == sorted(firsts), "the trees' parameters are out of order")
        for _, parameters in self._growths:
            is_valid = parameters.keys() == set(TREE_PARAMETERS) and all(
                self._rules[key].accepts(parameters[key]) for key in TREE_PARAMETERS
            )
            require(is_valid, "the trees' parameters are not valid")
        if not (self._init is None or isinstance(self._init, str)):
            methods = ["predict_proba"] * is_classifier(self)
            check_member(self._init, classifies=bool(methods), n_columns=self.n_features_in_, methods=methods)
            require(not methods or len(self._init.classes_) == len(self.classes_), "init_ has other classes")


@shared_docs(BOOSTING, CLASSIC)
@with_parameters
class GradientBoostingClassifier(BoostedClassifier, BaseGradientBoosting):
    """Gradient-boosted classification trees with exact splits, for small or sparse tables.

    `HistGradientBoostingClassifier` is quicker from a few thousand rows on.

    Parameters
    ----------
    loss : {"log_loss", "exponential"} or soop.losses.Loss, default="log_loss"
        The loss to minimise. "exponential" is AdaBoost's loss. It serves only two classes, as does a loss of your own.
    $learning_rate
    $n_estimators
    $subsample
    $criterion
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_depth
    $min_impurity_decrease
    $init
    $random_state
    $max_features
    $verbose
    $max_leaf_nodes
    $warm_start
    $validation_fraction
    $n_iter_no_change
    $tol
    $ccp_alpha
    $categorical_features

    Attributes
    ----------
    $classes_
    n_classes_ : int
        The number of classes.
    $estimators_
    $init_
    $n_estimators_
    $n_trees_per_iteration_
    $max_features_
    $train_score_
    $oob_scores_
    $oob_score_
    $oob_improvement_
    $feature_importances_
    $is_categorical_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's estimator, it takes missing values, categorical columns and loss objects. Splits of equal gain
    are decided by the seed rather than by rounding error. Editing or assigning ``estimators_`` raises an error.

    References
    ----------
    - J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", The Annals of Statistics, 2001.
    - J. Friedman, "Stochastic Gradient Boosting", Computational Statistics & Data Analysis, 2002.

    Examples
    --------
    >>> from soop.ensemble import GradientBoostingClassifier
    >>> GradientBoostingClassifier().fit([[0.0], [1.0]], ["no", "yes"]).predict([[0.8]]).tolist()
    ['yes']
    """

    loss: str | Loss = parameter(one_of("log_loss", "exponential") | LOSS_OBJECT, default="log_loss")
    init: Any = parameter(one_of("zero") | NONE | has_methods("fit", "predict_proba"), default=None)

    _min_positive_score = 0.0

    def _named_loss(self) -> Loss:
        if self.n_classes_ == 2:
            return Binomial() if self.loss == "log_loss" else Exponential()
        if self.loss == "exponential":
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem, "
                f"you have n_classes={self.n_classes_}. Please use loss='log_loss' instead."
            )
        return Multinomial(n_classes=self.n_classes_)

    @shared_docs()
    def predict_log_proba(self, X: Any) -> FloatTable:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, in the order of ``classes_``.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @shared_docs()
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Compute the raw scores after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples, n_trees_per_iteration_)
            The scores of the rounds so far. Two classes have one column.
        """
        yield from self._staged_scores(X)


@shared_docs(BOOSTING, CLASSIC)
@with_parameters
class GradientBoostingRegressor(BoostedRegressor, BaseGradientBoosting):
    """Gradient-boosted regression trees with exact splits, for small or sparse tables.

    `HistGradientBoostingRegressor` is quicker from a few thousand rows on.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile"} or soop.losses.Loss, default="squared_error"
        The loss to minimise. "squared_error" predicts the mean, "absolute_error" the median and "quantile" any
        quantile. "huber" is the squared error for small errors and the absolute error for large ones.
    alpha : float, default=0.9
        For "quantile", the quantile to predict. For "huber", the quantile of the errors above which one is large.
    $learning_rate
    $n_estimators
    $subsample
    $criterion
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_depth
    $min_impurity_decrease
    $init
    $random_state
    $max_features
    $verbose
    $max_leaf_nodes
    $warm_start
    $validation_fraction
    $n_iter_no_change
    $tol
    $ccp_alpha
    $categorical_features

    Attributes
    ----------
    $estimators_
    $init_
    $n_estimators_
    $n_trees_per_iteration_
    $max_features_
    $train_score_
    $oob_scores_
    $oob_score_
    $oob_improvement_
    $feature_importances_
    $is_categorical_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's estimator, it takes missing values, categorical columns and loss objects. Splits of equal gain
    are decided by the seed rather than by rounding error. Editing or assigning ``estimators_`` raises an error.

    References
    ----------
    - J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", The Annals of Statistics, 2001.
    - J. Friedman, "Stochastic Gradient Boosting", Computational Statistics & Data Analysis, 2002.

    Examples
    --------
    >>> from soop.ensemble import GradientBoostingRegressor
    >>> GradientBoostingRegressor().fit([[0.0], [1.0]], [10.0, 20.0]).predict([[0.8]]).round(1)
    array([20.])
    """

    loss: str | Loss = parameter(
        one_of("squared_error", "absolute_error", "huber", "quantile") | LOSS_OBJECT, default="squared_error"
    )
    alpha: float = parameter(real(0.0, 1.0, "()"), default=0.9)
    init: Any = parameter(one_of("zero") | NONE | has_methods("fit", "predict"), default=None)

    def _named_loss(self) -> Loss:
        if self.loss in ("huber", "quantile"):
            return Huber(delta=1.0) if self.loss == "huber" else Pinball(quantile=self.alpha)
        return SquaredError() if self.loss == "squared_error" else AbsoluteError()
