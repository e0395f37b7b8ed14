"""What pmlcore raises. A message names the column, row, value or setting, and the way out."""

import unicodedata
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class PmlError(Exception):
    """Anything that the user can put right."""


class DataError(PmlError, ValueError):
    """A table, file or array cannot be used as it is."""


class RowError(DataError):
    """Some rows cannot be used. `notes` is a Series that says briefly why, by their labels."""

    def __init__(self, message: str, notes: Any = None) -> None:
        super().__init__(message)
        self.notes = notes


class FormulaError(PmlError, ValueError):
    """A formula is malformed, or names something that does not exist."""


class ModelError(PmlError, ValueError):
    """The family, prior, method or settings do not suit each other or the data."""


class ConvergenceError(PmlError):
    """A bounded effort did not give a trustworthy answer. `fit` is what was reached, if any."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


class FitWarning(UserWarning):
    """A result was returned, but there is reason to doubt it."""


class ExtrapolationWarning(FitWarning):
    """Some rows to predict lie where the training rows say little or nothing."""


class NewGroupWarning(UserWarning):
    """Some rows to predict are in groups that the fit has not seen."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join items for a message, cutting a long list short."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def shown(value: object) -> str:
    """A value for a message: itself if it is short, and else only what kind of thing it is."""
    text = repr(value)
    if len(text) <= 60 and "\n" not in text:
        return text
    return f"{text[:50]}...{text[-1]}" if isinstance(value, str) else f"<{type(value).__name__}>"


def suggestion(
    word: object, choices: Iterable[object], synonyms: Mapping[str, str] | None = None
) -> str:
    """Offer what a word that was not recognized was meant to be, or else list the choices."""
    names = list(map(str, choices))
    known = {_bare(other): name for other, name in (synonyms or {}).items()}
    if meant := known.get(_bare(word)) or near_miss(word, names):
        return f"Did you mean {meant!r}?"
    return f"Choose from {listing(map(repr, names), most=30)}."


def near_miss(word: object, choices: Iterable[object]) -> str | None:
    """The choice that a word is a slip of the finger for, or is the start of."""
    typed, names = _bare(word), {_bare(choice): str(choice) for choice in choices}
    for name in get_close_matches(typed, names, n=10) if len(typed) < 200 else ():
        shorter, longer = sorted(map(len, (typed, name)))
        # With one letter changed, x1 is as near to x2 as to any other short name.
        most = 2 if shorter >= 7 else 0 if shorter == longer < 3 else 1
        if _edits(typed, name) <= most:
            return names[name]
    started = [name for name in names if name.startswith(typed)]
    return names[started[0]] if len(started) == 1 and len(typed) >= 4 else None


def _bare(word: object) -> str:
    """Without case, accents, or what joins words."""
    letters = unicodedata.normalize("NFKD", str(word).casefold())
    return "".join(c for c in letters if not (c in " _-." or unicodedata.combining(c)))


def _edits(a: str, b: str) -> int:
    """The fewest letters to add, drop, change or swap with a neighbour (Damerau 1964)."""
    rows = [list(range(len(b) + 1))]
    for i, x in enumerate(a, start=1):
        row = [i]
        for j, y in enumerate(b, start=1):
            row.append(min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (x != y)))
            if i > 1 and j > 1 and (x, a[i - 2]) == (b[j - 2], y):
                row[j] = min(row[j], rows[-2][j - 2] + 1)
        rows.append(row)
    return rows[-1][-1]
