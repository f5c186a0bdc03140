"""`AutoClassifier` and `AutoRegressor`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from soop.auto.candidates import FAMILIES, VOTING
from soop.auto.members import Member
from soop.auto.metrics import CLASSIFICATION, REGRESSION
from soop.auto.problem import Problem, Task
from soop.auto.search import Search, Standing, judged_by_score
from soop.columns.encoder import ColumnEncoder, checked_table, typed_table
from soop.columns.frames import is_frame
from soop.columns.kinds import judge_columns
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import DICT, JOBS, NONE, SEED, VERBOSITY, Rule, one_of
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, FloatTable
from soop.runtime.threads import Result, run_tasks, thread_count
from soop.storage.checks import count_classes, require

_BATCH_CELLS = 4_000_000
_FAMILY = one_of(*FAMILIES)
_RULES = {
    "models": _FAMILY
    | Rule(
        lambda names: isinstance(names, list | tuple) and bool(names) and all(map(_FAMILY.accepts, names)),
        "a list of those",
    )
    | NONE,
    "kinds": DICT | NONE,
    "random_state": SEED,
    "n_jobs": JOBS,
    "verbose": VERBOSITY,
}


class _Auto(BaseEstimator):
    _reported: ClassVar[tuple[str, ...]]

    metric_: str
    n_folds_: int
    standings_: list[Standing]
    best_name_: str
    encoder_: ColumnEncoder
    members_: list[Member]

    def __init__(
        self,
        *,
        metric: str | None = None,
        models: str | Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.metric = metric
        self.models = models
        self.kinds = kinds
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def leaderboard_(self) -> Any:
        check_fitted(self)
        return pd.DataFrame(
            {"model": model, "family": family, **scores, "spread": spread, "seconds": seconds, "note": note}
            for model, family, scores, spread, seconds, note in self.standings_
        )

    def _search(self, table: pa.Table, y: Array, n_classes: int, *, named: bool) -> Self:
        families = [self.models] if isinstance(self.models, str) else list(self.models or FAMILIES)
        if set(families) == {VOTING}:
            raise ValueError("Voting combines other families, so models must name some beside it.")
        columns = judge_columns(table, self.kinds, named=named)
        problem = Problem(Task(n_classes, seed_from(self.random_state)), typed_table(table, columns), columns, y)
        self.metric_ = self.metric or self._reported[0]
        search = Search(problem, list(dict.fromkeys([self.metric_, *self._reported])))
        trials = search.run(families, verbose=bool(self.verbose))
        self.standings_ = [search.standing(trial) for trial in trials]
        self.n_folds_ = len(search.folds)
        del search  # and the folds' matrices with it
        best = next(trial for trial in trials if trial.family in families)
        if best.predictions is None:
            raise ValueError(f"No model could be fitted; {best.name} {best.note}")
        self.best_name_ = best.name
        self.encoder_ = ColumnEncoder()
        training = problem.training(self.encoder_)
        if hasattr(self, "feature_names_in_"):
            self.encoder_.feature_names_in_ = self.feature_names_in_
        with judged_by_score():
            self.members_ = [candidate.fit(training) for candidate in best.candidates]
        return self

    def predict_typed(self, typed: pa.Table) -> FloatTable:
        """A column of numbers, or of probabilities for each class, for a `typed_table` of `encoder_.columns_`."""
        step = max(1000, _BATCH_CELLS // len(self.encoder_.categorical_))
        parts = []
        for start in range(0, max(1, len(typed)), step):
            codes = self.encoder_.codes(typed.slice(start, step))
            parts.append(np.mean([member.predict(self.encoder_, codes) for member in self.members_], axis=0))
        return np.concatenate(parts)

    def _predict(self, X: Any) -> FloatTable:
        check_fitted(self)
        typed = typed_table(checked_table(self, X, reset=False), self.encoder_.columns_)
        return self._on_own_threads(partial(self.predict_typed, typed))

    def _on_own_threads(self, work: Callable[[], Result]) -> Result:
        """As a task, whose share of threads every learner keeps to, with or without an `n_jobs` of its own."""
        return run_tasks(lambda _: work(), 1, thread_count(self.n_jobs))[0]

    def _check_loaded(self) -> None:
        n_outputs = count_classes(vars(self).get("classes_")) if is_classifier(self) else 1
        encoder = self.encoder_
        require(len(getattr(encoder, "columns_", ())) == self.n_features_in_, "its encoder is for other columns")
        require(len(self.members_) > 0, "it has no members")
        for member in self.members_:
            member.check(encoder, n_outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class AutoClassifier(ClassifierMixin, _Auto):
    """Cross-validate every family of learners on a raw table, and fit the best to all of its rows.

    `X` is a pandas or polars frame of numbers, categories, dates and free text, gaps included, or an array.

    Parameters
    ----------
    metric : str or None
        What ranks the models: "log_loss" (the default), "accuracy", "precision", "recall", "f1", "macro_f1"
        or "auc". Of two classes, the second in `classes_` is the positive one.
    models : str, list of str or None
        The families to choose from, as named in `leaderboard_`. By default all.
    kinds : dict or None
        Overrides by column name: "number", "category", "date", "text", "identifier" or "dropped".
    random_state, n_jobs, verbose
        The seed of the folds and learners, their threads, and whether to show a progress bar.

    Attributes
    ----------
    leaderboard_ : pandas.DataFrame
        Each model's cross-validation scores, best first. The winner was chosen on these same scores, so its
        own are a little optimistic.
    best_name_ : str
        The model that predicts.
    encoder_ : ColumnEncoder
        Its `columns_` tell what each column was taken for, and why.
    """

    _rules: ClassVar = _RULES | {"metric": one_of(*CLASSIFICATION) | NONE}
    _reported = ("log_loss", "accuracy", "f1", "auc")

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        table = checked_table(self, X, reset=True)
        self.classes_, codes = encode_classes(target_array(self, y, len(table)))
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}, so there is nothing to tell apart.")
        return self._on_own_threads(partial(self._search, table, codes, len(self.classes_), named=is_frame(X)))

    def predict_proba(self, X: Any) -> FloatTable:
        return self._predict(X)

    def predict(self, X: Any) -> Array:
        codes = self._predict(X).argmax(axis=1)
        return self.classes_[codes]


class AutoRegressor(RegressorMixin, _Auto):
    """`AutoClassifier` for a numeric target. `metric` is "rmse" (the default), "mae", "r2" or "rmsle"."""

    _rules: ClassVar = _RULES | {"metric": one_of(*REGRESSION) | NONE}
    _reported = ("rmse", "mae", "r2")

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        table = checked_table(self, X, reset=True)
        y = regression_target(self, y, len(table))
        return self._on_own_threads(partial(self._search, table, y, 0, named=is_frame(X)))

    def predict(self, X: Any) -> Array:
        return self._predict(X)[:, 0]
