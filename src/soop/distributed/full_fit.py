"""The search on a large table, followed by its best booster on all rows. `soop.auto.large` has the steps."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from soop.auto.dataset import Dataset, FitInputs
from soop.auto.ensemble.conformal import Conformal, fit_conformal
from soop.auto.ensemble.members import Member, unfitted_member
from soop.auto.ensemble.out_of_fold import random_half
from soop.auto.features.preprocessors import NO_PAIRS, TreePreprocessor
from soop.auto.large import delivery, encoding
from soop.auto.large.boosting import ALL_ROWS, STOPPED_EARLY, BoostingJob, recipe_for
from soop.auto.large.delivery import Scored
from soop.auto.large.encoding import Coder, Encoding
from soop.auto.large.holdout import HOLDOUT, TRAINING, VALIDATION, SplitRule, choose_rule
from soop.auto.large.sample import Sample
from soop.auto.large.table import LargeTable, Planner, RowReader
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.portfolio import BOOSTER, VOTING
from soop.auto.search.trials import LeaderboardRow, calibration_for
from soop.auto.study import Study
from soop.auto.validation.assessment import Assessment
from soop.auto.validation.metrics import METRICS, Decision
from soop.auto.validation.plan import Plan, Use
from soop.columns.encoder import ColumnEncoder
from soop.columns.spelling import counted
from soop.columns.typed_table import TypedTable
from soop.distributed.cluster import worker_threads
from soop.distributed.encoded_table import EncodedTable
from soop.distributed.tables import ClusterTable
from soop.engine.boosting.hist.binned_rows import Binning
from soop.runtime.arrays import Ints
from soop.tables.partitioned import Batch

BOOSTER_NAME, SAMPLE_NAME = "boosting on all rows", "the sample's model"

_SHOWN_CELLS, _MIN_SHOWN_ROWS, _MAX_SHOWN_ROWS = 1_000_000, 2_000, 20_000  # for the report and for the intervals
_MAX_UNLEARNED_SHARE = 0.05  # if more rows than this are held out, the booster is fitted again with them


class _ClassesInSample(Exception):
    """The booster must leave out the rows of the text model, and without them it has under two classes."""


class _Result(NamedTuple):
    """What all rows gave for one use."""

    members: list[Member]
    scored_members: list[Member]  # before they learned from the scored rows
    share: float  # of the vote, for the booster
    leaderboard: list[LeaderboardRow]
    decision: Decision
    conformal: Conformal | None
    assessment: Assessment
    holdout: Scored
    n_rows: int


class FullFit(LargeTable):
    """The search leaves out the rows that are to be scored, and a booster then learns from all the others."""

    def __init__(self, table: ClusterTable, sample: Sample, positions: Ints, reader: RowReader) -> None:
        super().__init__(sample, positions, "")
        self._table, self._reader = table, reader
        self._rules: dict[tuple[bool, bool], SplitRule] = {}

    def plan(self, estimator: Any, problem: Problem, inputs: FitInputs, planner: Planner) -> Plan:
        plan = first = planner(inputs, None)
        if BOOSTER.family not in estimator._families():
            self.remedy = "Only boosting can learn from all rows, and the chosen models leave it out."
            return plan
        self._problem, self._read = (
            problem,
            self._reader.completed(self.sample, getattr(estimator, "classes_", None)).rows,
        )
        self._rows = rows = self._read(Batch(self.sample.cells, self.sample.positions))
        self._factors = self.sample.factors[np.searchsorted(self.sample.positions, rows.positions)]
        drawn = np.flatnonzero(self._factors)
        while uses := [use for use in _fitted_uses(plan) if _kind(use.dataset) not in self._rules]:
            for use in uses:
                rule = choose_rule(problem, plan, use.dataset, rows.take(drawn), self._factors[drawn])
                is_held = np.isin(self.positions, rows.positions[rule.parts(rows) != TRAINING])
                self._rules[_kind(use.dataset)] = rule
                inputs = inputs._replace(factors=np.where(is_held, 0.0, np.asarray(inputs.factors)))
            plan = planner(inputs, first)
        return plan

    def complete(self, estimator: Any, plan: Plan, studies: Mapping[str, Study], say: Callable[[str], None]) -> None:
        super().complete(estimator, plan, studies, say)
        if not self._rules or estimator.interrupted_:
            return
        self._estimator, self._plan, self._say = estimator, plan, say
        uses, results = _fitted_uses(plan), list[_Result]()
        self._seconds = math.inf if estimator.trials else estimator.time_limit / len(uses)
        try:
            self._encoder, self._n_trained = self._encoder_of_all_rows(uses)
            for use in uses:
                results.append(self._fit_use(use, studies[use.dataset.scope], results[0].decision if results else None))
        except _ClassesInSample:
            self._note(
                "This is the sample's model. Its text model has learned from all rows of the rare classes, so none is "
                "left for a booster on the other rows."
            )
        except KeyboardInterrupt:
            if estimator.on_interrupt != "keep":
                raise
            estimator.interrupted_ = True
            self._note("Interrupted: this is the sample's model, with its score on the sample's holdout.")
        else:
            self._deliver(uses, results)

    def _note(self, note: str) -> None:
        self._estimator.notes_ = [*self._estimator.notes_, note]
        self._say(note)

    def _encoder_of_all_rows(self, uses: list[Use]) -> tuple[ColumnEncoder, dict[str, int]]:
        encoder, sketches = self._estimator.encoder_, self.sample.survey.sketches

        def may_lack_some(name: str, n_known: int) -> bool:
            sketch = sketches.get(name)
            return name == self._plan.entity or not (sketch and sketch.is_exact() and sketch.n_distinct() <= n_known)

        indices = [
            index
            for index, (column, terms, *_) in enumerate(encoder.features_)
            if column.kind == "category" and may_lack_some(column.name, len(terms))
        ]
        if not indices:
            return encoder, {}
        rule = self._rules[_kind(max(uses, key=lambda use: use.is_known).dataset)]
        found = self._table.summed(encoding.tally_categories, self._read, encoder, indices, rule)
        return encoding.with_categories(encoder, indices, found)

    def _fit_use(self, use: Use, study: Study, decision: Decision | None) -> _Result:
        """A `decision` is given if the use has to share it with the headline's."""
        problem, rule, estimator = self._problem, self._rules[_kind(use.dataset)], self._estimator
        routed = [each for each in estimator.members_ if each.route is None or each.route.is_known == use.is_known]
        blend = [each._replace(route=None) for each in routed]
        trial = trial if (trial := study.search.best_of(BOOSTER)) and trial.n_rounds else None
        self._say("Reading all rows on the workers")
        coded = self._encoding(use, rule, routed[0], trial.members[0].preprocessor if trial else None)
        with closing(EncodedTable(self._table, coded, estimator.n_jobs, verbose=bool(estimator.verbose))) as table:
            counts = table.counts
            if len(coded.skipped) and problem.n_classes and np.count_nonzero(counts[TRAINING]) == 1:
                raise _ClassesInSample
            if not counts[:TRAINING].any(axis=1).all() or np.count_nonzero(counts[TRAINING]) < min(2, counts.shape[1]):
                raise ValueError(f"Too few rows or classes are left on one side of the split {use.dataset.scope}.")
            n_rows = int(counts[TRAINING].sum())
            refits = rule.time_cuts is not None or n_rows < (1 - _MAX_UNLEARNED_SHARE) * counts.sum()
            seconds, n_workers = self._seconds / (1 + refits), len(worker_threads(self._table.client))
            recipe = recipe_for(trial, study.n_folds, n_rows, n_workers, seconds)
            sampled = EncodedRows(np.empty((0, 0)), use.dataset.y, use.dataset.weights)
            blank = unfitted_member(problem, sampled, coded.preprocessor, recipe.power())

            self._say(f"Boosting on {counted(n_rows, 'row')}: {recipe.describe()}")
            start, booster = time.perf_counter(), _for_rows(blank, counts[TRAINING])
            trees, is_cut_short = table.boost(BoostingJob(booster, recipe.settings, rule, STOPPED_EARLY, seconds))
            booster = booster._replace(learner=trees)
            row = LeaderboardRow.of(recipe.changed(rounds=trees.n_rounds))._replace(
                model=BOOSTER_NAME, seconds=time.perf_counter() - start, note="cut short" * is_cut_short
            )

            constant = study.search.trials[0].members[:1]
            n_shown = int(np.clip(_SHOWN_CELLS // len(self._encoder.categorical_), _MIN_SHOWN_ROWS, _MAX_SHOWN_ROWS))
            validation = table.predict(VALIDATION, [blend, [booster], constant], 0 if problem.n_classes else n_shown)
            by_sample, by_booster, by_constant = validation.predictions.swapaxes(0, 1)
            calibration = calibration_for(problem, recipe, validation.rows(), by_booster, booster)
            booster, by_booster = (
                booster._replace(calibration=calibration),
                calibration.apply(by_booster, booster.prior),
            )
            blends = VOTING in estimator._families()
            share = delivery.booster_share(problem, validation.rows(), by_sample, by_booster, blends=blends)
            predictions = by_sample + share * (by_booster - by_sample)
            tuned = partial(problem.default_decision().tuned, problem.metric, validation.y, weights=validation.weights)
            decisions = decision or tuned(predictions), tuned(by_constant)

            scored_members = _blended(blend, booster, share)
            holdout = table.predict(HOLDOUT, [scored_members, constant], n_shown)
            if refits and share:
                self._say(f"Boosting again, with the scored rows too: {counted(int(counts.sum()), 'row')}")
                booster, settings = (
                    _for_rows(booster, counts.sum(axis=0)),
                    recipe.changed(rounds=trees.n_rounds).settings,
                )
                booster = booster._replace(
                    learner=table.boost(BoostingJob(booster, settings, rule, ALL_ROWS, math.inf))[0]
                )

        leaderboard = [
            delivery.with_scores(problem, row._replace(weight=share), validation, by_booster),
            delivery.with_scores(problem, LeaderboardRow(SAMPLE_NAME, SAMPLE_NAME, VOTING, {}), validation, by_sample),
        ]
        self._note(_verdict(problem.metric, leaderboard, use.dataset.scope, len(validation.y), n_rows))
        return _Result(
            [each._replace(route=routed[0].route) for each in _blended(blend, booster, share)],
            scored_members,
            share,
            sorted(leaderboard, key=lambda each: METRICS[problem.metric].loss(each.scores[problem.metric])),
            decisions[0],
            self._conformal(coded.coder, validation, predictions[:, 0]) if share and not problem.n_classes else None,
            delivery.assess(problem.metric, use.dataset.scope, holdout, decisions, use.dataset.order),
            holdout,
            int(counts.sum()),
        )

    def _encoding(self, use: Use, rule: SplitRule, member: Member, preprocessor: Any) -> Encoding:
        """How the workers bin their rows. `member` is of that use, and `preprocessor` is the recipe's or None."""
        entity, route, rows = self._plan.entity, member.route, self._rows
        blind, known = [], None
        if entity is not None and route is not None:
            blind, known = ([], (route.column, self._n_trained[entity])) if use.is_known else ([route.column], None)
        coder = Coder(self._encoder, blind)
        preprocessor = preprocessor or TreePreprocessor(coder.n_categories(), NO_PAIRS, [])
        if isinstance(preprocessor, TreePreprocessor):
            preprocessor = preprocessor._replace(n_categories=coder.n_categories())
            if preprocessor.crosses or preprocessor.group_means or preprocessor.frequencies:
                found = self._table.summed(encoding.tally_derived, self._read, coder, preprocessor, rule)
                preprocessor = encoding.with_derived(preprocessor, found)
        weights = np.maximum(self._factors, 1) * (1.0 if rows.weights is None else rows.weights)
        matrix, n_rows = preprocessor.apply(coder.codes(rows.table)), self.sample.survey.n_labelled
        binning = Binning.of(matrix, weights, preprocessor.output_categories(), n_rows, self._problem.seed)
        has_text_model = any(each.ngrams for each in self._encoder.features_)
        skipped = self._estimator.sample_rows_[: None if has_text_model else 0]
        scale = np.maximum(self._factors, 1).sum() / weights.sum()
        return Encoding(self._read, rule, coder, preprocessor, binning, scale, skipped, known)

    def _conformal(self, coder: Coder, validation: Scored, predictions: Any) -> Conformal:
        shown = validation.is_shown
        weights = None if validation.weights is None else validation.weights[shown]
        rows = EncodedRows(coder.codes(validation.shown), validation.y[shown], weights)
        halves = random_half(validation.units[shown], self._problem.seed)
        if validation.times is not None:
            halves = validation.times[shown] <= np.median(validation.times)
        return fit_conformal(rows, predictions[shown], halves, is_nonnegative=bool(self._rows.y.min() >= 0))

    def _deliver(self, uses: list[Use], results: list[_Result]) -> None:
        estimator, headline, dataset = self._estimator, results[0], uses[0].dataset
        members = [member for result in results for member in result.members]
        conformals = list(estimator._conformals)
        for result in results:
            if result.conformal is not None:
                route = result.members[0].route
                conformals = [each for each in conformals if each.route != route]
                conformals.append(result.conformal._replace(route=route))
        if len(uses) > 1 and self._plan.entity is None:  # The sample's model has not seen the latest times.
            last = float(self._rules[_kind(dataset)].times(self._rows).max())
            members, conformals = (
                [each._replace(route=each.route and each.route._replace(last=last)) for each in own]
                for own in (members, conformals)
            )
        estimator.encoder_, estimator.members_, estimator._conformals = self._encoder, members, conformals
        estimator.decision_, estimator.n_rows_ = headline.decision, headline.n_rows
        others = [each._replace(weight=each.weight * (1 - headline.share)) for each in estimator.leaderboard_rows_]
        estimator.leaderboard_rows_ = headline.leaderboard + others
        if headline.share:
            estimator.best_name_ = BOOSTER_NAME if headline.share == 1 else VOTING
        rescored = {result.assessment.scope: result.assessment for result in results}
        alternatives = [
            rescored.pop(each.scope, each._replace(scope=f"{each.scope}, by the sample's model"))
            for each in estimator.assessment_.alternatives
        ]
        estimator.assessment_ = headline.assessment._replace(alternatives=tuple(alternatives))

        holdout, model = headline.holdout, copy(estimator)
        shown, model.members_ = holdout.is_shown, headline.scored_members
        weights = None if holdout.weights is None else holdout.weights[shown]
        table = TypedTable.of(holdout.shown, dataset.columns).table
        estimator._keep_holdout(
            table, holdout.positions[shown], holdout.y[shown], weights, holdout.predictions[shown, 0], model
        )


def _fitted_uses(plan: Plan) -> list[Use]:
    return [plan.headline, plan.other] if plan.other is not None and plan.is_routed() else [plan.headline]


def _kind(dataset: Dataset) -> tuple[bool, bool]:
    """Whether it is split by group, and whether by time."""
    return dataset.groups is not None, dataset.order is not None


def _for_rows(member: Member, counts: Ints) -> Member:
    """The member, to be fitted to so many rows of each class."""
    classes = member.classes if member.link else np.flatnonzero(counts)
    return member._replace(learner=None, classes=classes, n_rows=int(counts.sum()))


def _blended(blend: list[Member], booster: Member, share: float) -> list[Member]:
    total = sum(each.weight for each in blend)
    members = [
        booster._replace(weight=share),
        *(each._replace(weight=each.weight / total * (1 - share)) for each in blend),
    ]
    return [each for each in members if each.weight]


def _verdict(metric: str, leaderboard: list[LeaderboardRow], scope: str, n_scored: int, n_rows: int) -> str:
    booster, sample = leaderboard
    outcome = "is left out" if not booster.weight else f"has {booster.weight:.0%} of the vote"
    return (
        f"A booster on {n_rows:,} rows {outcome}: on {n_scored:,} validation rows, {scope}, its "
        f"{METRICS[metric].title} is {booster.scores[metric]:.5g} and that of the sample's model "
        f"{sample.scores[metric]:.5g}."
    ) + " The time limit ended its rounds, so a longer one may help." * bool(booster.note)
