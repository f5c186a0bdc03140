"""The `cv` parameter: the user's folds take the place of the search's, and the holdout stays outside all of them.

The folds may follow groups that no column shows. The usual holdout would then flatter the model, so where the probe
finds the folds much harder than the usual ones, the holdout is taken from them.
"""

from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from soop.auto.dataset import Dataset, FitInputs, take_rows
from soop.auto.problem import Problem
from soop.auto.validation.assessment import CV_SCOPE
from soop.auto.validation.entities import material_ratio
from soop.auto.validation.plan import Plan
from soop.auto.validation.probe import PROBE_ROWS, Probe, error_ratio
from soop.auto.validation.splits import Splits, random_draws
from soop.runtime.arrays import Array, Ints

_PROBED_FOLDS, _N_PARTS = 8, 5
_ENOUGH_SHARE = 0.75  # of the usual holdout's rows; small folds are joined until they have this many


class Splitter:
    """A scikit-learn splitter, or pairs of training and validation indices into `X`.

    If every fold validates on rows after its training rows, the rows are taken to be in order of time.
    """

    def __init__(self, cv: Any, inputs: FitInputs) -> None:
        self._inputs, n_rows = inputs, len(inputs.y)
        # A splitter that goes by time must not see the holdout, or its latest fold would be lost to it.
        self._cv = cv if hasattr(cv, "split") and not isinstance(cv, PredefinedSplit) else None
        self._splits = _checked(cv.split(inputs.X, inputs.y, inputs.groups) if hasattr(cv, "split") else cv, n_rows)
        self.is_in_time = _go_forward(self._splits, np.arange(n_rows))

    def applied_to(self, plan: Plan, problem: Problem) -> Plan:
        """The plan with these folds. A use that was found to need a split by time keeps its forward windows."""

        def with_own_folds(dataset: Dataset) -> Dataset:
            if plan.order is None or dataset.order is None:
                return with_folds(dataset, problem, self)
            note = f"cv does not go forward in time, so the search {dataset.scope} uses forward windows instead."
            return dataset._replace(notes=[*dataset.notes, note])

        dataset, inputs = plan.headline.dataset, self._inputs
        # Groups, an order and a test table of known entities each say what the score must be a score of.
        is_settled = inputs.groups is not None or dataset.order is not None or (plan.entity and plan.headline.is_known)
        if not is_settled and dataset.typed.num_columns and len(dataset.split.holdout):
            splits = self._among(dataset.rows, self._splits)
            if _are_harder(splits, dataset, problem):
                dataset = _with_holdout_from(splits, dataset, problem)
        # Folds of whole groups would tune the blend for known groups, and its intervals, on new ones.
        if plan.other is not None and not (plan.entity and plan.other.is_known):
            plan = plan._replace(other=plan.other._replace(dataset=with_own_folds(plan.other.dataset)))
        return plan._replace(
            headline=plan.headline._replace(dataset=dataset if dataset.has_chosen_folds else with_own_folds(dataset)),
        )

    def _among(self, rows: Ints, splits: Splits) -> Splits:
        return _restricted(splits, rows, len(self._inputs.y))

    def folds(self, dataset: Dataset) -> Splits:
        """The folds as positions in the dataset's training rows. In time, the latest comes first."""
        train, inputs, splits = dataset.split.train, self._inputs, self._splits
        rows = dataset.rows[train]
        if dataset.order is not None and self._cv is not None:
            in_order = rows[np.argsort(dataset.order.values[train], kind="stable")]
            groups = None if inputs.groups is None else np.asarray(inputs.groups)[in_order]
            pairs = self._cv.split(take_rows(inputs.X, in_order), inputs.y[in_order], groups)
            splits = [(in_order[a], in_order[b]) for a, b in _checked(pairs, len(rows))]
        if not (folds := self._among(rows, splits)):
            raise ValueError("cv has no fold with training and validation rows outside the holdout.")
        if dataset.order is None:
            return folds
        if not _go_forward(folds, times := dataset.order.values[train]):
            raise ValueError("With an order, cv must validate on later rows, as TimeSeriesSplit does.")
        return sorted(folds, key=lambda fold: -times[fold[1]].max())


def with_folds(dataset: Dataset, problem: Problem, cv: Splitter | int) -> Dataset:
    folds = cv.folds(dataset) if isinstance(cv, Splitter) else _own_folds(dataset, problem, cv)
    return dataset._replace(split=dataset.split._replace(folds=folds), has_chosen_folds=True)


def _restricted(splits: Splits, rows: Ints, n_rows: int) -> Splits:
    """The folds as positions in `rows`, without any that is left with an empty side."""
    positions = np.full(n_rows, -1)
    positions[rows] = np.arange(len(rows))
    folds = [(positions[a][positions[a] >= 0], positions[b][positions[b] >= 0]) for a, b in splits]
    return [fold for fold in folds if all(map(len, fold))]


