"""Spreadsheets. A sheet's rows count as its lines."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from string import ascii_uppercase
from typing import Any
from zipfile import ZipFile

import pandas as pd

from pmlcore.errors import DataError, listing, shown, suggestion
from pmlcore.io.contents import Content, reading
from pmlcore.io.sheet_markup import Cell, Markup, read_markup
from pmlcore.io.sheets import (
    HEAD,
    Record,
    body_of,
    find_layout,
    is_blank,
    with_row_names,
)
from pmlcore.io.sources import Source
from pmlcore.io.totals import FOOT, count_summaries, may_be_summary, refuse_top_total


def from_workbook(content: Content, sheet: str | int | None) -> Source:
    """One sheet of an xlsx, xls or ods file."""
    from python_calamine import CalamineWorkbook

    path, markup = content.title, Markup()
    with reading(path, "a workbook"), content.seekable() as file:
        book = CalamineWorkbook.from_filelike(file)
        name = _first_table(book, path) if sheet is None else _named(book.sheet_names, sheet, path)
        if content.start().startswith(b"PK"):
            markup = read_markup(ZipFile(file), name)
        records = _records(book, name, markup)
    title = f"{path} (sheet {name!r})"
    layout = find_layout(records[:HEAD], title)
    body = list(body_of(records, layout, title))
    rows = [row for _, row in body]
    refuse_top_total(rows, lambda: iter(body), title)
    # A row of nothing but formulas looks empty, so the table goes on for as long as they do.
    end, formulas = body[-1][0] if body else layout.line, {row for row, _ in markup.uncomputed}
    while end in formulas:
        end += 1
    if may_be_summary(rows[-FOOT:], rows[:HEAD]):
        if foot := [cell for cell in markup.uncomputed if cell[0] + 1 == body[-1][0]]:
            raise DataError(_without_results(title, foot))
        del body[len(body) - count_summaries(body, body[-FOOT:], title) :]

    def read(positions: list[int], _: Collection[int]) -> pd.DataFrame:
        wanted = positions if layout.row_names is None else [layout.row_names, *positions]
        cells = {p: pd.Series([_cell(row[p]) for _, row in body], dtype=object) for p in wanted}
        return with_row_names(pd.DataFrame(cells, pd.RangeIndex(len(body))), layout.row_names)

    def lines(rows: Sequence[int]) -> list[int]:
        return [body[row][0] for row in rows]

    faults: dict[int, list[Cell]] = {}
    for row, column in markup.uncomputed:
        if layout.line <= row < end:
            faults.setdefault(column, []).append((row, column))
    messages = {column: _without_results(title, cells) for column, cells in faults.items()}
    return Source(title, layout.names, read, lines, layout.line, faults=messages)


def _without_results(title: str, cells: list[Cell]) -> str:
    return (
        f"{title}: the formulas in {listing(map(_address, cells))} have no stored results, because "
        "a program wrote them. Open the workbook in a spreadsheet, recalculate it and save it."
    )


def _address(cell: Cell) -> str:
    letters, rest = "", cell[1] + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = ascii_uppercase[letter] + letters
    return f"{letters}{cell[0] + 1}"


def _records(book: Any, name: str, markup: Markup, most: int | None = None) -> list[Record]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # In ods files.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), markup.merged
    rows = sheet.to_python(skip_empty_area=False, nrows=most)
    for (row, column), duration in markup.durations.items():
        if column in markup.elapsed:
            rows[row][column] = pd.Timedelta(duration)
    # A cell merged down several rows is stored once, but is meant for each of them.
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return [(line, row) for line, row in enumerate(rows, 1) if not is_blank(row)]


def _cell(value: Any) -> Any:
    """A sheet holds every number as a float, and an empty cell as empty text."""
    if isinstance(value, timedelta):
        return value / timedelta(days=1)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _first_table(book: Any, path: str) -> str:
    """Pass over notes and hidden sheets, but do not choose between tables of the same columns."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    shown = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(shown) < 2:
        return (shown or book.sheet_names)[0]
    headers = {}
    for name in shown:
        with suppress(DataError):
            names = find_layout(_records(book, name, Markup(), HEAD), name).names
            headers[name] = {column.casefold() for column in names.values()}
    tables = [name for name in headers if len(headers[name]) > 1] or list(headers)
    alike = [name for name in tables if len(headers[name] & headers[tables[0]]) > 1]
    if len(alike) > 1:
        raise DataError(
            f"{path} has tables with the same columns on the sheets {listing(map(repr, alike), 12)}"
            ". Choose one with the `sheet` option."
        )
    return (tables or shown)[0]


def _named(names: list[str], sheet: str | int, path: str) -> str:
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    for name in names:
        if name.strip().casefold() == str(sheet).strip().casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]  # A command's arguments are all text.
    raise DataError(f"{path} has no sheet {shown(sheet)}. {suggestion(sheet, names)}")
