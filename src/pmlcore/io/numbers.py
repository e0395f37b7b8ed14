"""Numbers as people write them: 1,234.5 and 1 234,5, with signs, currencies and percents."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pmlcore.io.cells import FEW_VALUES, CellFlaw, Texts, first, matches, refuse_cells

Usual = Callable[[str, Texts], str | None]
Numbers: TypeAlias = np.ndarray | pd.arrays.IntegerArray

_SPACE = " \xa0\u2009\u202f"
_GAP = f"[{_SPACE}'\u2019]"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
_CODES = "USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB"
_UNIT = rf"(?:%|[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|kr\.?|zł|Kč|円|元|원)"
# An accountant's 12,- is twelve, and a dash beside a currency is zero.
_NO_CENTS = f"[.,]{_MINUS}{{1,2}}"
_NOTHING = rf"\p{{Sc}}[{_SPACE}]*-|-[{_SPACE}]*\p{{Sc}}"


def _digits(decimal: str) -> str:
    group = "[.]" if decimal == "," else ","
    whole = (
        rf"\d+|[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:{_GAP}\d{{3}})+)"
        rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # Lakhs and crores: 12,34,567.
    )
    fraction = rf"[{decimal}](?:\d*|{_MINUS}{{1,2}})"
    return rf"(?:(?:{whole})(?:{fraction})?|[{decimal}]\d+)(?:[eE](?:\+|{_MINUS})?\d+)?"


def _number(decimal: str) -> str:
    digits, sign = _digits(decimal), rf"(?:\+|{_MINUS})"
    before, after = f"{_UNIT}[{_SPACE}]*", f"[{_SPACE}]*{_UNIT}"
    amount = f"(?:{before}{digits}|{digits}(?:{after})?)"
    return (
        rf"{sign}?{amount}|{before}{sign}{digits}|\({amount}\)|{before}\({digits}\)"
        rf"|{amount}-|-[{_SPACE}]+(?:{before}{digits}|{digits}{after})|{_NOTHING}"
        rf"|{sign}?(?i:inf|infinity)"
    )


_NUMBER = {decimal: _number(decimal) for decimal in ".,"}
NUMBER = "|".join(_NUMBER.values())
CLEAR_POINT = r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))"  # Its point cannot separate thousands.
_BOUND = r"(?:[<>≤≥]=?|(?i:over|under|\w+ than)) ?\d+|\d+ ?(?:\+|[-\x{2013}] ?\d+| (?:or|and) \w+)"


def are_codes(texts: Texts) -> bool:
    """Whether digits name things: 007 and 02139 are padded, and a card's number is too long."""
    digits = texts.filter(pc.ascii_is_decimal(texts))
    lengths = pc.binary_length(digits)
    if 2 * (pc.sum(pc.greater(lengths, 16)).as_py() or 0) > pc.count(texts).as_py():
        return True
    padded = digits.filter(pc.and_(pc.starts_with(digits, "0"), pc.greater(lengths, 1)))
    if not len(padded) or len(digits) < pc.sum(matches(texts, NUMBER)).as_py():
        return False
    return len(pc.unique(lengths)) == 1 or pc.any(matches(padded, r"00\d+")).as_py()


def are_few_with_words(texts: Texts) -> bool:
    """Whether a few whole numbers share a scale with "3+", or with a word that recurs."""
    if pc.count_distinct(texts[:1000]).as_py() > 2 * FEW_VALUES:
        return False
    cells, counts = pc.value_counts(texts.drop_null()).flatten()
    if pc.all(pc.ascii_is_decimal(cells)).as_py():
        return False
    odd = pc.invert(matches(cells, NUMBER))
    meant = pc.or_(matches(cells, _BOUND), pc.greater(counts, 1)).filter(odd)
    whole = pc.all(matches(cells.filter(pc.invert(odd)), r"-?\d+")).as_py()
    few = len(cells) - len(meant) <= FEW_VALUES and 2 * len(cells) <= pc.sum(counts).as_py()
    return bool(whole and few and pc.all(meant).as_py())


