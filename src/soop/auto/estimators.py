"""`AutoClassifier` and `AutoRegressor`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from soop.auto.base import BaseAuto
from soop.auto.docstrings import ENTRIES
from soop.auto.problem import Problem
from soop.auto.validation.metrics import CLASSIFICATION, REGRESSION
from soop.columns.spelling import listed
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import NONE, instance_of, keep_parameters, one_of
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, FloatTable


@shared_docs(ENTRIES)
class AutoClassifier(ClassifierMixin, BaseAuto):
    """Find a classifier for a raw table within a time limit.

    It sets a holdout aside, cross-validates every family of learners on the other rows, tunes the promising ones and
    blends the best. The blend is scored once on the holdout, and then refitted to all rows.

    Parameters
    ----------
    $time_limit
    metric : {"log_loss", "accuracy", "precision", "recall", "f1", "macro_f1", "auc"}, default=None
        The metric that is reported and ranks the leaderboard. None means "log_loss". For accuracy, F1 and macro F1
        the threshold is tuned, so ``predict`` need not give the most probable class.
    $trials
    $models
    positive : label, default=None
        Of two classes, the one that precision, recall and F1 refer to. None means the second in ``classes_``.
    $kinds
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
        The probability above which the positive class is predicted. It is None for more than two classes.
    $assessment_
    $metric_
    $leaderboard_
    $leaderboard_rows_
    $best_name_
    $members_
    $decision_
    $encoder_
    $holdout_
    $split_
    $n_folds_
    $n_rows_
    $suspects_
    $notes_
    $interrupted_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    scikit-learn has no such estimator. Unlike ``GridSearchCV.best_score_``, the score in ``assessment_`` comes from
    rows that took no part in any choice. Probabilities are calibrated, and tuning and blending minimise their log
    loss whatever the metric.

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

    _rules: ClassVar = BaseAuto._rules | {
        "metric": one_of(*CLASSIFICATION) | NONE,
        "positive": instance_of((str, int, float, np.generic), "a label") | NONE,
    }

    def __init__(
        self,
        *,
        time_limit: float = 60,
        metric: str | None = None,
        trials: int | None = None,
        models: str | Sequence[str] | None = None,
        positive: Any = None,
        kinds: Mapping[str, str] | None = None,
        on_interrupt: str = "raise",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        keep_parameters(self, locals())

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
        return codes, Problem(len(labels), self.metric or "log_loss", positive, seed_from(self.random_state))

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
class AutoRegressor(RegressorMixin, BaseAuto):
    """Find a regressor for a raw table within a time limit.

    It sets a holdout aside, cross-validates every family of learners on the other rows, tunes the promising ones and
    blends the best. The blend is scored once on the holdout, and then refitted to all rows.

    Parameters
    ----------
    $time_limit
    metric : {"rmse", "mae", "r2", "rmsle"}, default=None
        The metric that the search optimises and reports. None means "rmse".
    $trials
    $models
    $kinds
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
    $split_
    $n_folds_
    $n_rows_
    $suspects_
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

    _rules: ClassVar = BaseAuto._rules | {"metric": one_of(*REGRESSION) | NONE}

    def __init__(
        self,
        *,
        time_limit: float = 60,
        metric: str | None = None,
        trials: int | None = None,
        models: str | Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        on_interrupt: str = "raise",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        keep_parameters(self, locals())

    def _read_target(self, y: Any, n_rows: int) -> tuple[Array, Problem]:
        y = regression_target(self, y, n_rows)
        if self.metric == "rmsle" and y.min() < 0:
            raise ValueError("RMSLE needs a target that is never negative.")
        return y, Problem(0, self.metric or "rmse", 1, seed_from(self.random_state))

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
