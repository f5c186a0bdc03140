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


def display_width(text: str) -> int:
    """Count the columns that text takes. Hangul and other wide letters take two."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def shortened(name: Any, max_width: int = 32) -> str:
    """Fit a name on one line of about `max_width` columns. The middle is cut, because names differ at their ends."""
    text = unicodedata.normalize("NFC", one_line(name))
    if (columns := display_width(text)) <= max_width:
        return text
    n_kept = (max_width - 1) * len(text) // columns
    return f"{text[: n_kept - n_kept // 3]}…{text[len(text) - n_kept // 3 :]}"


def literal_text(texts: Iterable[str]) -> dict[str, Any]:
    """Give the `Text` properties that show any of `texts` literally: with no mathtext, in a font that has it."""
    korean = korean_font() if any(map(_HANGUL.search, texts)) else None
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *filter(None, [korean])]}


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
        is_fallback = font.family_name.replace(" ", "").lstrip(".").startswith("LastResort")  # a box for every letter
        if font.scalable and not is_fallback and all(font.get_char_index(ord(letter)) for letter in _SAMPLE):
            yield path, font
