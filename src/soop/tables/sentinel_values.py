"""Spots numbers such as -999 that stand for a missing value. They are only reported, since they may be real."""

import re

import numpy as np
import pyarrow as pa

from soop.columns.arrow import is_number, number_blocks
from soop.columns.spelling import counted, listed
from soop.runtime.arrays import Floats

_USUAL = re.compile(r"-?9{2,}(\.9+)?|-[1-9]00+|-?(7{3,}|8{3,})")
_SAMPLE = 20_000


def sentinel_notes(table: pa.Table) -> list[str]:
    if len(table) < 10:
        return []
    table = table.select([index for index, column in enumerate(table.schema) if is_number(column)])
    if len(table) > 2 * _SAMPLE:  # batch by batch, since `Table.take` would join all rows first
        step = len(table) // _SAMPLE
        table = pa.Table.from_batches([rows.take(np.arange(0, len(rows), step)) for rows in table.to_batches()])
    names_by_value: dict[str, list[str]] = {}
    for indices, block in number_blocks(table, list(range(table.num_columns))):
        numbers = np.where(np.isfinite(block), block, np.nan)
        n_repeats = [np.count_nonzero(numbers == pick.reduce(numbers), axis=0) for pick in (np.fmin, np.fmax)]
        for column in np.flatnonzero(np.maximum(*n_repeats) > 1):
            for value in _sentinels(numbers[:, column]):
                names_by_value.setdefault(value, []).append(table.field(indices[column]).name)
    return [
        f"{value} is common and far from the other values in {counted(len(names), 'column')} ({listed(names)}); "
        f"if it means missing, give --na {value}"
        for value, names in names_by_value.items()
    ]


def _sentinels(numbers: Floats) -> list[str]:
    numbers = numbers[np.isfinite(numbers)]
    found = []
    for extreme in (numbers.min(), numbers.max()):
        is_extreme = numbers == extreme
        if extreme == 0 or not max(2, 0.002 * len(numbers)) <= is_extreme.sum() < len(numbers):
            continue
        others, text = numbers[~is_extreme], f"{extreme:.15g}"
        distance, span = np.abs(others - extreme).min(), np.ptp(others)
        if _USUAL.fullmatch(text):
            far = (extreme < 0 <= others.min() and span > 0) or 0 < span < 2 * distance
        else:
            far = distance > 5 * span and len(np.unique(others)) >= 10
        if far:
            found.append(text)
    return found
