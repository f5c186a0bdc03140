"""From category codes and missing values to the imputed, scaled, one-hot input of SVMs and linear models."""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints

_BLOCK_CELLS = 2**16
_ONE_HOT_CELLS = 40_000_000  # fewer categories get a column of their own as the rows grow
_FEWEST_CATEGORIES, _MOST_CATEGORIES = 12, 200


class Scaled(NamedTuple):
    """(value - centre) / spread, with `fill` for a missing value."""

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
        """Whether it suits a matrix of so many columns, as it must in a loaded model."""
        sources = [scaled.source for scaled in self.scaled] + [marks.source for marks in self.marks]
        return bool(sources) and 0 <= min(sources) <= max(sources) < n_columns and all(len(v) for _, v in self.marks)

    def apply(self, codes: FloatTable, n_spare: int = 0) -> FloatTable:
        """The result ends in `n_spare` columns of zeros, for the caller to fill."""
        out = np.zeros((len(codes), self.width() + n_spare), order="F")
        for block in _blocks(len(self.scaled), len(codes)):
            sources, fills, centres, spreads = np.array(list(zip(*self.scaled[block], strict=True)))
            values = codes[:, sources.astype(np.int64)]
            out[:, block] = (np.where(np.isnan(values), fills, values) - centres) / spreads
        start = len(self.scaled)
        if len(codes) == 1 and self.marks:  # For one row, the loop's calls would take longer than the learner.
            sources, marks = zip(*self.marks, strict=True)
            values, marked = codes[0, sources].repeat(list(map(len, marks))), np.concatenate(marks)
            out[0, start : start + len(marked)] = (values == marked) | (np.isnan(values) & np.isnan(marked))
            return out
        for source, marked in self.marks:
            values = codes[:, source]
            positions = np.minimum(np.searchsorted(marked, values), len(marked) - 1)
            rows = np.flatnonzero((marked[positions] == values) | (np.isnan(marked[positions]) & np.isnan(values)))
            out[rows, start + positions[rows]] = 1
            start += len(marked)
        return out


def learn_scaling(codes: FloatTable, roles: list[str]) -> Scaling:
    """Standardise the numbers, and mark missing values and each category that occurs twice or more."""
    n_categorical = max(1, roles.count("category"))
    most = int(np.clip(_ONE_HOT_CELLS / len(codes) / n_categorical, _FEWEST_CATEGORIES, _MOST_CATEGORIES))
    numbers = [source for source, role in enumerate(roles) if role in ("number", "score")]
    scaled = [Scaled(source, 0.0, 0.0, 1.0) for source, role in enumerate(roles) if role == "token"]
    for block in _blocks(len(numbers), len(codes)):
        scaled += map(Scaled, numbers[block], *(each.tolist() for each in _statistics(codes[:, numbers[block]])))
    marks = []
    with_missing = set(np.flatnonzero(np.isnan(codes).any(axis=0)).tolist())
    for source, role in enumerate(roles):
        marked = [np.nan] if source in with_missing else []
        if role in ("category", "cycle"):
            present = codes[~np.isnan(codes[:, source]), source]
            counts = np.bincount(present.astype(np.int64), minlength=1)[: most if role == "category" else None]
            marked = [*np.flatnonzero(counts > 1), *marked] or [0]
        if marked:
            marks.append(Marks(source, np.array(marked, np.float64)))
    return Scaling(sorted(scaled), marks)


def _blocks(n_columns: int, n_rows: int) -> list[slice]:
    """Runs of columns that are small enough for the cache."""
    step = max(1, _BLOCK_CELLS // max(1, n_rows))
    return [slice(start, min(start + step, n_columns)) for start in range(0, n_columns, step)]


def _statistics(block: FloatTable) -> tuple[Floats, Floats, Floats]:
    """The median, mean and standard deviation of each column's present values. The block is overwritten."""
    block.sort(axis=0)  # NaN comes last
    is_missing, columns = np.isnan(block), np.arange(block.shape[1])
    n_present = np.maximum(1, len(block) - is_missing.sum(axis=0))
    block[is_missing] = 0
    low, high = block[0].copy(), block[n_present - 1, columns]
    size = np.where(low == high, 1, np.maximum(-low, high))
    block /= size  # so that squares neither overflow nor vanish
    block[:, low == high] = 0
    median = (block[(n_present - 1) // 2, columns] + block[n_present // 2, columns]) / 2
    mean = block.sum(axis=0) / n_present
    block -= mean
    block[is_missing] = 0
    deviation = np.sqrt(np.einsum("ij,ij->j", block, block) / n_present)
    fill, centre, spread = np.where(
        low == high, [low, low, np.maximum(1, np.abs(low))], np.array([median, mean, deviation]) * size
    )
    return fill, centre, spread
