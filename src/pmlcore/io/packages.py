"""The files of Stata, SPSS and SAS, and the labels that they give to codes."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.io.cells import FEW_VALUES, Flaw, text_of
from pmlcore.io.contents import Content, reading
from pmlcore.io.sources import Source

_NO_ANSWER = re.compile(
    r"(?i)refus|missing|applicable|angabe|weiß nicht|\b(n/?a|dk|iap|niu)\b"
    r"|(n.?t|no|non|un)\W?(know|answer|respon[ds])(n|ed|e)?\b"
)


def from_stata(content: Content) -> Source:
    """A .dta file. Its missing codes, .a to .z, are missing values."""
    title, what = content.title, "a Stata file"
    with (
        reading(title, what),
        content.seekable() as file,
        pd.read_stata(file, iterator=True) as reader,
    ):
        names, sets = list(reader.variable_labels()), reader.value_labels()
        # pandas has no public way to ask which set of labels a column uses.
        labels = {p: sets[name] for p, name in enumerate(reader._lbllist) if name in sets}

    def select(columns: list[str]) -> pd.DataFrame:
        with reading(title, what), content.seekable() as file:
            return pd.read_stata(file, columns=columns, convert_categoricals=False)

    return _source(title, names, select, labels)


def from_readstat(content: Content, encoding: str | None, form: str) -> Source:
    """A "sav", "por", "sas7bdat" or "xport" file. Declared missing codes are missing values."""
    title, what = content.title, "an SPSS file" if form in ("sav", "por") else "a SAS file"
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f"{title} is {what}, and reading one needs pyreadstat: pip install 'pmlcore[readstat]'."
        ) from None
    given = {"encoding": encoding} if encoding and form != "por" else {}

    def read(**options: Any) -> tuple[pd.DataFrame, Any]:
        with reading(title, what), content.seekable() as file:
            return getattr(pyreadstat, f"read_{form}")(file, **given, **options)

    header = read(metadataonly=True)[1]
    names, sets = header.column_names, header.value_labels
    if catalog := form == "sas7bdat" and _catalog(content):
        with reading(catalog, "a SAS catalog"):
            sets = pyreadstat.read_sas7bcat(catalog, encoding)[1].value_labels
    used = map(header.variable_to_label.get, names)
    labels = {p: sets[name] for p, name in enumerate(used) if name in sets}
    return _source(title, names, lambda columns: read(usecols=columns)[0], labels)


def _catalog(content: Content) -> Path | None:
    """SAS keeps value labels in a file of their own, beside the table."""
    if not isinstance(path := content.store, Path):
        return None
    beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, beside), None)


def _source(
    title: str,
    names: list[str],
    select: Callable[[list[str]], pd.DataFrame],
    labels: Mapping[int, Mapping[Any, str]],
) -> Source:
    def read(positions: list[int], _: Collection[int]) -> pd.DataFrame:
        frame = select([names[position] for position in positions] or names[:1])
        return pd.DataFrame({p: _whole(frame[names[p]]) for p in positions}, frame.index)

    return Source(title, dict(enumerate(names)), read, value_labels=labels)


def _whole(column: pd.Series) -> pd.Series:
    """Turn whole numbers, which these packages hold as floats, into integers."""
    whole = column.dtype.kind == "f" and ((column.abs() < 2**53) & (column.round() == column)).all()
    return column.astype("int64") if whole else column


def with_labels(
    column: pd.Series, labels: Mapping[Any, str], kind: str | None, levels: bool
) -> pd.Series:
    """A column of codes as levels in the order of their codes, or a measurement as it is."""
    rows, codes = pd.factorize(column, sort=True)
    named = {code: labels[code] for code in codes if code in labels}
    if kind in ("number", "date") or not named:
        return column
    scale = len(codes) <= min(FEW_VALUES, len(column) / 2)
    measured = column.dtype.kind in "iuf" and len(codes) > 2 * len(named) and not scale
    if measured and kind is None and not levels:
        _refuse_non_answers(named, codes.difference(list(named)))
        return column
    merged, names = pd.factorize(pd.Index([named.get(code) or text_of(code) for code in codes]))
    return pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[rows], names), column.index)


def _refuse_non_answers(named: Mapping[Any, str], others: pd.Index) -> None:
    """Among ages, 90 for "90 or older" is an age. 99 for "refused" is not, nor is -1 or 998."""
    for code, label in named.items():
        digits = str(text_of(code))
        apart = not others.min() < code < others.max() and digits not in re.sub(r"[,. ]", "", label)
        if _NO_ANSWER.search(label) or (apart and re.fullmatch(r"-\d+|9+\d|77+|88+", digits)):
            raise Flaw(
                f"{label!r} is not a number, but the label of the code {digits}. Make that code "
                "missing in the file or, if it is a true value, give the column the type 'number' "
                "in the `types` option",
                digits,
            )
