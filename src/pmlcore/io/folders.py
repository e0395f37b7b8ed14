"""A folder of Parquet files as one table, in which a subfolder named year=2024 is a column."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn, Self
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from pmlcore.errors import DataError
from pmlcore.io.contents import reading
from pmlcore.io.precision import widened
from pmlcore.io.sources import Source, arrow_series

PIECE_BYTES = 64 << 20  # A larger file is read a few row groups at a time.

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
# These keep files whose rows have been deleted or replaced, and a log of which are live.
_LOGS = {"Delta": r"_delta_log", "Hudi": r"\.hoodie", "Iceberg": r".*\.metadata\.json"}


@dataclass(frozen=True)
class Piece:
    """Some row groups of a file, and the values that the names of its folders give."""

    path: str
    row_groups: Sequence[int]
    keys: Mapping[str, Any]

    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        """The columns as this file stores them. One that it lacks is missing in every row."""
        from pyarrow import parquet

        with reading(self.path, "Parquet"), parquet.ParquetFile(self.path) as file:
            names = set((schema := file.schema_arrow).names)
            wanted = [name for name in columns if name in names] + _index_columns(schema)
            return _frame(file.read_row_groups(self.row_groups, wanted), self.keys, columns)


@dataclass(frozen=True, eq=False)
class Folder:
    """`empty` has no rows, and each column in a type that holds the values of every piece."""

    path: Path
    pieces: list[Piece]
    empty: pd.DataFrame

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the files' footers, and no row."""
        from pyarrow import dataset

        if not (files := [str(file.absolute()) for file in parquet_files(path)]):
            raise DataError(f"{path} is a folder with no Parquet files. Give the path of a table.")
        with reading(path, "Parquet files"):
            fragments = list(dataset.dataset(files, format="parquet").get_fragments())
            schemas = [fragment.physical_schema for fragment in fragments]
            keys = _keys([os.path.relpath(file, path) for file in files], schemas[0])
            pieces = [
                Piece(fragment.path, groups, own)
                for fragment, own in zip(fragments, keys, strict=True)
                for groups in _runs(fragment.row_groups)
            ]
        return cls(path, pieces, _without_rows(schemas, keys))

    def source(self) -> Source:
        """The whole table, to be held in memory."""
        names = list(self.empty.columns)

        def read(positions: list[int], _: Collection[int]) -> pd.DataFrame:
            parts = [piece.read([names[p] for p in positions]) for piece in self.pieces]
            columns = {p: _stacked([part[names[p]] for part in parts]) for p in positions}
            return pd.DataFrame(columns, pd.RangeIndex(sum(map(len, parts))), copy=False)

        return Source(str(self.path), dict(enumerate(names)), read)


