"""Dates as people write them: 2024-03-01, 1 Mar 2024, March 1, 2024 and 13/03/2024 14:30."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pmlcore.io.cells import CellFlaw, Flaw, Texts, first, matches

MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august"]
MONTHS += ["september", "october", "november", "december"]
MONTH_NAME = "(?i:" + "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS) + "|sept)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:[T ,:]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r"\pZ?(?i:(?P<half>[ap])\.?m\.?)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<zone>[-+]\d\d?):?(?P<zone_minute>\d\d)?)?)?"
)
# In the last form, "day" and "month" may be the other way round.
_FORMS = (
    r"(?P<year>\d{4})(?:[-/年]|[.년] ?)(?P<month>\d\d?)(?:[-/月]|[.월] ?)(?P<day>\d\d?)[.日일]?",
    rf"{_WEEKDAY}{_DAY}[-/. ]*(?P<month>{MONTH_NAME})[-/., ]*{_YEAR}",
    rf"{_WEEKDAY}(?P<month>{MONTH_NAME})[-/. ]+{_DAY}[-/, ]+{_YEAR}",
    rf"(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}",
)
DATE = f"(?:{'|'.join(_FORMS)}){_TIME}"
DOTTED_DATE = r"(?:\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d)(?:[ ,].*)?"
NEVER_A_DATE = r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d"  # Versions and section numbers, such as 1.2.10.
LAST_YEAR = 2049
_SERIAL = r"[1-9]\d{4}([.,]\d+)?"
_UNIX_DAY = 25_569  # 1970-01-01


def _parts(texts: Texts, form: str) -> pd.DataFrame:
    """The fields of the cells that are written in one form, by their position in `texts`."""
    found = pc.extract_regex(texts, f"^{form}{_TIME}$")
    rows = pc.indices_nonzero(pc.is_valid(found))
    return pa.Table.from_struct_array(found.take(rows)).to_pandas().set_axis(rows.to_numpy())


def dayfirst_shown(texts: Texts) -> bool | None:
    """Whether the day comes first, if a value above 12 tells."""
    parts = _parts(pc.unique(texts), _FORMS[-1])
    pair = parts.day.astype(int), parts.month.astype(int)
    ahead, behind = ((x.between(13, 31) & y.between(1, 12)).sum() for x, y in (pair, pair[::-1]))
    return None if ahead == behind == 0 else bool(ahead >= behind)


def refuse_half_converted(cells: pd.Series, texts: Texts) -> None:
    """Refuse dates whose day and month a spreadsheet has swapped.

    One that expects the month first swaps 01/02/2024, and leaves 13/02/2024 as text.
    """
    stored = {(cell.day, cell.month) for cell in cells.dropna() if isinstance(cell, date)}
    if len(stored) < 3 or max(stored)[0] > 12:
        return
    parts = _parts(texts, _FORMS[-1])
    if len(parts) and (parts[["day", "month"]].astype(int).max(axis=1) > 12).all():
        cell = texts[int(parts.index[0])].as_py()
        raise Flaw(
            f"{cell!r} is text among stored dates, none of them past the 12th of a month, so a "
            "spreadsheet has probably swapped their day and month. Read the file it came from",
            cell,
        )


def with_serials_spelt(texts: Texts) -> Texts:
    """Dates for a spreadsheet's day numbers, which have five digits from 1927 to 2173."""
    if not pc.any(serial := matches(texts, _SERIAL)).as_py():
        return texts
    days = pc.replace_substring(pc.if_else(serial, texts, "0"), ",", ".").cast(pa.float64())
    seconds = pc.round(pc.multiply(pc.subtract(days, _UNIX_DAY), 86_400)).cast(pa.int64())
    return pc.if_else(serial, seconds.cast(pa.timestamp("s")).cast(texts.type), texts)


