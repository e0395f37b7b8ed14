"""What a change in one variable does to the expected response, averaged over the training rows.

The other variables keep each row's own values, as in Stata's `margins` (Williams 2012).
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmlcore.errors import FitWarning, listing
from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_events_in_exposure, shares_in_averages
from pmlcore.prediction.averaged_rows import AveragedRows
from pmlcore.prediction.averages import Quantities, average, outcomes
from pmlcore.prediction.contrasts import Contrast, of_step, switches
from pmlcore.prediction.population import require_choice
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.prediction.survival import require_average, usual_time
from pmlcore.prediction.variables import Variable, as_dates, variables_of
from pmlcore.report.digits import round_number

# Predictions to spend on the uncertainty. Words and figures need fewer digits than a table.
BUDGET, REPORT_BUDGET = 4e8, 5e7
STEP_BUDGET, STEP_DRAWS = 1e7, 200
CURVE_POINTS, CURVE_DRAWS = 24, 400
POINTS_PER_EDF, SMOOTH_POINTS = 8, (60, 500)  # a smooth's grid, at least and at most
MOST_LEVELS = 12
BEND = 0.15  # the share by which a step's change may differ from the step times the mean slope

Curves = dict[Label | None, pd.DataFrame]  # by outcome


def effects(
    fit: Posterior, level: float, groups: str | None, of: Of = "mean", time: float | None = None
) -> pd.DataFrame:
    """The mean slope of each number, and each level's mean difference from its reference."""
    require_choice(groups := default_groups(fit) if groups is None else groups)
    if time is None and of == "mean" and fit.family.has_baseline:
        time = usual_time(fit)
    of = Quantity.asked(fit.family, of, time=time).of
    require_average(fit, of)
    variables, counts = variables_of(fit, of), shares_in_averages(fit)
    sloped = [v for v in variables if v.levels is None and v.smooth]
    others = [v for v in variables if v not in sloped]
    wanted = [_slope(v, counts) if v.levels is None else _contrasts(v) for v in others]
    owners = sloped + [v for v, each in zip(others, wanted, strict=True) for _ in each.names]
    groups = groups if fit.groups else "own"
    table = average(fit, [_slopes(sloped), *wanted], level, groups, BUDGET, of=of)
    classes = np.arange(len(outcomes(fit))).repeat(len(owners))
    if fit.family.linear_predictors:
        table.index = [
            f"{outcomes(fit)[k]}: {x}" for k, x in zip(classes, table.index, strict=True)
        ]
    places = [variables.index(v) for v in owners] * len(outcomes(fit))
    table = table.iloc[np.lexsort(np.array([places, classes]))]
    if len(unknown := table.index[table["estimate"].isna()]):
        message = f"The effect of {listing(unknown)} is NaN. {why_undetermined(fit)}"
        warnings.warn(message, FitWarning, stacklevel=3)
    table = table.rename_axis("variable")
    return table if time is None else table.assign(time=time)


def default_groups(fit: Posterior) -> str:
    """Where a slope varies, the groups at hand are only a sample of the effects that it has."""
    varies = any(term.components != ("Intercept",) for term in fit.encoder.groups)
    return "population" if varies else "own"


def in_ratios(fit: Posterior, of: Of = "mean") -> bool:
    """Whether a report gives the factors by which a mean changes, in place of differences.

    Survival times' exposures would change too. And a difference in counts over the population of
    groups mostly shows how far above the known groups the highest ones may lie.
    """
    varies = fit.family.log_link and default_groups(fit) == "population"
    return of == "mean" and (varies or has_events_in_exposure(fit))


def curve_groups(fit: Posterior, of: Of = "mean") -> str:
    """As in `predict`. A typical group's curve has the ratios of the population."""
    groups = default_groups(fit)
    return "typical" if groups == "population" and in_ratios(fit, of) else groups


def why_undetermined(fit: Posterior) -> str:
    return (
        "The rows do not determine it: some variables always change together, or a combination of "
        f"levels never occurs, which makes {listing(fit.redundant, most=3)} redundant. Leave out "
        "a term, or make a nested factor a group effect."
    )