def is_folder(data: Any) -> bool:
    """Whether `data` is the path of a folder."""
    if not isinstance(data, str | os.PathLike):
        return False
    return os.path.isdir(Path(data).expanduser())  # noqa: PTH112 (Path's own can raise)


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files in and below a folder, each once, without hidden and unfinished ones.

    Arrow's own listing would pass over a broken link in silence, and count a linked file twice.
    """

    def fail(error: OSError) -> NoReturn:
        raise error

    files: dict[Path, Path] = {}
    with reading(folder, "Parquet files"):
        if "=" in folder.resolve().name:
            _refuse_logs(folder, os.listdir(folder.resolve().parent))  # noqa: PTH208
        for place, inner, names in os.walk(folder, onerror=fail, followlinks=True):
            _refuse_logs(folder, inner + names)
            above = Path(place).resolve().parents
            inner[:] = [n for n in inner if _is_shown(n) and Path(place, n).resolve() not in above]
            inner.sort(key=lambda name: Path(place, name).is_symlink())
            for path in (Path(place, name) for name in names if _is_shown(name)):
                if _is_parquet(path):
                    files.setdefault(path.resolve(), path)
    return sorted(files.values())


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "_")) or bool(re.match(r"_\w+=", name))


def _is_parquet(path: Path) -> bool:
    """A damaged file that is named as one counts, so that it is reported and not left out."""
    if path.suffix.lower() in (".parquet", ".parq", ".pq"):
        return True
    if path.suffix.lower() in (".bak", ".tmp", ".old") or path.name.endswith("~"):
        return False
    with reading(path, "Parquet"), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _refuse_logs(folder: Path, names: list[str]) -> None:
    for system, log in _LOGS.items():
        if any(re.fullmatch(log, name) for name in names):
            raise DataError(
                f"{folder} is in the {system} format, whose files also hold rows that have been "
                f"removed. Read it with a {system} library, and give that table or a Parquet copy."
            )


def _keys(files: list[str], first: pa.Schema) -> list[dict[str, Any]]:
    """Each file's keys, as whole numbers if all are that and were not written from labels."""
    from pyarrow import dataset

    folders = (part for file in files for part in Path(file).parts[:-1])
    names = dict.fromkeys(unquote(part.partition("=")[0]) for part in folders if "=" in part)
    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = [dataset.get_partition_keys(hive.parse(f"/{file}")) for file in files]
    written = {
        c["name"]: c["pandas_type"] for c in (first.pandas_metadata or {}).get("columns", [])
    }
    for name in names:
        given = [own for own in keys if own.get(name) is not None]
        labels = written.get(name) in ("unicode", "categorical", "object")
        if not labels and all(_WHOLE.fullmatch(own[name]) for own in given):
            for own in given:
                own[name] = int(own[name])
    return keys


def _runs(row_groups: Sequence[Any]) -> Iterator[list[int]]:
    run: list[int] = []
    size = 0
    for group in row_groups:
        if run and size + group.total_byte_size > PIECE_BYTES:
            yield run
            run, size = [], 0
        run.append(group.id)
        size += group.total_byte_size
    yield run


def _index_columns(schema: pa.Schema) -> list[str]:
    names = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in names if name in schema.names]


def _frame(table: pa.Table, keys: Mapping[str, Any], columns: Sequence[str]) -> pd.DataFrame:
    stored = set(table.schema.names)

    def values(name: str) -> Any:
        if name in stored:
            return arrow_series(table[name])
        return arrow_series(pa.repeat(keys.get(name), table.num_rows))

    frame = pd.DataFrame({n: values(n) for n in columns}, pd.RangeIndex(len(table)), copy=False)
    if index := _index_columns(table.schema):
        names = [None if name.startswith("__index_level") else name for name in index]
        frame = frame.set_index(list(map(values, index))).rename_axis(names)
    return frame


def _without_rows(schemas: list[pa.Schema], keys: list[dict[str, Any]]) -> pd.DataFrame:
    """Where the files' types for a column differ, it has the one that pandas would join them in."""
    types: dict[str, dict[pa.DataType, None]] = {}
    for schema in dict.fromkeys(schemas):
        index = _index_columns(schema)
        for field in (field for field in schema if field.name not in index):
            types.setdefault(field.name, {})[field.type] = None
    for schema, own in zip(schemas, keys, strict=True):
        for name in (name for name in own if name not in schema.names):
            types.setdefault(name, {})[pa.scalar(own[name]).type] = None
    empty = _frame(schemas[0].empty_table(), {}, [])
    for name, kinds in types.items():
        filled = [kind for kind in kinds if kind != pa.null()] or [pa.float64()]
        empty[name] = pd.concat([arrow_series(pa.chunked_array([], k)) for k in filled]).array
    return empty


def _stacked(parts: list[pd.Series]) -> pd.Series:
    """One column of all the pieces. A piece without a value has no say in its type."""
    starts = accumulate(map(len, parts), initial=0)
    parts = [p.set_axis(range(k, k + len(p))) for p, k in zip(parts, starts, strict=False)]
    filled = [widened(part) for part in parts if part.notna().any()] or parts
    whole = pd.concat(filled)
    whole = whole.astype("Int64") if whole.dtype.kind == "i" else whole
    return whole.reindex(range(sum(map(len, parts))))