def _are_harder(splits: Splits, dataset: Dataset, problem: Problem) -> bool:
    """Whether the probe predicts the same rows much worse in these folds than in folds of the dataset's own units."""
    probe = Probe(dataset, problem)
    rows = np.flatnonzero(probe.is_first & (probe.draws < PROBE_ROWS / len(probe.y)))
    if not (folds := _restricted(splits[:_PROBED_FOLDS], rows, len(probe.y))):
        return False
    targets, places = probe.targets(rows), np.arange(len(rows))
    X, masks = probe.features(rows, targets), [(np.isin(places, a), np.isin(places, b)) for a, b in folds]
    scored = np.concatenate([places[mask] for _, mask in masks])
    held_out = targets[scored] - np.concatenate(probe.predict(X, targets, masks))
    parts = (_N_PARTS * random_draws(dataset.split.units[rows], problem.seed + 2)).astype(np.int64)
    usual = probe.out_of_fold(X, targets, parts)[scored]
    # The gap must hold from fold to fold, if there are enough folds to tell.
    by_fold = np.repeat(np.arange(len(masks)), [mask.sum() for _, mask in masks])
    blocks = by_fold if len(masks) > 2 else scored % _PROBED_FOLDS
    return error_ratio((held_out**2).sum(axis=1), (usual**2).sum(axis=1), blocks) >= material_ratio(problem)


def _with_holdout_from(splits: Splits, dataset: Dataset, problem: Problem) -> Dataset:
    """Hold out the validation rows of the first folds that leave every class in training, if there are any."""
    strata, n_rows = problem.strata(dataset.y), len(dataset.y)
    train, holdout, n_classes = np.arange(n_rows), np.arange(0), len(np.unique(strata))
    for training, validation in splits:
        if len(np.unique(strata[rest := np.intersect1d(train, training)])) == n_classes:
            train, holdout = rest, np.union1d(holdout, validation)
        if len(holdout) >= _ENOUGH_SHARE * len(dataset.split.holdout):
            break
    if len(holdout) < 2:
        return dataset
    if not (folds := _restricted(splits, train, n_rows)):
        # No fold can be spared, so half of the held rows validate. The scored models still learn from none of them.
        training, validation, holdout = train, holdout[::2], holdout[1::2]
        train = np.union1d(training, validation)
        folds = _restricted([(training, validation)], train, n_rows)
    split = dataset.split._replace(kind="group", train=train, holdout=holdout, folds=folds)
    note = "The folds of cv are much harder to predict than the usual holdout, so the holdout is taken from them."
    return dataset._replace(split=split, scope=CV_SCOPE, notes=[*dataset.notes, note], has_chosen_folds=True)


def _own_folds(dataset: Dataset, problem: Problem, n_folds: int) -> Splits:
    """That many folds of the usual kind, which keep groups and duplicates together and follow time."""
    split = dataset.split
    firsts, units = np.unique(split.units[split.train], return_index=True, return_inverse=True)[1:]
    if len(firsts) < n_folds + (split.kind == "time"):
        what = {"time": "times", "group": "groups"}.get(split.kind, "rows")
        raise ValueError(f"cv={n_folds} is too many folds for the {len(firsts):,} {what} outside the holdout.")
    if split.kind == "time":
        windows = TimeSeriesSplit(n_folds).split(firsts)
        masks = [(np.isin(units, earlier), np.isin(units, later)) for earlier, later in windows][::-1]
        if dataset.groups is not None:
            masks = [_of_new_groups(*each, dataset.groups[split.train]) for each in masks]
    else:
        strata, parts = problem.strata(dataset.y[split.train])[firsts], np.empty(len(firsts), np.int64)
        parts[np.lexsort((random_draws(firsts, problem.seed), strata))] = np.arange(len(firsts)) % n_folds
        masks = [(parts[units] != part, parts[units] == part) for part in range(n_folds)]
    return [(np.flatnonzero(training), np.flatnonzero(validation)) for training, validation in masks]


def _of_new_groups(is_earlier: Array, is_later: Array, groups: Ints) -> tuple[Array, Array]:
    """If groups span both sides of a window, validate on a quarter of them and train on the others."""
    shared = np.intersect1d(groups[is_earlier], groups[is_later])
    if len(shared) < 2:
        return is_earlier, is_later
    is_held, is_shared = np.isin(groups, shared[::4]), np.isin(groups, shared)
    return is_earlier & ~is_held, is_later & (is_held | ~is_shared)


def _go_forward(splits: Splits, times: Array) -> bool:
    return all(len(a) and len(b) and times[a].max() <= times[b].min() for a, b in splits)


def _checked(pairs: Any, n_rows: int) -> Splits:
    try:
        splits = [(np.arange(n_rows)[training], np.arange(n_rows)[validation]) for training, validation in pairs]
    except (IndexError, TypeError) as error:
        raise ValueError(f"cv must give pairs of indices into the {n_rows:,} rows of X: {error}") from error
    if not splits:
        raise ValueError("cv gave no folds. If it is a generator, an earlier fit may have used it up.")
    if any(np.isin(validation, training).any() for training, validation in splits):
        raise ValueError("cv has a fold that validates on some of its own training rows.")
    return splits
