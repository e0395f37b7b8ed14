"""Warn when a model uses a date, but its held-out rows were predicted from later ones too."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.io import kind_of
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.kinds import Fitted
from pmlcore.pipeline.sections.ranking import Ranking
from pmlcore.report import Verdict

YEARS = (1800, 2100)
CALENDAR = re.compile(r"(?i)year|yr|date|time")
COUNTERS = re.compile(r"(?i)t|(time|trend|period|year|quarter|month|week|day|hour)s?")
LEAST_STEPS = 13  # Fewer may be the months of a year, or the visits of a study.


def doubts(
    rankings: Sequence[Ranking],
    models: Mapping[str, Fitted],
    rows: Mapping[str, pd.DataFrame],
    held: Mapping[str, HeldOut],
) -> list[Verdict]:
    """A warning, if a model uses a date that its folds or leave-one-out ignore."""
    ranked = (name for each in rankings for name in each.ranked)
    blind = (name for name in ranked if not (name in held and held[name].time))
    used = {x: rows[name][x] for name in blind for x in models[name].encoder.predictors}
    if not (dates := [name for name, column in used.items() if tells_time(column)]):
        return []
    ignore = "The folds ignore" if held else "Leave-one-out ignores"
    headline = f"{ignore} {listing(dates)}, so rows were predicted from later ones too."
    detail = (
        "The held-out scores may be far too good for a forecast. To test one, set "
        f"folds: {{count: 5, time: {dates[0]}}}."
    )
    return [Verdict("warning", headline, detail)]


def tells_time(column: pd.Series) -> bool:
    """Whether it holds dates, or numbers that are evidently years or a running count of time.

    A year of birth is none, so a number must be named for the calendar or put the rows in order.
    """
    if kind_of(column) != "number":
        return kind_of(column) == "date"
    x, name = column.dropna(), str(column.name).strip()
    is_ordered = x.is_monotonic_increasing or x.is_monotonic_decreasing
    if x.between(*YEARS).all():
        is_named = bool(CALENDAR.fullmatch(name) or (is_ordered and CALENDAR.search(name)))
        return is_named and x.nunique() > 2
    steps = np.diff(np.unique(x))
    is_running = len(steps) + 1 >= LEAST_STEPS and np.isclose(steps, steps.min()).mean() > 0.5
    return bool(COUNTERS.fullmatch(name) and is_ordered and is_running)