@dataclass(frozen=True, eq=False)
class Change:
    """A change in a variable, in words, and the mean change in the prediction that it brings."""

    outcome: Label | None  # the class whose probability changes, if there are several
    variable: Variable
    words: str
    estimate: float
    sd: float
    lower: float
    upper: float

    @property
    def is_determined(self) -> bool:
        return not np.isnan(self.estimate)

    @property
    def is_clear(self) -> bool:
        return self.lower > 0 or self.upper < 0

    @property
    def clarity(self) -> float:
        """Its sds from zero. A probability's bound shrinks the sd, but not the side nearer zero."""
        nearer = self.estimate - self.lower if self.estimate > 0 else self.upper - self.estimate
        return abs(self.estimate) / max(self.sd, nearer / 1.96) if self.sd > 0 else 0.0


def changes(
    fit: Posterior,
    variables: Sequence[Variable],
    of: Of = "mean",
    contrasts: Mapping[Variable, Contrast] | None = None,
) -> list[Change]:
    """Like `effects`, but a number moves by its contrast, or by a round step around each row.

    If the report is `in_ratios`, they are changes in the log mean.
    """
    if contrasts is None:
        contrasts = {v: of_step(v, step) for v, step in round_steps(fit, variables, of).items()}
    of = "log_mean" if in_ratios(fit, of) else of
    wanted = [_difference(v, contrasts[v]) if v in contrasts else _switches(v) for v in variables]
    owners = [v for v, each in zip(variables, wanted, strict=True) for _ in each.names]
    table = average(fit, wanted, 0.95, default_groups(fit), REPORT_BUDGET, draws=4000, of=of)
    pairs = zip(product(outcomes(fit), owners), table.itertuples(), strict=True)
    return [Change(outcome, variable, *row[:5]) for (outcome, variable), row in pairs]


def curves(
    fit: Posterior, variables: Sequence[Variable], of: Of = "mean"
) -> dict[Variable, Curves]:
    """The mean prediction if every row had a given value or level of a variable."""
    grids = {v: _grid(fit, v) if v.levels is None else v.levels for v in variables}
    wanted = [_predictions(*pair) for pair in grids.items()]
    table = average(fit, wanted, 0.95, curve_groups(fit, of), REPORT_BUDGET, CURVE_DRAWS, of)
    start = 0
    found: dict[Variable, Curves] = {variable: {} for variable in variables}
    for outcome, (variable, grid) in product(outcomes(fit), grids.items()):
        if variable.levels is not None:
            grid = list(map(variable.label, range(len(grid))))
        elif variable.kind == "date":
            grid = as_dates(grid)
        found[variable][outcome] = table.iloc[start : (start := start + len(grid))].set_axis(grid)
    return found


class Clearest(NamedTuple):
    """Some of a fit's `total` variables, each with the most sds that a term of it is from zero."""

    clarity: dict[Variable, float]
    total: int


def clearest_variables(fit: Posterior, most: int, of: Of = "mean") -> Clearest:
    errors, variables = fit.result.values.std(axis=(0, 1)), variables_of(fit, of)
    errors[fit.layout.listed] = fit.summary()["sd"]
    with np.errstate(invalid="ignore", divide="ignore"):
        sds = np.nan_to_num(np.abs(fit.centre / errors))
    by_column = fit.redundancy.expand(np.atleast_2d(fit.unpack(sds)[0]).max(axis=0))
    clarity = np.array([by_column[variable.columns].max(initial=0) for variable in variables])
    chosen = np.sort(np.argsort(-clarity, kind="stable")[:most])
    found = {variables[j].commonest(MOST_LEVELS): clarity[j] for j in chosen}
    return Clearest(found, len(variables))


def _slopes(variables: Sequence[Variable]) -> Quantities:
    """Of smooth variables, which share the work."""
    names = [variable.name for variable in variables]
    return Quantities(names, lambda rows: rows.slopes(variables), cost=0.1 * len(names))


