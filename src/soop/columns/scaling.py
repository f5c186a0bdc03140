"""From level codes and gaps to the imputed, scaled, one-hot input of SVMs and linear models."""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints

_ONE_HOT_CELLS = 40_000_000  # fewer levels get a column of their own as the rows grow
_FEWEST_LEVELS, _MOST_LEVELS = 12, 200


class Scaled(NamedTuple):
    """(value - centre) / spread, with `fill` for a gap."""

    source: int
    fill: float
    centre: float
    spread: float


class Marks(NamedTuple):
    """A column of 0 and 1 for each of some values, in rising order, of which the last may be NaN."""

    source: int
    values: Floats


class Scaling(NamedTuple):
    scaled: list[Scaled]
    marks: list[Marks]

    def width(self) -> int:
        return len(self.scaled) + sum(len(marks.values) for marks in self.marks)

    def sources(self) -> Ints:
        """For each column of the result, the column of the codes that it stems from."""
        marked = [marks.source for marks in self.marks for _ in marks.values]
        return np.array([scaled.source for scaled in self.scaled] + marked, np.int64)

    def is_sound(self, n_columns: int) -> bool:
        """As it must be in a loaded model."""
        sources = [scaled.source for scaled in self.scaled] + [marks.source for marks in self.marks]
        return bool(sources) and 0 <= min(sources) <= max(sources) < n_columns and all(len(v) for _, v in self.marks)

    def apply(self, codes: FloatTable) -> FloatTable:
        out = np.zeros((len(codes), self.width()), order="F")
        for index, (source, fill, centre, spread) in enumerate(self.scaled):
            values = codes[:, source]
            out[:, index] = (np.where(np.isnan(values), fill, values) - centre) / spread
        start = len(self.scaled)
        for source, marked in self.marks:
            values = codes[:, source]
            places = np.minimum(np.searchsorted(marked, values), len(marked) - 1)
            rows = np.flatnonzero((marked[places] == values) | (np.isnan(marked[places]) & np.isnan(values)))
            out[rows, start + places[rows]] = 1
            start += len(marked)
        return out


def learn_scaling(codes: FloatTable, roles: list[str]) -> Scaling:
    most = int(np.clip(_ONE_HOT_CELLS / len(codes) / max(1, roles.count("level")), _FEWEST_LEVELS, _MOST_LEVELS))
    scaling = Scaling([], [])
    for source, role in enumerate(roles):
        values = codes[:, source]
        present = values[~np.isnan(values)]
        marked = [np.nan] if len(present) < len(values) else []
        if role == "token":
            scaling.scaled.append(Scaled(source, 0.0, 0.0, 1.0))
        elif role == "number":
            scaling.scaled.append(_standardised(source, present))
        else:
            counts = np.bincount(present.astype(np.int64), minlength=1)[: most if role == "level" else None]
            marked = [*np.flatnonzero(counts > 1), *marked] or [0]
        if marked:
            scaling.marks.append(Marks(source, np.array(marked, np.float64)))
    return scaling


def _standardised(source: int, present: Floats) -> Scaled:
    if not len(present) or present.min() == present.max():
        value = float(present[0]) if len(present) else 0.0
        return Scaled(source, value, value, max(1.0, abs(value)))
    size = np.abs(present).max()
    small = present / size  # whose squares neither overflow nor vanish
    return Scaled(source, float(np.median(small) * size), float(small.mean() * size), float(small.std() * size))
