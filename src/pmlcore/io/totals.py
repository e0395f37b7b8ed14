"""Rows at a table's foot or top that sum up the others, and would be outliers in any fit."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

import numpy as np

from pmlcore.errors import DataError
from pmlcore.io.sheets import Record, Row, is_value, spelt

FOOT = 10  # The most rows that can be a summary.
_TOTAL = re.compile(
    r"(grand |sub)?totals?( g[eé]n[eé]ral| geral| \(.*\))?|totale|(eind)?totaal|totalt|sum|somme"
    r"|summ?a|(gesamt)?summe|gesamt(ergebnis)?|insgesamt|razem|итого|[合总総][计計]"
)
_MEAN = re.compile(r"mean|average|avg|mittelwert|moyenne")
_OTHER = re.compile(r"median|sd|std|st(d|andard)?\.? ?dev(iation)?|min(imum)?|max(imum)?|count|n")
_NOISE = (re.compile(r"[^-\d.]"), re.compile(r"[^-\d,]"))
# In a shorter table, "Average" may be a rating and a sum may be chance.
_ENOUGH = 6
_JUDGED = 30  # The columns in which a sum without a label is looked for.


def may_be_summary(foot: Sequence[Row], top: Sequence[Row]) -> bool:
    """Whether the last rows are named like totals or means, or are as large as sums of `top`."""
    labels = map(_label, takewhile(_is_named, reversed(foot)))
    if not all(map(_OTHER.fullmatch, labels)):
        return True
    last = spelt(foot[-1])[:_JUDGED] if len(top) > _ENOUGH else []
    large = False
    for position, cell in enumerate(last):
        cells = spelt([row[position] for row in top[:-1] if position < len(row)])
        # A sum of signed numbers can be anything, and a counter outgrows its first rows.
        if not is_value(cell) or not any(_amounts(cell)) or any("-" in cell for cell in cells):
            continue
        above = np.array([_amounts(cell) for cell in cells])
        if np.count_nonzero(above[:, 0]) > 2:
            if all(_amounts(cell) < 0.999 * above.sum(axis=0)):
                return False
            large = large or any(np.diff(above[:, 0]) < 0)
    return large


def count_summaries(records: Iterable[Record], foot: Sequence[Record], title: str) -> int:
    """How many of the last rows, the `foot`, are totals or means. Refuses if that is unclear."""
    named = list(takewhile(lambda record: _is_named(record[1]), reversed(foot)))[::-1]
    while named and _OTHER.fullmatch(_label(named[0][1])):
        del named[0]  # Alone, SD is South Dakota and Max is a name.
    summaries = named or foot[-1:]
    line, width = summaries[0][0], len(summaries[0][1])
    labels = {_label(row) for _, row in summaries}
    sums, counts, rows, recurs = np.zeros((width, 2)), np.zeros((width, 1)), 0, False
    for at, row in takewhile(lambda record: record[0] < line, records):
        if named and (_label(row) in labels or _TOTAL.fullmatch(_label(row))):
            recurs = True
            if _TOTAL.fullmatch(_label(row)) and rows > 1 and _agree(row, sums).all(axis=0).any():
                raise DataError(
                    f"{title}, line {at}: the row is a subtotal of those above it, which would "
                    "then count twice. Delete the rows of totals."
                )
        sums += _row_amounts(row, width)
        counts[:, 0] += [any(map(str.isdigit, cell)) for cell in _padded(row, width)]
        rows += 1
    if recurs or rows < 2:
        return 0
    if not named:
        if _agree(foot[-1][1], sums).all(axis=0).any():
            raise DataError(
                f"{title}, line {line}: the last row is the sum of the rows above it. Label it "
                "Total or delete it. If it is data, move it up."
            )
        return 0
    totals = [row for _, row in summaries if _TOTAL.fullmatch(_label(row))]
    means = [row for _, row in summaries if _MEAN.fullmatch(_label(row)) and rows >= _ENOUGH]
    if any(_agree(row, sums).any() for row in totals) or any(
        _agree(row, sums / np.maximum(counts, 1)).any() for row in means
    ):
        return len(summaries)
    if totals or means:
        raise DataError(
            f"{title}, line {line}: the last row looks like totals or means, but does not follow "
            "from the rows above it. Delete the line or, if it is data, move it up."
        )
    return 0


def refuse_top_total(top: Sequence[Row], body: Callable[[], Iterator[Record]], title: str) -> None:
    """Refuse a first row that totals the rows below it, as statistical offices write them."""
    if not top or not _TOTAL.fullmatch(label := _label(top[0])):
        return
    records = body()
    line, total = next(records)
    parts = takewhile(lambda record: _label(record[1]) != label, records)
    amounts = [_row_amounts(row, len(total)) for _, row in parts]
    if len(amounts) > 1 and _agree(total, np.sum(amounts, axis=0)).any():
        raise DataError(
            f"{title}, line {line}: the row is a total of those below it, which would then count "
            "twice. Delete the rows of totals."
        )


def _label(row: Row) -> str:
    """The first words in a row."""
    words = (cell for cell in spelt(row) if cell and not is_value(cell))
    return next(words, "").rstrip(": ").casefold()


def _is_named(row: Row) -> bool:
    return any(words.fullmatch(_label(row)) for words in (_TOTAL, _MEAN, _OTHER))


def _agree(row: Row, expected: np.ndarray) -> np.ndarray:
    """Which of a row's numbers are as expected, under each decimal mark. False if it has none."""
    stated = _row_amounts(row, len(expected))
    given = stated.any(axis=1)
    close = np.isclose(stated, expected, rtol=1e-3, atol=0) & (stated != 0)
    return close[given] if given.any() else close


def _padded(row: Row, width: int) -> list[str]:
    return (spelt(row) + [""] * width)[:width]


def _row_amounts(row: Row, width: int) -> np.ndarray:
    return np.array([_amounts(cell) for cell in _padded(row, width)])


def _amounts(cell: str) -> list[float]:
    """A cell's value with a decimal point and with a decimal comma, or zero."""
    amounts = [0.0, 0.0]
    for i, noise in enumerate(_NOISE):
        with suppress(ValueError):
            amounts[i] = float(noise.sub("", cell).replace(",", "."))
    return amounts
