"""From a file or a table in memory to a typed table."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from pmlcore.errors import DataError, RowError, shown, suggestion
from pmlcore.io.cells import CellFlaw, Flaw, Texts, among, filled, texts_of
from pmlcore.io.columns import KINDS, Values, match_names, typed
from pmlcore.io.contents import content_of, is_file
from pmlcore.io.conventions import Conventions
from pmlcore.io.encodings import Expected, code_page, refuse_doubtful
from pmlcore.io.files import File, Sheet, row_error, without_file
from pmlcore.io.folders import Folder, is_folder
from pmlcore.io.packages import with_labels
from pmlcore.io.sources import IN_MEMORY, Source, from_memory


def read_table(
    path: Any,
    *,
    columns: Iterable[str] | None = None,
    sheet: Sheet = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    last_year: int | None = None,
    case: str | None = None,
    na: str | None = None,
    types: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table as numbers, dates and categoricals.

    Args:
        path: Delimited text, a workbook, or a Parquet, Feather, JSON, Stata, SPSS or SAS file, by
            its path or open. Also "-" for standard input, a folder of Parquet files, or a table
            in memory.
        columns: Read and check only these. Case and surrounding space need not match the header.
        sheet: A workbook's sheet, by name or by position from 0. Default: the first table.
        encoding: A text file's, such as "windows-1250", where too few words show it.
        decimal: "." or ",", where the file does not show which `1,234` is.
        dayfirst: Whether `01/02/2024` is in February, where the file does not show it.
        last_year: The latest year that two digits can mean, where `01/02/30` could be yet to come.
        case: "merge" or "keep", for labels such as `North` and `north`.
        na: "missing" or "label", for a word such as `NA` among labels.
        types: "number", "date" or "factor" by column, in place of what the cells suggest.

    Raises:
        DataError: A column that was asked for is absent, flawed or ambiguous.
    """
    table = as_table(
        Folder.open(Path(path).expanduser()).source() if is_folder(path) else path,
        columns,
        types,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        dayfirst=dayfirst,
        last_year=last_year,
        case=case,
        na=na,
    )
    return without_file(table, keep_name=True)


def as_table(
    data: Any,
    columns: Iterable[str] | None = None,
    types: Mapping[str, str] | None = None,
    *,
    sheet: Sheet = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    last_year: int | None = None,
    case: str | None = None,
    na: str | None = None,
    conventions: Mapping[str, Any] | None = None,
    labels: Collection[Iterable[object]] = (),
    factors: Iterable[str] = (),
    faults: list[RowError] | None = None,
) -> pd.DataFrame:
    """The named columns of a file or of a table in memory, each of one kind.

    The result's `attrs["conventions"]` holds the code page, the decimal mark and the like that were
    met, in a form fit for JSON. Given as `conventions`, it settles what new data leaves open.
    So do the `labels` that a fit knows, if one encoding spells them.
    `attrs["file"]` lets later errors name the lines of rows, for as long as the index is kept.
    The columns in `factors` will be used as levels, so 12a among numbers is no flaw in them.
    With a list of `faults`, what is wrong with single rows is added to it and not raised. Their
    cells are then left empty, and the index is made unique.
    """
    source, file = _open(data, sheet, encoding, conventions, labels, faults is not None)
    positions = _positions(source, columns)
    kinds = _kinds(source, types or {})
    style = Conventions(
        decimal=decimal,
        dayfirst=dayfirst,
        last_year=last_year,
        case=case,
        na=na,
        views=_views(source),
        delimiter=source.delimiter,
        stored=source.lines is None,
        serials=source.value_labels is None,
        browsing=columns is None and case is None,
        earlier=conventions or {},
    )
    used = list(dict.fromkeys(positions.values()))
    if unfit := [source.faults[position] for position in used if position in source.faults]:
        raise DataError(unfit[0])
    as_text = used if decimal == "," else [p for p in kinds if kinds[p] in ("factor", "yes/no")]
    raw = source.read(used, as_text)
    if len(raw) == 0 and source.lines:
        raise DataError(f"{source.title} has a header but no rows.")
    if faults is not None:
        raw = raw if raw.index.is_unique else raw.reset_index(drop=True)
        faults += source.ragged(raw.index)

    values, levelled = {}, {positions[name] for name in factors}
    for position, column in raw.items():
        kind, codes = kinds.get(position), (source.value_labels or {}).get(position)
        try:
            if source.encoding and source.rivals:
                refuse_doubtful(source.names[position], column, source.encoding, source.rivals)
            cells = with_labels(column, codes, kind, position in levelled) if codes else column
            read = partial(typed, kind=kind, conventions=style, levels=position in levelled)
            if faults is None:
                values[position] = read(cells)
            else:
                values[position] = _leniently(read, cells, source, position, faults)
        except Flaw as flaw:
            message = _report(flaw, source, position, column, everything=columns is None)
            raise DataError(message) from None
        if source.delimiter and column.dtype.kind == "f" and "decimal" not in style.met:
            style.met |= {"decimal": "."} if (column[:1000] % 1 > 0).any() else {}
    named = {name: values[position] for name, position in positions.items()}
    table = pd.DataFrame(named, pd.RangeIndex(len(raw)), copy=False).set_axis(raw.index)
    carried = data.attrs if isinstance(data, pd.DataFrame) else {}
    if file := file or carried.get("file"):
        table.attrs["file"] = file
    elif "file_name" in carried:
        table.attrs["file_name"] = carried["file_name"]
    given = {"decimal": decimal, "dayfirst": dayfirst, "last_year": last_year, "na": na}
    given["encoding"] = None if source.rivals else code_page(source.encoding)
    met = style.met | {key: value for key, value in given.items() if value is not None}
    if met := carried.get("conventions", {}) | met:
        table.attrs["conventions"] = met
    return table


