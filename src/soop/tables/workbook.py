"""A sheet of a workbook, whose cells become text and are then typed like those of a CSV file."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from soop.columns.spelling import Names, counted, listed
from soop.runtime.memory import require_memory
from soop.tables.cells import Cells, Row, table_of
from soop.tables.header import find_layout, head_of
from soop.tables.options import MOST_SHEET_CELLS, Options, TableError, check_unpacked
from soop.tables.unpacking import ARCHIVE_ERRORS, ZIP_START

_BYTES_PER_CELL = 32  # in Calamine
# Libraries such as openpyxl write a formula without its result, and Calamine then reports an empty cell.
_BARE_FORMULA = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def read_workbook(source: str, raw: bytes, options: Options) -> Cells:
    try:
        bare_formulas = _scan_sheets(source, raw) if raw.startswith(ZIP_START) else {}
        with CalamineWorkbook.from_filelike(io.BytesIO(raw)) as workbook:
            sheet, notes = _choose_sheet(workbook, options.sheet)
    except (CalamineError, ElementTree.ParseError, KeyError, *ARCHIVE_ERRORS) as error:
        raise TableError(f"it is not a workbook that can be read ({error})") from None
    if cells := bare_formulas.get(sheet.name):
        notes.append(
            f"took as missing {counted(len(cells), 'formula')} with no stored value, in {listed(cells, 3)}; "
            "open the workbook in a spreadsheet and save it to compute them"
        )
    with_decimals: set[int] = set()
    layout = find_layout(head_of(_rows(sheet, with_decimals), options), options)
    table = table_of(_body(sheet, layout.last_line, with_decimals), layout.names)
    stored = frozenset(name for index, name in enumerate(layout.names) if index in with_decimals)
    lines = layout.last_line + 1 + np.arange(len(table))
    return Cells(source, table, lines, notes + layout.notes, header=layout.header, stored_decimals=stored)


def _scan_sheets(source: str, raw: bytes) -> dict[str, list[str]]:
    """Refuse an xlsx file that is too large, and find each sheet's formulas that have no stored value.

    Calamine lays out the whole rectangle that a sheet spans, however few cells are in it, so that is what counts.
    """
    archive, bare_formulas = zipfile.ZipFile(io.BytesIO(raw)), {}
    check_unpacked(sum(part.file_size for part in archive.infolist()), len(raw))
    for sheet, member in _sheet_members(archive).items():
        n_rows = n_columns = 0
        block, found = b"", []
        with archive.open(member) as part:
            while more := part.read(2**22):
                block = block[-200:] + more
                found += _BARE_FORMULA.findall(block) if b"<f" in block else []
                for letters, row in dict(re.findall(rb'c r="([A-Z]{1,4})(\d{1,10})"[^>/]*>', block)).items():
                    column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
                    n_rows, n_columns = max(n_rows, int(row)), max(n_columns, column)
        if n_rows * n_columns > MOST_SHEET_CELLS:
            raise TableError(
                f"a sheet spans {n_rows:,} rows and {n_columns:,} columns, and the limit is {MOST_SHEET_CELLS:,} "
                "cells; delete stray cells far from the table, or save it as CSV"
            )
        require_memory(_BYTES_PER_CELL * n_rows * n_columns, f"reading {source}")
        bare_formulas[sheet] = [cell.decode() for cell in dict.fromkeys(found)]
    return bare_formulas


def _sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """The member of an xlsx archive that holds each sheet. Other kinds of workbook have none."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    members = {link.attrib["Id"]: "xl/" + link.attrib["Target"].removeprefix("/").removeprefix("xl/") for link in links}
    return {
        sheet.attrib["name"]: members[link]
        for sheet in book.iterfind(".//{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id") and members.get(link) in archive.namelist()
    }


def _choose_sheet(workbook: Any, wanted: str | int | None) -> tuple[Any, list[str]]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        if (name := Names(names).get(str(wanted)) or by_number.get(str(wanted))) is None:
            raise TableError(f"it has no sheet {wanted!r}; it has {listed(names, 12)}")
        return workbook.get_sheet_by_name(name, load_merged_cells=True), []
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    chosen = None
    for name in visible:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        if sheet.height > 1 and sheet.width > 1:  # a table, and not a cover
            chosen = sheet
            break
        chosen = chosen or (sheet if sheet.height else None)
    if chosen is None:
        raise TableError("it is empty")
    return chosen, [f"read sheet {chosen.name!r} of {listed(visible)} (--sheet picks another)"] * (len(visible) > 1)


def _rows(sheet: Any, with_decimals: set[int]) -> Iterator[Row]:
    """The rows as text. Each column in which a stored number has decimals is added to `with_decimals`."""
    if not sheet.height:
        return
    for line, cells in enumerate(sheet.iter_rows(), 1):
        with_decimals.update(index for index, cell in enumerate(cells) if type(cell) is float and cell % 1)
        yield Row(line, [cell if type(cell) is str else _text(cell) for cell in cells])


def _body(sheet: Any, last_header_line: int, with_decimals: set[int]) -> Iterator[list[str]]:
    """The rows below the header, with the value of each merged range in all of its cells."""
    ranges_by_top: dict[int, list[tuple[int, int, int]]] = {}
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            ranges_by_top.setdefault(top + 1, []).append((bottom + 1, left, right))
    open_ranges: list[tuple[int, slice, str]] = []
    for row in _rows(sheet, with_decimals):
        if row.line <= last_header_line:
            continue
        offset = sheet.end[1] + 1 - len(row.cells)  # Calamine leaves out empty columns on the left
        for bottom, left, right in ranges_by_top.get(row.line, ()):
            is_footnote = bottom == row.line and row.n_filled() == 1
            if 0 <= left - offset < len(row.cells) and not is_footnote:
                open_ranges.append((bottom, slice(left - offset, right - offset + 1), row.cells[left - offset]))
        open_ranges = [merged for merged in open_ranges if merged[0] >= row.line]
        for _, columns, cell in open_ranges:
            row.cells[columns] = [cell] * len(row.cells[columns])
        yield row.cells


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.timedelta):
        minutes, rest = divmod(abs(cell), datetime.timedelta(minutes=1))
        seconds = f"{rest.total_seconds():09.6f}".rstrip("0").removesuffix(".")
        return f"{'-' if cell.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds}"
    return str(cell)
