"""Tables before their columns are typed: in memory, or in one of Arrow's formats."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pandas.core.arrays.arrow.extension_types  # Teaches Arrow what a stored period is.
import pyarrow as pa

from pmlcore.errors import DataError, RowError
from pmlcore.io.contents import Content, reading

IN_MEMORY = "The table"

_WITH_GAPS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
SHARED_ROWS = 20_000  # A shorter column is copied sooner than it is looked up.


@dataclass(frozen=True)
class Source:
    """A table whose cells have not been judged.

    `read(positions, as_text)` gives those columns, labelled by position; a file's columns that are
    in `as_text` come as they were written. `lines(rows)` are the rows' lines, where files
    have lines. `head` is the top of the table, where that is cheaper to have than the whole.
    `value_labels` names the codes of some columns, in a statistics package's file.
    `faults` says why some columns cannot be used. A text file could as well be in the `rivals` of
    its `encoding`. Given the index of the rows that were read, `ragged` names those that were kept
    though they had too many or too few cells.
    """

    title: str
    names: Mapping[int, str]
    read: Callable[[list[int], Collection[int]], pd.DataFrame]
    lines: Callable[[Sequence[int]], list[int]] | None = None
    header_line: int | None = None
    head: Callable[[], pd.DataFrame] | None = None
    delimiter: str | None = None
    encoding: str | None = None
    rivals: Sequence[str] = ()
    value_labels: Mapping[int, Mapping[Any, str]] | None = None
    faults: Mapping[int, str] = field(default_factory=dict)
    ragged: Callable[[pd.Index], list[RowError]] = lambda _: []


def from_memory(data: Any, title: str = IN_MEMORY) -> Source:
    """A pandas, Polars or Arrow table, a dict of columns, a list of dicts, or one row."""
    if isinstance(data, pd.Series):
        data = pd.DataFrame([data])
    elif are_records(data):
        data = pd.DataFrame(list(map(dict, data)), dtype=object)
    elif isinstance(data, Mapping):
        data = _from_columns(data)
    if isinstance(data, pd.DataFrame):
        names = dict(enumerate(map(str, data.columns)))
        return Source(title, names, lambda at, _: _columns_at(data, at))
    if hasattr(type(data), "map_partitions"):
        raise DataError(
            "Only pml.fit and a fit's predictions take a partitioned table. Here, give one that "
            "fits in memory, such as data.sample(frac=0.01).compute()."
        )
    if not (hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")):
        raise DataError(
            "The data must be a file, a pandas, Polars or Arrow table, a dict of columns or a list "
            f"of dicts, not {type(data).__name__!r}."
        )
    table = pa.table(data)
    # Polars lists the levels of a Categorical as it happened to meet them.
    sort_levels = type(data).__module__.startswith("polars")
    return _from_arrow(title, table.schema, table.select, sort_levels)


def _columns_at(table: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    """Taken together, some columns of a block would be copied. One by one they are shared."""
    if len(table) < SHARED_ROWS or not positions:
        return table.iloc[:, positions].set_axis(positions, axis=1)
    return pd.concat({at: table.iloc[:, at] for at in positions}, axis=1, sort=False)


def are_records(data: Any) -> bool:
    """Whether `data` is a list of rows, each a dict."""
    listed = isinstance(data, list | tuple) and len(data) > 0
    return listed and all(isinstance(row, Mapping) for row in data)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if all(map(pd.api.types.is_scalar, columns.values())):
        return pd.DataFrame([columns])
    try:
        return pd.DataFrame({name: _unrounded(cells) for name, cells in columns.items()})
    except ValueError as error:
        raise DataError(f"The columns do not make a table: {error}.") from error


def _unrounded(cells: Any) -> Any:
    """Beside None, pandas would make floats of a list's whole numbers."""
    gaps = isinstance(cells, list) and any(cell is None for cell in cells)
    return pd.array(cells, dtype=object) if gaps else cells


def from_parquet(content: Content) -> Source:
    """A Parquet file, of which only the columns asked for are read."""
    from pyarrow import parquet

    def select(names: list[str]) -> pa.Table:
        with reading(content.title, "Parquet"), content.native() as file:
            return parquet.ParquetFile(file).read(names)

    with reading(content.title, "Parquet"), content.native() as file:
        return _from_arrow(content.title, parquet.read_schema(file), select)


def from_feather(content: Content) -> Source:
    """A Feather file, which is Arrow's own format."""
    from pyarrow import feather

    def select(names: list[str]) -> pa.Table:
        with reading(content.title, "Feather"), content.native() as file:
            return feather.read_table(file, names or schema.names[:1])

    with reading(content.title, "Feather"), content.native() as file:
        schema = pa.ipc.open_file(file).schema
    return _from_arrow(content.title, schema, select)


def _from_arrow(
    title: str,
    schema: pa.Schema,
    select: Callable[[list[str]], pa.Table],
    sort_levels: bool = False,
) -> Source:
    def read(positions: list[int], _: Collection[int]) -> pd.DataFrame:
        table = select([schema.names[position] for position in positions])
        columns = {p: arrow_series(table[schema.names[p]], sort_levels) for p in positions}
        return pd.DataFrame(columns, index=pd.RangeIndex(table.num_rows), copy=False)

    names = {p: name for p, name in enumerate(schema.names) if not name.startswith("__index_level")}
    return Source(title, names, read)


def arrow_series(column: pa.ChunkedArray, sort_levels: bool = False) -> pd.Series:
    """An Arrow column in pandas, where whole numbers stay whole beside a gap."""
    kind = column.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        column = column.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    if isinstance(kind, pa.ExtensionType):  # Only a table looks up the dtype of a period.
        return pa.table({"": column}).to_pandas()[""]
    dtypes = _WITH_GAPS if column.null_count else {}
    series = column.to_pandas(date_as_object=False, types_mapper=dtypes.get)
    if sort_levels and pa.types.is_dictionary(kind) and not kind.ordered:
        return series.astype(object).astype("category")
    return series
