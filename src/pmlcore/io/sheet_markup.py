"""What a sheet's XML holds and calamine leaves out: formulas, and the merged cells of ods."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from xml.etree import ElementTree
from zipfile import ZipFile

Cell = tuple[int, int]  # A row and a column, from 0.

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_NUMBER = "{urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"
_TIME_OF_DAY = re.compile(r"PT([01]?\d|2[0-3])H")
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?'
)


@dataclass(frozen=True)
class Markup:
    """The formulas without a stored result, the merged ranges, and durations in ISO 8601.

    In ods a time of day is stored as a duration too, so only the `elapsed` columns hold true ones.
    """

    uncomputed: list[Cell] = field(default_factory=list)
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)
    durations: dict[Cell, str] = field(default_factory=dict)
    elapsed: set[int] = field(default_factory=set)


def read_markup(archive: ZipFile, sheet: str) -> Markup:
    """Read a sheet's markup from an xlsx or ods file. The binary formats give none."""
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
    markup, clocks = Markup(), _clock_styles(archive)
    for (row, column), cell, style in _ods_cells(archive, sheet):
        if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            markup.merged.append(((row, column), (row + height - 1, column)))
        if duration := cell.get(f"{_OFFICE}time-value"):
            markup.durations[row, column] = duration
            if style not in clocks or not _TIME_OF_DAY.match(duration):
                markup.elapsed.add(column)
        if cell.get(f"{_TABLE}formula") and not (cell.get(f"{_OFFICE}value-type") or len(cell)):
            markup.uncomputed.append((row, column))
    return markup


def _clock_styles(archive: ZipFile) -> set[str | None]:
    """The styles that show a time of day, as hh:mm does and [hh]:mm does not."""
    clocks = set()
    with archive.open("content.xml") as xml:
        for _, element in ElementTree.iterparse(xml, ("start",)):
            if element.tag == f"{_OFFICE}body":
                break
            wraps = element.get(f"{_NUMBER}truncate-on-overflow") != "false"
            is_clock = element.tag == f"{_NUMBER}time-style" and wraps
            if is_clock or element.get(f"{_STYLE}data-style-name", "") in clocks:
                clocks.add(element.get(f"{_STYLE}name"))
    return clocks


def _ods_cells(archive: ZipFile, sheet: str) -> Iterator[tuple[Cell, ElementTree.Element, str]]:
    """The cells that are spans, times or formulas, and their styles. Equal ones are stored once."""
    notable = {f"{_TABLE}number-rows-spanned", f"{_OFFICE}time-value", f"{_TABLE}formula"}
    within, top, defaults = False, 0, dict[int, str]()
    with archive.open("content.xml") as xml:
        for event, element in ElementTree.iterparse(xml, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                within = element.get(f"{_TABLE}name") == sheet
            if within and (event, element.tag) == ("end", f"{_TABLE}table-column"):
                columns = range(len(defaults), len(defaults) + _width(element))
                defaults |= dict.fromkeys(columns, element.get(f"{_TABLE}default-cell-style-name"))
            if (event, element.tag) != ("end", f"{_TABLE}table-row"):
                continue
            height, left = int(element.get(f"{_TABLE}number-rows-repeated", 1)), 0
            for cell in element if within else ():
                if not notable.isdisjoint(cell.attrib):
                    style = cell.get(f"{_TABLE}style-name") or defaults.get(left) or ""
                    places = product(range(top, top + height), range(left, left + _width(cell)))
                    yield from ((place, cell, style) for place in places)
                left += _width(cell)
            top += height * within
            element.clear()


def _width(element: ElementTree.Element) -> int:
    return int(element.get(f"{_TABLE}number-columns-repeated", 1))
