"""Tables as CSV that a spreadsheet can open safely."""

import re

import pandas as pd

from pmlcore.files import PathLike, replacing

# A spreadsheet runs a cell that starts like a formula. A signed number is harmless, and so is a
# dash alone.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,\s%$€£]*(?:[eE][-+]?\d+)?$|(?i:inf)$))|[\t\r]")


def csv_text(frame: pd.DataFrame, *, index: bool = False, header: bool = True) -> str:
    """The table as CSV, with floats that read back exactly.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which is how
    spreadsheets themselves mark text.
    """
    return _inert(frame).to_csv(index=index, header=header, lineterminator="\n")


def write_csv(frame: pd.DataFrame, path: PathLike, *, index: bool = False) -> None:
    """Write `csv_text` to a file in UTF-8, whole or not at all."""
    with replacing(path) as scratch:
        _inert(frame).to_csv(scratch, index=index, lineterminator="\n", encoding="utf-8")


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufmM":
            safe.isetitem(position, column.astype(object).map(_as_text))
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
