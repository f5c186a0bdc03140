"""`AutoClassifier` and `AutoRegressor`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import ClassifierMixin, RegressorMixin

from soop.auto.base import BaseAuto
from soop.auto.docstrings import ENTRIES
from soop.auto.fitted import FROM_OLD_FILE
from soop.auto.problem import Problem
from soop.auto.steering import COST, THRESHOLD, check_class_order, chosen_threshold, metric_rule
from soop.auto.validation.metrics import CLASSIFICATION, REGRESSION, metric_name
from soop.columns.spelling import listed
from soop.estimator.arguments import check_arguments
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import NONE, instance_of, parameter, real, with_parameters
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, Floats, FloatTable


@shared_docs(ENTRIES)
@with_parameters
class AutoClassifier(ClassifierMixin, BaseAuto):
    """Find a classifier for a raw table within a time limit.

    It sets a holdout aside, cross-validates every family of learners on the other rows, tunes the promising ones and
    blends the best. The blend is scored once on the holdout, and then refitted to all rows.

    Parameters
    ----------
    $time_limit
    metric : str or scorer, default=None
        What the search aims at and reports: "log_loss" (for None), "accuracy", "precision", "recall", "f1",
        "macro_f1", "auc", "average_precision", "balanced_accuracy", "mcc", "quadratic_kappa", or any scikit-learn
        scorer, by name or as an object. For a metric of predicted classes the threshold is tuned, so ``predict`` need
        not give the most probable class.
    $trials
    $models
    positive : label, default=None
        Of two classes, the one that precision, recall and F1 refer to. None means the second in ``classes_``.
    threshold : float, default=None
        Of two classes, predict the positive one above this probability, whatever the metric.
    false_positive_cost, false_negative_cost : float, default=None
        The costs of the two errors. They set the threshold to the one with the least expected cost, and leave the
        probabilities as they are. If only one is given, the other is 1.
    $kinds
    $split
    $keep
    $exportable
    $cv
    $warm_start
    $on_interrupt
    $random_state
    $n_jobs
    $verbose

    Attributes
    ----------
    $classes_
    positive_ : int
        The index of the positive class in ``classes_``, if there are two.
    threshold_ : float or None
        The probability above which the positive class is predicted. It is None for more than two classes. Assigning
        to it sets ``threshold`` and changes ``predict`` with no new fit. ``assessment_`` stays as it was.
    $assessment_
    $metric_
    $leaderboard_
    $leaderboard_rows_
    $best_name_
    $members_
    $decision_
    $encoder_
    $holdout_
    $oof_predictions_
    $split_
    $entity_
    $order_
    $n_folds_
    $n_rows_
    $sample_rows_
    $suspects_
    $leaks_
    $notes_
    $interrupted_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    scikit-learn has no such estimator. Unlike ``GridSearchCV.best_score_``, the score in ``assessment_`` comes from
    rows that took no part in any choice. Probabilities are calibrated, and tuning minimises their log loss whatever
    the metric. The choice of the model, the blend's last weights and the threshold then serve the metric.

    References
    ----------
    - R. Caruana, A. Niculescu-Mizil, G. Crew and A. Ksikes, "Ensemble selection from libraries of models", ICML 2004.

    Examples
    --------
    >>> import pandas as pd
    >>> from soop import AutoClassifier
    >>> X = pd.DataFrame({"amount": [i * 1.5 for i in range(60)], "shop": ["web", "store"] * 30})
    >>> y = ["small"] * 30 + ["large"] * 30
    >>> model = AutoClassifier(models="linear", trials=1).fit(X, y)
    >>> model.predict(pd.DataFrame({"shop": ["web"], "amount": [80.0]})).tolist()
    ['large']
    >>> model.assessment_.score < model.assessment_.baseline
    True
    """

    metric: str | Callable[..., float] | None = parameter(metric_rule(CLASSIFICATION, for_classes=True), default=None)
    positive: Any = parameter(instance_of((str, int, float, np.generic), "a label") | NONE, default=None)
    threshold: float | None = parameter(THRESHOLD | NONE, default=None)
    false_positive_cost: float | None = parameter(COST | NONE, default=None)
    false_negative_cost: float | None = parameter(COST | NONE, default=None)

    def _read_target(self, y: Any, n_rows: int) -> tuple[Array, Problem]:
        self.classes_, codes = encode_classes(target_array(self, y, n_rows))
        labels = self.classes_.tolist()
        if len(labels) < 2:
            raise ValueError(f"y has only one class, {labels[0]!r}, so there is nothing to tell apart.")
        if self.positive is not None and (len(labels) > 2 or self.positive not in labels):
            raise ValueError(
                f"positive={self.positive!r} must be one of two classes; y has {listed(list(map(str, labels)))}."
            )
        positive = 1 if self.positive is None else labels.index(self.positive)
        threshold = chosen_threshold(self.threshold, self.false_positive_cost, self.false_negative_cost, len(labels))
        metric = metric_name(self.metric or "log_loss")
        if metric == "quadratic_kappa":
            check_class_order(y, labels)
        return codes, Problem(len(labels), metric, positive, seed_from(self.random_state), threshold)

    @property
    def positive_(self) -> int:
        """The index of the positive class in ``classes_``, if there are two."""
        check_fitted(self)
        return self.decision_.positive

    @property
    def threshold_(self) -> float | None:
        """The probability above which the positive one of two classes is predicted."""
        check_fitted(self)
        factors = self.decision_.factors
        return float(factors[1 - self.positive_] / factors.sum()) if len(factors) == 2 else None

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        check_fitted(self)
        check_arguments("AutoClassifier", threshold_=(threshold, THRESHOLD))
        chosen_threshold(threshold, None, None, len(self.classes_))
        self.decision_ = self.decision_.with_threshold(float(threshold))
        self.set_params(threshold=float(threshold), false_positive_cost=None, false_negative_cost=None)

    @shared_docs(ENTRIES)
    def predict_proba(self, X: Any) -> FloatTable:
        """Predict the calibrated probability of each class.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._predict(X)

    @shared_docs(ENTRIES)
    def predict(self, X: Any) -> Array:
        """Predict the class of each row, with the tuned threshold.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The class labels.
        """
        probabilities = self._predict(X)
        return self.classes_[self.decision_.classes(probabilities)]


