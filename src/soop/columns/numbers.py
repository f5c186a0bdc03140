"""Numbers as people write them: 1,234.5, 1.234,5, $4.99, 12%, (30), 2015년."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, distinct, flags, floats, groups, matches, without
from soop.compat.arrow import nfkc
from soop.runtime.arrays import Array, Bools

PLAIN_NUMBER = re.compile(r"[-+]?(\d+(\.\d+)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
WHOLE_NUMBER = re.compile(r"-?\d+", re.ASCII)
# A cell that is a number with a decimal point and cannot be one with a thousands point.
SURELY_DECIMAL_POINT = re.compile(r"[-+]?(\d+\.(\d{1,2}|\d{4,})|(0?|\d{4,})\.\d+|\d\.\d+[eE][-+]?\d+)")

_CURRENCIES = ("$", "€", "£", "¥", "₩", "₹", "원")
_SHAPE = (
    r"^(?P<open>\()?(?P<sign>[-+])?(?P<before>[$€£¥₩₹])? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d{1,3})?(?P<trailing>-)?"
    # A capital straight after the digits makes a code such as 3B, not a unit.
    r"(?P<after> ?[%$€£¥₩₹]| [\pL°][\pL/]{0,7}|[\p{Ll}\p{Lo}°][\pL/]{0,5})?(?P<close>\))?$"
)
_STYLES = {
    "point": (r"^([1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d*)(\.\d*)?$", r"[, ']"),
    "comma": (r"^([1-9]\d{0,2}([. ']\d{3})+|\d*)(,\d+)?$", r"[. ']"),
}
_LOOKALIKES = {"\u2212": "-", "\u2013": "-", "\u2019": "'"}


def plain_numbers(cells: Values) -> Values | None:
    """The cells as numbers, by one cast, if all are bare numbers that can be read in one way only."""
    if not len(cells) or not PLAIN_NUMBER.fullmatch(cells[0].as_py() or "0"):
        return None
    head = set(cells.slice(0, 200).to_pylist()) - {None}
    if not head or not all(map(PLAIN_NUMBER.fullmatch, head)):  # a cast that fails is slow
        return None
    if any(map(SURELY_DECIMAL_POINT.fullmatch, head)):
        try:
            numbers = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        return without(numbers, pc.is_nan(numbers))
    return plain_integers(cells) if all(map(WHOLE_NUMBER.fullmatch, head)) else None


def plain_integers(cells: Values) -> Values | None:
    """The cells as integers, if that loses nothing."""
    try:
        numbers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    if pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))).as_py():
        return None
    if numbers.null_count and np.nanmax(np.abs(floats(numbers))) >= 2**53:  # pandas would round them
        return None
    return numbers


def are_codes(cells: Values) -> bool:
    """Whether digits that a number would lose matter here, as in 007, a phone number or 23 digits in a row."""
    return bool(matches(cells, r"^(0\d+|-?\d{16,}|\+\d{9,})$").any() and not matches(cells, r"\d[.,]\d").any())


def parse_numbers(cells: Values, counts: Array, unit: str | None) -> tuple[dict[str, Array], str]:
    """Distinct cells by each decimal mark, with NaN for those that it cannot read, and the column's unit.

    A cell in any other unit is unread. With `unit` None, the commonest one is taken. Otherwise the
    column is known to hold numbers, and True and False are read as 1 and 0.
    """
    if unit is not None:
        cells = booleans_as_digits(cells)
    parts = groups(_normalised(cells), _SHAPE)
    has = {name: flags(pc.not_equal(part, "")) for name, part in parts.items()}
    signs = sum(has[name].astype(int) for name in ("open", "sign", "inner", "trailing"))
    negative = (signs == 1) & ~flags(pc.equal(parts["sign"], "+"))
    is_valid = (signs <= 1) & (has["open"] == has["close"])
    readings = {}
    for style, (pattern, separators) in _STYLES.items():
        digits = without(parts["digits"], pa.array(~(is_valid & matches(parts["digits"], pattern))))
        digits = pc.replace_substring(pc.replace_substring_regex(digits, separators, ""), ",", ".")
        readings[style] = floats(_joined(digits, parts["exponent"])) * np.where(negative, -1, 1)
    fitting, unit = _in_one_unit(_units(parts), np.fmin(*map(np.abs, readings.values())), counts, unit)
    readings = {style: np.where(fitting, numbers, np.nan) for style, numbers in readings.items()}
    if _commas_group(parts["digits"]):
        del readings["comma"]
    elif not (np.abs(readings["point"]) > np.abs(readings["comma"])).any():
        _allow_mixed_marks(readings)
    return readings, unit


def first_in_another_unit(cells: Values) -> int | None:
    """If all cells are numbers but their units differ, the index of the first whose unit is not the first cell's."""
    parts = groups(_normalised(cells), _SHAPE)
    if not flags(pc.not_equal(parts["digits"], "")).all():
        return None
    units = _units(parts)
    differs = flags(pc.not_equal(units, units[0]))
    return int(differs.argmax()) if differs.any() else None