def decimal_shown(texts: Texts) -> str | None:
    """The decimal mark under which more of the cells are numbers, if the two differ."""
    point, comma = (pc.sum(matches(texts, _NUMBER[mark])).as_py() or 0 for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def parse_numbers(texts: Texts, decimal: str | None, usual: Usual) -> tuple[Numbers, str | None]:
    """Return the values, and the decimal mark if one was met.

    `usual(mark, cells)` gives the decimal mark for a column in which `mark` could be either kind.
    """
    if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))).as_py():
        with suppress(pa.ArrowInvalid):
            return as_array(texts.cast(pa.int64())), None
    if (decimal or _plain_point(texts) or decimal_shown(texts[:1000])) == ".":
        with suppress(pa.ArrowInvalid):
            return as_array(texts.cast(pa.float64())), "."

    distinct = pc.unique(texts).drop_null()
    words = pc.invert(matches(distinct, NUMBER))
    refuse_cells(distinct, words, "is not a number", "Correct it, or leave the cell empty")
    marked = distinct.filter(pc.match_substring_regex(distinct, r"\d[.,]|[.,]\d"))
    mark = decimal or decimal_shown(distinct) or _settle(distinct, marked, usual)
    refuse_cells(
        distinct,
        pc.invert(matches(distinct, _NUMBER[mark])),
        f"is not a number if {mark!r} is the decimal mark",
        "Write the numbers in one way, or set the `decimal` option",
    )
    values = _values(distinct, mark)
    _refuse_mixed_units(distinct, values)
    return as_array(values.take(pc.index_in(texts, distinct))), mark if len(marked) else None


def _plain_point(texts: Texts) -> str | None:
    """The common case, without the cost of compiling the full patterns for each column."""
    return "." if pc.any(matches(texts[:50], CLEAR_POINT)).as_py() else None


def _settle(distinct: Texts, marked: Texts, usual: Usual) -> str:
    if not len(marked):
        return "."
    cell = marked[0].as_py()
    mark, other = ",." if "," in cell else ".,"
    if not matches(pa.array([cell]), _NUMBER[other])[0].as_py():
        return mark  # As many cells show one mark as the other, which the caller reports.
    if decimal := usual(mark, distinct):
        return decimal
    small, large = (_values(pa.array([cell]), choice)[0].as_py() for choice in (mark, other))
    raise CellFlaw(
        f"{cell!r} could be {small:.10g} or {large:.10g}, and nothing else in the table settles "
        f"it. Set decimal={mark!r} for the first or decimal={other!r} for the second",
        marked,
        "needs the `decimal` option",
    )


def _values(texts: Texts, decimal: str) -> Texts:
    bare = pc.replace_substring_regex(texts, f"^(?:{_NOTHING})$", "0")
    bare = pc.replace_substring_regex(bare, rf"(\d){_NO_CENTS}", r"\1")
    bare = pc.replace_substring_regex(bare, _MINUS, "-")
    noise = f"{_UNIT}|{_GAP}|[{'.' if decimal == ',' else ','}]"
    bare = pc.replace_substring(pc.replace_substring_regex(bare, noise, ""), ",", ".")
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    with suppress(pa.ArrowInvalid):
        return bare.cast(pa.int64())
    return bare.cast(pa.float64())


def _refuse_mixed_units(distinct: Texts, values: Texts) -> None:
    """Dollars may go without their sign, but not among euros; 0.12 among percents is unclear."""
    units = pc.struct_field(pc.extract_regex(distinct, f"(?P<unit>{_UNIT})"), "unit")
    if not pc.any(pc.is_valid(units)).as_py():
        return
    if pc.any(pc.equal(units, "%")).as_py():
        units = pc.coalesce(units, pc.if_else(pc.equal(values, 0), None, "").cast(units.type))
    kinds, counts = pc.value_counts(units.drop_null()).flatten()
    usual = pc.equal(units, kinds[int(np.argmax(counts))])
    if len(odd := distinct.filter(pc.invert(usual))):
        cells = f"{odd[0].as_py()!r} and {first(distinct, usual)!r}"
        problem = f"{cells} are not in the same unit. Use one throughout"
        raise CellFlaw(problem, odd, "is not in the unit of the others")


def as_array(values: Texts) -> Numbers:
    """Whole numbers stay int64. Beside a gap they are floats, or Int64 if too long for that."""
    gaps = values.type == pa.int64() and values.null_count
    if gaps and (pc.max(pc.abs(values)).as_py() or 0) > 2**53:
        return pd.Int64Dtype().__from_arrow__(values)
    return np.require(values.to_numpy(zero_copy_only=False), requirements="W")