def column_names(data: Any, **options: Any) -> list[str]:
    """A table's header. Takes the options of `as_table`, most of which do not matter."""
    return list(_open(data, **options)[0].names.values())


def as_written(data: Any, **options: Any) -> pd.DataFrame:
    """All columns, unjudged, with the rows and index of `as_table`. A text file's are text."""
    source = _open(data, **options)[0]
    table = source.read(list(source.names), source.names)
    for position, codes in (source.value_labels or {}).items():
        with suppress(Flaw):
            table[position] = with_labels(table[position], codes, None, levels=False)
    return table.set_axis(source.names.values(), axis=1)


def _open(
    data: Any,
    sheet: Sheet = None,
    encoding: str | None = None,
    conventions: Mapping[str, Any] | None = None,
    labels: Collection[Iterable[object]] = (),
    keeps_ragged: bool = False,
    **_: Any,
) -> tuple[Source, File | None]:
    if isinstance(data, Source):
        return data, None
    if not is_file(data):
        return from_memory(data), None
    file = File(content_of(data), sheet, encoding, keeps_ragged)
    source = file.open(Expected((conventions or {}).get("encoding"), labels))
    return source, replace(file, encoding=source.encoding or encoding)


def _positions(source: Source, columns: Iterable[str] | None) -> dict[str, int]:
    """Where in the source each wanted name is."""
    places: dict[str, list[int]] = {}
    for position, name in source.names.items():
        places.setdefault(name, []).append(position)
    wanted = places if columns is None else [columns] if isinstance(columns, str) else columns
    positions = {}
    for name, header in _matched(wanted, source).items():
        if len(places[header]) > 1:
            line = f", line {source.header_line}" if source.header_line else ""
            one, other = (position + 1 for position in places[header][:2])
            raise DataError(
                f"{source.title}{line}: columns {one} and {other} are both named {header!r}. "
                "Rename one of them."
            )
        positions[name] = places[header][0]
    return positions


def _matched(wanted: Iterable[str], source: Source) -> dict[str, str]:
    try:
        return match_names(wanted, source.names.values())
    except DataError as error:
        if source.title == IN_MEMORY:
            raise
        raise DataError(f"{source.title}: {error}") from None


def _kinds(source: Source, types: Mapping[str, str]) -> dict[int, str]:
    for name, kind in types.items():
        if kind not in KINDS:
            raise DataError(f"{kind!r} is no type for column {name!r}. {suggestion(kind, KINDS)}")
    by_header = {header: types[name] for name, header in _matched(types, source).items()}
    return {p: by_header[header] for p, header in source.names.items() if header in by_header}


def _views(source: Source) -> Callable[[], Iterator[list[Texts]]]:
    """The text of all columns, for `Conventions`. Nothing is read until a question comes up."""

    def text_in(frame: pd.DataFrame) -> list[Texts]:
        # A stored number, such as a sheet's 2.5, says nothing of how the text beside it is written.
        mixed = (column for _, column in frame.select_dtypes(object, exclude="str").items())
        typed_in = [column[[isinstance(cell, str) for cell in column]] for column in mixed]
        plain = (column for _, column in frame.select_dtypes("string").items())
        return [texts_of(column) for column in (*typed_in, *plain)]

    head = cache(lambda: text_in(source.head()) if source.head else [])
    whole = cache(lambda: text_in(source.read(list(source.names), source.names)))

    def views() -> Iterator[list[Texts]]:
        yield head()
        yield whole()

    return views


def _leniently(
    read: Callable[[pd.Series], Values],
    cells: pd.Series,
    source: Source,
    position: int,
    faults: list[RowError],
) -> Values:
    """Read a column without its flawed cells, which are added to the `faults`."""
    while True:
        try:
            return read(cells)
        except CellFlaw as flaw:
            texts = filled(texts_of(cells))
            if not (flawed := np.asarray(among(texts, flaw.cells.to_pylist()))).any():
                raise
            name, found = source.names[position], texts.filter(flawed).to_pylist()
            notes = [f"The value {shown(cell)} of {name} {flaw.fault}" for cell in found]
            message = _report(flaw, source, position, cells, everything=False)
            faults.append(row_error(message, cells.index, flawed, notes))
            cells = cells.mask(flawed)


def _report(flaw: Flaw, source: Source, position: int, column: pd.Series, everything: bool) -> str:
    """Say where a flaw is, by the file's line or the table's row, and the ways around it."""
    name, place = source.names[position], ""
    if flaw.cell is not None and (row := pc.index(texts_of(column), flaw.cell).as_py()) >= 0:
        place = f", line {source.lines([row])[0]}" if source.lines else f", row {column.index[row]}"
    message = f"{source.title}{place}, column {name!r}: {flaw}."
    if source.title == IN_MEMORY:
        if flaw.maybe_labels or re.search(r"\b(case|na)=", message):
            message += " A pandas categorical column keeps its labels as they are."
        return message
    if flaw.maybe_labels:
        message += f" If these are labels, set types={{{name!r}: 'factor'}}."
    if not everything and re.search(
        r"\b(decimal|dayfirst|last_year|case|na|types|encoding)=", message
    ):
        message += " Options go to pml.read_table, the command or the config."
    if everything and len(source.names) > 1:
        message += " To skip this column, name the others in `columns`."
    return message
