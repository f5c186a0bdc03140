import itertools
import warnings
import zipfile
from xml.sax.saxutils import escape

import pytest

from soop import read_table
from soop.tables import TableWarning

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or a path. The notes are in `attrs`."""
    numbers = itertools.count()

    def read(content, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / f"table{next(numbers)}.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TableWarning)
            return read_table(path, **options)

    return read


def sheet_xml(rows):
    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'

    if isinstance(rows, str):
        return rows
    return "".join(
        f'<row r="{line}">{"".join(cell(f"{chr(65 + index)}{line}", value) for index, value in enumerate(row))}</row>'
        for line, row in enumerate(rows, 1)
    )


@pytest.fixture
def workbook(tmp_path):
    """Write an xlsx file. Each sheet is a list of rows, or their XML."""

    def workbook(**sheets):
        path = tmp_path / "book.xlsx"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            entries = links = ""
            for number, (name, rows) in enumerate(sheets.items(), 1):
                entries += f'<sheet name="{name}" sheetId="{number}" r:id="s{number}"/>'
                links += f'<Relationship Id="s{number}" Type="{RELATIONS}/worksheet" Target="worksheets/{number}.xml"/>'
                content = f'<worksheet xmlns="{MAIN}"><sheetData>{sheet_xml(rows)}</sheetData></worksheet>'
                archive.writestr(f"xl/worksheets/{number}.xml", content)
            book = f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>{entries}</sheets></workbook>'
            archive.writestr("xl/workbook.xml", book)
            archive.writestr("xl/_rels/workbook.xml.rels", f'<Relationships xmlns="{PACKAGE}">{links}</Relationships>')
            root = f'<Relationship Id="b" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
            archive.writestr("_rels/.rels", f'<Relationships xmlns="{PACKAGE}">{root}</Relationships>')
        return path

    return workbook
