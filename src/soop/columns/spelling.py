"""When two spellings are one category, and when two names are one column."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from soop.columns.arrow import Values, distinct

_SHORT_WORDS = {"no", "ok", "on", "ja", "si"}


def category_key(spelling: str) -> str:
    """Equal for spellings that differ in spacing, Unicode form or, unless they are codes, letter case."""
    if not spelling.isascii():
        # Full-width letters are the same letters, but m² is not m2.
        narrow = (unicodedata.normalize("NFKC", c) if "\uff01" <= c <= "\uff5e" else c for c in spelling)
        spelling = unicodedata.normalize("NFC", "".join(narrow))
    words = spelling.split()
    key = " ".join(words)
    folded = key.casefold()
    if folded == key or folded in _SHORT_WORDS:
        return folded
    is_code = len(key) < 3 or (len(words) == 1 and any(map(str.isdigit, key)))
    ordinary = all(word in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words)
    return folded if ordinary and not is_code else key


def loose_key(spelling: str) -> str:
    """As `category_key`, and also without the full stop or comma that a hand leaves after a word."""
    word = spelling.rstrip(".,; ")
    return category_key(word if word[-2:].isalpha() and not (len(word) < 3 and word.isascii()) else spelling)


def merge_spellings(cells: Values, spellings: Values | None) -> tuple[Values, dict[str, str]]:
    """Give each category its commonest spelling, and tell which were replaced. Names and prose stay as typed.

    `spellings` are the `few_distinct` cells.
    """
    if spellings is None or len(set(map(loose_key, spellings.to_pylist()))) == len(spellings):
        return cells, {}
    found = cells.value_counts()
    spellings, counts = found.field("values").to_pylist(), np.asarray(found.field("counts"))
    usual: dict[str, str] = {}
    replaced = {}
    for index in np.argsort(-counts, kind="stable"):
        if (spelling := spellings[index]) is not None:
            chosen = usual.setdefault(loose_key(spelling), spelling)
            if chosen != spelling:
                replaced[spelling] = chosen
    if not replaced or len(usual) > max(10, len(cells) / 2):
        return cells, {}
    levels, _, places = distinct(cells)
    merged = pa.array([replaced.get(level, level) for level in levels.to_pylist()], cells.type)
    return merged.take(pa.array(places, mask=places < 0)), replaced


def name_key(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Names:
    """The names of a table's columns, found as typed or else in another case or spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_key: dict[str, list[str]] = {}
        for name in self._names:
            self._by_key.setdefault(name_key(name), []).append(name)

    def get(self, wanted: str) -> str | None:
        if wanted in self._names:
            return wanted
        alike = self._by_key.get(name_key(wanted), [])
        return alike[0] if len(alike) == 1 else None

    def find(self, wanted: str, owner: str) -> str:
        if (name := self.get(wanted)) is not None:
            return name
        keys = difflib.get_close_matches(name_key(wanted), self._by_key, cutoff=0.5)
        if nearest := [name for key in keys for name in self._by_key[key]]:
            raise ValueError(f"{owner} has no column {wanted!r}; the nearest: {listed(nearest)}")
        raise ValueError(f"{owner} has no column {wanted!r}; it has {listed(list(self._names), 12)}")


def listed(texts: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
