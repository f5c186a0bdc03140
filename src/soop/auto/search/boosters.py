"""Histogram boosting for the search: on bins that trials share, and stopped by the fold's rows or by the clock."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from soop.auto.ensemble.members import Member, learner_targets
from soop.auto.problem import Fold
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.booster import HistogramBooster, Settings
from soop.engine.boosting.hist.columns import prepare_columns
from soop.engine.boosting.loop import boost
from soop.engine.boosting.sampling import ABSENT, TRAINING, VALIDATION
from soop.engine.losses.base import Loss
from soop.engine.losses.classification import Binomial, Multinomial
from soop.engine.losses.regression import AbsoluteError, SquaredError
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.trees import NODES
from soop.runtime.arrays import FloatTable
from soop.runtime.parallel.threads import checkpoint, thread_count

MOST_ROUNDS = 4000
_PATIENCE = 3.0  # rounds times the learning rate
_LEAST_GAIN = 1e-5  # of the first loss


class Boosted(NamedTuple):
    member: Member
    predictions: FloatTable | None  # of the rows for validation
    n_rounds_run: int
    is_cut_short: bool


def fit_booster(member: Member, fold: Fold, settings: dict[str, Any], is_late: Callable[[], bool]) -> Boosted:
    """With rows to validate on, the model is that of its best round. Without, `settings` has the rounds."""
    preprocessor, n_classes, n_rows = member.preprocessor, len(member.classes), len(fold.training.y)
    examples, n_outputs = _examples(member, fold), n_classes if n_classes > 2 else 1
    n_threads, seed, parts = thread_count(), fold.problem.seed, fold.matrices(preprocessor)
    columns = fold.cached(
        preprocessor,
        ("bins", member.link),
        lambda: prepare_columns(
            parts,
            preprocessor.output_categories(),
            examples,
            n_outputs=n_outputs,
            max_bins=255,
            seed=seed,
            n_threads=n_threads,
        ),
    )
    loss: Loss = AbsoluteError() if settings.get("loss") == "absolute" else SquaredError()
    if n_classes:
        loss = Multinomial(n_classes=n_classes) if n_classes > 2 else Binomial()
    validates = bool((examples.roles == VALIDATION).any())
    growth = _growth(settings, loss, n_rows, seed)
    booster = HistogramBooster(
        columns, examples, loss, growth, n_outputs=n_outputs, n_threads=n_threads, with_losses=validates
    )
    watch = _Watch(booster, n_rows, round(_PATIENCE / growth.learning_rate) if validates else 0, is_late)
    boost(booster, range(settings.get("rounds", MOST_ROUNDS if validates else 50)), watch.should_stop)
    member = member._replace(learner=_first_rounds(booster.model(), watch.n_best))
    predictions = member.from_scores(watch.best_scores) if fold.validation else None
    return Boosted(member, predictions, watch.n_run, watch.is_cut_short)


class _Watch:
    def __init__(self, booster: HistogramBooster, n_rows: int, patience: int, is_late: Callable[[], bool]) -> None:
        self._objective, self._n_rows, self._patience, self._is_late = booster.objective, n_rows, patience, is_late
        self._best_loss, self._least_gain = np.inf, 0.0
        self.n_best = self.n_run = 0
        self.is_cut_short = False

    def should_stop(self, number: int) -> bool:
        checkpoint()
        self.n_run = number + 1
        loss = self._objective.mean_loss(VALIDATION) if self._patience else -number
        if number == 0:
            self._least_gain = _LEAST_GAIN * loss
        if number == 0 or loss < self._best_loss - self._least_gain:
            self._best_loss, self.n_best = loss, self.n_run
            self.best_scores = self._objective.scores[:, self._n_rows :].copy().T
        if self.n_run - self.n_best > self._patience:
            return True
        self.is_cut_short = self._is_late()
        return self.is_cut_short


def _examples(member: Member, fold: Fold) -> Samples:
    parts = []
    for rows, role in ((fold.training, TRAINING), (fold.validation, VALIDATION)):
        if rows is not None:
            targets, roles = learner_targets(member, rows.y), np.full(len(rows.y), role, np.uint8)
            if member.link is None:
                roles[targets < 0] = ABSENT
                targets = np.maximum(targets, 0).astype(np.uint8 if len(member.classes) <= 256 else np.float64)
            parts.append(Samples(targets, rows.weights, roles))
    return parts[0].concatenate(parts[1]) if fold.validation else parts[0]


def _growth(settings: dict[str, Any], loss: Loss, n_rows: int, seed: int) -> Settings:
    return Settings(
        learning_rate=settings["rate"],
        max_leaf_nodes=settings["leaves"],
        max_depth=settings["depth"],
        min_samples_leaf=max(1, min(settings["leaf_rows"], n_rows // 10)),
        l2_regularization=settings["l2"],
        max_features=settings["columns"],
        subsample=settings["rows"] if n_rows > 50 else 1.0,
        linear_leaves=settings["linear"] and loss.leaf_quantile is None,
        seed=seed + settings["leaves"] + settings["leaf_rows"],  # members that draw differently blend better
    )


def _first_rounds(model: BoostedTrees, n_rounds: int) -> BoostedTrees:
    if n_rounds == model.n_rounds:
        return model
    n_trees = n_rounds * len(model.baseline)
    linear = model.linear and model.linear.select(0, model.fitted.trees.starts[n_trees, NODES])
    return BoostedTrees(model.fitted.select(0, n_trees), model.baseline, linear, model.target_encoding)
