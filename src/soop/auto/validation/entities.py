"""Finds a column of entities, such as patients or shops, whose rows are easier to predict once one has been seen.

A candidate holds text or whole numbers that repeat. What goes with a measurement, such as an hour, changes smoothly
from one value to the next, which rules it out. The probe then predicts the same rows twice: with their entity held
out, and with other rows of it in training.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d

from soop.auto.problem import Problem
from soop.auto.validation.probe import PROBE_ROWS, Probe, error_ratio, standardised
from soop.runtime.arrays import Floats, FloatTable, Ints

_MATERIAL_RATIO, _MATERIAL_RATIO_OF_CLASSES = 1.25, 1.15  # of squared errors; chance alone explains more of a class
_LONG_TAIL_RATIO = 2.0
_MIN_ENTITIES = 8
_FEW_ENTITIES = 20  # so few values may be all that there are, as with months, so they need more evidence
_MIN_REPEATED_SHARE, _MAX_ENTITY_SHARE = 0.3, 0.3  # of the rows
_MAX_SCREENED, _MAX_PROBED, _SCREENED_FEATURES = 40, 3, 20
_MIN_EXPLAINED, _MIN_SHARE_OF_OTHERS = 0.01, 0.05  # of the target's variance, and of the other columns'
_MIN_ROUGHNESS = 0.55
_MIN_LOG_SPREAD, _MAX_COUNT_ROUGHNESS = 0.7, 0.4
_ATTRIBUTE_SHARE = 0.98  # a column with this share of its variance between entities is an attribute of them
_MIN_SAMPLED_ENTITIES = 60
_NEIGHBOURS = (1, 1, 1, 0, 1, 1, 1)
_CLIPPED_SHARE = 0.01  # of the targets at each end, so that no outlier decides a comparison
_N_FOLDS, _N_ROW_PARTS = 3, 4


class Entity(NamedTuple):
    column: int  # its index among the probe's columns
    codes: Ints  # of each row; a row with no value is an entity of its own
    ratio: float  # the probe's error for new entities over that for seen ones


def material_ratio(problem: Problem) -> float:
    """The least growth of the probe's error that shows a split to be harder."""
    return _MATERIAL_RATIO_OF_CLASSES if problem.n_classes else _MATERIAL_RATIO


def entity_codes(values: Floats) -> Ints:
    codes = pd.factorize(values)[0]
    return pd.factorize(np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))[0]


def repeating_columns(probe: Probe) -> dict[int, Ints]:
    """The columns that could name entities, with their codes. Of very many, those with the most values."""
    found, step = {}, 1 + len(probe.y) // PROBE_ROWS
    is_whole = ~(probe.values[::step] % 1 > 0).any(axis=0)
    for index in np.flatnonzero(is_whole).tolist():
        column, values = probe.columns[index], probe.values[:, index]
        is_measured = column.kind == "number" and (column.format.unit or column.reason.startswith("as asked"))
        if index in probe.ignored or column.kind == "date" or is_measured:
            continue
        counts = np.bincount(pd.factorize(values)[0] + 1)[1:]
        repeated = counts[counts > 1]
        repeats = len(repeated) >= _MIN_ENTITIES and repeated.sum() >= _MIN_REPEATED_SHARE * len(values)
        is_spread = repeats and counts.max() <= _MAX_ENTITY_SHARE * len(values)
        if is_spread and not (column.kind == "number" and _has_density(values)):
            found[index] = len(repeated)
    most = sorted(found, key=lambda index: -found[index])[:_MAX_SCREENED]
    return {index: entity_codes(probe.values[:, index]) for index in most}


