"""Dates and durations as people write them. A date is read as microseconds since 1970, in UTC if it has a zone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import TIMESTAMP, Values, distinct, flags, floats, groups, matches, without
from soop.compat.arrow import nfkc
from soop.runtime.arrays import Array

SERIAL = r"^[1-6]\d{4}([.,]\d+)?$"  # the years 1927 to 2091, in days as spreadsheets count them
LAST_SHORT_YEAR = 2049  # the last that two digits can mean in Excel

_SERIAL_ZERO = np.datetime64("1899-12-30", "us")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATE_AND_TIME = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<date>.*?)(?: ?\([\pL]+\))?"
    r"(?:(?:t|,? +)(?:(?P<korean>오전|오후) ?)?(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_CLEAR_SHAPES = (
    r"^(?P<year>\d{4}) ?[-/.년] ?(?P<month>\d\d?) ?[-/.월] ?(?P<day>\d\d?) ?[.일]?$",
    r"^(?P<year>(?:19|20)\d\d)(?:[-/]|년 ?|\. )(?P<month>\d\d?)[월.]?$",
    r"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)$",
    rf"^{_DAY}[-/. ]*{_NAME}[-/., ]*(?P<year>\d{{4}}|\d\d)$",
    rf"^{_NAME}[-/. ]*{_DAY}[-/, ]+(?P<year>\d{{4}}|\d\d)$",
    rf"^(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}$",
    rf"^{_NAME}[-/., ]+(?P<year>\d{{4}})$",
    rf"^{_NAME}-(?P<year>\d\d)$",  # as Excel writes a month; a day would be 24-Jan
)
_UNCLEAR_SHAPES = {
    "day-first": r"^(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)\.?$",
    "month-first": r"^(?P<month>\d\d?)[-/.] ?(?P<day>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)\.?$",
    "year-first": r"^(?P<year>\d\d)[-/.] ?(?P<month>\d\d?)[-/.] ?(?P<day>\d\d?)\.?$",
}
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d?$"
_CLOCK = (
    r"^-?(?P<hours>\d{1,5}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    rf"(?: \d\d? (?:{'|'.join(_MONTHS)}))?$"  # as a timetable marks an arrival on another day
)
_DOTTED_CLOCK = r"^(?P<hours>[0-2]\d)\.(?P<minutes>[0-5]\d)\.(?P<seconds>[0-5]\d)$"
_SPAN = (
    r"^(?:(?P<hours>\d+) ?(?:h|hrs?|hours?|시간))? ?(?:(?P<minutes>\d+) ?(?:m|mins?|minutes?|분))?"
    r" ?(?:(?P<seconds>\d+) ?(?:s|secs?|seconds?|초))?$"
)
_TWO_SEPARATORS = r"^\d+ ?(- ?\d+ ?[/.]|/ ?\d+ ?[-.]|\. ?\d+ ?[-/]) ?\d"  # as in the quarter 2017.3/4


def plain_dates(cells: Values) -> Values | None:
    """The cells as dates, by one cast, if all are in ISO form with no zone."""
    head = cells.slice(0, 200).drop_null()
    if not len(head) or not matches(head, r"^\d{4}-\d\d-\d\d([T ][\d:.]+)?$").all():
        return None
    try:
        return cells.cast(TIMESTAMP)
    except pa.ArrowInvalid:
        return None


def has_time_zone(cells: Values) -> bool:
    return bool(matches(cells, r"(?i):\d\d(\.\d+)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d)").any())


def parse_dates(cells: Values, last_year: int, *, serials: bool) -> dict[str, Array]:
    """Distinct cells in each order of day, month and year, with NaT for those that it cannot read.

    Two-digit years lie in the century that ends with `last_year`. `serials` admits a spreadsheet's count of days,
    which is safe only in a column that is known to hold dates.
    """
    parts = groups(pc.utf8_lower(nfkc(cells)), _DATE_AND_TIME)
    dates, _, indices = distinct(parts["date"].fill_null(""))
    dates = without(dates, pc.match_substring_regex(dates, _TWO_SEPARATORS))
    clear = np.full(len(dates), np.datetime64("NaT", "D"))
    has_names = matches(dates, "[a-z]").any()
    for shape in _CLEAR_SHAPES:
        if np.isnat(clear).any() and (has_names or _NAME not in shape):
            clear = np.where(np.isnat(clear), _days(dates, shape, last_year), clear)
    time = _time_of_day(parts) if flags(pc.not_equal(parts["hour"], "")).any() else np.timedelta64(0, "us")
    unclear = np.isnat(clear) & ~matches(dates, _VERSION)
    by_order = {
        order: np.where(unclear, _days(dates, shape, last_year), clear)[indices] + time
        for order, shape in _UNCLEAR_SHAPES.items()
    }
    if serials and (is_serial := matches(cells, SERIAL)).any():
        seconds = np.round(86_400 * floats(pc.replace_substring(cells.filter(is_serial), ",", ".")))
        for moments in by_order.values():
            moments[is_serial] = _SERIAL_ZERO + seconds.astype("timedelta64[s]")
    return by_order


def _days(dates: Values, shape: str, last_year: int) -> Array:
    parts = groups(dates, shape)
    if parts["year"].null_count == len(dates):  # as for most shapes; for one row, the calls below are the whole cost
        return np.full(len(dates), np.datetime64("NaT", "D"))
    year = floats(parts["year"])
    year = np.where(year > 99, year, last_year - (last_year - year) % 100)
    if "name" in parts:
        month = floats(pc.index_in(pc.utf8_slice_codeunits(parts["name"], 0, 3), pa.array(_MONTHS))) + 1
    else:
        month = floats(parts["month"])
    day = floats(parts["day"]) if "day" in parts else np.ones(len(dates))
    is_valid = (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype("int64").astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.where(is_valid, day - 1, 0).astype("timedelta64[D]")
    return np.where(is_valid & (days.astype("datetime64[M]") == months), days, np.datetime64("NaT", "D"))


def _time_of_day(parts: dict[str, Values]) -> Array:
    hour, minute, second, zone, zone_minute = (
        np.nan_to_num(floats(pc.utf8_ltrim(parts[name], "+")))
        for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    is_valid = hour <= 24
    hour = _on_24_hours(_on_24_hours(hour, parts["half"], "am", "pm"), parts["korean"], "오전", "오후")
    seconds = (hour - zone) * 3600 + (minute - np.copysign(zone_minute, zone)) * 60 + second
    return np.where(is_valid, np.round(seconds * 1e6).astype("timedelta64[us]"), np.timedelta64("NaT", "us"))


def _on_24_hours(hour: Array, half: Values, morning: str, afternoon: str) -> Array:
    return np.select(
        [flags(pc.equal(half, morning)), flags(pc.equal(half, afternoon))], [hour % 12, hour % 12 + 12], hour
    )


def parse_durations(cells: Values) -> Array:
    """Times of day (22:20) and lengths of time (2h 50m) in hours, with NaN for other cells."""
    cells = pc.utf8_lower(cells)
    result = np.full(len(cells), np.nan)
    for shape in (_CLOCK, _DOTTED_CLOCK, _SPAN):
        parts = groups(cells, shape)
        hours, minutes, seconds = (np.nan_to_num(floats(parts[name])) for name in ("hours", "minutes", "seconds"))
        if "half" in parts:
            hours = _on_24_hours(hours, parts["half"], "am", "pm")
        result = np.where(flags(parts["hours"].is_valid()), hours + minutes / 60 + seconds / 3600, result)
    return np.where(flags(pc.starts_with(cells, "-")), -result, result)
