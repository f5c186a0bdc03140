"""Runs the studies that a validation plan asks for, within one time limit, and joins their results.

Beside the headline's study there may be one for the table's other use, whose blend joins the model on a route of its
own, and one without the suspected leaks, which gives only a score.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from soop.auto.dataset import Dataset, with_columns
from soop.auto.ensemble.members import Route
from soop.auto.features.text import score_names
from soop.auto.problem import Problem
from soop.auto.search.clock import Clock, running_clock
from soop.auto.search.progress import SearchProgress
from soop.auto.study import Study
from soop.auto.validation.metrics import Decision
from soop.auto.validation.plan import Plan, Use
from soop.columns.encoder import ColumnEncoder
from soop.columns.scaling import learn_scaling
from soop.columns.spelling import listed

_COMPARISON_SHARE = 0.15  # of the time, for a study that gives only a score
_MIN_SECONDS = 0.01
_TOLERATED_OVERRUN = 1.1  # a fit that takes longer than this, relative to its limit, says so

NewStudy = Callable[[Dataset, Clock, ColumnEncoder | None], Study]


class Studies:
    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        new_study: NewStudy,
        clock: Clock,
        progress: SearchProgress,
        *,
        survives_interrupt: bool,
    ) -> None:
        self._plan, self._new_study, self._clock, self._progress = plan, new_study, clock, progress
        self._survives_interrupt, self._interrupted = survives_interrupt, False
        self._score_names = score_names(problem)

    def run(self, n_trials: int | None) -> Study:
        """Return the headline's study, with the members of both uses and with every score in its assessment."""
        plan, self._n_trials = self._plan, n_trials
        dataset, routed_by = plan.headline.dataset, plan.entity or plan.order
        is_routed = plan.is_routed()
        is_compared = bool(plan.suspects) and len(plan.suspects) < dataset.typed.num_columns
        other_share = plan.other_share if is_routed else _COMPARISON_SHARE * (plan.other is not None)
        comparison_share = _COMPARISON_SHARE * is_compared
        notes = _plan_notes(plan)
        self._say(notes)

        encoder = _shared_encoder(plan, self._score_names) if is_routed else None
        share = (1 - other_share) * (1 - comparison_share)
        headline, others = self._study(dataset, self._encoder_for(plan.headline, encoder), share, n_trials), []
        if plan.other is not None and (is_routed or not self._interrupted):
            other_encoder = self._encoder_for(plan.other, encoder)
            share = other_share / (other_share + comparison_share)
            decision = headline.decision if is_routed else None  # The model has one threshold for both routes.
            others.append(self._companion(plan.other.dataset, other_encoder, share, decision, refits=is_routed))
        if encoder is not None and routed_by is not None:
            _take_text_models(encoder, headline.encoder)
            route = _route(encoder, routed_by, dataset, is_entity=plan.entity is not None)
            sides = (headline, plan.headline.is_known), (others[0], not plan.headline.is_known)
            headline.encoder, headline.members = (
                encoder,
                [
                    member._replace(route=route._replace(is_known=is_known))
                    for study, is_known in sides
                    for member in study.members
                ],
            )
            headline.conformals = [
                each._replace(route=route._replace(is_known=is_known))
                for study, is_known in sides
                for each in study.conformals
            ]
        if is_compared and not self._interrupted:
            without = with_columns(dataset, dict.fromkeys(plan.suspects, ("dropped", "it may leak the target")))
            without = without._replace(scope=f"without {listed(list(plan.suspects))}")
            others.append(self._companion(without, None, 1.0, None, refits=False))

        headline.histories += [history for other in others for history in other.histories]
        alternatives = tuple(other.assessment for other in others if other.assessment.n_rows)
        headline.assessment = headline.assessment._replace(alternatives=alternatives)
        self._say(closing := self._overrun_notes())
        headline.notes, headline.interrupted = notes + closing + headline.notes, self._interrupted
        return headline

    def _encoder_for(self, use: Use, encoder: ColumnEncoder | None) -> ColumnEncoder | None:
        """The study of new entities gets an encoder that knows none, so it learns as it will predict: without them."""
        if encoder is None or use.is_known or self._plan.entity is None:
            return encoder
        blind = copy(encoder)
        blind.features_ = [
            each.without_categories() if each.column.name == self._plan.entity else each for each in encoder.features_
        ]
        return blind

    def _study(
        self,
        dataset: Dataset,
        encoder: ColumnEncoder | None,
        share: float,
        n_trials: int | None,
        decision: Decision | None = None,
        *,
        refits: bool = True,
    ) -> Study:
        """Run a study in that share of the time that is left. What it does not use is left for the next."""
        is_headline = dataset is self._plan.headline.dataset
        # The only study of a fit carries on the fit's clock, with the preparation counted as spent. Its budget then
        # follows from the user's limit, and not from how long the preparation took. Any other starts a clock at zero.
        spent = self._clock.elapsed() if share == 1 and is_headline else 0.0
        limit = spent + max(share * self._clock.left(), _MIN_SECONDS)
        with running_clock(self._clock.limit if spent else limit, spent) as clock:
            study = self._new_study(dataset, clock, encoder)
            study.run(
                n_trials,
                self._progress,
                survives_interrupt=self._survives_interrupt,
                refits=refits,
                is_headline=is_headline,
                decision=decision,
            )
        self._interrupted |= study.interrupted
        return study

    def _companion(
        self, dataset: Dataset, encoder: ColumnEncoder | None, share: float, decision: Decision | None, *, refits: bool
    ) -> Study:
        """After Ctrl-C it runs one trial, since without it the model could not predict the rows of its route."""
        if not self._interrupted:
            self._progress.restart(f"Searching again, for the score {dataset.scope}.")
            try:
                return self._study(dataset._replace(notes=[]), encoder, share, self._n_trials, decision, refits=refits)
            except KeyboardInterrupt:
                if not self._survives_interrupt:
                    raise
                self._interrupted = True
        return self._study(dataset._replace(notes=[]), encoder, share, 1, decision, refits=False)

    def _overrun_notes(self) -> list[str]:
        clock = self._clock
        if clock.elapsed() <= _TOLERATED_OVERRUN * clock.limit:
            return []
        return [
            f"The fit overran its time limit of {clock.limit:.3g} s and took {clock.elapsed():.3g} s, since it "
            "always prepares the table and finishes one learner. A longer limit may give a better model."
        ]

    def _say(self, notes: Sequence[str]) -> None:
        for note in notes:
            self._progress.say(note)


