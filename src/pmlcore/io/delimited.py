"""Delimited text, compressed or not.

The csv module defines what a file holds, line by line. Arrow reads the long and regular ones
much faster, and hands back any file about which the two might disagree.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pmlcore.errors import RowError
from pmlcore.io.cells import VOID, among, blanked
from pmlcore.io.contents import Content
from pmlcore.io.dates import DOTTED_DATE
from pmlcore.io.dialects import Text, open_text
from pmlcore.io.encodings import Expected
from pmlcore.io.numbers import CLEAR_POINT, Numbers, as_array
from pmlcore.io.sheets import (
    HEAD,
    Record,
    Row,
    SheetLayout,
    body_of,
    find_layout,
    is_blank,
    with_row_names,
)
from pmlcore.io.sources import Source
from pmlcore.io.totals import FOOT, count_summaries, may_be_summary, refuse_top_total

Types = dict[int, pa.DataType]

RAGGED = "The line has more or fewer cells than the header"
_WIDE = 50  # With more columns, typing each one from text costs more than starting Arrow.
_NULLS = (*VOID, "NA")
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")
_FLOAT = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_CLEAR_POINT = re.compile(CLEAR_POINT)
_EUROPEAN = re.compile(rf"\d,\d|€|{DOTTED_DATE}")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_REPEATED = pa.dictionary(pa.int32(), pa.string())


def from_delimited(
    content: Content, encoding: str | None, expected: Expected, keeps_ragged: bool = False
) -> Source:
    """A file of delimited text. A column of text that repeats itself may come as a categorical."""
    text, title = open_text(content, encoding, expected), content.title
    head = list(islice(text.records(), HEAD))
    layout = find_layout(head, title, text.bare_na, spaced=text.delimiter.isspace())
    faults = dict[int, str]() if keeps_ragged else None
    top_records = list(body_of(head, layout, title, faults))
    top = [row for _, row in top_records]
    large = len(head) == HEAD or layout.width > _WIDE
    regular = large and text.delimiter != " " and bool(top) and len(top[0]) == layout.width
    counted: list[int] = []  # the rows that were read in bulk, which may have a line each

    def body() -> Iterator[Record]:
        return body_of(text.records(), layout, title, faults)

    def read(positions: list[int], as_text: Collection[int]) -> pd.DataFrame:
        refuse_top_total(top, body, title)
        wanted = positions if layout.row_names is None else [layout.row_names, *positions]
        frame = None
        if regular:
            typed = [position for position in positions if position not in as_text]
            frame = _read_in_bulk(text, layout, top_records, wanted, typed)
            counted[:] = [] if frame is None else [len(frame)]
        if frame is None:
            frame = _read_by_line(body, top, wanted, title)
            frame = frame.mask(frame == "#N/A") if text.bare_na else frame
        return with_row_names(frame, layout.row_names)

    def lines(rows: Sequence[int]) -> list[int]:
        if counted and text.count_lines() == (first := top_records[0][0]) + counted[0] - 1:
            return [first + row for row in rows]
        starts = [line for line, _ in islice(body(), max(rows) + 1)]
        return [starts[row] for row in rows]

    def ragged(index: pd.Index) -> list[RowError]:
        if not faults:
            return []
        rows = [row for row, (line, _) in enumerate(islice(body(), len(index))) if line in faults]
        return [RowError(faults[min(faults)], pd.Series(RAGGED, index[rows], object))]

    top_frame = partial(_frame, top, list(layout.names))
    dialect = text.delimiter, text.encoding, text.rivals
    return Source(title, layout.names, read, lines, layout.line, top_frame, *dialect, ragged=ragged)


def _frame(rows: Sequence[Row], positions: list[int]) -> pd.DataFrame:
    cells = {p: pd.array([row[p] for row in rows], dtype="str") for p in positions}
    return pd.DataFrame(cells, index=pd.RangeIndex(len(rows)))


def _read_by_line(
    body: Callable[[], Iterator[Record]], top: list[Row], positions: list[int], title: str
) -> pd.DataFrame:
    records, parts, foot = body(), [], list[Record]()
    while batch := list(islice(records, 20_000)):
        parts.append(_frame([row for _, row in batch], positions))
        foot = (foot + batch)[-FOOT:]
    frame = pd.concat(parts or [_frame([], positions)], ignore_index=True)
    if may_be_summary([row for _, row in foot], top):
        return frame.iloc[: len(frame) - count_summaries(body(), foot, title)]
    return frame


def _read_in_bulk(
    text: Text, layout: SheetLayout, records: list[Record], positions: list[int], typed: list[int]
) -> pd.DataFrame | None:
    """Let Arrow convert the `typed` columns whose top rows are beyond doubt. None if irregular."""
    top = [row for _, row in records]
    cells = {p: [row[p] for row in top if row[p] not in _NULLS] for p in typed}
    # Here `Conventions` would find nothing to say that 1.234 is not a fraction.
    plain = text.delimiter == "," and not any(map(_EUROPEAN.search, chain(*top)))
    guesses = {p: _arrow_type(cells[p], plain) for p in typed}
    cautious = {p: kind for p, kind in guesses.items() if kind in (pa.float64(), _REPEATED)}
    for types in (guesses, cautious, {}):
        try:
            columns = _convert(text, layout, records, positions, types)
        except (pa.ArrowInvalid, UnicodeError):
            continue
        if columns is None:
            return None
        rows = pd.RangeIndex(len(columns.pop()))
        return pd.DataFrame({p: _joined(columns.pop(0)) for p in positions}, rows, copy=False)
    return None


def _arrow_type(cells: list[str], plain: bool) -> pa.DataType:
    if cells and all(map(_WHOLE.fullmatch, cells)):
        return pa.int32() if max(map(len, cells)) < 7 else pa.int64()  # The narrower is quicker.
    clear = any(map(_CLEAR_POINT.fullmatch, cells)) or (plain and all("." in c for c in cells))
    if cells and clear and all(map(_FLOAT.fullmatch, cells)):
        return pa.float64()
    if cells and all(map(_ISO_DATE.fullmatch, cells)):
        return pa.timestamp("us")
    return _REPEATED if len(set(cells)) < 0.95 * len(cells) else pa.string()


def _convert(
    text: Text, layout: SheetLayout, top: list[Record], positions: list[int], types: Types
) -> list[pa.ChunkedArray] | None:
    """The columns, and one of nulls for the length. Unused ones are held a batch at a time."""
    whole = {p for p in types if pa.types.is_integer(types[p])}
    if 4 * len(whole) > layout.width and not text.has_padded_cell():
        whole = set()  # Among so many whole numbers, one look at the bytes is the quicker check.
    schema = {str(p): types.get(p, pa.string()) for p in range(layout.width)}
    schema |= {str(p): pa.string() for p in whole}
    blocks = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=max(1 << 20, layout.width << 12),
        skip_rows=top[0][0] - 1,
        column_names=list(schema),
        encoding=text.encoding,
    )
    dialect = pyarrow.csv.ParseOptions(delimiter=text.delimiter, newlines_in_values=text.has_quotes)
    conversion = pyarrow.csv.ConvertOptions(
        column_types=schema,
        check_utf8=False,  # Checked below, where numbers are no longer text.
        null_values=_NULLS,
        strings_can_be_null=text.bare_na,
        quoted_strings_can_be_null=not text.bare_na,
    )
    batches, spans_lines = [], False
    ends: list[pa.RecordBatch] = []
    with text.content.stream() as raw:
        for batch in pyarrow.csv.open_csv(raw, blocks, dialect, conversion):
            if whole:
                numbered = enumerate(batch.columns)
                columns = [_whole(c, types[p]) if p in whole else c for p, c in numbered]
                batch = pa.record_batch(columns, list(schema))
            for texts in filter(None, map(_texts, batch.columns)):
                texts.validate(full=True)
            # Arrow does not see a quote that follows a space.
            if _has_blank_row(batch) or (text.has_quotes and _holds(batch, b' "', start=True)):
                return None
            spans_lines = spans_lines or (
                text.has_quotes and (_holds(batch, b"\n") or _holds(batch, b"\r"))
            )
            if _repeats_header(batch, layout.header):
                return None
            ends = [*ends[-1:], batch[-FOOT:]]
            batches.append(batch.select(positions))
    foot = [row for end in ends for row in zip(*end.to_pydict().values(), strict=True)][-FOOT:]
    if not foot or may_be_summary(foot, [row for _, row in top]):
        return None
    if layout.width > 1 and is_blank(foot[-1][1:]):
        return None
    table = pa.Table.from_batches(batches)
    if spans_lines and sum(line > layout.line for line, _ in text.records()) != table.num_rows:
        return None
    return [*table.columns, pa.nulls(table.num_rows)]


def _whole(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's own conversion takes 007 for 7 and 0x1F for 31, so here it sees neither."""
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
    first = np.frombuffer(texts.buffers()[2] or b"\0", np.uint8).take(offsets[:-1], mode="clip")
    lengths = offsets[1:] - offsets[:-1]
    if ((first == ord("0")) & (lengths > 1)).any():
        raise pa.ArrowInvalid("a code")
    gaps = not lengths.all() or first.max(initial=0) > ord("9") or ord("#") in first
    return (blanked(texts, among(texts, _NULLS)) if gaps else texts).cast(kind)


