"""Which column a first model explains."""

from collections.abc import Callable

import pandas as pd

from pmlcore.design.response import Classes
from pmlcore.errors import DataError
from pmlcore.io import kind_of, match_names
from pmlcore.io.labels import Label
from pmlcore.pipeline.starter.columns import can_be_spelt, objection, read, read_columns, words
from pmlcore.pipeline.tables import Table

Ask = Callable[[list[str]], str]
"""Chooses a column's name, given the likeliest ones."""

MOST_CLASSES, MOST_OFFERED = 100, 8
RESPONSES = {"y", "target", "label", "response", "outcome"}
EVENTS = {
    *("default", "defaulted", "churn", "churned", "fraud", "survived", "died", "spam", "attrition"),
    *("converted", "clicked", "purchased", "approved", "class", "diagnosis"),
}
HINTS = RESPONSES | EVENTS | {"price", "sales", "revenue", "cost", "claims", "status", "species"}
TRAITS = {"sex", "gender", "male", "female"}
ALARMS = EVENTS | {"bad", "dead", "failed", "late", "left", "malignant", "positive", "y", "yes"}
DENIALS = {"no", "non", "not", "never"}


def choose_response(table: Table, wanted: str | None, ask: Ask) -> pd.Series:
    """The column that is `wanted`, or else the one clear candidate, or else the one asked for."""
    if wanted is None:
        sizes = _candidates(table)
        wanted = _obvious(sizes, table.header()) or ask(_likeliest(sizes))
    name = match_names([wanted], table.header())[wanted]
    response = read(table, [name])[name]
    if flaw := _flaw(response):
        raise DataError(f"{name!r} cannot be the response: {flaw}")
    return response


def choose_event(response: pd.Series) -> Label | None:
    """The one of two labels that people watch for, unless a model would take that by itself.

    It has a word such as `bad` or `default`, or else it is the rarer.
    """
    classes = Classes.learn(response)
    if kind_of(response) in ("number", "yes/no"):
        return None

    def interest(label: Label) -> tuple[bool, int]:
        own = words(str(label))
        return DENIALS.isdisjoint(own) and not ALARMS.isdisjoint(own), -(response == label).sum()

    event = max(reversed(classes.labels), key=interest)
    return None if event == classes.event else event


def _flaw(response: pd.Series) -> str | None:
    kind, values = kind_of(response), response.nunique()
    if not can_be_spelt(str(response.name)):
        return "a formula cannot spell its name. Rename the column."
    if values < 2:
        return "it does not vary. Name another with --response."
    if kind == "date":
        return "it holds dates. Add a column of the days from some start, and explain that."
    if kind != "number" and values > min(MOST_CLASSES, max(2, response.count() / 2)):
        return f"it has {values:,} different labels. Merge them into a few classes."
    if response.isin([float("inf"), -float("inf")]).any():
        return "it has infinite values. Correct them, or leave their cells empty."
    return None


def _candidates(table: Table) -> dict[str, int]:
    """How many values each column has that could be the response."""
    sizes = {
        name: column.nunique()
        for name, column in read_columns(table, table.header())
        if isinstance(column, pd.Series) and not (objection(column) or _flaw(column))
    }
    if not sizes:
        read(table, None)  # A flaw of the whole file is the better message.
        raise DataError(f"{table.path} has no column of numbers or of classes. Give --response.")
    return sizes


def _obvious(sizes: dict[str, int], header: list[str]) -> str | None:
    """The only column that its name marks out, or else a last column that alone has two values."""
    is_coordinate = {"x", "y"} <= {name.casefold() for name in header} and header[-1] not in "yY"
    marks = RESPONSES - {"y"} if is_coordinate else RESPONSES
    binary = [name for name, size in sizes.items() if size == 2 and TRAITS.isdisjoint(words(name))]
    named = [name for name in sizes if name.casefold() in marks]
    events = [name for name in binary if name.casefold().removeprefix("is_") in EVENTS]
    hinted = [name for name in sizes if HINTS.intersection(words(name))]
    last = binary if binary == header[-1:] and hinted in ([], binary) else list(sizes)
    found = named or events or last
    return found[0] if len(found) == 1 else None


def _likeliest(sizes: dict[str, int]) -> list[str]:
    """A telling name counts most, then a place at either end of the table, then two values."""
    names = list(sizes)

    def promise(name: str) -> tuple[bool, ...]:
        is_hinted = not HINTS.isdisjoint(words(name))
        return is_hinted, name == names[-1], name == names[0], sizes[name] == 2

    return sorted(names, key=promise, reverse=True)[:MOST_OFFERED]
