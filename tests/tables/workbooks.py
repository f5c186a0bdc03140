"""The least that makes an xlsx file."""

import datetime
import zipfile
from xml.sax.saxutils import escape

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"
_FORMATS = [f'<xf numFmtId="{number}"/>' for number in (0, 22, 46)]  # a number, a date and a duration
STYLES = f'<styleSheet xmlns="{MAIN}"><cellXfs>{"".join(_FORMATS)}</cellXfs></styleSheet>'


def serial(moment):
    return (moment - datetime.datetime(1899, 12, 30)) / datetime.timedelta(days=1)


def write_workbook(path, merged=(), **sheets):
    """Each sheet is a list of rows, or their XML. `merged` has ranges such as A1:B2."""
    merges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    merges = merges and f"<mergeCells>{merges}</mergeCells>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        entries = links = ""
        for number, (name, rows) in enumerate(sheets.items(), 1):
            entries += f'<sheet name="{name}" sheetId="{number}" r:id="s{number}"/>'
            links += f'<Relationship Id="s{number}" Type="{RELATIONS}/worksheet" Target="worksheets/{number}.xml"/>'
            content = f'<worksheet xmlns="{MAIN}"><sheetData>{_sheet_xml(rows)}</sheetData>{merges}</worksheet>'
            archive.writestr(f"xl/worksheets/{number}.xml", content)
        book = f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>{entries}</sheets></workbook>'
        archive.writestr("xl/workbook.xml", book)
        archive.writestr("xl/styles.xml", STYLES)
        archive.writestr("xl/_rels/workbook.xml.rels", f'<Relationships xmlns="{PACKAGE}">{links}</Relationships>')
        root = f'<Relationship Id="b" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f'<Relationships xmlns="{PACKAGE}">{root}</Relationships>')
    return path


def _sheet_xml(rows):
    if isinstance(rows, str):
        return rows
    return "".join(
        f'<row r="{line}">{"".join(_cell(f"{chr(65 + index)}{line}", value) for index, value in enumerate(row))}</row>'
        for line, row in enumerate(rows, 1)
    )


def _cell(place, value):
    if isinstance(value, datetime.timedelta):
        return f'<c r="{place}" s="2"><v>{value / datetime.timedelta(days=1)}</v></c>'
    if isinstance(value, str) and value.startswith("="):
        return f'<c r="{place}"><f>{value[1:]}</f><v/></c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{escape(value)}</t></is></c>'
    if isinstance(value, datetime.datetime):
        return f'<c r="{place}" s="1"><v>{serial(value)}</v></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'
