"""`AutoClassifier` and `AutoRegressor`."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from soop.auto.dataset import FitInputs, prepare_dataset
from soop.auto.ensemble.members import Member, vote
from soop.auto.ensemble.refit import Refit
from soop.auto.problem import Problem
from soop.auto.search.clock import running_clock
from soop.auto.search.executor import Executor
from soop.auto.search.portfolio import BASELINE, FAMILIES, VOTING
from soop.auto.search.progress import SearchProgress
from soop.auto.search.scheduler import Search, ignore_convergence_warnings
from soop.auto.search.trials import LeaderboardRow
from soop.auto.study import Study
from soop.auto.validation.assessment import Assessment, Holdout
from soop.auto.validation.metrics import CLASSIFICATION, METRICS, REGRESSION, Decision, Weights
from soop.columns.encoder import ColumnEncoder, checked_input, checked_table, typed_table
from soop.columns.spelling import listed
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    DICT,
    JOBS,
    NONE,
    SEED,
    VERBOSITY,
    Rule,
    instance_of,
    keep_parameters,
    one_of,
    real,
    whole,
)
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, FloatTable
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.parallel.threads import Result, run_tasks, thread_count
from soop.storage.checks import count_classes, require

_BATCH_CELLS = 4_000_000
_HOPELESS = ("failed", "skipped: it predicts")  # any other reason leaves the baseline to deliver
_FAMILY = one_of(*FAMILIES)
_FAMILIES = Rule(
    lambda names: isinstance(names, list | tuple) and bool(names) and all(map(_FAMILY.accepts, names)),
    "a list of those",
)
_RULES = {
    "time_limit": real(0.0, brackets="()"),
    "trials": whole(1) | NONE,
    "models": _FAMILY | _FAMILIES | NONE,
    "kinds": DICT | NONE,
    "on_interrupt": one_of("raise", "keep"),
    "random_state": SEED,
    "n_jobs": JOBS,
    "verbose": VERBOSITY,
}


class _Auto(BaseEstimator):
    _rules: ClassVar[dict[str, Rule]]

    metric_: str
    assessment_: Assessment
    leaderboard_rows_: list[LeaderboardRow]
    best_name_: str
    split_: str
    n_folds_: int
    n_rows_: int
    suspects_: list[str]
    notes_: list[str]
    interrupted_: bool
    encoder_: ColumnEncoder
    members_: list[Member]
    decision_: Decision

    @property
    def leaderboard_(self) -> Any:
        check_fitted(self)
        return pd.DataFrame(
            {"model": line.model, "learner": line.learner, "family": line.family, "weight": line.weight}
            | {"training": line.training, "validation": line.scores[self.metric_], "spread": line.spread}
            | line.scores
            | {"seconds": line.seconds, "settings": line.settings, "note": line.note}
            for line in self.leaderboard_rows_
        )

    @property
    def holdout_(self) -> Holdout | None:
        """None once the model has been saved, pickled or copied: it holds rows of the table."""
        check_fitted(self)
        return vars(self).get("_untouched")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_untouched"}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order: Any = None) -> Self:
        """Search, score the result, and fit it to all rows.

        Rows with the same value of `groups` never straddle a split. With dates or numbers for `order`, models are
        judged on rows later than those they learned from.
        """
        return self._fit(FitInputs(X, y, sample_weight, groups, order), Executor())

    @fitting
    def _fit(self, given: FitInputs, executor: Executor) -> Self:
        families = [self.models] if isinstance(self.models, str) else list(self.models or FAMILIES)
        if set(families) == {VOTING}:
            raise ValueError("Voting combines other families, so models must name some beside it.")
        with running_clock(math.inf if self.trials else self.time_limit) as clock:
            X = checked_input(self, given.X, reset=True)
            y, problem = self._read_target(given.y, len(X))
            display = SearchProgress(clock, shown=bool(self.verbose))

            def study() -> None:
                dataset = prepare_dataset(given._replace(X=X, y=y), problem, self.kinds, clock.limit)
                self._study(Study(problem, dataset, families, clock, executor), families, executor, display)

            try:
                with ignore_convergence_warnings(), one_blas_thread():
                    self._on_own_threads(study)
            finally:
                display.clear()
        return self

    def _read_target(self, y: Any, n_rows: int) -> tuple[Array, Problem]:
        raise NotImplementedError

    def _study(self, study: Study, families: list[str], executor: Executor, display: SearchProgress) -> None:
        problem, dataset = study.problem, study.dataset
        search, self.suspects_, self.interrupted_ = study.search, study.find_suspects(), False
        self.metric_, self.split_, self.notes_ = problem.metric, dataset.split.kind, list(dataset.notes)
        self.n_folds_, self.n_rows_ = study.n_folds, len(dataset.y)
        for name in self.suspects_:
            display.say(f"Warning: {name!r} gives the target away. Drop it unless it is known when you predict.")
        for note in self.notes_:
            display.say(note)

        self._until_interrupted(lambda: search.run(study.searched.y, self.trials, display.update), search)
        reason = "interrupted" if self.interrupted_ else "the trials ran out" if self.trials else "the time ran out"
        self.leaderboard_rows_, self.best_name_ = search.leaderboard(reason), search.row.model
        asked = [line for line in self.leaderboard_rows_ if line.family in families]
        if search.row.family not in families and all(line.note.startswith(_HOPELESS) for line in asked):
            raise ValueError(f"No model could be fitted; {asked[0].model} {asked[0].note}")
        while not self._until_interrupted(study.assess, search):
            pass  # it is brief, and no model is saved without its score
        self.assessment_, self.decision_ = study.assessment, study.decision
        untouched = self._untouched_of(study) if study.assessment.n_rows else None

        refit = Refit(search.blend, search.budget, executor)
        if not self.interrupted_:
            display.status("fitting to all rows")
            self._until_interrupted(lambda: study.deliver(refit), search)
        self._keep(study.encoder, refit.members())
        for note in self._closing_notes(search, refit, families):
            self.notes_ = [*self.notes_, note]
            display.say(note)
        self._untouched = untouched

    def _closing_notes(self, search: Search, refit: Refit, families: list[str]) -> list[str]:
        notes = ["Interrupted: this is the best model so far."] * self.interrupted_
        if not search.n_completed() and set(families) - {BASELINE.family, VOTING}:
            notes.append("No learner got as far as a model, so this is the baseline, which predicts a constant.")
        cause = "it could not be fitted to all" if self.trials else "there was no time to fit it to all"
        return notes + refit.shortfall(self.n_rows_, "the fit was stopped" if self.interrupted_ else cause)

    def _until_interrupted(self, work: Callable[[], None], search: Search) -> bool:
        """Whether the work was finished."""
        try:
            work()
        except KeyboardInterrupt:
            if self.on_interrupt == "raise" or not search.blend:
                raise
            self.interrupted_ = True
            return False
        return True

    def _keep(self, encoder: ColumnEncoder, members: list[Member]) -> Self:
        self.encoder_, self.members_ = encoder, members
        if hasattr(self, "feature_names_in_"):
            encoder.feature_names_in_ = self.feature_names_in_
        return self

    def _untouched_of(self, study: Study) -> Holdout:
        dataset, (_, y, weights) = study.dataset, study.untouched
        X, model = dataset.table.take(dataset.split.holdout).to_pandas(), copy(self)
        X = X if hasattr(self, "feature_names_in_") else X.to_numpy()
        rows = dataset.rows[dataset.split.holdout]
        return Holdout(X, rows, y, weights, study.predictions, model._keep(study.encoder, study.unseeing))

    def predict_codes(self, codes: FloatTable) -> FloatTable:
        """A column of numbers, or of probabilities for each class, for what `encoder_.transform` gives."""
        return vote(self.members_, codes)

    def predict_typed(self, typed: pa.Table) -> FloatTable:
        """The same for a `typed_table` of `encoder_.columns_`."""
        step = max(1000, _BATCH_CELLS // len(self.encoder_.categorical_))
        starts = range(0, max(1, len(typed)), step)
        return np.concatenate([self.predict_codes(self.encoder_.codes(typed.slice(start, step))) for start in starts])

    def score_predictions(
        self, y: Array, predictions: FloatTable, weights: Weights = None, metric: str | None = None
    ) -> float:
        """As the search scores those of `predict_codes`. For a classifier, `y` has places in `classes_`."""
        return self.decision_.score(metric or self.metric_, y, predictions, weights)

    def _predict(self, X: Any) -> FloatTable:
        check_fitted(self)
        typed = typed_table(checked_table(self, X, reset=False), self.encoder_.columns_)
        return self._on_own_threads(lambda: self.predict_typed(typed))

    def _on_own_threads(self, work: Callable[[], Result]) -> Result:
        """As a problem, whose share of threads every learner keeps to, with or without an `n_jobs` of its own."""
        return run_tasks(lambda _: work(), 1, thread_count(self.n_jobs))[0]

    def _check_loaded(self) -> None:
        n_outputs = count_classes(vars(self).get("classes_")) if is_classifier(self) else 1
        encoder, (factors, positive) = self.encoder_, self.decision_
        require(len(getattr(encoder, "columns_", ())) == self.n_features_in_, "its encoder is for other columns")
        require(len(factors) == n_outputs and positive in (0, 1), "its decision is for other classes")
        is_scored = self.metric_ in METRICS and all(self.metric_ in line.scores for line in self.leaderboard_rows_)
        require(is_scored, "its metric is unknown")
        require(len(self.members_) > 0 and all(member.weight > 0 for member in self.members_), "it has no members")
        for member in self.members_:
            member.check(len(encoder.categorical_), n_outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class AutoClassifier(ClassifierMixin, _Auto):
    """Try every family of learners on a raw table, tune the promising ones and blend them, within a time limit.

    `X` is a pandas or polars frame of numbers, categories, dates and free text, gaps included, or an array.

    Parameters
    ----------
    time_limit : float
        Seconds for the whole fit, apart from one-time compilation. It ends sooner when more would not help.
    metric : str or None
        "log_loss" (the default), "accuracy", "precision", "recall", "f1", "macro_f1" or "auc". For accuracy
        and F1 the threshold is tuned, so `predict` need not give the most probable class.
    trials : int or None
        Try this many models, however long they take. The result then repeats to the bit.
    models : str, list of str or None
        The families to choose from, as named in `leaderboard_`. Without "voting" the result is one model.
    positive : label or None
        Of two classes, the one that precision, recall and F1 are about. By default the second in `classes_`.
    kinds : dict or None
        Overrides by column name: "number", "category", "date", "text", "identifier" or "dropped".
    on_interrupt : "raise" or "keep"
        With "keep", Ctrl-C ends the fit with the best model so far.
    random_state, n_jobs, verbose
        The seed of the splits and learners, their threads, and whether to show the best model so far.

    Attributes
    ----------
    assessment_ : Assessment
        The `score` on rows that no choice has seen, its 95% interval from `low` to `high`, and the `baseline`.
    leaderboard_ : pandas.DataFrame
        Every trial, best first. Choices were made on its validation scores, so the best are optimistic.
    best_name_ : str
        The model that predicts.
    suspects_, notes_ : list of str
        Columns that give the target away, and what else there is to know about the fit.
    encoder_ : ColumnEncoder
        Its `columns_` tell what each column was taken for, and why.
    """

    _rules: ClassVar = _RULES | {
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
        """The place of the positive class in `classes_`, if there are two."""
        check_fitted(self)
        return self.decision_.positive

    @property
    def threshold_(self) -> float | None:
        """The probability above which the positive one of two classes is predicted."""
        check_fitted(self)
        factors = self.decision_.factors
        return float(factors[1 - self.positive_] / factors.sum()) if len(factors) == 2 else None

    def decide(self, probabilities: FloatTable) -> Array:
        """The place in `classes_` of the class that each row is given."""
        return self.decision_.classes(probabilities)

    def predict_proba(self, X: Any) -> FloatTable:
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        probabilities = self._predict(X)
        return self.classes_[self.decide(probabilities)]


class AutoRegressor(RegressorMixin, _Auto):
    """`AutoClassifier` for a numeric target. `metric` is "rmse" (the default), "mae", "r2" or "rmsle"."""

    _rules: ClassVar = _RULES | {"metric": one_of(*REGRESSION) | NONE}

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

    def predict(self, X: Any) -> Array:
        return self._predict(X)[:, 0]
