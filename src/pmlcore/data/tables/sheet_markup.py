"""What a sheet's XML holds and calamine leaves out: formulas, and the merged cells of ods."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

Cell = tuple[int, int]  # A row and a column, from 0.

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?'
)


@dataclass(frozen=True)
class Markup:
    """The formulas without a stored result, the merged ranges, and durations in ISO 8601."""

    uncomputed: list[Cell] = field(default_factory=list)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)
    durations: dict[Cell, str] = field(default_factory=dict)


def read_markup(archive: ZipFile, sheet: str) -> Markup:
    """Of an xlsx or ods file. Nothing is known of the binary formats."""
    if "content.xml" in archive.namelist():
        return _of_ods(archive, sheet)
    return Markup(_uncomputed(archive, sheet) if "xl/workbook.xml" in archive.namelist() else [])


def _uncomputed(archive: ZipFile, sheet: str) -> list[Cell]:
    """openpyxl stores no result. XlsxWriter stores 0 for each, and asks for a recalculation."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    keys = [s.get(_RELATION) for s in book.iterfind(".//{*}sheet") if s.get("name") == sheet]
    parts = [r.get("Target", "") for r in relations if r.get("Id") in keys]
    xml = b"".join(archive.read("xl/" + part.removeprefix("/xl/")) for part in parts)
    formulas = _FORMULA.findall(xml) if b"</f>" in xml else []
    stale = book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    zeros = stale and all(value == b"0" for *_, value in formulas)
    return [
        (int(row) - 1, sum(26**k * (letter - 64) for k, letter in enumerate(letters[::-1])) - 1)
        for letters, row, attributes, value in formulas
        if zeros or not (value or b't="str"' in attributes)
    ]


def _of_ods(archive: ZipFile, sheet: str) -> Markup:
    markup = Markup()
    for (row, column), cell in _ods_cells(archive, sheet):
        if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            markup.merged.append(((row, column), (row + height - 1, column)))
        if duration := cell.get(f"{_OFFICE}time-value"):
            markup.durations[row, column] = duration
        if cell.get(f"{_TABLE}formula") and not (cell.get(f"{_OFFICE}value-type") or len(cell)):
            markup.uncomputed.append((row, column))
    return markup


def _ods_cells(archive: ZipFile, sheet: str) -> Iterator[tuple[Cell, ElementTree.Element]]:
    """The cells that are spans, times or formulas. Equal neighbours are stored once."""
    notable = {f"{_TABLE}number-rows-spanned", f"{_OFFICE}time-value", f"{_TABLE}formula"}
    within, top = False, 0
    with archive.open("content.xml") as xml:
        for event, element in ElementTree.iterparse(xml, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                within = element.get(f"{_TABLE}name") == sheet
            if (event, element.tag) != ("end", f"{_TABLE}table-row"):
                continue
            height, left = int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in element if within else ():
                width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if not notable.isdisjoint(cell.attrib):
                    for row in range(top, top + height):
                        yield from (((row, left + k), cell) for k in range(width))
                left += width
            top += height * within
            element.clear()