def parse_dates(
    texts: Texts, dayfirst: bool | None, usual: Callable[[], bool | None], last_year: int | None
) -> tuple[np.ndarray, bool | None]:
    """Return the dates, and whether the day came first if that mattered. Zones become UTC.

    A year of two digits is the latest that is not past `last_year`.
    """
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False).copy(), None

    distinct = pc.unique(texts).drop_null()
    plain = pc.replace_substring_regex(distinct, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    *clear, unclear = (_parts(plain, form) for form in _FORMS)
    if unclear.empty:
        dayfirst = None
    else:
        dayfirst = _order(distinct, unclear, usual) if dayfirst is None else dayfirst
    if dayfirst is False:
        unclear = unclear.rename(columns={"day": "month", "month": "day"})
    parts = pd.concat([*clear, unclear])
    if last_year is None:
        _refuse_future(distinct, parts)
    dates = _assemble(parts, last_year or LAST_YEAR).reindex(range(len(distinct)))
    if cell := first(distinct, unread := pa.array(dates.isna())):
        order = {None: "", True: " if the day comes first", False: " if the month comes first"}
        reading = order[dayfirst] if matches(pa.array([cell]), _FORMS[-1])[0].as_py() else ""
        problem = f"{cell!r} is not a date{reading}. Correct it, or leave the cell empty"
        raise CellFlaw(problem, distinct.filter(unread), "is not a date")
    spread = pa.array(dates, pa.timestamp("us")).take(pc.index_in(texts, distinct))
    return spread.to_numpy(zero_copy_only=False).copy(), dayfirst


def _order(distinct: Texts, parts: pd.DataFrame, usual: Callable[[], bool | None]) -> bool | None:
    # Across a table, years vary less than days do. If they vary more, the year may come first.
    day, month, year = (parts[field].astype(int) for field in ("day", "month", "year"))
    reversible = (year.between(1, 31) & (month <= 12) & (parts.day.str.len() == 2)).all()
    if reversible and year.nunique() > day.nunique():
        cell = distinct[int(parts.index[0])].as_py()
        raise Flaw(
            f"{cell!r} could begin with the year or end with it. Write years with four digits "
            "or, if the year is last, set dayfirst=True or dayfirst=False",
            cell,
        )
    if (dayfirst := dayfirst_shown(distinct)) is not None:
        return dayfirst
    unclear = parts[day != month]
    if unclear.empty or (dayfirst := usual()) is not None:
        return dayfirst
    cell = distinct[int(unclear.index[0])].as_py()
    day, month = int(unclear.day.iloc[0]), int(unclear.month.iloc[0])
    if not (0 < day <= 12 and 0 < month <= 12):
        return None  # No date either way, which the caller reports.
    raise CellFlaw(
        f"{cell!r} could be {day} {MONTHS[month - 1].title()} or {month} "
        f"{MONTHS[day - 1].title()}, and nothing else in the table settles it. "
        "Set dayfirst=True for the first or dayfirst=False for the second",
        distinct.take(unclear.index.to_numpy()),
        "needs the `dayfirst` option",
    )


def _refuse_future(distinct: Texts, parts: pd.DataFrame) -> None:
    """A year that is yet to come may be that of a due date, or of a birth a century before."""
    years, now = 2000 + parts.year[parts.year.str.len() == 2].astype(int), date.today().year
    if len(future := years[(years > now) & (years <= LAST_YEAR)]):
        cell, year = distinct[int(future.index[0])].as_py(), future.iloc[0]
        raise CellFlaw(
            f"{cell!r} could be in {year - 100} or in {year}. Set last_year={now} if these dates "
            f"are past, or last_year={LAST_YEAR} if some are to come",
            distinct.take(future.index.to_numpy()),
            "needs the `last_year` option",
        )


def _assemble(parts: pd.DataFrame, last_year: int) -> pd.Series:
    """Dates from their fields, NaT where the calendar or the clock has no such thing."""
    named = {month[:3]: str(number) for number, month in enumerate(MONTHS, 1)}
    parts["month"] = parts.month.str[:3].str.lower().replace(named)
    half, west = parts.pop("half").str.lower(), parts.zone.str.startswith("-")
    fields = parts.replace("", "0").astype("float64")
    year = fields.year.where(parts.year.str.len() == 4, last_year - (last_year - fields.year) % 100)
    hour = fields.hour.where(half == "", fields.hour % 12 + 12 * (half == "p"))
    ahead = fields.zone * 60 + fields.zone_minute.where(~west, -fields.zone_minute)
    microseconds = ((hour * 60 + fields.minute - ahead) * 60 + fields.second) * 1e6
    digits = (year * 10_000 + fields.month * 100 + fields.day).astype(int).astype(str).str.zfill(8)
    days = pd.to_datetime(digits, format="%Y%m%d", errors="coerce").astype("datetime64[us]")
    on_clock = (fields.hour <= 24) & (fields.minute < 60) & (fields.second < 61)
    return (days + pd.to_timedelta(microseconds.round().astype(int), unit="us")).where(on_clock)
