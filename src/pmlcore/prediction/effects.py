"""What a change in one variable does to a prediction, averaged over some rows.

The other variables keep each row's own values, as in Stata's `margins` (Williams 2012).
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import FitWarning, ModelError, listing, shown, suggestion
from pmlcore.formula.expressions import Call
from pmlcore.posterior import Posterior
from pmlcore.prediction.approximation import Effort
from pmlcore.prediction.averages import Averages, outcomes, why_undetermined
from pmlcore.prediction.comparisons import (
    DIFFERENCE,
    SCALES,
    Scale,
    between_levels,
    slopes,
    step_slope,
)
from pmlcore.prediction.population import default_groups, require_choice
from pmlcore.prediction.quantities import Of, Quantity, Timed
from pmlcore.prediction.rows import Given, ordered_index
from pmlcore.prediction.subgroups import WEIGHING, Subgroups, as_list
from pmlcore.prediction.survival import require_average, usual_time
from pmlcore.prediction.variables import Variable, variables_of

EFFORT = Effort(4e8, 0.02, persists=True)
NO_ORIGIN = "log", "log2", "log10", "log1p", "scale", "center"  # of a transformed response
MOST_PAIRED = 100  # levels


@dataclass(frozen=True)
class Question:
    """The arguments of `Fit.effects` that say what is compared."""

    variables: Any = None
    scale: str = "difference"
    pairwise: bool = False
    groups: str | None = None
    of: str = "mean"
    time: Any = None


def effects(
    fit: Posterior,
    question: Question,
    level: float,
    data: Any = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    weights: Any = None,
    given: Given = None,
) -> pd.DataFrame:
    """The mean slope of each number, and each level's mean difference from its reference."""
    if isinstance(level, str | list):
        raise ModelError(f"Name the variables, as in effects(variables={shown(level)}).")
    settings = _settings(fit, at)
    require_choice(
        groups := _groups(fit, [*as_list(by), *settings[0]])
        if question.groups is None
        else question.groups
    )
    quantities = _quantities(fit, question)
    scale = _scale(fit, question.scale, quantities[0])
    if data is not None:
        over = Subgroups.of(fit, data, groups, by, weights, given, weighing=(*WEIGHING, "trials"))
    elif given:
        raise ModelError(f"There is no option `{next(iter(given))}` for the training rows.")
    else:
        over = Subgroups.training(fit, by, weights)
    tables = []
    for values in settings:
        own = over.with_values(fit, groups, values) if values else over
        parts = (_table(fit, question, each.of, own, groups, scale, level) for each in quantities)
        table = pd.concat(parts).sort_values("subgroup", kind="stable")
        tables.append(_indexed(table, values, over.index, by_time=bool(np.ndim(question.time))))
    table = pd.concat(tables)
    _warn_of_nan(fit, table, scale)
    return table


def _groups(fit: Posterior, columns: list[Any]) -> str:
    """An effect in each of a grouping's levels is that in the level's own group."""
    groupings = {name for term in fit.encoder.groups for name in term.labels}
    named = {each if isinstance(each, str) else getattr(each, "name", None) for each in columns}
    return "own" if named & groupings else default_groups(fit)


def _quantities(fit: Posterior, question: Question) -> list[Quantity]:
    """A quantity for each time.

    A rating has its score, which has no ratios, and then its classes.
    """
    of, time = question.of, question.time
    if time is None and of == "mean" and fit.family.has_baseline:
        time = usual_time(fit)
    times = [time] if np.ndim(time) == 0 else [*time] or [np.nan]
    asked = [Quantity.asked(fit.family, of, ("link",), own) for own in times]
    by_class = fit.family.cutpoints and of == "mean"
    each_class = [Quantity(fit.family, "probability")] if by_class else []
    return each_class if by_class and question.scale != "difference" else asked + each_class


def _scale(fit: Posterior, name: str, quantity: Quantity) -> Scale:
    if not isinstance(name, str) or name not in SCALES:
        raise ModelError(f"`scale` cannot be {shown(name)}. {suggestion(name, SCALES)}")
    if name == "odds_ratio" and not quantity.is_probability:
        raise ModelError('Only a probability has odds, and this is none. Use scale="ratio".')
    if name == "ratio" and quantity.of == "link":
        raise ModelError("A linear predictor has no ratios. Leave out `scale`, or `of`.")
    response = fit.encoder.parsed and fit.encoder.parsed.response
    if (
        name == "ratio"
        and isinstance(response, Call)
        and response.function in NO_ORIGIN
        and not quantity.is_parameter
    ):
        raise ModelError(
            f"A ratio of means of {response.name} would depend on the units. For ratios, fit the "
            'plain response with family="lognormal" or "gamma".'
        )
    return SCALES[name]


