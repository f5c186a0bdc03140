"""Spots numbers such as -999 that stand for a missing value. They are only reported, since they may be real."""

import re
from collections.abc import Mapping

import numpy as np

from soop.columns.arrow import Values, floats, is_number
from soop.columns.spelling import counted, listed
from soop.runtime.arrays import Floats

_USUAL = re.compile(r"-?9{2,}(\.9+)?|-[1-9]00+|-?(7{3,}|8{3,})")
_SAMPLE = 20_000


def sentinel_notes(columns: Mapping[str, Values]) -> list[str]:
    names_by_value: dict[str, list[str]] = {}
    for name, values in columns.items():
        if is_number(values) and len(values) >= 10:
            if len(values) > 2 * _SAMPLE:
                values = values.take(np.arange(0, len(values), len(values) // _SAMPLE))
            for value in _sentinels(floats(values)):
                names_by_value.setdefault(value, []).append(name)
    return [
        f"{value} is common and far from the other values in {counted(len(names), 'column')} ({listed(names)}); "
        f"if it means missing, give --na {value}"
        for value, names in names_by_value.items()
    ]


def _sentinels(numbers: Floats) -> list[str]:
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        return []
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
