"""The neural network for the search: sized by the fold's rows, and stopped by its validation rows or by the clock."""

import zlib
from collections.abc import Callable
from typing import cast

import numpy as np

from soop.auto.ensemble.members import Member, learner_targets
from soop.auto.features.preprocessors import ScaledPreprocessor
from soop.auto.problem import Fold
from soop.auto.search.portfolio import Settings
from soop.auto.search.rounds import NetworkCurve
from soop.engine.cart.bootstrap import extreme_weight_factors
from soop.engine.network.training import N_ROUNDS, Examples, NetworkParams, train_network

_STEPS = 15  # times the square root of the rows, at a `length` of 1


def fit_network(
    member: Member, fold: Fold, settings: Settings, is_late: Callable[[], bool]
) -> tuple[Member, int, NetworkCurve | None]:
    """Return the member at its best round, the number of rounds run, and the curve if there are validation rows.

    Without them, `settings` may say when to stop.
    """
    preprocessor, sets = cast(ScaledPreprocessor, member.preprocessor), []
    for X, rows in zip(fold.matrices(preprocessor), filter(None, [fold.training, fold.validation]), strict=True):
        targets = learner_targets(member, rows.y)[:, None]
        # A few extreme weights would take every draw, so they get half.
        weights = None if rows.weights is None else rows.weights / extreme_weight_factors(rows.weights)
        sets.append(Examples(X, targets if member.link else targets == np.arange(len(member.classes)), weights))
    params = NetworkParams(
        settings["width"],
        round(settings["length"] * _STEPS * len(fold.training.y) ** 0.5),
        settings["rate"],
        settings["decay"],
        settings["dropout"],
        settings["frequency"],
        # Networks that start differently blend better, so the seed differs between folds and between settings.
        seed=zlib.crc32(
            repr((fold.problem.seed, sorted(settings.items()))).encode(), zlib.crc32(fold.training.y.tobytes())
        ),
        n_rounds=settings.get("rounds", N_ROUNDS),
    )
    validation = sets[1] if fold.validation else None
    networks, losses = train_network(sets[0], validation, preprocessor.column_weights, params, is_late)
    curve = validation and NetworkCurve(networks, losses, validation.X)
    return member._replace(learner=networks[losses.argmin()]), len(networks), curve
