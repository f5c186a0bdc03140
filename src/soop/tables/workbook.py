"""A sheet of a workbook, whose cells become text and are then typed like those of a CSV file."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from soop.columns.spelling import Names, listed
from soop.runtime.memory import require_memory
from soop.tables.cells import Cells, Row, gather
from soop.tables.header import find_layout, head_of
from soop.tables.options import MOST_SHEET_CELLS, Options, TableError, check_unpacked

_DAMAGED_ARCHIVE = (zipfile.BadZipFile, OSError, RuntimeError, UnicodeError)
_BYTES_PER_CELL = 32  # in Calamine


def read_workbook(source: str, path: Path, options: Options) -> Cells:
    try:
        if zipfile.is_zipfile(path):
            _check_size(source, path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, notes = _choose_sheet(workbook, options.sheet)
    except (CalamineError, *_DAMAGED_ARCHIVE) as error:
        raise TableError(f"it is not a workbook that can be read ({error}); if it is an archive, unpack it") from None
    with_decimals: set[int] = set()
    layout = find_layout(head_of(_rows(sheet, with_decimals), options), options)
    notes += layout.notes
    table, lines = gather(
        (row for row in _rows(sheet, with_decimals) if row.line > layout.last_line), layout.names, options, notes
    )
    stored = frozenset(name for index, name in enumerate(layout.names) if index in with_decimals)
    return Cells(source, table, lines.__getitem__, notes, header=layout.header, stored_decimals=stored)


def _check_size(source: str, path: Path) -> None:
    """Calamine lays out the whole rectangle that a sheet spans, however few cells are in it."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()), path.stat().st_size)
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]*\.xml", name):
                continue
            n_rows = n_columns = 0
            with archive.open(name) as part:
                block = b""
                while more := part.read(2**22):
                    block = block[-200:] + more
                    for letters, row in dict(re.findall(rb'c r="([A-Z]{1,4})(\d{1,10})"[^>/]*>', block)).items():
                        column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
                        n_rows, n_columns = max(n_rows, int(row)), max(n_columns, column)
            if n_rows * n_columns > MOST_SHEET_CELLS:
                raise TableError(
                    f"a sheet spans {n_rows:,} rows and {n_columns:,} columns, and the limit is {MOST_SHEET_CELLS:,} "
                    "cells; delete stray cells far from the table, or save it as CSV"
                )
            require_memory(_BYTES_PER_CELL * n_rows * n_columns, f"reading {source}")


def _choose_sheet(workbook: Any, wanted: str | int | None) -> tuple[Any, list[str]]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        if (name := Names(names).get(str(wanted)) or by_number.get(str(wanted))) is None:
            raise TableError(f"it has no sheet {wanted!r}; it has {listed(names, 12)}")
        return workbook.get_sheet_by_name(name, load_merged_cells=False), []
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    chosen = None
    for name in visible:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height > 1 and sheet.width > 1:  # a table, and not a cover
            chosen = sheet
            break
        chosen = chosen or (sheet if sheet.height else None)
    if chosen is None:
        raise TableError("it is empty")
    return chosen, [f"read sheet {chosen.name!r} of {listed(visible)} (--sheet picks another)"] * (len(visible) > 1)


def _rows(sheet: Any, with_decimals: set[int]) -> Iterator[Row]:
    """Adds to `with_decimals` each column in which a number has some."""
    for line, cells in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        with_decimals.update(index for index, cell in enumerate(cells) if type(cell) is float and cell % 1)
        yield Row(line, [cell if type(cell) is str else _text(cell) for cell in cells])


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
