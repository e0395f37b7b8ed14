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
from pmlcore.io.files import name_rows, row_error
from pmlcore.io.labels import Label, find_label, match_levels, present_labels
from pmlcore.io.spellings import are_yes_no

Response: TypeAlias = pd.Series | pd.DataFrame
# The event is the second of each.
EVENT_CODES: tuple[tuple[Label, Label], ...] = (False, True), (0, 1), (1, 2), ("no", "yes")
OTHER, MOST_OUTCOMES = "no event", 10
FEW_GAPS, MOST_GAPS = 10, 0.1  # So many rows, or such a share, may be dropped for their response.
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
        """Unpack the array (row, 3) in which a family encodes times."""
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
        lower = np.where(had_event(event, learn_event(event)), last, -np.inf)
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
    """The label of a censored row, and then that of the event. Either may be absent.

    Beside an `event` that is named, several labels are all censored, and are known as `OTHER`.
    """
    present = present_labels(labels)
    if event is not None and (len(present) > 1 or find_label(event, present) is None):
        classes = Classes.learn(labels, event)
        return classes if len(present) == 2 else Classes((OTHER, classes.event))
    if len(present) == 2 and are_yes_no(present):
        return Classes.learn(labels)
    # A label that is absent is written as the present one is.
    for pair in sorted(EVENT_CODES, key=lambda pair: type(pair[0]) is not type(present[0])):
        places = [find_label(label, pair) for label in present]
        if None not in places and len(set(places)) == len(places):
            own = dict(zip(places, present, strict=True))
            return Classes((own.get(0, pair[0]), own.get(1, pair[1])))
    if event is not None:
        return Classes((OTHER, *present))
    order = " In Surv(time, event), the time comes first." * (len(present) > MOST_OUTCOMES)
    raise DataError(
        f"The event {labels.name!r} is {listing(map(repr, present))}, where 0 and 1, 1 and 2, or "
        f"no and yes would show which rows had it. Give its label as `event`, and the others count "
        f"as censored.{order}"
    )


def had_event(labels: pd.Series, classes: Classes) -> np.ndarray:
    if classes.labels[0] == OTHER:
        return match_levels(labels, classes.labels).cat.codes.to_numpy() == 1
    return classes.codes(labels) == 1


def require_outcomes(formula: Formula, table: pd.DataFrame) -> None:
    """Refuse to drop rows whose gaps seem to stand for their being censored."""
    if (
        not (call := formula.survival)
        or call.options["type"] == "interval2"
        or not call.arguments[1:]
    ):
        return
    rows, (*_, time, event) = Selection.of(table).needing(False), call.arguments
    no_time, no_event = (is_missing(part, rows, {}) for part in (time, event))
    if (blank := no_event & ~no_time).sum() > max(FEW_GAPS, MOST_GAPS * len(rows)):
        _refuse(
            rows, blank, f"The event {event.name} is missing, though the time is known,",
            "Leaving those rows out would bias the fit. If a gap means that there was no event, "
            "write the event with %in%, as in status %in% c('dead'). Else remove those rows.",
        )  # fmt: skip
    if (untimed := no_time & ~no_event).sum() > FEW_GAPS:
        labels = evaluate_response(event, rows.take(np.flatnonzero(~no_event)), {})
        own = present_labels(labels[untimed[~no_event]])
        if len(own) == 1 and untimed.sum() > MOST_GAPS * (labels == own[0]).sum():
            _refuse(
                rows, untimed, f"The time {time.name} is missing where {event.name} is {own[0]},",
                "Leaving those rows out would bias the fit. A censored row needs the time up to "
                "which it was watched, such as the day on which the table was made.",
            )  # fmt: skip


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
        raise row_error(f"{fault} in {name_rows(rows, faulty)}. {advice}", rows, faulty, fault)
