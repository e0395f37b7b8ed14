"""A table's file: which reader opens it, and on which lines its rows stand."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from pmlcore.errors import DataError, RowError, listing
from pmlcore.io.contents import UNNAMED, Content, reading
from pmlcore.io.delimited import from_delimited
from pmlcore.io.encodings import Expected
from pmlcore.io.formats import format_of
from pmlcore.io.json_files import from_json
from pmlcore.io.packages import from_readstat, from_stata
from pmlcore.io.sources import Source, from_feather, from_parquet
from pmlcore.io.workbooks import from_workbook

Sheet = str | int | None
Frame = TypeVar("Frame", pd.DataFrame, pd.Series)

_NAMED = 5  # The most rows that a message names.


@dataclass(frozen=True)
class File:
    """A file's content, with the options that it takes to find the cells."""

    content: Content
    sheet: Sheet = None
    encoding: str | None = None
    keeps_ragged: bool = False  # whether a line with too many or too few cells is still a row

    @property
    def name(self) -> str:
        """What a report calls it, without its folder. An open file may have no name."""
        if self.content.title == UNNAMED:
            return ""
        return table_name(self.content.title, self.sheet)

    def open(self, expected: Expected | None = None) -> Source:
        with reading(self.content.title, "a table"):
            content = self.content.unpacked()
            form = format_of(content)
        encoding = "utf-8" if content.decoded else self.encoding
        match form:
            case "text":
                return from_delimited(content, encoding, expected or Expected(), self.keeps_ragged)
            case "workbook":
                return from_workbook(content, self.sheet)
            case "parquet":
                return from_parquet(content)
            case "feather":
                return from_feather(content)
            case "json":
                return from_json(content, encoding)
            case "dta":
                return from_stata(content)
        return from_readstat(content, encoding, form)

    def place(self, labels: pd.Index) -> str | None:
        """The lines of the rows with these labels, found by reading again, as only errors ask."""
        with suppress(DataError):  # The file may have gone since.
            source = self.open()
            index = source.read([], ()).index
            if source.lines and index.is_unique and labels.isin(index).all():
                lines = source.lines(index.get_indexer(labels).tolist())
                return f"{source.title}, line{'s' * (len(lines) > 1)} {listing(lines)}"
        return None


class Labelled(Protocol):
    """Rows of a table, such as a Series. `attrs["file"]` is the File, if they came from one."""

    @property
    def index(self) -> pd.Index: ...

    @property
    def attrs(self) -> Mapping[Any, Any]: ...


def table_name(path: str | PurePath, sheet: Sheet = None) -> str:
    """A file's or a folder's own name, and any sheet that was chosen by its name."""
    name = PurePath(path).name.encode(errors="replace").decode()  # A name need not be UTF-8.
    return name + f", sheet {sheet}" * isinstance(sheet, str)


def source_of(rows: Labelled) -> str:
    """The name of the file that rows were read from, if there is one."""
    file = rows.attrs.get("file")
    return file.name if isinstance(file, File) else str(rows.attrs.get("file_name", ""))


def name_rows(rows: Labelled | pd.Index, faulty: np.ndarray) -> str:
    """Say which rows are at fault: by their lines in a file, or else by the table's index."""
    rows = rows.to_series() if isinstance(rows, pd.Index) else rows
    count, labels = int(np.count_nonzero(faulty)), rows.index[faulty][:_NAMED]
    file = rows.attrs.get("file")
    place = (isinstance(file, File) and file.place(labels)) or f"index {listing(labels)}"
    return f"{count:,} row{'s' * (count != 1)} ({place}{', ...' * (count > _NAMED)})"


def row_error(message: str, rows: Labelled | pd.Index, faulty: np.ndarray, notes: Any) -> RowError:
    """An error that names the `faulty` rows. `notes` is one text for all, or one for each."""
    labels = rows if isinstance(rows, pd.Index) else rows.index
    return RowError(message, pd.Series(notes, labels[faulty], object))


def without_file(rows: Frame, keep_name: bool = False) -> Frame:
    """Rows to hand to the user, who may number them anew or pass them on."""
    bare = rows.copy(deep=False)
    bare.attrs = {key: x for key, x in rows.attrs.items() if key not in ("file", "file_name")}
    if keep_name and (name := source_of(rows)):
        bare.attrs["file_name"] = name
    return bare
