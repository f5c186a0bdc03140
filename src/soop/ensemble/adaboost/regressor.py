"""AdaBoost for regression, by the AdaBoost.R2 algorithm."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import has_fit_parameter

from soop.engine.boosting.adaboost.draws import draw_rows
from soop.engine.boosting.adaboost.rounds import R2
from soop.engine.cart.bootstrap import extreme_weight_factors
from soop.ensemble.adaboost.base import BaseAdaBoost, Setup, documented
from soop.ensemble.delegation import fit_member, seeded_clone, take_rows
from soop.ensemble.sampling import factors_for_copies
from soop.estimator.parameters import (
    one_of,
    parameter,
    with_parameters,
)
from soop.estimator.targets import regression_target
from soop.model.voting.counting import weighted_medians
from soop.model.voting.trees import combine_predictions
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree.single import DecisionTreeRegressor


@documented
@with_parameters
class AdaBoostRegressor(RegressorMixin, BaseAdaBoost):
    """The weighted median of regressors, each fitted on a resample that favours the rows with large errors so far.

    Parameters
    ----------
    estimator : regressor, default=None
        The member to clone. None means a decision tree of depth 3, which accepts missing values and categorical or text
        columns.
    $n_estimators
    $learning_rate
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's absolute error, divided by the largest one, becomes the loss by which it is reweighted.
    $random_state
    $verbose

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimator_weights_
    $estimator_errors_
    $feature_importances_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The algorithm is AdaBoost.R2. A member with weighted mean loss ``e`` gets the weight
    ``learning_rate * log((1 - e) / e)``.

    Unlike scikit-learn's, it accepts missing values and data frames with text if its members do, and has `verbose`.
    A few rows of extreme sample weight get half of the draws rather than all of them.

    References
    ----------
    * H. Drucker, "Improving Regressors using Boosting Techniques", 1997.

    Examples
    --------
    >>> from soop.ensemble import AdaBoostRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [5.0] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[3], [35]]).tolist()
    [1.0, 5.0]
    """

    loss: str = parameter(one_of("linear", "square", "exponential"), default="linear")

    def _default_member(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _prepare(self, X: Any, y: Any, sample_weight: Floats) -> Setup:
        y = regression_target(self, y, X.shape[0])
        algorithm = R2(y, self.loss)
        if self._grows_trees():
            trees = self._tree_learner(self._training_set(X, y))
            return Setup(partial(trees.on_draws, extreme_weight_factors(sample_weight)), algorithm, trees.run)
        takes_weights = has_fit_parameter(self.estimator_, "sample_weight")
        factors = extreme_weight_factors(sample_weight) if takes_weights else factors_for_copies(sample_weight)
        needs_weights = takes_weights and factors.max() > 1

        def learn(seed: int, weights: Floats) -> tuple[Any, Floats]:
            rows = draw_rows(seed, weights / factors)
            metadata = {"sample_weight": factors[rows]} if needs_weights else {}
            member = fit_member(seeded_clone(self.estimator_, seed), take_rows(X, rows), y[rows], metadata)
            return member, self._member_predictions(member, X)

        return Setup(learn, algorithm)

    def _member_predictions(self, member: Any, X: Any) -> Floats:
        return np.asarray(member.predict(X), np.float64).reshape(X.shape[0])

    def _combine(self, X: Any, combine: Callable[[FloatTable], Array]) -> Array:
        if self._trees is not None:
            return combine_predictions(self._voting_trees, X, combine)
        return combine(np.stack(list(self._predictions_by_member(X)), axis=1))

    @documented
    def predict(self, X: Any) -> Floats:
        """Predict the median of the members' predictions, weighted by `estimator_weights_`.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The predicted values.
        """
        X, weights = self._prediction_table(X), self._weights()
        return self._combine(X, lambda predictions: weighted_medians(predictions, weights))

    @documented
    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield the result of `predict` after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        y : ndarray of shape (n_samples,)
            The values that the members so far predict.
        """
        X, weights = self._prediction_table(X), self._weights()
        predictions = self._combine(X, lambda predictions: predictions)
        for n_rounds in range(1, len(weights) + 1):
            yield weighted_medians(predictions, weights[:n_rounds])
