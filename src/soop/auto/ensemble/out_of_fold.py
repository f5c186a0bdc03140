"""Out-of-fold predictions for the training rows that none of the search's folds validated.

On a large table the search uses only some folds. The other rows are cut in two, and the blend is fitted without each
half in turn. Under a time limit these fits get a small share of it: the lightest members are left out first, and then
rows. Such predictions are still out of fold, but a little worse than the blend's.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from soop.auto.ensemble.members import vote
from soop.auto.ensemble.selection import Blend
from soop.auto.problem import Fold
from soop.auto.search.budget import refit_rounds
from soop.auto.search.candidates import FAILURES
from soop.auto.search.clock import Clock
from soop.auto.search.trials import Trial
from soop.auto.validation.splits import Splits, random_draws
from soop.runtime.arrays import Bools, FloatTable, Ints
from soop.runtime.parallel.threads import run_tasks, thread_count

_TIME_SHARE = 0.06
_MIN_ROWS = 2000


def random_half(units: Ints, seed: int) -> Bools:
    """Which rows are in a random half of the units."""
    distinct, unit_of = np.unique(units, return_inverse=True)
    return (random_draws(distinct, seed + 1).argsort().argsort() % 2 == 0)[unit_of]


def by_row(splits: Splits, predictions: FloatTable, n_rows: int) -> FloatTable:
    """Put the folds' predictions in the order of the rows. A row in several folds gets their mean, and in none NaN."""
    rows, totals = np.concatenate([validation for _, validation in splits]), np.zeros((n_rows, predictions.shape[1]))
    np.add.at(totals, rows, predictions)
    counts = np.bincount(rows, minlength=n_rows)
    return totals / np.where(counts, counts, np.nan)[:, None]


def remaining_splits(splits: Splits, units: Ints, seed: int) -> Splits:
    """Up to two further folds, which validate every row that `splits` do not."""
    rows = np.arange(len(units))
    others = np.delete(rows, np.concatenate([validation for _, validation in splits]))
    is_first = random_half(units[others], seed)
    return [(np.delete(rows, half), half) for half in (others[is_first], others[~is_first]) if len(half)]


def predict_folds(blend: Blend, searched: list[Fold], folds: list[Fold], clock: Clock) -> list[FloatTable]:
    """Fit the blend to each of the new `folds`, and predict its validation rows. NaN means that no member fitted."""
    allowed, row_shares = _TIME_SHARE * clock.limit, dict[Trial, float]()
    for trial in blend:
        if (seconds := _seconds(trial, searched, folds)) <= allowed or not row_shares:
            row_shares[trial], allowed = min(1.0, allowed / max(seconds, 1e-9)), allowed - seconds
    deadline = clock.elapsed() + 2 * _TIME_SHARE * clock.limit

    def predict(index: int) -> FloatTable:
        total, total_weight = np.zeros((_n_validated(folds[index]), folds[index].problem.n_classes or 1)), 0.0
        for trial, share in row_shares.items():
            with suppress(*FAILURES):
                total += blend[trial] * _predict(trial, folds[index], share, lambda: clock.elapsed() > deadline)
                total_weight += blend[trial]
        return total / (total_weight or np.nan)

    return run_tasks(predict, len(folds), thread_count())


def _predict(trial: Trial, fold: Fold, row_share: float, is_late: Callable[[], bool]) -> FloatTable:
    """The fit does not see the validation rows, so a booster runs for the rounds that the search found."""
    assert fold.validation is not None
    candidate, model = trial.candidate, trial.members[0]
    n_rows = min(len(fold.training.y), trial.n_rows if trial.is_sampled else np.inf)
    training = Fold(fold.problem, fold.training, None).subsample(max(_MIN_ROWS, row_share * n_rows))
    if trial.n_rounds:
        candidate = candidate.changed(rounds=max(1, round(refit_rounds(trial, len(training.training.y)))))
    preprocessor = model.preprocessor.recounted(fold.training.codes)
    member = candidate.fit(training, preprocessor, is_late).member._replace(calibration=model.calibration)
    return vote([member], fold.validation.codes)


def _seconds(trial: Trial, searched: list[Fold], folds: list[Fold]) -> float:
    """An estimate. Much of the time of a learner other than the booster may go on predicting."""
    share = trial.n_rounds / trial.n_rounds_run if trial.n_rounds_run else 1.0
    growth = 1.0 if trial.n_rounds else max(1.0, _n_validated(folds[0]) / _n_validated(searched[0]))
    return trial.row.seconds / len(searched) * len(folds) * share * growth


def _n_validated(fold: Fold) -> int:
    return len(fold.validation.y) if fold.validation else 0
