"""A response that is written Surv(...): when each row was watched, and how that ended.

It is a table. Its first column has the event's own labels, and the others are `entry`, `lower` and
`upper`. A row is watched from its entry, and if it has the event, that lies between the other two.
An end that is open is infinite. The name of the table's columns is the Surv(...) as written.
"""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from pmlcore.design.columns import ColumnPlan
from pmlcore.design.evaluation import Learned, evaluate, is_missing, refuse_undefined
from pmlcore.design.factors import as_numbers
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.response import Classes, evaluate_response
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FormulaError, listing
from pmlcore.formula.expressions import Column, Expression
from pmlcore.formula.parsing import Formula
from pmlcore.io.files import name_rows
from pmlcore.io.labels import find_label, present_labels
from pmlcore.io.spellings import are_yes_no

Response: TypeAlias = pd.Series | pd.DataFrame
EVENT_CODES = (False, True), (0, 1), (1, 2), ("no", "yes")  # The event is the second of each.
SAME_TIME = 1e-10  # Times that differ by a smaller share differ only by rounding.


class Times(NamedTuple):
    """Rows that were watched from `entry`, and whose event lies in (`lower`, `upper`].

    The two are equal for an exact time, and `upper` is infinite for a row that is right-censored.
    """

    entry: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        """From the array (row, 3) in which a family encodes them."""
        return cls(*y.T)

    @property
    def happened(self) -> np.ndarray:
        return np.isfinite(self.upper)

    @property
    def exact(self) -> np.ndarray:
        return self.lower == self.upper

    @property
    def last(self) -> np.ndarray:
        """When each row was last watched."""
        return np.where(self.happened, self.upper, self.lower)


def observe(formula: Formula, rows: Selection, learned: Learned) -> Response:
    """The left side of a formula, of either kind."""
    assert formula.response is not None
    if not (call := formula.survival):
        return evaluate_response(formula.response, rows, learned)
    kind, count = call.options["type"], len(call.arguments)
    timed = call.arguments if kind == "interval2" or count == 1 else call.arguments[:-1]
    columns = np.array([_time(x, rows, learned, kind == "interval2") for x in timed])
    *first, last = columns if kind == "interval2" else _tied(columns)
    entry, lower, upper = np.full(len(rows), -np.inf), last, last
    event = pd.Series(True, rows.index, name="event")
    if len(timed) < count:
        event = evaluate_response(call.arguments[-1], rows, learned)
    if kind == "counting":
        entry, early = first[0], last <= first[0]
        advice = "A row is at risk between the two, so correct or remove those rows."
        _refuse(rows, early, f"{timed[1].name} is not after {timed[0].name}", advice)
    elif kind == "left":
        lower = np.where(learn_event(event).codes(event), last, -np.inf)
        event = pd.Series(True, rows.index, name="event")
    elif kind == "interval2":
        lower, upper = np.fmax(first[0], -np.inf), np.fmin(last, np.inf)
        fault = f"{timed[0].name} and {timed[1].name}"
        _refuse(rows, lower > upper, f"{fault} are in the wrong order", "Correct those rows.")
        is_open = np.isinf(lower) & np.isinf(upper)
        _refuse(rows, is_open, f"{fault} are both infinite", "Leave one empty, or remove the rows.")
        event &= np.isfinite(upper)
    table = pd.DataFrame({"entry": entry, "lower": lower, "upper": upper}, rows.index)
    table.insert(0, event.name, event.array, allow_duplicates=True)
    table.columns.name, table.attrs = call.name, rows.attrs
    return table


def events_of(response: Response) -> pd.Series:
    """The labels that say whether each row of a Surv(...) had its event, or any other response."""
    return response.iloc[:, 0] if isinstance(response, pd.DataFrame) else response


def learn_event(labels: pd.Series, event: object = None) -> Classes:
    """The label of a censored row, and then that of the event. Either may be absent."""
    present = present_labels(labels)
    if len(present) > 2:
        raise DataError(
            f"The event {labels.name!r} has {len(present):,} values: {listing(map(repr, present))}"
            f". Say which one is the event, as in Surv(time, {labels.name} == {present[-1]!r}). "
            "The others then count as censored."
        )
    if event is not None and (len(present) == 2 or find_label(event, present) is None):
        return Classes.learn(labels, event)
    if len(present) == 2 and are_yes_no(present):
        return Classes.learn(labels)
    for pair in EVENT_CODES:
        places = [find_label(label, pair) for label in present]
        if None not in places and isinstance(present[0], type(pair[0]) | float):
            own = dict(zip(places, present, strict=True))
            return Classes((own.get(0, pair[0]), own.get(1, pair[1])))
    if event is not None:
        return Classes(("censored", *present))
    raise DataError(
        f"The event {labels.name!r} is {listing(map(repr, present))}, where 0 and 1, 1 and 2, or "
        f"no and yes would show which is the event. Name it, as in event={present[-1]!r}."
    )


def stratum_codes(formula: Formula, layout: ColumnPlan, rows: Selection) -> np.ndarray | None:
    """A number for each combination of the strata's levels, if the formula has any."""
    if not formula.strata:
        return None
    sizes = [len(layout.levels[factor.name]) for factor in formula.strata]
    return np.ravel_multi_index([layout.values(factor, rows) for factor in formula.strata], sizes)


def _time(
    expression: Expression, rows: Selection, learned: Learned, open_ended: bool
) -> np.ndarray:
    """An `open_ended` one may be infinite, and is NaN where it is missing."""
    if isinstance(expression, Column) and rows.kinds[expression.name] == "date":
        raise DataError(
            f"{expression.name!r} holds dates, where Surv needs the time that has passed. Subtract "
            f"the first day, as in Surv({expression.name} - start, event), which counts days."
        )
    values = evaluate(expression, rows.needing(not open_ended), learned)
    if np.ndim(values := as_numbers(values, expression, "Surv")) > 1:
        raise FormulaError(f"A time must be one column, and {expression.name} is several.")
    missing = is_missing(expression, rows, learned)
    refuse_undefined(np.isnan(values) & ~missing, expression, rows)
    values = np.where(missing, np.nan, values).astype(float)
    require_moderate(np.where(np.isfinite(values), values, 0), [expression.name], rows, False)
    return values


def _tied(times: np.ndarray) -> np.ndarray:
    """With those made equal that differ only by rounding, as differences of ages do."""
    distinct = np.unique(times)
    if (is_near := np.diff(distinct, prepend=-np.inf) <= SAME_TIME * np.abs(distinct)).any():
        least, moved = distinct[~is_near], np.isin(times, distinct[is_near])
        times[moved] = least[np.searchsorted(least, times[moved]) - 1]
    return times


def _refuse(rows: Selection, faulty: np.ndarray, fault: str, advice: str) -> None:
    if faulty.any():
        raise DataError(f"{fault} in {name_rows(rows, faulty)}. {advice}")