@shared_docs(ENTRIES)
@with_parameters
class AutoRegressor(RegressorMixin, BaseAuto):
    """Find a regressor for a raw table within a time limit.

    It sets a holdout aside, cross-validates every family of learners on the other rows, tunes the promising ones and
    blends the best. The blend is scored once on the holdout, and then refitted to all rows.

    Parameters
    ----------
    $time_limit
    metric : str or scorer, default=None
        What the search aims at and reports: "rmse" (for None), "mae", "r2", "rmsle", "mape", or any scikit-learn
        scorer, by name or as an object.
    $trials
    $models
    $kinds
    $split
    $keep
    $exportable
    $cv
    $warm_start
    $on_interrupt
    $random_state
    $n_jobs
    $verbose

    Attributes
    ----------
    $assessment_
    $metric_
    $leaderboard_
    $leaderboard_rows_
    $best_name_
    $members_
    $decision_
    $encoder_
    $holdout_
    $oof_predictions_
    $split_
    $entity_
    $order_
    $n_folds_
    $n_rows_
    $sample_rows_
    $suspects_
    $leaks_
    $notes_
    $interrupted_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    scikit-learn has no such estimator. Unlike ``GridSearchCV.best_score_``, the score in ``assessment_`` comes from
    rows that took no part in any choice. For a skewed target that is never negative, the search also tries learning
    its square root and its logarithm. Predictions are always on the target's own scale.

    References
    ----------
    - R. Caruana, A. Niculescu-Mizil, G. Crew and A. Ksikes, "Ensemble selection from libraries of models", ICML 2004.

    Examples
    --------
    >>> import pandas as pd
    >>> from soop import AutoRegressor
    >>> X = pd.DataFrame({"area": [20 + i * 1.5 for i in range(60)], "town": ["Seoul", "Busan"] * 30})
    >>> y = 2 * X.area + 50 * (X.town == "Seoul")
    >>> model = AutoRegressor(models="linear", metric="r2", trials=1).fit(X, y)
    >>> model.assessment_.score > 0.99
    True
    """

    metric: str | Callable[..., float] | None = parameter(metric_rule(REGRESSION, for_classes=False), default=None)

    def _read_target(self, y: Any, n_rows: int) -> tuple[Array, Problem]:
        y, metric = regression_target(self, y, n_rows), metric_name(self.metric or "rmse")
        if metric == "mape" and not y.all():
            raise ValueError("MAPE divides by the target, so it needs a target that is never 0.")
        if metric == "rmsle" and y.min() < 0:
            raise ValueError("RMSLE needs a target that is never negative.")
        return y, Problem(0, metric, 1, seed_from(self.random_state))

    @shared_docs(ENTRIES)
    def predict(self, X: Any) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._predict(X)[:, 0]

    @shared_docs(ENTRIES)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatTable:
        """Predict an interval for each row, by conformal prediction from the out-of-fold errors.

        Parameters
        ----------
        $X
        coverage : float, default=0.9
            The share of rows whose interval should hold the true value.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends. They lie on either side of the prediction, and further apart for rows like
            those on which the model made large errors.

        Notes
        -----
        The coverage is an average over new rows that resemble the validation rows. It is not promised for each kind
        of row, nor after the data has drifted.
        """
        check_fitted(self)
        typed = self.encoder_.convert(self._match_columns(X))
        return self._within_n_jobs(lambda: self._intervals(typed, self.predict_typed(typed)[:, 0], coverage))

    def _intervals(self, typed: pa.Table, predictions: Floats, coverage: float) -> FloatTable:
        check_arguments("predict_interval", coverage=(coverage, real(0.0, 1.0, "()")))
        if not self._conformals:
            raise ValueError(FROM_OLD_FILE.format("give intervals"))
        intervals = np.empty((len(typed), 2))
        for batch, codes in self._encoded_batches(typed):
            for conformal in self._conformals:
                if (rows := conformal.route.takes(codes) if conformal.route else np.ones(len(codes), bool)).any():
                    intervals[batch][rows] = conformal.intervals(codes[rows], predictions[batch][rows], float(coverage))
        return intervals