def _plan_notes(plan: Plan) -> list[str]:
    notes = [f"Left out {name!r}, which leaks the target: {reason}." for name, reason in plan.leaks.items()]
    if plan.entity is not None:
        notes.append(f"Rows with the same {plan.entity!r} are alike, so new and seen values are scored apart.")
    if plan.order is not None:
        notes.append(f"Splitting by time, on {plan.order!r}, because {plan.order_cause}.")
    return notes


def _shared_encoder(plan: Plan, score_names: list[str]) -> ColumnEncoder:
    """One encoder for both uses. It learns from rows that neither scores, but it knows every category."""
    assert plan.other is not None
    known, new = (use.dataset for use in sorted((plan.headline, plan.other), key=lambda use: not use.is_known))
    encoder, common = ColumnEncoder(), np.intersect1d(known.split.train, new.split.train)
    encoder.learn(known.typed.take(common), known.columns, score_names)
    encoder = encoder.widened(known.typed)
    # A linear model needs a column for each entity that it will know.
    encoder.scaling_ = learn_scaling(encoder.codes(known.typed.take(known.split.train)), encoder.roles())
    return encoder


def _take_text_models(shared: ColumnEncoder, headline: ColumnEncoder) -> None:
    """Each study fitted text models of its own. Their scores are on one scale, so the headline's serve both."""
    pairs = zip(shared.features_, headline.features_, strict=True)
    shared.features_ = [each._replace(ngrams=own.ngrams) for each, own in pairs]
    # The shared encoder was summarised before there were any scores.
    summary, fitted = shared.summary_, headline.summary_
    assert summary is not None
    assert fitted is not None
    has_scores = np.array([each.ngrams is not None for each in shared.features_])[summary.sources]
    shared.summary_ = summary._replace(
        percentiles=np.where(has_scores, fitted.percentiles, summary.percentiles),
        missing_codes=np.where(has_scores, fitted.missing_codes, summary.missing_codes),
    )


def _route(encoder: ColumnEncoder, name: str, dataset: Dataset, *, is_entity: bool) -> Route:
    """The route of the known rows. The first feature of a date is its time."""
    column = [each.column.name for each in encoder.features_ for _ in each.roles()].index(name)
    return Route(column, math.inf if is_entity or dataset.order is None else float(dataset.order.values.max()), True)
