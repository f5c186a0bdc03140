"""A finished search: its fitted attributes, its predictions, and the check of one that was loaded."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import is_classifier

from soop.auto.ensemble.conformal import Conformal
from soop.auto.ensemble.members import BATCH_CELLS, Member, check_routes, vote
from soop.auto.explain import explain_codes
from soop.auto.search.history import History
from soop.auto.search.trials import LeaderboardRow
from soop.auto.validation.assessment import Assessment, Holdout
from soop.auto.validation.metrics import METRICS, Decision, Weights
from soop.columns.arrow import arrow_table
from soop.columns.encoder import ColumnEncoder, checked_table
from soop.columns.frames import as_known_frame, is_frame
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import Names, listed
from soop.estimator.base import Estimator
from soop.estimator.inputs import check_fitted
from soop.inspection.shap import ShapValues
from soop.runtime.arrays import Array, FloatTable, Ints
from soop.runtime.parallel.threads import Result, run_tasks, thread_count
from soop.storage.checks import count_classes, require

FROM_OLD_FILE = "This model was saved by soop 0.2.0 or earlier, which did not keep enough to {}. Train a new one."


class FittedAuto(Estimator):
    """The results of a search. Declared beside the parameters, they would be parameters to a type checker."""

    metric_: str
    assessment_: Assessment
    leaderboard_rows_: list[LeaderboardRow]
    best_name_: str
    split_: str
    n_folds_: int
    n_rows_: int
    sample_rows_: Ints | None
    entity_: str | None
    order_: str | None
    suspects_: list[str]
    leaks_: list[str]
    notes_: list[str]
    interrupted_: bool
    encoder_: ColumnEncoder
    members_: list[Member]
    decision_: Decision
    _out_of_fold: FloatTable | None  # a file from before version 3 lacks these three
    _conformals: list[Conformal]
    _histories: list[History]

    @property
    def leaderboard_(self) -> Any:
        """A new pandas frame with a row for each trial, best first."""
        check_fitted(self)
        return pd.DataFrame(
            {"model": row.model, "learner": row.learner, "family": row.family, "weight": row.weight}
            | {"training": row.training, "validation": row.scores[self.metric_], "spread": row.spread}
            | row.scores
            | {"seconds": row.seconds, "settings": row.settings, "note": row.note}
            for row in self.leaderboard_rows_
        )

    @property
    def holdout_(self) -> Holdout | None:
        """The rows behind ``assessment_``. They are the user's data, so a saved, pickled or copied model has None."""
        check_fitted(self)
        return vars(self).get("_holdout")

    @property
    def oof_predictions_(self) -> Array:
        """For each row of the fit, a prediction by models that did not learn from it."""
        check_fitted(self)
        if self._out_of_fold is None:
            raise AttributeError(FROM_OLD_FILE.format("give out-of-fold predictions"))
        predictions = (self._out_of_fold if is_classifier(self) else self._out_of_fold[:, 0]).view()
        predictions.flags.writeable = False
        return predictions

    def _keep_holdout(
        self, table: pa.Table, rows: Ints, y: Array, weights: Weights, predictions: FloatTable, model: "FittedAuto"
    ) -> None:
        frame = table.to_pandas()
        X = frame if hasattr(self, "feature_names_in_") else frame.to_numpy()
        self._holdout = Holdout(X, rows, y, weights, predictions, model) if len(rows) else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_holdout"}

    def predict_codes(self, codes: FloatTable) -> FloatTable:
        """Predict from rows that are already encoded.

        Parameters
        ----------
        codes : ndarray of shape (n_samples, n_encoded_features)
            The output of ``encoder_.transform``.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The probability of each class, or one column of numbers.
        """
        return vote(self.members_, codes)

    def predict_typed(self, typed: pa.Table) -> FloatTable:
        """Predict from columns that are already converted, with no further checks or warnings.

        Parameters
        ----------
        typed : pyarrow.Table
            The output of ``encoder_.convert``.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The probability of each class, or one column of numbers.
        """
        return np.concatenate([self.predict_codes(codes) for _, codes in self._encoded_batches(typed)])

    def _encoded_batches(self, typed: pa.Table) -> Iterator[tuple[slice, FloatTable]]:
        step = max(1000, BATCH_CELLS // len(self.encoder_.categorical_))
        for start in range(0, max(1, len(typed)), step):
            yield slice(start, start + step), self.encoder_.codes(typed.slice(start, step))

    def score_predictions(
        self, y: Array, predictions: FloatTable, weights: Weights = None, metric: str | None = None
    ) -> float:
        """Score predictions as the search does, with its threshold and its positive class.

        Parameters
        ----------
        y : ndarray of shape (n_samples,)
            The true numbers, or for a classifier the indices into ``classes_``.
        predictions : ndarray of shape (n_samples, n_outputs)
            The output of ``predict_codes``.
        weights : ndarray of shape (n_samples,), default=None
            The weight of each row.
        metric : str, default=None
            The name of a metric. None means ``metric_``.

        Returns
        -------
        float
            The score, or NaN where it is undefined.
        """
        return self.decision_.score(metric or self.metric_, y, predictions, weights)

    def _predict(self, X: Any) -> FloatTable:
        check_fitted(self)
        if (codes := self.encoder_.record_codes(X)) is not None:
            return self.predict_codes(codes)
        typed = self.encoder_.convert(self._match_columns(X))
        return self._within_n_jobs(lambda: self.predict_typed(typed))

    def _explain(self, X: Any, background: Any, n_permutations: int | None) -> ShapValues:
        """Do the work of `soop.inspection.shap_values`."""
        check_fitted(self)
        encoder = self.encoder_
        codes, reference = (
            None if rows is None else encoder.codes(encoder.convert(self._match_columns(rows), warn=rows is X))
            for rows in (X, background)
        )
        assert codes is not None
        return explain_codes(encoder, self.members_, codes, reference, n_permutations)

    def _match_columns(self, X: Any) -> pa.Table:
        """`X` under the column names of training. It is matched by name if both have names, and else by position."""
        names, columns = getattr(self, "feature_names_in_", None), self.encoder_.columns_
        X = as_known_frame(X, names)
        labels = [label for label in X.columns if isinstance(label, str)] if is_frame(X) else []
        if names is None or not labels or list(X.columns) == list(names):
            return checked_table(self, X, reset=False).rename_columns([column.name for column in columns])
        # A column that has the exact name of one training column cannot stand in for another.
        exact, others = set(labels), Names(set(labels).difference(names))
        used = {name: column.name for name, column in zip(names, columns, strict=True) if column.kind in USED_KINDS}
        found = [name if name in exact else others.get(name) for name in used]
        if missing := [name for name, label in zip(used, found, strict=True) if label is None]:
            raise ValueError(f"X has no column {listed(missing)}, which the model needs.")
        if repeated := [label for label, n in Counter(labels).items() if n > 1 and label in found]:
            raise ValueError(f"X has several columns named {listed(repeated)}.")
        return arrow_table(X[found]).rename_columns(list(used.values()))

    def _within_n_jobs(self, work: Callable[[], Result]) -> Result:
        """Run `work` as a task, whose share of threads binds every learner, whether it has `n_jobs` or not."""
        return run_tasks(lambda _: work(), 1, thread_count(self.n_jobs))[0]

    def _check_loaded(self) -> None:
        n_outputs = count_classes(vars(self).get("classes_")) if is_classifier(self) else 1
        encoder, (factors, positive, *_) = self.encoder_, self.decision_
        require(len(getattr(encoder, "columns_", ())) == self.n_features_in_, "its encoder is for other columns")
        require(len(factors) == n_outputs and positive in (0, 1), "its decision is for other classes")
        is_scored = self.metric_ in METRICS and all(self.metric_ in row.scores for row in self.leaderboard_rows_)
        require(is_scored, "its metric is unknown")
        require(len(self.members_) > 0 and all(member.weight > 0 for member in self.members_), "it has no members")
        n_predicted = 0 if self._out_of_fold is None else len(self._out_of_fold)
        is_aligned = self.sample_rows_ is None or len(self.sample_rows_) == n_predicted
        require(is_aligned, "its predictions are for other rows")
        require(self._out_of_fold is None or self._out_of_fold.shape[1] == n_outputs, "its predictions are for others")
        routes = [{each.route for each in part} for part in (self._conformals, self.members_)]
        require(not self._conformals or routes[0] == routes[1], "its intervals do not cover the rows")
        for conformal in self._conformals:
            conformal.check(len(encoder.categorical_))
        check_routes(self.members_, len(encoder.categorical_))
        for member in self.members_:
            member.check(len(encoder.categorical_), n_outputs)