def _slope(variable: Variable, counts: np.ndarray | None) -> Quantities:
    """Where the formula jumps, the slope is that of a step which is centred on each row."""
    if variable.smooth:
        return _slopes([variable])
    half = variable.step / 2
    low, high = (np.clip(variable.values + shift, *variable.bounds) for shift in (-half, half))
    per = np.average(high - low, weights=counts)
    return _difference(variable, Contrast(variable.name, low, high), per)


def round_steps(fit: Posterior, variables: Sequence[Variable], of: Of) -> dict[Variable, float]:
    """Each number's step, shortened until the change that it brings agrees with `effects`.

    A quarter of the change's sd is allowed too, or a slope near zero would never agree.
    """
    of = "log_mean" if in_ratios(fit, of) else of
    numbers = [v for v in variables if v.levels is None]
    steps, bent = {v: v.step for v in numbers}, [v for v in numbers if v.smooth]
    while bent := [v for v in bent if v.shorter(steps[v]) < steps[v]]:
        pairs = ((_difference(v, of_step(v, steps[v])), _slope(v, None)) for v in bent)
        wanted = [each for pair in pairs for each in pair]
        table = average(fit, wanted, 0.95, default_groups(fit), STEP_BUDGET, STEP_DRAWS, of)
        found = table[["estimate", "sd"]].to_numpy().reshape(-1, len(bent), 2, 2)
        (change, slope), (sd, _) = found.transpose(3, 2, 0, 1)
        gaps = np.abs(slope * [steps[v] for v in bent] - change)
        allowed = (BEND * np.abs(change) + sd / 4).max(axis=0)
        bent = list(compress(bent, gaps.max(axis=0) > allowed))
        steps |= {v: v.shorter(steps[v]) for v in bent}
    return steps


def _difference(variable: Variable, contrast: Contrast, per: float = 1.0) -> Quantities:
    def measure(rows: AveragedRows) -> np.ndarray:
        ends = (x[rows.positions] for x in (contrast.before, contrast.after))
        return np.diff(rows.means(variable, ends), axis=0) / per

    return Quantities([contrast.words], measure, cost=3)


def _contrasts(variable: Variable) -> Quantities:
    if variable.is_factor:
        others = range(1, len(variable.levels))
        return _from_reference(
            [f"{variable.name}[T.{variable.label(k)}]" for k in others], variable
        )
    gap = np.ptp(variable.levels) if isinstance(variable.levels, np.ndarray) else 1.0
    return _from_reference([variable.name], variable, per=gap)


def _switches(variable: Variable) -> Quantities:
    return _from_reference(switches(variable), variable)


def _from_reference(names: list[str], variable: Variable, per: float = 1.0) -> Quantities:
    at_levels = _predictions(variable, variable.levels)

    def measure(rows: AveragedRows) -> np.ndarray:
        means = at_levels.measure(rows)
        return (means[1:] - means[0]) / per

    return Quantities(names, measure, at_levels.cost)


def _predictions(variable: Variable, grid: np.ndarray) -> Quantities:
    names = [variable.name] * len(grid)
    return Quantities(names, lambda rows: rows.means_at(variable, grid), cost=1 + len(grid))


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
    """That of a call whose first argument is the variable itself."""
    if isinstance(part, Call) and part.arguments[0] == Column(variable.name):
        return part.options.get("period")
    return None


def _points(fit: Posterior, variable: Variable) -> int:
    """Enough to follow the variable's smooths through all their bends and cycles."""
    bends = [
        fit.edf.get(curve.title, 0) * max(1, np.ptp(variable.bounds) / period)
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
        shares = np.linspace(0.02, 0.98, 2 * points)
        return np.unique(np.quantile(variable.values, shares, method="nearest"))
    # Half are spread evenly, and half go where the rows are, which is where log(x) bends.
    dense = np.quantile(variable.values, np.linspace(0.02, 0.98, points // 2))
    low, high = dense[[0, -1]] if np.ptp(dense) else variable.bounds
    return np.union1d(dense, np.linspace(low, high, points // 2))
