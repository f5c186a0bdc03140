"""What a user can say about a file, and the limits on what is read."""

from collections.abc import Sequence
from dataclasses import dataclass

MOST_COLUMNS = 100_000
LONGEST_CELL = 1_000_000  # characters
MOST_SHEET_CELLS = 100_000_000  # in the rectangle that a sheet spans
_ALWAYS_UNPACKED = 256 * 2**20
_MOST_INFLATION = 200

_CHOICES = {
    "decimal": (None, "point", "comma"),
    "dates": (None, "day-first", "month-first", "year-first"),
    "ragged": (None, "pad", "skip"),
}


class TableError(ValueError):
    """A file cannot be read, or can be read in more than one way."""


class HeaderError(TableError):
    """The first row looks like data, so the file may have no header."""


class TableWarning(UserWarning):
    """Something in a file was left out, was guessed or looks wrong."""


@dataclass(frozen=True)
class Options:
    """The keywords of `read_table`, which describes them."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    no_header: bool = False
    na: Sequence[str] = ()
    decimal: str | None = None
    dates: str | None = None
    ragged: str | None = None
    keep_rows: bool = False
    as_typed: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("na", "as_typed"):
            given = getattr(self, name)
            object.__setattr__(self, name, tuple(map(str, [given] if isinstance(given, str | int | float) else given)))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise TableError(f"the separator must be one character or 'tab', not {self.separator!r}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise TableError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if self.header is not None and (self.no_header or self.header < 1):
            raise TableError("--header takes a line number from 1 up, and does not go with --no-header")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise TableError(f"there is no encoding {self.encoding!r}; try utf-8, utf-16, cp949 or cp1252") from None


def damaged(error: BaseException) -> TableError:
    return TableError(f"it is damaged or cut short ({' '.join(str(error).split())})")


def check_unpacked(n_bytes: int, n_packed: int) -> None:
    if n_bytes > max(_ALWAYS_UNPACKED, _MOST_INFLATION * n_packed):
        raise TableError(f"it unpacks to over {_MOST_INFLATION} times its size, which is the limit; unpack it first")


def check_width(n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise TableError(f"it has {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}")