def _has_density(values: Floats) -> bool:
    """Whether the counts of the values, in order, trace a curve such as a bell, as those of a measurement do."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    logs = np.log(counts)
    return bool(logs.std() > _MIN_LOG_SPREAD and np.mean(np.diff(logs) ** 2) / 2 < _MAX_COUNT_ROUGHNESS * logs.var())


def find_entity(probe: Probe, candidates: Mapping[int, Ints], required: Mapping[int, float]) -> Entity | None:
    """The column that matters most, or the finest of several that matter alike, as patients within hospitals do.

    `required` has the least ratio that counts for some columns. The others need a material one.
    """
    samples = {index: _sample(probe, codes) for index, codes in candidates.items()}
    screens = {index: _screen(probe, index, *sample) for index, sample in samples.items()}
    likely = [index for index in screens if screens[index].strength >= _MIN_EXPLAINED]
    likely.sort(key=lambda index: (index not in required, -screens[index].strength))
    found = []
    for index in likely[:_MAX_PROBED]:
        codes = candidates[index]
        ratio, by_other_columns = _ratios(probe, index, *samples[index])
        if codes.max() + 1 < _FEW_ENTITIES and index not in required and not screens[index].has_attributes:
            is_numbered = probe.columns[index].kind == "number" or probe.is_numbered(index)  # as in "site 07"
            ratio = ratio if is_numbered else by_other_columns
        if ratio >= required.get(index, _material_ratio(probe, index)):
            found.append(Entity(index, codes, ratio))
    found = [entity for entity in found if entity.column in required] or found
    alike = [entity for entity in found if entity.ratio >= max(each.ratio for each in found) ** 0.7]
    # A number that is an attribute of the entities, such as an age, may happen to tell all of them apart too.
    return max(alike, key=lambda each: (each.codes.max(), probe.columns[each.column].kind != "number"), default=None)


def _material_ratio(probe: Probe, index: int) -> float:
    """A few very common values and a long tail of rare ones are the mark of an ordinary category, such as a suburb.

    A random split already meets its new values as often as later rows will, so it takes a larger gap to doubt that.
    """
    sizes = np.bincount(pd.factorize(probe.values[:, index])[0] + 1)[1:]
    if sizes.std() > sizes.mean():
        return _LONG_TAIL_RATIO
    return material_ratio(probe.problem)


def _sample(probe: Probe, codes: Ints) -> tuple[Ints, Ints]:
    """Some rows of many entities, and their codes. A plain sample of a large table would have few repeats."""
    sizes = np.bincount(codes)
    most = PROBE_ROWS / min(len(sizes), _MIN_SAMPLED_ENTITIES)
    order = np.argsort(probe.draws[np.unique(codes, return_index=True)[1]])
    is_taken = np.zeros(len(sizes), bool)
    is_taken[order[np.minimum(sizes, most)[order].cumsum() <= PROBE_ROWS + 1]] = True
    rows = np.flatnonzero(is_taken[codes] & probe.is_first & (probe.draws < (most / sizes)[codes]))
    return rows, pd.factorize(codes[rows])[0]


class _Screen(NamedTuple):
    strength: float  # the share of variance that lies between the entities, or 0 for a measurement
    has_attributes: bool


def _screen(probe: Probe, index: int, rows: Ints, codes: Ints) -> _Screen:
    """An analysis of variance, of the target and of the other columns, which takes no model."""
    sizes, targets = np.bincount(codes), probe.targets(rows)
    if len(sizes) < _MIN_ENTITIES or len(sizes) == len(rows):
        return _Screen(0.0, False)
    others = np.delete(np.arange(len(probe.columns)), index)
    others = others[:: 1 + len(others) // _SCREENED_FEATURES]
    table = np.column_stack([targets, np.nan_to_num(standardised(probe.values[np.ix_(rows, others)]))])
    means = _sums(codes, table) / sizes[:, None]
    within = np.square(table - means[codes]).sum(axis=0) / (len(rows) - len(sizes))
    between = rough = np.maximum(table.var(axis=0) - within, 0)
    if probe.columns[index].kind == "number":
        # Half the mean squared step between neighbours is the variance, if their order means nothing.
        order = np.argsort(probe.values[rows[np.unique(codes, return_index=True)[1]], index])
        noise = 1 / sizes[order][1:] + 1 / sizes[order][:-1]
        steps = np.diff(means[order], axis=0) ** 2 - noise[:, None] * within
        rough = np.average(steps, axis=0, weights=1 / (noise + 0.1)) / 2
    n_outputs = targets.shape[1]
    of_target, of_others = between[:n_outputs].sum(), between[n_outputs:].sum()
    is_rough = rough[:n_outputs].sum() >= _MIN_ROUGHNESS * of_target
    are_rough = rough[n_outputs:].sum() >= _MIN_ROUGHNESS * max(of_others, _MIN_SHARE_OF_OTHERS * len(others))
    strength = is_rough * of_target + are_rough * of_others / max(1, len(others))
    # One such column may be the same thing under another name.
    return _Screen(float(strength), int(np.count_nonzero(between[n_outputs:] > _ATTRIBUTE_SHARE)) > 1)


def _ratios(probe: Probe, index: int, rows: Ints, codes: Ints) -> tuple[float, float]:
    """The ratio of the errors for new and for seen entities: with the column's help, and through the others alone.

    Each fold holds out a third of the entities and a quarter of the other rows, so one model gives both errors.
    """
    targets, generator = probe.targets(rows), np.random.default_rng(probe.problem.seed)
    X = probe.features(rows, targets, without=[index])
    entity_parts = (generator.permutation(codes.max() + 1) % _N_FOLDS)[codes]
    row_parts = generator.integers(_N_ROW_PARTS, size=len(rows))
    are_new = [entity_parts == fold for fold in range(_N_FOLDS)]
    are_seen = [(fold - entity_parts) % _N_FOLDS == row_parts + 1 for fold in range(_N_FOLDS)]
    folds = [(~is_new & ~is_seen, is_new | is_seen) for is_new, is_seen in zip(are_new, are_seen, strict=True)]
    new, seen, offsets = targets.copy(), targets.copy(), np.zeros((2, *targets.shape))
    for is_new, (_, scored), predictions in zip(are_new, folds, probe.predict(X, targets, folds), strict=True):
        new[is_new] -= predictions[is_new[scored]]
        seen[scored & ~is_new] -= predictions[~is_new[scored]]
        weights = np.where(is_new[scored], 1, _N_ROW_PARTS)  # so that every entity counts by its size
        offsets[0, is_new] = offsets[1, scored & ~is_new] = np.average(targets[scored] - predictions, 0, weights)
    new_errors, has_both = np.square(new).sum(axis=1), np.any(are_seen, axis=0)
    by_others = error_ratio(new_errors[has_both], np.square(seen[has_both]).sum(axis=1), codes[has_both])
    # The mean of a few entities lies closer to them than to the others, even if no column tells them apart.
    of_new, of_seen = (np.square(each[has_both]).sum(axis=1) for each in (new - offsets[0], seen - offsets[1]))
    by_others_alone = error_ratio(of_new, of_seen, codes[has_both])
    # What the column itself tells is the shrunken mean residual of the entity's other rows.
    corrected = new - (_sums(codes, new)[codes] - new) / np.bincount(codes)[codes, None]
    if probe.columns[index].kind == "number":  # A measurement tells as much about a new value, through its neighbours.
        ranks = np.unique(probe.values[rows, index], return_inverse=True)[1]
        sums = convolve1d(_sums(ranks, np.c_[new, np.ones(len(new))]), _NEIGHBOURS, axis=0, mode="constant")[ranks]
        new_errors = min(new_errors, np.square(new - sums[:, :-1] / (sums[:, -1:] + 1)).sum(axis=1), key=np.sum)
    return max(by_others, error_ratio(new_errors, np.square(corrected).sum(axis=1), codes)), by_others_alone


def targets_within(probe: Probe, entity: Entity, rows: Ints) -> FloatTable:
    """The probe's targets, less the mean of each row's entity.

    Numbers are clipped and not ranked, since ranks would squeeze a trend in the highest and the lowest entities.
    """
    codes, targets = entity.codes[rows], probe.targets(rows)
    if not probe.problem.n_classes:
        y = probe.y[rows]
        targets = standardised(np.clip(y, *np.quantile(y, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]))[:, None])
    return targets - _sums(codes, targets)[codes] / np.bincount(codes)[codes, None]


def _sums(codes: Ints, table: FloatTable) -> FloatTable:
    return np.column_stack([np.bincount(codes, column) for column in table.T])
