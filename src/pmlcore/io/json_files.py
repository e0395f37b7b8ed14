"""JSON: an object on each line, a list of objects, or one object of columns."""

import json
import re
from typing import Any

from pmlcore.errors import DataError
from pmlcore.io.contents import Content, reading
from pmlcore.io.sources import Source, are_records, from_memory

_FILLED = re.compile(r"\S")


def from_json(content: Content, encoding: str | None) -> Source:
    """Read a JSON table. Arrow's reader would refuse a field that is 3 here and "n/a" there."""
    with reading(content.title, "JSON"), content.stream() as stream:
        raw = stream.read()
        values = _values(raw.decode(encoding or json.detect_encoding(raw)).lstrip("\ufeff"))
    data = values[0] if len(values) == 1 else values
    if isinstance(data, dict) and all(map(str.isdecimal, data)) and are_records([*data.values()]):
        rows = list(data.values())  # Rows under their numbers, unless the inner keys are those.
        data = data if all(map(str.isdecimal, rows[0])) else rows
    if not (are_records(data) or _are_columns(data)):
        raise DataError(
            f"{content.title} is JSON, but not a table. Save an object for each row, on lines of "
            "their own or in one list."
        )
    return from_memory(data, content.title)


def _values(text: str) -> list[Any]:
    """The values that follow one another in a text."""
    decoder, values, end = json.JSONDecoder(), [], 0
    while start := _FILLED.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    return values


def _are_columns(data: Any) -> bool:
    """Whether an object's fields are all columns of plain values, or it is one row."""
    if not isinstance(data, dict):
        return False
    columns = [list(v.values()) if isinstance(v, dict) else v for v in data.values()]
    cells = (cell for column in columns if isinstance(column, list) for cell in column)
    return not any(isinstance(cell, list | dict) for cell in cells)
