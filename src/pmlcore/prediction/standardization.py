"""Predictions as draws, and averaged within subgroups draw by draw.

Such an average is a standardized estimate. With a census's counts as weights it is poststratified.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import DesignRows
from pmlcore.errors import DataError, FitWarning, ModelError, listing
from pmlcore.io.partitions import is_partitioned
from pmlcore.memory import memory_bytes
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.prediction.approximation import Effort
from pmlcore.prediction.averages import Averages, why_undetermined
from pmlcore.prediction.comparisons import AS_THEY_ARE
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.intervals import class_probabilities
from pmlcore.prediction.link import for_link
from pmlcore.prediction.outcomes import each_outcome, mean_outcomes
from pmlcore.prediction.outlying import describe_draws
from pmlcore.prediction.predicting import asked, asked_times
from pmlcore.prediction.quantities import Quantity, Timed
from pmlcore.prediction.rows import Given, apart, encode, on_all_rows, stacked
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.prediction.survival import (
    check_follow_up,
    require_average,
    warn_of_tails,
    within_follow_up,
)

EFFORT = Effort(np.inf, 0.02, persists=True)
COPIES = 3  # of the draws that are in memory as their table is made


def predict_by(
    fit: Posterior,
    data: Any,
    of: str,
    level: float,
    groups: str,
    plug_in: bool,
    time: Any,
    by: Any,
    weights: Any,
    given: Given,
) -> pd.DataFrame:
    """The columns of `predict`, with a row for each subgroup."""
    if plug_in:
        raise ModelError("An average `by` subgroups is taken draw by draw. Leave out `plug_in`.")
    ends = tails(level)
    quantities, kinds, groups = _asked(fit, of, groups, time, by)
    over = Subgroups.of(fit, data, groups, by, weights, given, known=of == "outcome")

    def table(quantity: Quantity) -> np.ndarray:
        rows = _ready(fit, quantity, over)
        if quantity.of == "outcome":
            return describe_draws(mean_outcomes(fit, rows, groups), ends)
        averages = Averages.for_table(fit, [AS_THEY_ARE], rows, groups, EFFORT, quantity.of)
        return averages.table(level)[COLUMNS].to_numpy()

    return _by_subgroup(fit, [*map(table, quantities)], over, kinds, COLUMNS)


def predict_draws(
    fit: Posterior, data: Any, of: str, groups: str, time: Any, by: Any, weights: Any, given: Given
) -> pd.DataFrame:
    """A row for each draw, and a column for each row that `predict` gives."""
    quantities, kinds, groups = _asked(fit, of, groups, time, by)
    draws = PosteriorDraws(fit, plug_in=False)
    numbers = pd.RangeIndex(len(draws.values), name="draw")
    if by is None:
        require_by(weights)
        return _of_rows(draws, data, quantities, kinds, groups, given).set_axis(numbers, axis=1).T
    over = Subgroups.of(fit, data, groups, by, weights, given, known=of == "outcome")
    _require_room(len(over.members) * (1 if kinds is None else len(kinds)), len(numbers))

    def values(quantity: Quantity) -> np.ndarray:
        rows = _ready(fit, quantity, over)
        if quantity.of == "outcome":
            return mean_outcomes(fit, rows, groups)
        averages = Averages.over_draws(fit, [AS_THEY_ARE], rows, groups, EFFORT, quantity.of)
        return np.hstack([*averages.values()])[1:].T

    return _by_subgroup(fit, [*map(values, quantities)], over, kinds, numbers).T


def require_by(weights: Any) -> None:
    if weights is not None:
        raise ModelError("`weights` are for an average. Say over what, or give by=[] for all rows.")


def _asked(
    fit: Posterior, of: str, groups: str, time: Any, by: Any
) -> tuple[list[Quantity], pd.Index | None, str]:
    """The quantities, the times or classes that each row or subgroup has, and the `groups`."""
    if time is not None:
        timed, times = asked_times(fit, of, time)
        return [Quantity(fit.family, own) for own in timed], times, groups
    quantity, groups = asked(fit, of, groups)
    is_likeliest = by is None and of == "mean"  # As in `predict`, a row has only that class.
    classes = [] if is_likeliest else quantity.classes
    return [quantity], pd.Index(classes, name="class") if classes else None, groups


def _ready(fit: Posterior, quantity: Quantity, over: Subgroups) -> Subgroups:
    require_average(fit, quantity.of, over.inputs)
    return replace(over, inputs=for_link(fit, over.inputs)) if quantity.of == "link" else over


def _by_subgroup(
    fit: Posterior, parts: list[np.ndarray], over: Subgroups, kinds: pd.Index | None, columns: Any
) -> pd.DataFrame:
    """A table by subgroup, from an array (subgroup and class, column) for each time."""
    index = pd.Index(["all"]) if over.index is None else over.index
    wide = pd.DataFrame(np.hstack([part.reshape(len(index), -1) for part in parts]), index)
    unknown = wide.isna().all(axis=1) & np.array([len(own) > 0 for own in over.members])
    if unknown.any() and len(fit.redundancy.dropped):
        message = f"The average of {listing(index[unknown])} is NaN. {why_undetermined(fit)}"
        warnings.warn(message, FitWarning, stacklevel=4)
    if kinds is None:
        return wide.set_axis(columns, axis=1)
    table = stacked(wide, kinds, columns)
    return table.droplevel(0) if over.index is None else table


def _of_rows(
    draws: PosteriorDraws,
    data: Any,
    quantities: list[Quantity],
    kinds: pd.Index | None,
    groups: str,
    given: Given,
) -> pd.DataFrame:
    """(row, draw)."""
    fit, count = draws.fit, len(draws.values)
    if is_partitioned(data):
        raise DataError("Draws for each row need the rows in memory. Give some of the table's.")
    rows = encode(fit, data, groups, known=quantities[0].of == "outcome", given=given)
    _require_room(len(rows.index) * (1 if kinds is None else len(kinds)), count)
    check_follow_up(fit, rows, [quantity.of for quantity in quantities])
    inputs = apart(fit, rows, groups)
    parts = [_each_row(draws, inputs, quantity, groups) for quantity in quantities]
    wide = on_all_rows(pd.DataFrame(np.hstack(parts), copy=False), rows)
    return wide if kinds is None else stacked(wide, kinds, range(count))


def _each_row(
    draws: PosteriorDraws, rows: DesignRows, quantity: Quantity, groups: str
) -> np.ndarray:
    """(row, draw), with any classes side by side."""
    fit, of = draws.fit, quantity.of

    def piece(rows: DesignRows) -> np.ndarray:
        values = draws.each(rows, groups, of)
        if values.ndim == 2:
            return values
        if of != "mean":
            return np.hstack([*values])
        best = class_probabilities(PosteriorDraws.of(fit, plug_in=False), rows).argmax(axis=1)
        return values[best, np.arange(len(rows))]

    def every(rows: DesignRows) -> np.ndarray:
        return np.vstack(draws.in_pieces(rows, piece))

    if isinstance(of, Timed):
        return within_follow_up(fit, rows, of.time, every, len(draws.values))
    if of in ("mean", "median", "outcome") and not fit.family.has_baseline:
        warn_of_tails(fit, rows, of)
    if of == "outcome":
        return each_outcome(fit, rows, groups)
    return every(for_link(fit, rows) if of == "link" else rows)


def _require_room(columns: int, draws: int) -> None:
    if (size := 8 * COPIES * columns * draws) > memory_bytes():
        raise ModelError(
            f"{draws:,} draws of {columns:,} predictions would need {size / 1e9:,.0f} GB. "
            "Average the rows with `by`, or give fewer of them."
        )
