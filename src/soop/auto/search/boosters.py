"""Histogram boosting for the search: on bins that trials share, and stopped by the fold's rows or by the clock."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from soop.auto.ensemble.members import Member, learner_targets
from soop.auto.problem import Fold
from soop.auto.search.rounds import LearningCurve, select_rounds
from soop.engine.boosting.communicator import LOCAL, Communicator
from soop.ensemble.boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.parallel.threads import checkpoint

MOST_ROUNDS = 4000
_PATIENCE = 3.0  # rounds times the learning rate
_MIN_IMPROVEMENT = 1e-5  # as a share of the first round's loss
_INTERACTIONS = {1: "no_interactions", 2: "pairwise", None: None}  # by the number of columns that a branch may use


class Boosted(NamedTuple):
    member: Member
    predictions: FloatTable | None  # of the validation rows
    n_rounds_run: int
    is_cut_short: bool
    curve: LearningCurve | None


def fit_booster(member: Member, fold: Fold, settings: dict[str, Any], is_late: Callable[[], bool]) -> Boosted:
    """With validation rows, the model is that of the best round. Without, `settings` has the number of rounds."""
    preprocessor, n_classes = member.preprocessor, len(member.classes)
    sets = [fold.training, fold.validation] if fold.validation else [fold.training]
    targets = [learner_targets(member, rows.y) for rows in sets]
    validates = len(sets) > 1 and bool(not n_classes or (targets[1] >= 0).any())
    trees, watch = boost(
        member,
        settings,
        (fold.matrices(preprocessor), targets, [rows.weights for rows in sets]),
        seed=fold.problem.seed,
        validates=validates,
        is_late=is_late,
        cache=partial(fold.cached, preprocessor, ("bins", member.link)),
    )
    member, curve = member._replace(learner=select_rounds(trees, 0, watch.n_best_rounds)), None
    if validates:
        X, weights = fold.matrices(preprocessor)[1], sets[1].weights
        losses = np.array(watch.losses) * (len(X) if weights is None else weights.sum())
        curve = LearningCurve(trees, losses, X, watch.n_best_rounds, watch.best_scores)
    predictions = member.from_scores(watch.best_scores) if fold.validation else None
    return Boosted(member, predictions, watch.n_run, watch.is_cut_short, curve)


def boost(
    member: Member,
    settings: dict[str, Any],
    rows: tuple[list[Any], list[Array], list[Floats | None]],
    *,
    seed: int,
    validates: bool,
    is_late: Callable[[], bool],
    cache: Callable[[Callable[[], Any]], Any] = lambda build: build(),
    comm: Communicator = LOCAL,
    resumed: tuple[BoostedTrees, "_Watch"] | None = None,
) -> tuple[BoostedTrees, "_Watch"]:
    """Grow a member's trees, with those past the best round. `rows` are as `_fit_encoded` takes them."""
    n_classes, n_rows = len(member.classes), member.n_rows
    is_absolute = settings.get("loss") == "absolute" and not n_classes
    estimator = (HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor)(
        loss="log_loss" if n_classes else "absolute_error" if is_absolute else "squared_error",
        max_iter=settings.get("rounds", MOST_ROUNDS if validates else 50),
        learning_rate=settings["rate"],
        max_leaf_nodes=settings["leaves"],
        max_depth=settings["depth"],
        min_samples_leaf=max(1, min(settings["leaf_rows"], n_rows // 10)),
        l2_regularization=settings["l2"],
        max_features=settings["columns"],
        subsample=settings["rows"] if n_rows > 50 else 1.0,
        interaction_cst=_INTERACTIONS[settings["interactions"]],
        linear_leaves=settings["linear"] and not is_absolute,
        # Members that draw differently blend better.
        random_state=seed + settings["leaves"] + settings["leaf_rows"],
        verbose=int(not comm.is_local),  # The client shows the rounds if it is verbose.
    )
    earlier, watch = resumed or (None, _Watch(round(_PATIENCE / settings["rate"]) if validates else 0, is_late))
    watch = watch.with_clock(is_late)
    trees = estimator._fit_encoded(
        *rows,
        member.preprocessor.output_categories(),
        n_classes=n_classes,
        binning_seed=seed,
        cache=cache,
        callback=watch,
        has_random_thresholds=settings["thresholds"] == "random",
        keeps_all_rounds=True,
        comm=comm,
        earlier=earlier,
    )
    return trees, watch


class _Watch:
    """Remembers the best round, and stops `patience` rounds after it or when time runs out."""

    def __init__(self, patience: int, is_late: Callable[[], bool]) -> None:
        self._patience, self._is_late = patience, is_late
        self._best_loss, self._min_improvement = np.inf, 0.0
        self.n_best_rounds = self.n_run = 0
        self.is_cut_short = False
        self.losses: list[float] = []

    def __getstate__(self) -> dict[str, Any]:
        """What a checkpoint keeps."""
        return {name: value for name, value in vars(self).items() if name not in ("_is_late", "best_scores")}

    def with_clock(self, is_late: Callable[[], bool]) -> "_Watch":
        watch = copy(self)
        watch._is_late, watch.losses = is_late, list(self.losses)
        return watch

    def should_stop(self, round_number: int, validation_loss: float, validation_scores: FloatTable) -> bool:
        checkpoint()
        self.n_run = round_number + 1
        self.losses.append(validation_loss)
        if round_number == 0:
            self._min_improvement = _MIN_IMPROVEMENT * validation_loss
        if round_number == 0 or not self._patience or validation_loss < self._best_loss - self._min_improvement:
            self._best_loss, self.n_best_rounds = validation_loss, self.n_run
            self.best_scores = validation_scores.copy(order="F")
        if self.n_run - self.n_best_rounds > self._patience:
            return True
        self.is_cut_short = self._is_late()
        return self.is_cut_short
