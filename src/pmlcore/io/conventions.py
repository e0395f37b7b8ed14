"""How a table writes things. One column often settles what another leaves open."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import pyarrow.compute as pc

from pmlcore.errors import DataError, shown
from pmlcore.io.cells import Flaw, Texts, filled, matches, share
from pmlcore.io.dates import DATE, DOTTED_DATE, dayfirst_shown
from pmlcore.io.numbers import NUMBER, decimal_shown
from pmlcore.io.spellings import are_yes_no

T = TypeVar("T")

CHOICES: dict[str, tuple[object, object]] = {
    "decimal": (".", ","),
    "dayfirst": (True, False),
    "case": ("merge", "keep"),
    "na": ("missing", "label"),
}
YEARS = range(1100, 3000)

_REGION = r"[A-Z]{2,5}|(?i:.*\b(europ[ae]|asia|africa|oceania|(latin|south) america)\b.*)"


@dataclass
class Conventions:
    """The user's options and, where they are silent, what the rest of the table shows.

    `views` yields the table's text columns: first their top rows, then, if asked again, all rows.
    `stored` says that the table has types of its own, so that text in it was meant as text.
    `serials` says that a number of days counts them as spreadsheets do.
    `browsing` says that no columns were named, so that some are of no use to any model.
    `earlier` is what the table of a fit showed, and `met` gathers the same for this one.
    """

    decimal: str | None
    dayfirst: bool | None
    last_year: int | None
    case: str | None
    na: str | None
    views: Callable[[], Iterator[list[Texts]]]
    delimiter: str | None
    stored: bool
    serials: bool
    browsing: bool
    earlier: Mapping[str, Any]
    met: dict[str, Any] = field(default_factory=dict)
    _known: dict[object, set[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for option, (one, other) in CHOICES.items():
            if (value := getattr(self, option)) not in (None, one, other):
                raise DataError(f"`{option}` must be {one!r} or {other!r}, not {shown(value)}.")
        if self.last_year is not None and self.last_year not in YEARS:
            raise DataError(
                f"`last_year` must be a year such as 2049, not {shown(self.last_year)}."
            )

    def usual_decimal(self, mark: str, cells: Texts) -> str | None:
        """The decimal mark for a column in which `mark` could also separate thousands."""
        commas = self.delimiter == ","
        # Fractions keep all their zeros or none, so 950 beside 12.500 suggests thousands.
        short, padded = (share(matches(cells, x)) for x in (r"\D*\d{3}\D*", r".*[.,]\d\d0\D*"))
        if mark == "." and commas:
            # A quoted "2,5" could be a list, so it raises a doubt and settles nothing.
            marks = self._answers(_decimal, views=1)
            doubt = marks or (short and padded) or self._looks_european()
            return "." if marks == {"."} or not doubt else None
        if marks := self._answers(_decimal):
            return _only(marks)
        likely = "," if self._looks_european() else "." if commas else None
        if earlier := self.earlier.get("decimal"):
            return earlier if likely in (None, earlier) else None
        rivals = self._answers(_has_commas, views=1)
        return "." if mark == "." and not (likely or rivals or short + padded > 1 / 3) else None

    def usual_dayfirst(self) -> bool | None:
        """Whether the day comes first in a column that does not tell."""
        if orders := self._answers(_dayfirst):
            return _only(orders)
        earlier = self.earlier.get("dayfirst")
        return None if earlier is False and self._looks_european() else earlier

    def means_missing(self, label: str, share_of_rows: float, others: Texts) -> bool:
        """Whether a label such as NA is a gap, as it is if it also stands among numbers.

        NA may still be a label beside EU or Asia, or if it is about as common as the others.
        """
        if self.na or self.earlier.get("na") == "label":
            return self.na == "missing"
        if not self._answers(_stands_for_missing, label):
            return False
        if label == "NA" and len(others) and "na" not in self.earlier:
            common = share_of_rows > 1 / min(max(2 * len(others) + 2, 6), 20) and not self.browsing
            if common or share(matches(others, _REGION)) > 0.4:
                raise Flaw(
                    f"'NA' could be a label like {others[0].as_py()!r}, or a missing value as it "
                    "is in other columns. Set na='label' for the first or na='missing' for the "
                    "second",
                    label,
                )
        return True

    def _looks_european(self) -> bool:
        """Semicolons, 13.03.2024 and 1.234 € come from the lands where 1.234 is a whole number."""
        return self.delimiter == ";" or bool(self._answers(_is_european, views=1))

    def _answers(self, question: Callable[..., T | None], *details: str, views: int = 2) -> set[T]:
        """What the columns answer, in the first view where any does."""
        if (key := (question, details, views)) not in self._known:
            asked = islice(self.views(), views)
            found = ({question(column, *details) for column in view} - {None} for view in asked)
            self._known[key] = next(filter(None, found), set())
        return self._known[key]


def _only(answers: set[T]) -> T | None:
    return next(iter(answers)) if len(answers) == 1 else None


def _decimal(column: Texts) -> str | None:
    marked = pc.any(pc.match_substring_regex(column, "[.,]")).as_py()
    return decimal_shown(column) if marked and _mostly(column, NUMBER) else None


def _has_commas(column: Texts) -> bool | None:
    """Beside 2,500, either it or 1.234 is in the thousands."""
    return (pc.any(pc.match_substring(column, ",")).as_py() and _mostly(column, NUMBER)) or None


def _is_european(column: Texts) -> bool | None:
    return _mostly(column, rf"{DOTTED_DATE}|-?[\d.]+\D?€") or None


def _dayfirst(column: Texts) -> bool | None:
    return dayfirst_shown(column) if _mostly(column, DATE) else None


def _stands_for_missing(column: Texts, label: str) -> bool | None:
    if not pc.any(pc.equal(column, label)).as_py():
        return None
    rest = pc.unique(filled(column)).drop_null()
    answers = 1 < len(rest) < 50 and are_yes_no(rest.to_pylist())
    return answers or _mostly(rest, f"{NUMBER}|{DATE}") or None


def _mostly(column: Texts, pattern: str) -> bool:
    return share(matches(filled(column[:2000]), pattern)) > 0.8
