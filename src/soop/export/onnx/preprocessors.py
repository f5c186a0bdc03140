"""The graphs of the search's preprocessors, which turn the encoder's codes into a learner's input."""

import numpy as np

from soop.auto.features.preprocessors import (
    CYCLE_PHASES,
    CYCLE_STEP,
    MAX_DEVIATIONS,
    OPERATIONS,
    RARE_COUNT,
    Cross,
    Preprocessor,
    ScaledPreprocessor,
    TreePreprocessor,
)
from soop.export.onnx.columns import scaled
from soop.export.onnx.graph import INT64, UINT64, NotExportableError, Tensor, concat
from soop.runtime.arrays import FloatTable

_OPERATORS = {np.subtract: "Sub", np.add: "Add", np.divide: "Div", np.multiply: "Mul"}
_MIN_EXPONENT, _MAX_EXPONENT, _FRACTION_BITS = -1022, 1023, 52
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15).astype(np.int64)


def preprocessed(preprocessor: Preprocessor, codes: Tensor) -> Tensor:
    """Return the result of ``preprocessor.apply``."""
    if type(preprocessor) is TreePreprocessor:
        return _for_trees(preprocessor, codes)
    if type(preprocessor) is ScaledPreprocessor:
        return _scaled(preprocessor, codes)
    raise NotExportableError(f"there is no converter for {type(preprocessor).__name__}")


def _for_trees(preprocessor: TreePreprocessor, codes: Tensor) -> Tensor:
    limits = np.where(preprocessor.n_categories >= 0, preprocessor.n_categories, np.inf)
    known = (codes >= limits).choose(np.nan, codes)
    parts = [known]
    for (operation, first, second), factor in zip(*preprocessor.pairs, strict=True):
        derived = known.columns([first]).op(_OPERATORS[OPERATIONS[operation]], known.columns([second]) * factor)
        parts.append(derived.finite_or(np.nan))
    parts += [_crossed(cross, known) for cross in preprocessor.crosses]
    for column, group, means in preprocessor.group_means:
        categories = known.columns([group]).filled(-1.0).cast(INT64)
        mean = (categories + np.int64(1)).take_from(np.r_[np.nan, means, np.full(int(limits[group]), np.nan)])
        parts += [mean, (known.columns([column]) - mean).finite_or(np.nan)]
    for column, values, counts in preprocessor.frequencies:
        # The last key is the bits of no number. It keeps the table from being empty.
        bits = _float_bits(known.columns([column]).filled(np.inf))
        parts.append(bits.lookup(np.r_[values.view(np.int64), -1], np.r_[counts, RARE_COUNT], float(RARE_COUNT)))
    if len(limits) + len(parts) - 1 != preprocessor.width():
        raise NotExportableError("there is no converter for one of its derived columns")
    return concat(parts)


def _crossed(cross: Cross, codes: Tensor) -> Tensor:
    """A cross stores only the hashes of its combinations, so the graph repeats `combination_keys` in int64."""
    bits, keys = _float_bits(codes.columns(cross.columns).filled(np.inf)), None
    for index in range(len(cross.columns)):
        keys = bits.columns([index]) if keys is None else keys + bits.columns([index])
        keys = _xor_shifted(_xor_shifted(keys, 31) * _MULTIPLIER + np.int64(1), 29)
    assert keys is not None
    return keys.lookup(cross.keys.view(np.int64), np.arange(len(cross.keys)))


def _xor_shifted(keys: Tensor, n_bits: int) -> Tensor:
    return keys.op("BitwiseXor", keys.cast(UINT64).op("BitShift", np.uint64(n_bits), direction="RIGHT").cast(INT64))


def _float_bits(values: Tensor) -> Tensor:
    """``values.view(np.int64)`` by arithmetic, since the operators cannot reinterpret bits. -0.0 gives 0.

    `steps` is the exponent above its minimum. The logarithm may miss it by one, which the comparisons correct.
    """
    powers = np.ldexp(1.0, np.arange(_MIN_EXPONENT, _MAX_EXPONENT + 1))
    sizes, last = values.op("Abs"), len(powers) - 1
    steps = (sizes.op("Log") // np.log(2) - _MIN_EXPONENT).clip(0, last)
    power = steps.cast(INT64).take_from(powers)
    steps = (steps - (sizes < power).cast() + (sizes >= 2 * power).cast()).clip(0, last).cast(INT64)
    significands = ((sizes / steps.take_from(powers)).clip(0, 2) * 2**_FRACTION_BITS).cast(INT64)
    signs = (values < 0).cast(INT64) * np.int64(-(2**63))
    return signs + steps * np.int64(2**_FRACTION_BITS) + significands


def _scaled(preprocessor: ScaledPreprocessor, codes: Tensor) -> Tensor:
    limits = np.repeat([[-MAX_DEVIATIONS], [MAX_DEVIATIONS]], preprocessor.scaling.width(), axis=1)
    if preprocessor.limits is not None:
        limits[:, : len(preprocessor.scaling.scaled)] = preprocessor.limits
    columns = scaled(preprocessor.scaling, codes).clip(limits[0], limits[1])
    if maps := preprocessor.quantile_maps:
        order = np.arange(preprocessor.scaling.width())
        order[list(maps)] = len(order) + np.arange(len(maps))
        columns = concat([columns, _interpolated(columns.columns(list(maps)), list(maps.values()))]).columns(order)
    angles = (codes.columns([column]) * (2 * np.pi / period) + CYCLE_PHASES for column, period in preprocessor.cycles)
    waves = ((each.op("Sin") / CYCLE_STEP + 0.5).op("Floor").filled(0) * CYCLE_STEP for each in angles)
    return concat([columns, *waves]) * preprocessor.column_weights


def _interpolated(values: Tensor, maps: list[FloatTable]) -> Tensor:
    """``np.interp`` with a map for each column. Segment 0 lies below the first knot, and both ends are flat."""
    width = 1 + max(each.shape[1] for each in maps)
    limits, (starts, images, slopes) = np.full((len(maps), width - 1), np.inf), np.zeros((3, len(maps), width))
    for row, (knots, own) in enumerate(maps):
        limits[row, : len(knots)] = starts[row, 1 : len(knots) + 1] = knots
        images[row, : len(knots) + 1] = np.r_[own[0], own]
        slopes[row, 1 : len(knots)] = np.diff(own) / np.diff(knots)
    segments = (values.with_axis(2) >= limits).cast(INT64).sum(2, keepdims=False) + width * np.arange(len(maps))
    start, image, slope = (segments.take_from(table.ravel()) for table in (starts, images, slopes))
    return slope * (values - start) + image
