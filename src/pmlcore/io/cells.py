"""Columns of text as Arrow arrays, and the ways that people write "missing"."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Texts: TypeAlias = pa.Array | pa.ChunkedArray

# Missing in any column: an empty cell, and what a spreadsheet leaves when a formula fails.
VOID: tuple[str, ...] = ("", "<NA>", "#N/A", "#N/A N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?")
VOID += ("#NUM!", "#NULL!", "#NV", "#WERT!", "#VALEUR!", "#N/D", "#¡DIV/0!", "#¡VALOR!", "#N/B")
# Missing among numbers and dates, but maybe a label among words. "None" is absent because
# people type it for zero. Stata has .a to .z.
MARKERS: tuple[str, ...] = ("na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "missing", "\\n")
MARKERS += (".", "..", "...", "?", ":", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
MARKERS += tuple(f".{letter}" for letter in ascii_lowercase)
FEW_VALUES = 12  # So many numbers among labels may be the points of a scale.


class Flaw(Exception):
    """What is wrong with a column, and the cell that shows it. The catcher knows where that is."""

    def __init__(self, problem: str, cell: str | None = None, maybe_labels: bool = False) -> None:
        super().__init__(problem)
        self.cell = cell
        self.maybe_labels = maybe_labels  # Whether reading the column as a factor is a way out.


class CellFlaw(Flaw):
    """A flaw of some `cells` alone, without which the rest of the column may yet be read.

    `fault` is what is said of each, such as "is not a number".
    """

    def __init__(self, problem: str, cells: Texts, fault: str) -> None:
        super().__init__(problem, cells[0].as_py())
        self.cells, self.fault = cells, fault


def refuse_cells(texts: Texts, mask: Texts, fault: str, advice: str) -> None:
    if len(cells := texts.filter(mask)):
        raise CellFlaw(f"{cells[0].as_py()!r} {fault}. {advice}", cells, fault)


def text_of(value: object) -> str | None:
    """Spell one cell of a sheet or an object column."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return None
    if isinstance(value, float | np.floating):
        text = str(value).removesuffix(".0")
        # A stored 1.234 must never be taken for a thousand and more.
        return text + "0" if len(text.partition(".")[2]) == 3 and abs(float(value)) >= 1 else text
    return str(value)


def texts_of(column: pd.Series) -> Texts:
    """A column's cells as text, without the space around them."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
        return texts_of(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if isinstance(column.dtype, pd.StringDtype):
        texts = pa.array(column, from_pandas=True)
    else:
        texts = pa.array(map(text_of, column), pa.string(), size=len(column))
    return pc.utf8_trim(texts, " \t\r\n\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff")


def among(texts: Texts, words: Iterable[str]) -> Texts:
    """Which cells are one of the words."""
    return pc.is_in(texts, pa.array(list(words), texts.type))


def is_marker(texts: Texts) -> Texts:
    """Which cells would mean "missing" in a column of numbers."""
    return among(pc.ascii_lower(texts), MARKERS)


def blanked(texts: Texts, mask: Texts) -> Texts:
    """The cells, with nulls where the mask holds."""
    return pc.if_else(mask, pa.scalar(None, texts.type), texts) if pc.any(mask).as_py() else texts


def filled(texts: Texts) -> Texts:
    """The cells, with nulls for all that could mean "missing", and full-width digits as plain."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        wide = pc.match_substring_regex(texts, r"[\x{ff10}-\x{ff19}]")
        texts = pc.if_else(wide, pc.utf8_normalize(texts, "NFKC"), texts)
    return blanked(texts, among(pc.ascii_lower(texts), [*MARKERS, *map(str.lower, VOID)]))


def matches(texts: Texts, pattern: str) -> Texts:
    """Which cells match a pattern from end to end. Nulls stay null."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def first(texts: Texts, mask: Texts) -> str | None:
    """The first cell where the mask holds, if any."""
    row = pc.index(mask, True).as_py()
    return None if row < 0 else texts[row].as_py()


def share(mask: Texts) -> float:
    """The share of the cells that are not null where the mask holds."""
    return pc.mean(mask).as_py() or 0.0
