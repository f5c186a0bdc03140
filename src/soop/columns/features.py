"""The features of each kind of column: what is learned from training rows, and how values become numbers."""

from collections.abc import Callable
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from soop.columns.arrow import TIMESTAMP, Values, distinct, floats, matches, whole_array
from soop.columns.categories import category_codes, learn_categories
from soop.columns.kinds import ORDERS_ROWS, Column
from soop.columns.parts import MANY_CATEGORIES, MAX_PARTS, WHOLE, Part, code_parts, whole_cell, write_parts
from soop.compat.arrow import nfkc
from soop.model.ngrams import NgramModel
from soop.runtime.arrays import FloatTable

_DAY = 86_400e6  # microseconds
# These take dates with no time zone. For any zone, even UTC, Arrow needs a database that Windows may lack.
_DATE_PARTS = {
    "time": lambda dates: pc.divide(dates.cast(pa.int64()).cast(pa.float64(), safe=False), _DAY),
    "year": pc.year,
    "month": pc.month,
    "day": pc.day,
    "day of year": pc.day_of_year,
    "weekday": pc.day_of_week,
    "hour": pc.hour,
}
_CYCLE_DAYS = {"year": 400, "month": 400, "day of year": 400, "day": 62}
_PARTS_OF_ONE_DATE: dict[str, Callable[[datetime], float]] = {
    "time": lambda moment: (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1) / _DAY,
    "day of year": lambda moment: moment.timetuple().tm_yday,
    "weekday": datetime.weekday,
    **{name: attrgetter(name) for name in ("year", "month", "day", "hour")},
}
_CYCLES = ("month", "weekday", "hour")
_PERIODS = {"hour": 24.0, "weekday": 7.0, "day of year": 365.25}
_TEXT_SIZES = ("length", "digits")
_VOCABULARY_BYTES = 2**22  # of text; beyond it, tokens are chosen from a sample of the rows
_RARE_ROWS, _MIN_RARE_SHARE = 20, 0.03  # spelling matters if this share of the rows is in categories of fewer rows


class Features(NamedTuple):
    """The features of one column: those of its kind, then its `parts`, then the scores of its `ngrams`.

    `terms` are a column's categories, commonest first, a date's parts or a text's tokens.
    """

    column: Column
    terms: list[str]
    parts: tuple[Part, ...] = ()
    ngrams: NgramModel | None = None

    def names(self) -> list[str]:
        added = [part.name() for part in self.parts] + (self.ngrams.names if self.ngrams else [])
        return self._own_names() + [f"{self.column.name}: {name}" for name in added]

    def roles(self) -> list[str]:
        """For each feature: number, category, cycle (such as a weekday), token (0 or 1) or score (of a text model)."""
        scores = ["score"] * len(self.ngrams.names) if self.ngrams else []
        return self._own_roles() + [part.role() for part in self.parts] + scores

    def categories(self) -> list[list[str] | None]:
        """For each feature its categories, or None if it holds numbers."""
        own = [self.terms if role == "category" else None for role in self._own_roles()]
        return [
            *own,
            *(part.categories for part in self.parts),
            *[None] * len(self.ngrams.names if self.ngrams else []),
        ]

    def periods(self) -> list[float | None]:
        """For each feature, the period of a date's part that comes round again, and otherwise None."""
        return list(map(_PERIODS.get, self.terms)) if self.column.kind == "date" else [None] * len(self.roles())

    def reads_spelling(self) -> bool:
        """Whether some feature comes from the words or parts of a cell, and not from the cell as a whole."""
        return self.column.kind == "text" or bool(self.parts) or self.ngrams is not None

    def _own_names(self) -> list[str]:
        name, kind = self.column.name, self.column.kind
        if kind == "date":
            return [f"{name}: {part}" for part in self.terms]
        if kind == "text":
            return [f"{name}: {size}" for size in _TEXT_SIZES] + [f"{name}: has {token}" for token in self.terms]
        return [name]

    def _own_roles(self) -> list[str]:
        if self.column.kind == "date":
            return ["cycle" if part in _CYCLES else "number" for part in self.terms]
        if self.column.kind == "text":
            return ["number"] * len(_TEXT_SIZES) + ["token"] * len(self.terms)
        return ["category" if self.column.kind == "category" else "number"]

    def is_sound(self) -> bool:
        """Whether the terms and the format suit the kind, as they must in a loaded model."""
        kind, read_as = self.column.kind, self.column.format.type
        if (self.parts or self.ngrams) and kind not in ("category", "text"):
            return False
        if any(not WHOLE <= part.position < MAX_PARTS for part in self.parts):
            return False
        if self.ngrams and not self.ngrams.is_sound():
            return False
        if kind == "date":
            return read_as == "date" and set(self.terms) <= set(_DATE_PARTS)
        return kind != "number" or read_as in ("number", "duration")

    def widened(self, values: Values) -> "Features":
        """A copy with the categories that only `values` has put after its own."""
        if self.column.kind != "category":
            return self
        unseen = values.filter(np.isnan(category_codes(values, self.terms)))
        return self._replace(terms=self.terms + _categories(unseen))

    def without_categories(self) -> "Features":
        """A copy that has the same features, but to which every category is new."""
        parts = tuple(part._replace(categories=[]) if part.categories else part for part in self.parts)
        return self._replace(terms=[], parts=parts)

    def write(self, values: Values, out: FloatTable) -> None:
        """Fill `out`, which has a column for each of `names`. The encoder writes columns of numbers itself."""
        n_own = len(self._own_roles())
        self._write_own(values, out[:, :n_own])
        if self.parts:
            write_parts(self.parts, values, out[:, n_own:])
        if self.ngrams:
            out[:, n_own + len(self.parts) :] = self.ngrams.scores(whole_array(values))

    def date_codes(self, moment: datetime) -> list[float]:
        """What `write` gives for one date without a time zone, in a fraction of the time."""
        return [_PARTS_OF_ONE_DATE[part](moment) for part in self.terms]

    def _write_own(self, values: Values, out: FloatTable) -> None:
        if self.column.kind == "category":
            out[:, 0] = category_codes(values, self.terms)
        elif self.column.kind == "date":
            for index, part in enumerate(self.terms):
                out[:, index] = floats(_DATE_PARTS[part](values.cast(TIMESTAMP)))
        else:
            words, typed_words, word_counts = _count_words(values)
            growth = floats(pc.utf8_length(words)) - floats(pc.utf8_length(typed_words))
            out[:, 0] = floats(pc.utf8_length(values)) + word_counts @ growth
            out[:, 1] = np.where(
                np.isnan(out[:, 0]), np.nan, word_counts @ floats(pc.count_substring_regex(words, r"\d"))
            )
            out[:, 2:] = (word_counts @ _count_tokens(words, pa.array(self.terms, words.type))[1]).toarray() > 0


