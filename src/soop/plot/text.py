"""Users' names as plain text, in fonts that have their letters. No setting of matplotlib's is changed."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from matplotlib import rcParams
from matplotlib.font_manager import findSystemFonts, fontManager, ttfFontProperty
from matplotlib.ft2font import FT2Font

from soop.tree.node_labels import one_line

_HANGUL = re.compile("[\u1100-\u11ff\u3130-\u318f\uac00-\ud7af]")
_SAMPLE = "가힣"
_PREFERRED = ("Apple SD Gothic Neo", "Malgun Gothic", "Noto Sans CJK KR", "Noto Sans KR", "NanumGothic", "AppleGothic")


def n_columns(text: str) -> int:
    """Hangul and other wide letters take two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def shortened(name: Any, most: int = 32) -> str:
    """On one line of about `most` columns. The middle gives way, since names tend to differ at an end."""
    text = unicodedata.normalize("NFC", one_line(name))
    if (columns := n_columns(text)) <= most:
        return text
    n_kept = (most - 1) * len(text) // columns
    return f"{text[: n_kept - n_kept // 3]}…{text[len(text) - n_kept // 3 :]}"


def plain(texts: Iterable[str]) -> dict[str, Any]:
    """The properties of a `Text` that shows any of `texts` as it is: no mathematics between dollars, and no boxes."""
    korean = korean_font() if any(map(_HANGUL.search, texts)) else None
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *[korean] * bool(korean)]}


@cache
def korean_font() -> str | None:
    """The family of an installed font that has Hangul."""
    known = {font.fname: font.name for font in fontManager.ttflist}
    if name := next((name for name in _PREFERRED if name in known.values()), None):
        return name
    # matplotlib lists the fonts only once, so it misses any that were installed after its first use.
    found = {path: ttfFontProperty(font).name for path, font in _korean_files({*known, *findSystemFonts()})}
    family = min(found.values(), key=lambda name: (name not in _PREFERRED, name), default=None)
    for path in found:
        if found[path] == family and path not in known:
            fontManager.addfont(path)
    return family


def _korean_files(paths: Iterable[str]) -> Iterator[tuple[str, FT2Font]]:
    for path in sorted(paths):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        is_stand_in = font.family_name.replace(" ", "").lstrip(".").startswith("LastResort")  # a box for every letter
        if font.scalable and not is_stand_in and all(font.get_char_index(ord(letter)) for letter in _SAMPLE):
            yield path, font
