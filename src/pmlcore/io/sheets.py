"""Where the table lies among a file's rows: below titles, beside row names, above notes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd

from pmlcore.errors import DataError
from pmlcore.io.cells import MARKERS, VOID, text_of

Row = Sequence[Any]
Record = tuple[int, Row]  # A row, and the line on which it starts.

HEAD = 200  # The rows from which the layout is judged.
_VALUE = re.compile(r"[-+(\u2212$€£]*[.,]?\d[-+\d.,:/ \xa0\u202f'eET%$€£)]*")
_UNITS = re.compile(r"[-\u2013\u2014:= ]*|\(\D+\)|\[\D+\]")
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.])?(id|name|code|subject|patient|participant|sample))|.*I[Dd]"
)
_NOTE = re.compile(r"(sources?|notes?|quelle) ?:", re.IGNORECASE)


@dataclass(frozen=True)
class SheetLayout:
    """The header's last line and its cells, the names by position, and where row names are."""

    line: int
    header: Row
    width: int
    names: dict[int, str]
    row_names: int | None


def spelt(row: Row) -> list[str]:
    """A row's cells as trimmed text."""
    return [(text_of(cell) or "").strip().lstrip("\ufeff") for cell in row]


def is_blank(row: Row) -> bool:
    """Whether a row holds nothing but spaces."""
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a missing value, and so not like a name."""
    return bool(cell) and (bool(_VALUE.fullmatch(cell)) or cell in VOID or cell.lower() in MARKERS)


def find_layout(
    head: Sequence[Record], title: str, quoted: bool = False, spaced: bool = False
) -> SheetLayout:
    """Judge the layout from the first rows that are not blank.

    `quoted` says that all text is in quotes, and `spaced` that tabs or spaces part the cells.
    """
    if not head:
        raise DataError(f"{title} is empty.")
    lines, rows = [line for line, _ in head], [spelt(row) for _, row in head]
    start = _header_row(lines, rows)
    header, body = rows[start], rows[start + 1 :]
    if _is_data(header, body):
        raise DataError(
            f"{title} has no header: line {lines[start]} holds values. Add a line of column names."
        )
    line = lines[start]
    if extra := _count_subheaders(body):
        line, body = lines[start + extra], body[extra:]
    if _lacks_corner(header, body, quoted, spaced):
        header = ["", *header]
    used = [
        position
        for position, name in enumerate(header)
        if name or any(row[position : position + 1] not in ([], [""]) for row in body)
    ]
    row_names = used.pop(0) if not header[used[0]] else None
    names = {p: " ".join(header[p].splitlines()) or f"column {p + 1}" for p in used}
    return SheetLayout(line, head[start][1], len(header), names, row_names)


def _header_row(lines: list[int], rows: list[list[str]]) -> int:
    counts = [sum(map(bool, row)) for row in rows]
    full = sorted(counts)[len(counts) * 3 // 4]
    wide = min(full, max(2, full // 2))
    start = next(i for i, row in enumerate(rows) if counts[i] >= wide or _is_corner(row, full))
    # A title or a line of export details can be that wide too. Then a fuller row of names
    # follows it, or one after a gap, and the values begin only below that.
    for i in range(start + 1, min(len(rows) - 1, start + 30)):
        if any(map(is_value, rows[i])) or not any(map(is_value, rows[i + 1])):
            continue
        if _is_corner(rows[start], full) and counts[start] + 1 >= counts[i]:
            break
        apart = lines[i] > lines[i - 1] + 1 or (i == start + 1 and any(map(is_value, rows[start])))
        details = apart and not any(is_value(row[0]) for row in rows[:i])
        fuller = counts[i] > max(counts[:i]) or (details and counts[i] == max(counts[:i]) == 2)
        if fuller and rows[i] != rows[start] and _names_values(rows[i], rows[i + 1]):
            return i
    return start


def _count_subheaders(body: list[list[str]]) -> int:
    """The rows below the names that only describe the columns."""
    for count, row in enumerate(body[:2], 1):
        if row[0].startswith('{"ImportId":'):  # Qualtrics writes the questions, then these.
            return count
    if len(body) < 2 or len(body[0]) < 2:
        return 0
    row, *rest = body
    if all(map(_UNITS.fullmatch, row)):  # A rule, or units such as (kg).
        return 1
    # Bare units or answer options stand above numbers, in the one row that has no ID.
    words = sum(map(bool, row)) > 1 and not any(map(is_value, row))
    nameless = not row[0] and all(below[0] for below in rest)
    return int(words and nameless and _names_values(row, rest[0]))


def _is_corner(row: list[str], full: int) -> bool:
    """Whether a row names every column but the first."""
    return len(row) == full and not row[0] and all(row[1:])


def _names_values(row: list[str], below: list[str]) -> bool:
    return any(name and is_value(cell) for name, cell in zip(row, below, strict=False))


def _is_data(header: list[str], body: list[list[str]]) -> bool:
    """Years and wavelengths can be names, so it takes more than numbers to be sure."""
    pairs = list(zip(header, body[0], strict=False)) if body else []
    values = [name for name, cell in pairs if is_value(cell) and name]
    if not values or not all(map(is_value, values)):
        return False
    recurs = any(
        name and not is_value(name) and any(row[p : p + 1] == [name] for row in body)
        for p, name in enumerate(header)
    )
    return recurs or (len(values) == len(header) and not all(map(str.isdecimal, values)))


def _lacks_corner(header: list[str], body: list[list[str]], quoted: bool, spaced: bool) -> bool:
    """Whether the header is one cell short because R wrote row names.

    The extra cell could as well be a remark at the end of each row, or the second half of 1,5.
    """
    longer = [row for row in body if len(row) == len(header) + 1]
    names, ends = [row[0] for row in longer], [row[-1] for row in longer]
    if 2 * len(longer) <= len(body) or not all(ends) or len(set(names)) < len(names):
        return False
    worded = not any(map(is_value, names))
    counted = all(map(str.isdecimal, names)) and all(int(a) < int(b) for a, b in pairwise(names))
    signs = spaced + worded + all(map(is_value, ends))
    named = _IDENTIFIER.fullmatch(header[0])  # Then the first name may be the first cell's own.
    return quoted or ((worded or counted) and signs >= 2 and not named)


def body_of(
    records: Iterable[Record], layout: SheetLayout, title: str, ragged: dict[int, str] | None = None
) -> Iterator[Record]:
    """The records below the header, each with a cell for every column.

    A record that has not is refused, unless its fault can be kept in `ragged` by its line. It is
    then padded, or its last cell takes in those beyond.
    """
    needed = max(layout.names) + 1
    for line, row in _above_notes(records, layout):
        if len(row) != layout.width and (len(row) < needed or not is_blank(row[layout.width :])):
            hint = (
                "Put quotes around a cell that holds the separator, or name every column in the "
                "header, one of remarks or of row names too."
            )
            if len(row) < needed:
                hint = "Give it a cell for each column, or delete the line."
            fault = (
                f"{title}, line {line}: the row has {len(row)} cell{'s' * (len(row) != 1)}, "
                f"but the header has {needed}. {hint}"
            )
            if ragged is None:
                raise DataError(fault)
            ragged[line], last = fault, layout.width - 1
            row = [*row[:last], *[""] * (last - len(row)), ",".join(map(str, row[last:]))]
        yield line, row


def _above_notes(records: Iterable[Record], layout: SheetLayout) -> Iterator[Record]:
    """Leave out notes that end the file, and the header where files were joined."""
    notes: list[Record] = []
    previous, several = layout.line, len(layout.names) > 1
    for line, row in records:
        if line <= layout.line or (several and row == layout.header):
            continue
        apart = bool(notes) or line > previous + 1 > layout.line + 1
        first, previous = row[0], line
        words = several and isinstance(first, str)
        if words and (apart or _NOTE.match(first)) and _is_note(row, layout):
            notes.append((line, row))
            continue
        yield from notes
        notes.clear()
        yield line, row


def _is_note(row: Row, layout: SheetLayout) -> bool:
    """Whether a row is words in its first cell, which a comma among them may have cut."""
    cut = len(row) < layout.width and bool(_NOTE.match(row[0]))
    return cut or (is_blank(row[1:]) and not is_value(row[0]))


def with_row_names(frame: pd.DataFrame, position: int | None) -> pd.DataFrame:
    """Make the column of row names the index, as whole numbers if they are."""
    if position is None:
        return frame
    names = frame.pop(position)
    names = (names.map(text_of) if names.dtype == object else names).astype("str").str.strip()
    counted = names.str.fullmatch(r"0|[1-9][0-9]{0,17}").all()
    return frame.set_axis(pd.Index(names.astype("int64") if counted else names).rename(None))