def booleans_as_digits(cells: Values) -> Values:
    return pc.replace_substring_regex(pc.replace_substring_regex(cells, "^(?i:true)$", "1"), "^(?i:false)$", "0")


def _normalised(cells: Values) -> Values:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = nfkc(pc.replace_substring_regex(cells, r"[²³]$", ""))
        for lookalike, meant in _LOOKALIKES.items():
            cells = pc.replace_substring(cells, lookalike, meant)
    cells = pc.replace_substring_regex(cells, r"^([-(]?)\\", r"\1₩")  # CP949 has one byte for both
    return pc.replace_substring_regex(cells, r"^([-+]?)(?i:inf|infinity|∞)$", r"\19e999")


def _joined(first: Values, second: Values) -> Values:
    return pc.binary_join_element_wise(first, second, pa.scalar("", first.type))


def _units(parts: dict[str, Values]) -> Values:
    return pc.utf8_trim_whitespace(_joined(parts["before"], parts["after"]))


def _in_one_unit(units: Values, sizes: Array, counts: Array, unit: str | None) -> tuple[Bools, str]:
    bare = flags(pc.equal(units, ""))
    is_marked = ~bare & ~np.isnan(sizes)
    names, _, indices = distinct(units.filter(is_marked))
    totals = np.bincount(indices, counts[is_marked])
    n_marked, commonest = max(zip(totals.tolist(), names.to_pylist(), strict=True), default=(0, ""))
    if unit is not None:
        unit = unit or (commonest if commonest in _CURRENCIES else "")
        return bare | flags(pc.equal(units, unit)), unit
    marked = flags(pc.equal(units, commonest))
    if commonest in _CURRENCIES:
        return bare | marked, commonest
    if n_marked <= counts[bare].sum():
        return bare, ""
    return marked | (bare & (sizes == 0)), commonest


def _commas_group(digits: Values) -> bool:
    """Whether 1,250 stands beside 836, which shows that commas group thousands.

    With a decimal comma, a format of three decimals would write 836,000 and any other would write 1,25.
    """
    grouped, short = matches(digits, r"^[1-9]\d{0,2},\d{3}$"), matches(digits, r"^[1-9]\d{0,2}$")
    others = matches(digits, r"[^0]") & ~grouped & ~short
    return bool(short.any() and not others.any() and (grouped & matches(digits, "0$")).any())


def _allow_mixed_marks(readings: dict[str, Array]) -> None:
    """Read a stray 3,14 among numbers such as 2.5."""
    point, comma = readings["point"], readings["comma"]
    if (np.isnan(point) & ~np.isnan(comma)).any() and (np.isnan(comma) & ~np.isnan(point)).any():
        readings["point"] = np.where(np.isnan(point), comma, point)
        del readings["comma"]