def _texts(column: pa.Array) -> pa.Array | None:
    texts = column.dictionary if column.type == _REPEATED else column
    return texts if texts.type == pa.string() else None


def _holds(batch: pa.RecordBatch, part: bytes, start: bool = False) -> bool:
    """Whether any cell holds these bytes, or starts with them."""
    return any(
        part in (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        and (not start or pc.any(pc.starts_with(texts, part.decode())).as_py())
        for texts in map(_texts, batch.columns)
        if texts is not None
    )


def _repeats_header(batch: pa.RecordBatch, header: Row) -> bool:
    """Whether each column holds its own name, which one of numbers cannot."""
    return all(
        (texts := _texts(column)) is not None and pc.any(pc.equal(texts, name)).as_py()
        for column, name in zip(batch.columns, header, strict=False)
    )


def _has_blank_row(batch: pa.RecordBatch) -> bool:
    if any(_texts(column) is None and not column.null_count for column in batch.columns):
        return False
    for position in range(batch.num_columns):
        column = batch.column(position)
        blank = pc.is_null(column)
        if _texts(column) is not None:
            blank = pc.equal(pc.ascii_trim_whitespace(column.cast(pa.string())), "")
        batch = batch.filter(blank)
        if len(batch) == 0:
            return False
    return True


def _joined(column: pa.ChunkedArray) -> Numbers | pd.Series:
    if column.type in (pa.string(), _REPEATED):
        return column.to_pandas()
    whole = pa.types.is_integer(column.type)
    if whole and column.null_count:
        return as_array(column.cast(pa.int64()))
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return np.concatenate(chunks, dtype=np.int64 if whole else None)
