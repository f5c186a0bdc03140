"""When two spellings are one category, when two names are one column, and how messages quote them."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

_SHORT_WORDS = {"no", "ok", "on", "ja", "si"}


def category_key(spelling: str, *, fold_case: bool = True) -> str:
    """Equal for spellings that differ in spacing, Unicode form, a closing full stop or comma, or letter case.

    Case is kept in what looks like a code, such as ``A`` beside ``a``, ``x1Y`` or ``aBc``.
    """
    if not spelling.isascii():
        # Full-width letters are the same letters, but m² is not m2, so NFKC cannot be applied to everything.
        narrow = (unicodedata.normalize("NFKC", c) if "\uff01" <= c <= "\uff5e" else c for c in spelling)
        spelling = unicodedata.normalize("NFC", "".join(narrow))
    bare = spelling.rstrip(".,; ")
    words = (bare if bare[-2:].isalpha() and not (len(bare) < 3 and bare.isascii()) else spelling).split()
    key = " ".join(words)
    folded = key.casefold() if fold_case else key
    if folded == key or folded in _SHORT_WORDS:
        return folded
    is_code = len(key) < 3 or (len(words) == 1 and any(map(str.isdigit, key)))
    is_ordinary = all(word in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words)
    return folded if is_ordinary and not is_code else key


def name_key(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


class Names:
    """The names of a table's columns, found as typed or else in another case or spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for name in self._names:
            by_key.setdefault(name_key(name), []).append(name)
        return by_key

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
