"""Months, quarters and weeks as people write them: 1967-07, Jul 1967, 1967Q3 and 2024-W05."""

import re
from collections.abc import Iterable

from pmlcore.io.dates import LAST_YEAR, MONTH_NAME, MONTHS

_YEAR, _GAP = r"(?P<year>\d{4})", r"[-/.,:' ]*"
_SHORT_YEAR = r"(?P<year>\d{4}|\d\d)"
_NUMBERED, _NAMED = r"(?P<part>0?[1-9]|1[0-2])", rf"(?P<part>{MONTH_NAME})"
_QUARTER = r"(?P<part>Q(?:tr|uarter)? ?[1-4]|[1-4]Q)"
_MONTHS = (
    rf"{_YEAR}(?:[-/ ]?M|[-/年 ]){_NUMBERED}月?",
    rf"{_NUMBERED}[-/. ]{_YEAR}",
    f"{_NAMED}{_GAP}{_SHORT_YEAR}",
    f"{_YEAR}{_GAP}{_NAMED}",
)
_QUARTERS = (f"{_YEAR}{_GAP}{_QUARTER}", f"{_QUARTER}{_GAP}{_SHORT_YEAR}")
_WEEKS = (rf"{_YEAR}{_GAP}(?P<part>W[0-5]?\d)",)


def periods(labels: Iterable[object]) -> list[tuple[int, int]] | None:
    """Each label's year and its place in that, if all are months, or all quarters, or all weeks.

    Jul-12 could be a day, so a year has two digits only if some such year is past 31.
    """
    texts = [str(label).strip() for label in labels]
    for forms in _MONTHS, _QUARTERS, _WEEKS:
        found = [_parts(text, forms) for text in texts]
        if all(found):
            short = [year for year, _ in filter(None, found) if year < 100]
            if forms is _MONTHS and short and max(short) <= 31:
                return None
            return [(_in_full(year), place) for year, place in filter(None, found)]
    return None


def _parts(text: str, forms: Iterable[str]) -> tuple[int, int] | None:
    for form in forms:
        if found := re.fullmatch(form, text, re.IGNORECASE):
            part, months = found["part"].lower(), [month[:3] for month in MONTHS]
            digits = re.sub(r"\D", "", part)
            return int(found["year"]), int(digits) if digits else months.index(part[:3]) + 1
    return None


def _in_full(year: int) -> int:
    return year if year >= 100 else LAST_YEAR - (LAST_YEAR - year) % 100
