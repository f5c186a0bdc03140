"""What `AutoClassifier` and `AutoRegressor` share: their parameters, and the fit that runs the studies."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from numbers import Integral
from textwrap import shorten
from typing import Any, Self

import numpy as np
import pyarrow as pa

from soop.auto.dataset import Dataset, FitInputs, prepare_dataset
from soop.auto.docstrings import ENTRIES
from soop.auto.fitted import FROM_OLD_FILE, FittedAuto
from soop.auto.large.table import LargeTable
from soop.auto.problem import Problem
from soop.auto.search.clock import Clock, running_clock
from soop.auto.search.executor import Executor
from soop.auto.search.history import least_time_limit
from soop.auto.search.portfolio import DEFAULT_FAMILIES, FAMILIES, VOTING
from soop.auto.search.progress import SearchProgress
from soop.auto.search.scheduler import ignore_learner_warnings
from soop.auto.steering import CV, with_scorer
from soop.auto.studies import Studies
from soop.auto.study import Study
from soop.auto.validation.assessment import NEW_SCOPE, UNNAMED_TIME
from soop.auto.validation.chosen_folds import Splitter, with_folds
from soop.auto.validation.leaks import LeakWarning
from soop.auto.validation.plan import Plan, Structure, plan_fit
from soop.columns.arrow import arrow_table
from soop.columns.encoder import ColumnEncoder, checked_input, checked_table
from soop.columns.frames import is_frame
from soop.columns.kinds import COUNTS_ROWS, USED_KINDS
from soop.columns.spelling import Names, listed
from soop.columns.typed_table import TypedTable
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    DICT,
    FLAG,
    JOBS,
    NONE,
    SEED,
    VERBOSITY,
    Rule,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.runtime.arrays import Array
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.warning import warn_caller
from soop.storage.unsaved import Unsaved

_FAMILY = one_of(*FAMILIES)
_FAMILY_LIST = Rule(
    lambda names: isinstance(names, list | tuple) and bool(names) and all(map(_FAMILY.accepts, names)),
    "a list of those",
)
_NAMES = Rule(
    lambda names: isinstance(names, str | list | tuple) and all(isinstance(name, str) for name in names),
    "a column's name or a list of those",
)


@with_parameters
class BaseAuto(FittedAuto):
    time_limit: float = parameter(real(0.0, brackets="()"), default=60)
    metric: str | Callable[..., float] | None = parameter(NONE, default=None)  # each task has its own rule
    trials: int | None = parameter(whole(1) | NONE, default=None)
    models: str | Sequence[str] | None = parameter(_FAMILY | _FAMILY_LIST | NONE, default=None)
    kinds: Mapping[str, str] | None = parameter(DICT | NONE, default=None)
    split: str = parameter(one_of("auto", "random"), default="auto")
    keep: str | Sequence[str] | None = parameter(_NAMES | NONE, default=None)
    exportable: bool = parameter(FLAG, default=False)
    cv: Any = parameter(CV, default=None)
    warm_start: bool = parameter(FLAG, default=False)
    on_interrupt: str = parameter(one_of("raise", "keep"), default="raise")
    random_state: Any = parameter(SEED, default=0)
    n_jobs: int | None = parameter(JOBS, default=None)
    verbose: int = parameter(VERBOSITY, default=0)

    def _state_without_code(self) -> dict[str, Any]:
        """What `soop.save` writes. A scorer or a splitter has done its work, so only its description is kept."""
        state = self.__getstate__()
        if "decision_" in state:
            state["decision_"] = self.decision_._replace(scorer=None)
            if callable(self.metric):
                state["metric"] = Unsaved(repr(self.metric))
            if not isinstance(self.cv, Integral | Unsaved | None):
                state["cv"] = Unsaved(shorten(repr(self.cv), 100))
        return state

    @shared_docs(ENTRIES)
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order: Any = None, X_test: Any = None
    ) -> Self:
        """Search for a model, score it on a holdout, and refit it to all rows.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The raw table. It may hold numbers, categories, dates, free text and missing values.
        y : array-like of shape (n_samples,)
            The class labels, or the numbers, to predict.
        $sample_weight
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay on the same side of every split, so the score is one for new groups.
        order : array-like of shape (n_samples,), default=None
            Dates or numbers. Models are then validated and scored on rows later than those they learned from.
        X_test : data frame or array-like of shape (n_test_samples, n_features), default=None
            The rows that will be predicted, without their target. Nothing is learned from them. They show whether
            entities are new, whether times follow, and whether a column that may leak the target will be there.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(FitInputs(X, y, sample_weight, groups, order, X_test), Executor())

    @shared_docs(ENTRIES)
    def refit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, order: Any = None, X_test: Any = None
    ) -> Self:
        """Fit the recipe that the search chose to new rows, with no search.

        The learners, their settings and their weights in the blend stay, and so do the columns and their kinds.
        Whatever depends on the rows is learned again: categories, derived columns, boosting rounds, calibration, the
        threshold and the intervals. The score comes from a holdout of the new rows.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The new rows. They replace the earlier ones, so include those that are still wanted.
        y : array-like of shape (n_samples,)
            The class labels, or the numbers, to predict.
        $sample_weight
        groups, order, X_test : array-like, default=None
            As in ``fit``. Entities and times that are columns of ``X`` are kept. Any other ``groups`` or ``order``
            that the fit had must be given again.

        Returns
        -------
        self
            This estimator, fitted to the new rows.
        """
        self._require_history("refit")
        self._require_same_split(groups, order)
        return self._fit(FitInputs(X, y, sample_weight, groups, order, X_test), Executor(), is_refit=True)

    def _require_history(self, purpose: str) -> None:
        check_fitted(self)
        if not self._histories:
            raise ValueError(FROM_OLD_FILE.format(purpose))

    def _families(self) -> list[str]:
        return [self.models] if isinstance(self.models, str) else list(self.models or DEFAULT_FAMILIES)

    def _structure(self) -> Structure:
        return Structure.of(self.entity_, self.order_, [each.scope for each in self._histories])

    def _require_same_split(self, groups: Any, order: Any) -> None:
        """A recipe suits the split that it was chosen on, and the model keeps no values for the rows."""
        scope = self._histories[0].scope
        had_groups = self.entity_ is None and scope.startswith(NEW_SCOPE)
        is_ordered_by_cv = not isinstance(self.cv, Integral | None) and scope.endswith(UNNAMED_TIME)
        had_order = self.split_ == "time" and self.order_ is None and not is_ordered_by_cv
        for name, values, was_given in (("groups", groups, had_groups), ("order", order, had_order)):
            if was_given and values is None:
                raise ValueError(f"The model was fitted with {name}=, so refit needs {name}= for the new rows too.")

    def _recipe_kinds(self, X: Any) -> dict[str, str] | None:
        """The kinds for a refit: a column that was used is read as before, and any other is left out."""
        if isinstance(X, TypedTable):  # `soop.refit` has typed it so.
            return None
        earlier = {each.name: each.kind for each in self.encoder_.columns_}
        names = arrow_table(X[:1]).column_names
        if missing := [name for name, kind in earlier.items() if kind in USED_KINDS and name not in names]:
            raise ValueError(f"X has no column {listed(missing)}, which the model needs.")
        # A row counter is inferred again, so that it can still be found to be the time.
        counters = {each.name for each in self.encoder_.columns_ if each.reason == COUNTS_ROWS}
        kinds = {name: earlier.get(name, "dropped") for name in names if name not in counters}
        return {name: "dropped" if kind == "constant" else kind for name, kind in kinds.items()}

    @fitting
    def _fit(
        self, inputs: FitInputs, executor: Executor, *, is_refit: bool = False, large: LargeTable | None = None
    ) -> Self:
        """With `large`, the inputs are a sample of that table."""
        earlier = []
        if is_refit or (self.warm_start and hasattr(self, "members_")):
            self._require_history("continue its search")
            earlier = self._histories
        structure = self._structure() if is_refit else None
        families = self._families()
        if set(families) == {VOTING}:
            raise ValueError("Voting combines other families, so models must name some beside it.")
        for name, value in self.get_params().items():
            if isinstance(value, Unsaved):
                raise ValueError(
                    f"The model's file did not keep {name}={value.description}, since it holds no code. "
                    f"To fit again, first call set_params({name}=...)."
                )
        if self.split == "random" and (inputs.groups is not None or inputs.order is not None):
            raise ValueError('split="random" does not go with groups or an order.')
        limit = math.inf if self.trials else max(self.time_limit, 0.0 if is_refit else least_time_limit(earlier))
        with running_clock(limit) as clock:
            X = checked_input(self, inputs.X, reset=True)
            y, problem = self._read_target(inputs.y, len(X))
            problem = with_scorer(problem, self.metric, getattr(self, "classes_", None), y, inputs.sample_weight)
            problem = problem._replace(is_exportable=self.exportable)
            kinds, split, cv = self._recipe_kinds(X) if is_refit else self.kinds, self.split, self.cv
            inputs = inputs._replace(X=large.typed(X, kinds) if large else X, y=y)
            if not isinstance(cv, int | None):
                cv = Splitter(cv, inputs)
                inputs = inputs._replace(order=np.arange(len(y))) if cv.is_in_time and inputs.order is None else inputs
            progress = SearchProgress(self.trials, limit, shown=bool(self.verbose))

            made: dict[str, Study] = {}  # by scope

            def new_study(dataset: Dataset, own_clock: Clock, encoder: ColumnEncoder | None) -> Study:
                dataset = with_folds(dataset, problem, cv) if isinstance(cv, int) else dataset
                study = Study(problem, dataset, families, own_clock, executor, encoder, earlier, is_refit=is_refit)
                made[dataset.scope] = study
                return study

            def new_plan(inputs: FitInputs, first: Plan | None) -> Plan:
                # A search that goes on does not get a smaller sample of the rows than it had.
                sizing_limit = limit if is_refit else max(limit, sum(each.limit for each in earlier))
                dataset = prepare_dataset(inputs, problem, kinds, sizing_limit)
                if self.time_limit < limit < math.inf:
                    dataset.notes.append(
                        f"The time limit is {limit:.3g} s, which fitting the earlier model again needs."
                    )
                names = [column.name for column in dataset.columns]
                kept = [Names(names).find(name, "X") for name in np.atleast_1d(self.keep or []).tolist()]
                test = self._test_table(inputs.X_test, names)
                if first is not None:  # Some of its rows are now held out, and what it found in them stands.
                    plan = plan_fit(dataset, problem, test, kept, *first.to_repeat())
                    return plan._replace(order_cause=first.order_cause)
                plan = plan_fit(dataset, problem, test, kept, split, structure)
                return cv.applied_to(plan, problem) if isinstance(cv, Splitter) else plan

            def run_studies() -> tuple[Plan, Study]:
                plan = large.plan(self, problem, inputs, new_plan) if large else new_plan(inputs, None)
                if plan.suspects:
                    progress.say(f"Warning: {plan.warnings()[-1]}")
                studies = Studies(
                    problem, plan, new_study, clock, progress, survives_interrupt=self.on_interrupt == "keep"
                )
                return plan, studies.run(self.trials)

            with progress.bar, ignore_learner_warnings(), one_blas_thread():
                plan, study = self._within_n_jobs(run_studies)
                self.entity_, self.order_ = plan.entity, plan.order
                self.suspects_, self.leaks_ = list(plan.suspects), list(plan.leaks)
                self._keep_results(study, len(y))
        if large:
            self._within_n_jobs(lambda: large.complete(self, plan, made, progress.say))
        for message in plan.warnings():
            warn_caller(message, LeakWarning)
        return self

    def _test_table(self, X_test: Any, names: list[str]) -> pa.Table | None:
        """The columns of `X_test` that training has, under their names there. An array is matched by position."""
        if X_test is None:
            return None
        is_named = hasattr(self, "feature_names_in_") and (isinstance(X_test, pa.Table) or is_frame(X_test))
        if not is_named:
            return checked_table(self, X_test, reset=False).rename_columns(names)
        table = arrow_table(X_test)
        labels = Names(table.column_names)
        return pa.table({name: table[label] for name in names if (label := labels.get(name)) is not None})

    def _read_target(self, y: Any, n_rows: int) -> tuple[Array, Problem]:
        raise NotImplementedError

    def _keep_results(self, study: Study, n_input_rows: int) -> None:
        dataset, rows = study.dataset, study.dataset.split.holdout
        self.metric_, self.assessment_, self.decision_ = study.problem.metric, study.assessment, study.decision
        self.leaderboard_rows_, self.best_name_ = study.leaderboard, study.search.row.model
        self.split_, self.n_folds_, self.n_rows_ = dataset.split.kind, study.n_folds, len(dataset.y)
        self.sample_rows_ = None
        self.notes_, self.interrupted_ = study.notes, study.interrupted
        self.encoder_, self.members_, self._holdout = study.encoder, study.members, None
        self._conformals, self._histories = study.conformals, study.histories
        self._out_of_fold = np.full((n_input_rows, study.out_of_fold.shape[1]), np.nan)
        self._out_of_fold[dataset.rows] = study.out_of_fold
        if hasattr(self, "feature_names_in_"):
            study.encoder.feature_names_in_ = study.search_encoder.feature_names_in_ = self.feature_names_in_
        if len(rows):
            model, weights = copy(self), None if dataset.weights is None else dataset.weights[rows]
            model.encoder_, model.members_ = study.search_encoder, study.fold_members
            table, predictions = dataset.table.take(rows), study.holdout_predictions
            self._keep_holdout(table, dataset.rows[rows], dataset.y[rows], weights, predictions, model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
