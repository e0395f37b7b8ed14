"""The mean prediction if every row had a given value of one variable, along a grid of values."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.prediction.averages import REPORT, average, outcomes
from pmlcore.prediction.changes import in_ratios
from pmlcore.prediction.comparisons import predictions
from pmlcore.prediction.days import as_dates
from pmlcore.prediction.level_order import reading_order
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.quantities import Of
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.prediction.variables import Variable
from pmlcore.report.digits import round_number

CURVE_POINTS, CURVE_DRAWS = 24, 400
POINTS_PER_EDF, SMOOTH_POINTS = 8, (60, 500)  # a smooth's grid, at least and at most

Curves = dict[Label | None, pd.DataFrame]  # by outcome


def curve_groups(fit: Posterior, of: Of = "mean") -> str:
    """The `groups` option for a curve. A typical group's curve has the population's ratios."""
    groups = default_groups(fit)
    return "typical" if groups == "population" and in_ratios(fit, of) else groups


def curves(
    fit: Posterior, variables: Sequence[Variable], of: Of = "mean", over: Subgroups | None = None
) -> dict[Variable, Curves]:
    """The mean prediction if every row had a given value or level of a variable."""
    grids = {
        v: _grid(fit, v) if v.levels is None else v.levels.take(reading_order(v)) for v in variables
    }
    wanted = [predictions(*pair) for pair in grids.items()]
    table = average(
        fit, wanted, curve_groups(fit, of), REPORT._replace(draws=CURVE_DRAWS), of, over
    )
    start = 0
    found: dict[Variable, Curves] = {variable: {} for variable in variables}
    for outcome, (variable, grid) in product(outcomes(fit, of), grids.items()):
        if variable.levels is not None:
            grid = list(map(variable.written, grid))
        elif variable.kind == "date":
            grid = as_dates(grid)
        found[variable][outcome] = table.iloc[start : (start := start + len(grid))].set_axis(grid)
    return found


def cycle_of(fit: Posterior, variable: Variable) -> float | None:
    """The period, if the variable is only in smooths with that period and its values go round."""
    terms = fit.encoder.layout.terms if fit.encoder.layout else ()
    periods = {
        _period(part, variable)
        for term in terms
        for part in term.term
        if variable.name in columns_of(part)
    }
    period = periods.pop() if len(periods) == 1 and not variable.slopes else None
    return period if period and np.ptp(variable.bounds) > period else None


def _period(part: Expression, variable: Variable) -> float | None:
    """The period of a call whose first argument is the variable itself."""
    if isinstance(part, Call) and part.arguments[0] == Column(variable.name):
        return part.options.get("period")
    return None


def _points(fit: Posterior, variable: Variable) -> int:
    """Enough to follow the variable's smooths through all their bends and cycles.

    A surface's bends multiply those of its two inputs.
    """
    bends = [
        fit.edf.get(curve.title, 0) ** (1 / len(curve.smooth.inputs))
        * max(1, np.ptp(variable.bounds) / period)
        for curve in fit.encoder.curves
        if variable.name in columns_of(curve.smooth.call)
        for period in [_period(curve.smooth.call, variable) or np.inf]
    ]
    return int(np.clip(POINTS_PER_EDF * max(bends), *SMOOTH_POINTS)) if bends else CURVE_POINTS


def _grid(fit: Posterior, variable: Variable) -> np.ndarray:
    """Values over the middle 96% of the rows, or over one cycle.

    A formula that jumps is tried only on values seen.
    """
    points = _points(fit, variable)
    if period := cycle_of(fit, variable):
        start = np.floor(variable.bounds[0] / (step := round_number(period / 20))) * step
        return np.linspace(start, start + period, points)
    if not variable.smooth:
        shares = np.linspace(0.02, 0.98, max(points, 2 * CURVE_POINTS))
        return np.unique(np.quantile(variable.seen, shares, method="nearest"))
    # Half are spread evenly, and half go where the rows are, which is where log(x) bends.
    dense = np.quantile(variable.seen, np.linspace(0.02, 0.98, points // 2))
    low, high = dense[[0, -1]] if np.ptp(dense) else variable.bounds
    return np.union1d(dense, np.linspace(low, high, points // 2))
