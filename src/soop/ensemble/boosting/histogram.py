"""Histogram-based gradient boosting with scikit-learn's interface."""

from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight

from soop.engine.boosting.communicator import Communicator, global_count
from soop.engine.losses.base import Loss
from soop.engine.losses.classification import Binomial, Multinomial
from soop.engine.losses.regression import AbsoluteError, Gamma, Pinball, Poisson, SquaredError, Tweedie
from soop.ensemble.boosting.base import BoostedClassifier, BoostedRegressor
from soop.ensemble.boosting.docstrings import BOOSTING, HIST
from soop.ensemble.boosting.hist_base import BaseHistGradientBoosting
from soop.ensemble.boosting.losses import LOSS_OBJECT
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import (
    DICT,
    NONE,
    one_of,
    parameter,
    real,
    with_parameters,
)
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Floats

_REGRESSION_LOSSES = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}


@shared_docs(BOOSTING, HIST)
@with_parameters
class HistGradientBoostingClassifier(BoostedClassifier, BaseHistGradientBoosting):
    """Gradient-boosted classification trees on binned columns: the quickest accurate model for most tables.

    It takes missing values, and category or text columns with any number of categories.

    Parameters
    ----------
    loss : "log_loss" or soop.losses.Loss, default="log_loss"
        The loss to minimise. A loss of your own has one score, so it serves two classes.
    $learning_rate
    $max_iter
    $max_leaf_nodes
    $max_depth
    $min_samples_leaf
    $l2_regularization
    $max_features
    $max_bins
    $categorical_features
    $monotonic_cst
    $interaction_cst
    $warm_start
    $early_stopping
    $scoring
    $validation_fraction
    $n_iter_no_change
    $tol
    $verbose
    $random_state
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows. A dict is keyed by label, or by position in ``classes_``.
        "balanced" makes the factors inversely proportional to the numbers of rows.
    $subsample
    $linear_leaves

    Attributes
    ----------
    $classes_
    $do_early_stopping_
    $n_iter_
    $n_trees_per_iteration_
    $train_score_
    $validation_score_
    $feature_importances_
    $is_categorical_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    scikit-learn's estimator lacks ``subsample``, ``linear_leaves`` and ``feature_importances_``, and refuses more
    categories than ``max_bins``. Here a column of many categories is target-encoded. A leaf's step is also bounded, so
    that rare classes cannot make the fit diverge.

    References
    ----------
    - G. Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", NeurIPS, 2017.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingClassifier
    >>> model = HistGradientBoostingClassifier(min_samples_leaf=1).fit([[0.0], [1.0]], ["no", "yes"])
    >>> model.predict([[0.8]]).tolist()
    ['yes']
    """

    loss: str | Loss = parameter(one_of("log_loss") | LOSS_OBJECT, default="log_loss", kw_only=False)
    class_weight: Any = parameter(DICT | one_of("balanced") | NONE, default=None)

    _min_positive_score = 5e-324

    def _weigh_classes(self, targets: Floats, weights: Floats | None, comm: Communicator) -> Floats | None:
        if self.class_weight is None:
            return weights
        codes, factors = targets.astype(np.intp), np.ones(len(self.classes_))
        counts = comm.allreduce(np.bincount(codes, minlength=len(factors)), np.add)
        if self.class_weight == "balanced":
            factors = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
        elif not (keys := set(self.class_weight)) <= set(self.classes_.tolist()) and keys <= set(range(len(factors))):
            factors[list(self.class_weight)] = list(self.class_weight.values())  # scikit-learn's keys are positions.
        else:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        weights = factors[codes] * (1 if weights is None else weights)
        has_weight = global_count(comm, int(weights.any())) > 0  # One worker's rows may have no weight, but not all.
        return weights if has_weight and not weights.any() else row_weights(weights, len(codes))

    def _named_loss(self) -> Loss:
        return Binomial() if self.n_trees_per_iteration_ == 1 else Multinomial(n_classes=self.n_trees_per_iteration_)


@shared_docs(BOOSTING, HIST)
@with_parameters
class HistGradientBoostingRegressor(BoostedRegressor, BaseHistGradientBoosting):
    """Gradient-boosted regression trees on binned columns: the quickest accurate model for most tables.

    It takes missing values, and category or text columns with any number of categories.

    Parameters
    ----------
    loss : str or soop.losses.Loss, default="squared_error"
        The loss to minimise. "squared_error" predicts the mean, "absolute_error" the median and "quantile" any
        quantile. "poisson" and "tweedie", for targets of 0 or more, and "gamma", for positive ones, predict the mean
        through a log link. "tweedie" has a power of 1.5; for another, pass `soop.losses.Tweedie`.
    quantile : float or None, default=None
        The quantile that ``loss="quantile"`` predicts, above 0 and below 1.
    $learning_rate
    $max_iter
    $max_leaf_nodes
    $max_depth
    $min_samples_leaf
    $l2_regularization
    $max_features
    $max_bins
    $categorical_features
    $monotonic_cst
    $interaction_cst
    $warm_start
    $early_stopping
    $scoring
    $validation_fraction
    $n_iter_no_change
    $tol
    $verbose
    $random_state
    $subsample
    $linear_leaves

    Attributes
    ----------
    $do_early_stopping_
    $n_iter_
    $n_trees_per_iteration_
    $train_score_
    $validation_score_
    $feature_importances_
    $is_categorical_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    scikit-learn's estimator lacks ``subsample``, ``linear_leaves``, ``feature_importances_`` and the name "tweedie",
    and refuses more categories than ``max_bins``. Here a column of many categories is target-encoded. Monotonic
    constraints also hold for the absolute error and the quantile loss.

    References
    ----------
    - G. Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", NeurIPS, 2017.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> model = HistGradientBoostingRegressor(min_samples_leaf=1).fit([[0.0], [1.0]], [10.0, 20.0])
    >>> model.predict([[0.8]]).round(1)
    array([20.])
    """

    loss: str | Loss = parameter(
        one_of(*_REGRESSION_LOSSES, "quantile") | LOSS_OBJECT, default="squared_error", kw_only=False
    )
    quantile: float | None = parameter(real(0.0, 1.0, "[]") | NONE, default=None)

    def _named_loss(self) -> Loss:
        if self.loss != "quantile":
            return _REGRESSION_LOSSES[str(self.loss)]()
        if self.quantile is None or not 0 < self.quantile < 1:
            raise ValueError(f"loss='quantile' needs a quantile above 0 and below 1, not {self.quantile}.")
        return Pinball(quantile=self.quantile)