def learn_features(column: Column, values: Values, most_tokens: int, score_names: list[str]) -> Features:
    """With `score_names`, strings also get their parts, and a blank text model that the search then fits."""
    terms = []
    if column.kind == "category":
        terms = _categories(values)
    elif column.kind == "date":
        dates = values.cast(TIMESTAMP)
        terms = [
            name for name, part in _DATE_PARTS.items() if name == "time" or pc.count_distinct(part(dates)).as_py() > 1
        ]
        # Until a cycle has come round again, its part only stands in for the time, and misleads about later dates.
        span = np.ptp(floats(_DATE_PARTS["time"](values.drop_null()))) if column.reason == ORDERS_ROWS else np.inf
        terms = [name for name in terms if span >= _CYCLE_DAYS.get(name, 0)]
    elif column.kind == "text":
        terms = _common_tokens(values, most_tokens)
    if not score_names or column.kind == "date":
        return Features(column, terms)
    parts = whole_cell(values) if column.kind == "text" else code_parts(values)
    has_words = column.kind == "text" or _is_wordy(values)
    return Features(column, terms, tuple(parts), NgramModel.blank(score_names) if has_words else None)


def _categories(values: Values) -> list[str]:
    return list(dict.fromkeys(learn_categories(values).values()))


def _is_wordy(values: Values) -> bool:
    """Whether categories are phrases, such as job titles, many of them so rare that their words say more."""
    cells, counts, _ = distinct(values)
    if len(cells) <= MANY_CATEGORIES or counts[counts < _RARE_ROWS].sum() < _MIN_RARE_SHARE * counts.sum():
        return False
    return bool(matches(cells, r"\pL{2}[^\pL]+\pL{2}|[\p{Han}\p{Hangul}\p{Katakana}\p{Thai}]{4}").mean() > 0.4)


def _common_tokens(text: Values, most: int) -> list[str]:
    """The tokens that the most rows have, other than those that one row or every row has."""
    if (share := _VOCABULARY_BYTES / max(1, text.nbytes)) < 1:
        text = text.filter(np.random.default_rng(0).random(len(text)) < max(share, 200 / len(text)))
    words, _, word_counts = _count_words(text)
    tokens, token_counts = _count_tokens(words)
    n_rows = np.bincount((word_counts @ token_counts).indices, minlength=len(tokens))
    useful = pa.table({"token": tokens, "n_rows": n_rows}).filter((n_rows > 1) & (n_rows < len(text)))
    return useful.sort_by([("n_rows", "descending"), ("token", "ascending")])["token"][:most].to_pylist()


def _count_words(text: Values) -> tuple[Values, Values, sparse.csr_array]:
    """The distinct words between spaces, normalised and as typed, and their counts in each row.

    Normalising and tokenising are slow, so they are done once for each distinct word and not on the whole text.
    """
    split = pc.ascii_split_whitespace(whole_array(text).fill_null(""))
    encoded = split.values.dictionary_encode()
    indices, words = np.asarray(encoded.indices), encoded.dictionary
    counts = sparse.csr_array((np.ones(len(indices)), indices, np.asarray(split.offsets)), (len(text), len(words)))
    return pc.utf8_lower(nfkc(words)), words, counts


def _count_tokens(words: Values, tokens: Values | None = None) -> tuple[Values, sparse.csr_array]:
    """The tokens, unless they are given, and their counts in each word.

    A token is a run of letters and digits, a Chinese character, a currency sign, ! or ?.
    """
    spaced = pc.replace_substring_regex(words, r"[\p{Han}\p{Sc}!?]", r" \0 ")
    split = pc.split_pattern_regex(spaced, r"[^\pL\pN\pM\p{Sc}!?]+")
    found = split.flatten()
    if tokens is None:
        tokens = distinct(found.filter(pc.not_equal(found, "")))[0]
    columns = np.asarray(pc.index_in(found, tokens).fill_null(-1))
    rows = np.asarray(pc.list_parent_indices(split))[columns >= 0]
    return tokens, sparse.csr_array((np.ones(len(rows)), (rows, columns[columns >= 0])), (len(words), len(tokens)))
