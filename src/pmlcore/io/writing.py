"""Tables as CSV that a spreadsheet can open safely."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pmlcore.files import PathLike, replacing

# A spreadsheet runs a cell that starts like a formula. A signed number is harmless, and so is a
# dash alone.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,\s%$€£]*(?:[eE][-+]?\d+)?$|(?i:inf)$))|[\t\r]")
# Text that needs neither an apostrophe nor quotes, and text that `_as_text` may change.
_PLAIN = r'^(?:[0-9A-Za-z][^",\r\n]*|-[0-9.]+|)$'
_SUSPECT = r"^[\x00-\x20\x{85}\pZ=@+]|^-[0-9.]*[^0-9.]|\r"
_TEXT, _LONG = pa.large_string(), 1000  # rows


def csv_text(frame: pd.DataFrame, *, index: bool = False, header: bool = True) -> str:
    """The table as CSV, with floats that read back exactly.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which is how
    spreadsheets themselves mark text.
    """
    if len(frame) >= _LONG and frame.shape[1] > 1 and not index:
        return csv_text(frame[:0], header=header) + _lines(frame)
    return _inert(frame).to_csv(index=index, header=header, lineterminator="\n")


def write_csv(frame: pd.DataFrame, path: PathLike, *, index: bool = False) -> None:
    """Write `csv_text` to a file in UTF-8, whole or not at all."""
    with replacing(path) as scratch:
        _inert(frame).to_csv(scratch, index=index, lineterminator="\n", encoding="utf-8")


def _lines(frame: pd.DataFrame) -> str:
    """What pandas writes of the rows, made by Arrow."""
    cells = [_cells(column) for _, column in frame.items()]
    comma, newline, nothing = (pa.scalar(text, _TEXT) for text in (",", "\n", ""))
    cells[-1] = pc.binary_join_element_wise(cells[-1], newline, nothing, null_handling="replace")
    lines = pc.binary_join_element_wise(*cells, comma, null_handling="replace")
    end = np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]
    return str(lines.buffers()[2][:end], "utf-8")


def _cells(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        labels = pd.Series(column.cat.categories, dtype=object)
        return _cells(labels).take(pa.array(codes, mask=codes < 0))
    if column.dtype.kind in "iu":
        return _array(column).cast(_TEXT)
    if column.dtype == np.float64:
        # Arrow and Python agree on the digits, but not on when to add ".0" or use an exponent.
        x = column.to_numpy()
        texts, size = pa.array(x, from_pandas=True).cast(_TEXT), np.abs(x)
        odd = (size < 1e-4) | (size >= 1e9) | (x == np.rint(x))
        return _with(texts, odd, list(map(repr, x[odd].tolist())))
    if column.dtype.kind in "bfmM":
        return _array(column.astype("str"), _TEXT)
    if column.dtype != "str":
        column = column.astype(object).map(str, na_action="ignore").astype("str")
    return _guarded(_array(column, _TEXT))


def _array(column: pd.Series, kind: pa.DataType | None = None) -> pa.Array:
    return pa.chunked_array(pa.array(column, kind)).combine_chunks()


def _guarded(texts: pa.Array) -> pa.Array:
    """With apostrophes and quotes wherever they are needed."""
    if pc.all(pc.match_substring_regex(texts, _PLAIN), min_count=0).as_py():
        return texts
    odd = np.asarray(pc.match_substring_regex(texts, _SUSPECT).fill_null(False))
    texts = _with(texts, odd, [str(_as_text(x)) for x in texts.filter(odd).to_pylist()])
    quote, nothing = pa.scalar('"', _TEXT), pa.scalar("", _TEXT)
    doubled = pc.replace_substring(texts, '"', '""')
    quoted = pc.binary_join_element_wise(quote, doubled, quote, nothing)
    return pc.if_else(pc.match_substring_regex(texts, '[",\n]'), quoted, texts)


def _with(texts: pa.Array, places: np.ndarray, others: list[str]) -> pa.Array:
    return pc.replace_with_mask(texts, places, pa.array(others, _TEXT)) if others else texts


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufmM":
            safe.isetitem(position, pd.Series([*map(_as_text, column)], column.index, object))
    return safe.set_axis(_inert_labels(frame.index)).set_axis(_inert_labels(frame.columns), axis=1)


def _inert_labels(labels: pd.Index) -> pd.Index:
    safe = labels if labels.dtype.kind in "biufmM" else labels.map(_as_text)
    return safe.set_names([_as_text(name) for name in labels.names])


def _as_text(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_as_text, value))
    if not isinstance(value, str):
        return value
    # Unquoted, as pandas would leave it, a lone carriage return starts a new row.
    text = re.sub(r"\r(?!\n)", "\n", value) if "\r" in value else value
    return f"'{text}" if _FORMULA.match(text) else text
