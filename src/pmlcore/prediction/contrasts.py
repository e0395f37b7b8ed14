"""Changes in a variable, in the words that a report states them in.

A step has one hazard or time ratio only where the terms are straight in the variable, and a
doubling only where they are straight in its logarithm. Any other shape needs two named values.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pmlcore.prediction.variables import Variable
from pmlcore.report.digits import with_minus

LEEWAY = 0.03  # the share of the rows that rounding may move a quantile by
PROBED_ROWS, PROBED_VALUES = 200, 7
YEARS = 1000, 2200


class Contrast(NamedTuple):
    """A change in words, with the variable's value in each training row before and after it."""

    words: str
    before: Any
    after: Any


def of_levels(variable: Variable) -> list[Contrast]:
    """Each level against the reference."""

    def throughout(level: int) -> Any:
        return variable.levels.take(np.full(len(variable.values), level))

    reference, each = throughout(0), enumerate(switches(variable), start=1)
    return [Contrast(words, reference, throughout(level)) for level, words in each]


def switches(variable: Variable) -> list[str]:
    """The words for each level against the reference."""
    if column := variable.absence_of:
        return [f"A missing {column}"]
    reference, *others = map(variable.label, range(len(variable.levels)))
    return [f"{variable.name} = {label} rather than {reference}" for label in others]


def of_step(variable: Variable, step: float) -> Contrast:
    more = f"day{'s' * (step != 1)} later" if variable.kind == "date" else "more"
    return Contrast(f"{step:,.12g} {more} in {variable.name}", *variable.around(step))


def of_bend(variable: Variable) -> Contrast | None:
    """The contrast to state for a number in which the terms bend, or None if they are straight."""
    x = variable.values
    if variable.levels is not None or _is_straight(variable, np.asarray):
        return None
    low, high = np.quantile(variable.seen, [0.1, 0.9])
    if variable.bounds[0] > 0 and high >= 2 * low and _is_straight(variable, np.log):
        return Contrast(f"2 times the {variable.name}", x, 2 * x)
    for share in (0.25, 0.1):  # A formula that jumps may not do so between the quartiles.
        ends = round_quantiles(variable, [share, 1 - share])
        if np.ptp(_designs(variable, ends), axis=0).any():
            return _between(variable, *ends)
    return _between(variable, *variable.bounds)


def along(variable: Variable) -> list[Contrast]:
    """A contrast for each pair among a number's rounded median and outer deciles."""
    marks = np.unique(round_quantiles(variable, [0.1, 0.5, 0.9]))
    pairs = combinations(marks if len(marks) > 1 else variable.bounds, 2)
    return [_between(variable, low, high) for low, high in pairs]


def across(variable: Variable) -> Contrast:
    """The widest of the contrasts `along` a number."""
    return max(along(variable), key=lambda each: each.after[0] - each.before[0])


def round_quantiles(variable: Variable, shares: Sequence[float]) -> np.ndarray:
    """A variable's quantiles, rounded as far as the `LEEWAY` allows. Dates favour 1 January."""
    near = np.add.outer(shares, [-LEEWAY, 0, LEEWAY]).clip(0, 1)
    roundest = _roundest_date if variable.kind == "date" else _roundest
    ranges = np.quantile(variable.seen, near, method="nearest").tolist()
    return np.array([roundest(*each) for each in ranges])


def _roundest(low: float, middle: float, high: float) -> float:
    shortened = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(x for x in (0.0, *shortened) if low <= x <= high)


def _roundest_date(low: float, middle: float, high: float) -> float:
    day = np.datetime64(int(np.floor(middle)), "D")
    starts = (day.astype(f"M8[{u}]") + k for u in "YMD" for k in np.array([0, 1], f"m8[{u}]"))
    days = (float(start.astype("M8[D]").astype(int)) for start in starts)
    return next((x for x in days if low <= x <= high), middle)


def number_in_words(variable: Variable, x: float) -> str:
    """A variable's value as text, with no comma if it may be a year."""
    if variable.kind == "date":
        return variable.written(float(x))
    if 1e9 <= abs(x) < 1e15:
        return with_minus(f"{x / 1e9:,.12g}\N{NO-BREAK SPACE}billion")
    may_be_year = YEARS[0] <= variable.bounds[0] and variable.bounds[1] <= YEARS[1]
    return with_minus(f"{x:z{',' * (not may_be_year)}.12g}")


def _between(variable: Variable, low: float, high: float) -> Contrast:
    first, last = number_in_words(variable, low), number_in_words(variable, high)
    before, after = (np.broadcast_to(x, len(variable.values)) for x in (low, high))
    return Contrast(f"{variable.name} = {last} rather than {first}", before, after)


def _is_straight(variable: Variable, scale: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether each of its design columns is a line in `scale` of it."""
    grid = np.quantile(
        np.unique(variable.values), np.linspace(0, 1, PROBED_VALUES), method="nearest"
    )
    rises, run = (x - x[0] for x in (_designs(variable, grid), scale(grid)))
    gaps = rises - np.multiply.outer(run / run[-1], rises[-1])
    return bool(np.all(np.abs(gaps) <= 1e-6 * np.abs(rises).max(axis=0)))


def _designs(variable: Variable, grid: np.ndarray) -> np.ndarray:
    """The variable's columns and group slopes in some rows, as (value, row, column)."""
    count = PROBED_ROWS if variable.interacts or variable.slopes else 1
    rows = np.linspace(0, len(variable.values) - 1, count).astype(int)
    at = np.tile(rows, len(grid)), np.repeat(grid, count)
    columns = np.hstack([np.asarray(variable.design(*at)), *variable.varying(*at).values()])
    return columns.reshape(len(grid), count, -1)