def _settings(fit: Posterior, at: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Every combination of the values in `at`."""
    if at is None:
        return [{}]
    if not (isinstance(at, Mapping) and fit.formula):
        raise ModelError('`at` takes values for columns of a formula, as in at={"age": [30, 50]}.')
    for name in at:
        if name not in fit.encoder.predictors:
            hint = suggestion(name, fit.encoder.predictors)
            raise ModelError(f"`at` names {shown(name)}, which is no predictor. {hint}")
    each = [[*values] if pd.api.types.is_list_like(values) else [values] for values in at.values()]
    if not all(each):
        raise ModelError("`at` needs at least one value for each of its columns.")
    return [dict(zip(at, values, strict=True)) for values in product(*each)]


def _table(
    fit: Posterior,
    question: Question,
    of: Of,
    over: Subgroups,
    groups: str,
    scale: Scale,
    level: float,
) -> pd.DataFrame:
    """The effects on one quantity, with the position of each row's `subgroup`."""
    require_average(fit, of, over.inputs)
    variables = _chosen(variables_of(fit, of, over), question)
    sloped = [v for v in variables if v.levels is None and v.smooth]
    others = [v for v in variables if v not in sloped]
    wanted = [
        step_slope(v, scale) if v.levels is None else between_levels(v, scale, question.pairwise)
        for v in others
    ]
    owners = sloped + [v for v, each in zip(others, wanted, strict=True) for _ in each.names]
    averages = Averages.for_table(fit, [slopes(sloped, scale), *wanted], over, groups, EFFORT, of)
    table = averages.table(level, ratios=scale is not DIFFERENCE, checked=True)
    classes, subgroups = outcomes(fit, of), len(over.members)
    each = product(range(subgroups), classes, owners)
    table.index = [
        x if c is None else f"{c}: {x}" for x, (_, c, _) in zip(table.index, each, strict=True)
    ]
    order = np.argsort([variables.index(v) for v in owners], kind="stable")
    table = table.iloc[
        np.arange(len(table)).reshape(subgroups * len(classes), -1)[:, order].ravel()
    ]
    table = table.assign(subgroup=np.arange(subgroups).repeat(len(classes) * len(owners)))
    return table.assign(time=of.time) if isinstance(of, Timed) else table


def _chosen(variables: Sequence[Variable], question: Question) -> list[Variable]:
    by_name = {variable.name: variable for variable in variables}
    names = by_name if question.variables is None else as_list(question.variables)
    for name in names:
        if not isinstance(name, str) or name not in by_name:
            hint = suggestion(name, by_name) if by_name else "The model has none."
            raise ModelError(
                f"{shown(name)} is no variable with an effect on this prediction. {hint}"
            )
    chosen = [by_name[name] for name in dict.fromkeys(names)]
    for variable in chosen:
        if variable.levels is None and not np.ptp(variable.bounds):
            raise ModelError(
                f"{variable.name} has one value in these rows, and a saved fit does not know its "
                "range. Leave it out of `variables`, or use pml.load(path, data=...)."
            )
        if question.pairwise and variable.is_factor and len(variable.levels) > MOST_PAIRED:
            raise ModelError(
                f"{variable.name} has {len(variable.levels):,} levels, and at most {MOST_PAIRED} "
                "are compared in pairs. Take the pairs that you need from predict_draws."
            )
    return chosen


def _indexed(
    table: pd.DataFrame, values: Mapping[str, Any], subgroups: pd.Index | None, by_time: bool
) -> pd.DataFrame:
    """The table by the `values` that were set, then by subgroup and time, and then by effect."""
    places, table = table["subgroup"].to_numpy(int), table.drop(columns="subgroup")
    keys = [pd.Index([value] * len(table), name=name) for name, value in values.items()]
    if subgroups is not None:
        keys += [subgroups.get_level_values(k)[places] for k in range(subgroups.nlevels)]
    keys += [pd.Index(table.pop("time"))] if by_time else []
    names = table.index.rename("variable")
    return table.set_axis(ordered_index([*keys, names]) if keys else names)


def _warn_of_nan(fit: Posterior, table: pd.DataFrame, scale: Scale) -> None:
    unknown = table.index[table["estimate"].isna()].get_level_values(-1).unique()
    reasons = [why_undetermined(fit)] if len(fit.redundancy.dropped) else []
    if scale is not DIFFERENCE:
        reasons.append(
            'A ratio needs a mean that is surely above 0, and scale="difference" does not.'
        )
    if len(unknown) and reasons:
        message = f"The effect of {listing(unknown)} is NaN. {' '.join(reasons)}"
        warnings.warn(message, FitWarning, stacklevel=4)
