"""A variable's effect at each of some values of another, with which it interacts."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from pmlcore.formula.expressions import columns_of
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.averages import REPORT, Averages, outcomes
from pmlcore.prediction.changes import Change, changes
from pmlcore.prediction.comparisons import predictions
from pmlcore.prediction.contrasts import Contrast, of_step, round_quantiles
from pmlcore.prediction.curves import Curves, curves
from pmlcore.prediction.days import as_dates
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.prediction.variables import Variable, variables_of

MOST_SETTINGS = 6  # levels of the other variable
SHARES = 0.1, 0.5, 0.9  # the quantiles at which a number is set
PROBED_ROWS, PROBED_SHARES = 500, (0.05, 0.275, 0.5, 0.725, 0.95)


def moderators(fit: Posterior, variable: Variable, of: Of = "mean") -> list[Variable]:
    """The other variables that share a term with it."""
    layout, used = fit.encoder.layout, Quantity(fit.family, of).predictors
    terms = (
        columns_of(*x.term) for x in (layout.terms if layout else ()) if x.owner.position in used
    )
    names = {name for columns in terms if variable.name in columns for name in columns}
    return [v for v in variables_of(fit, of) if v.name in names - {variable.name}] if names else []


def curves_by(fit: Posterior, x: Variable, by: Variable, of: Of = "mean") -> dict[str, Curves]:
    """The `curves` of x, if every row had each of some common values of `by`."""
    each = _settings(fit, x, by, of, Subgroups.training(fit))
    return {label: curves(fit, [own], of, over)[own] for label, (own, over) in each.items()}


def changes_by(
    fit: Posterior,
    x: Variable,
    by: Variable,
    of: Of = "mean",
    contrasts: Mapping[Variable, Contrast] | None = None,
) -> dict[str, list[Change]]:
    """Likewise its `changes`. Without a contrast, a number moves by its own round step."""
    found = {}
    for label, (own, over) in _settings(fit, x, by, of, Subgroups.training(fit)).items():
        contrast = (contrasts or {}).get(x) or (x.levels is None and of_step(x, x.step))
        each = changes(fit, [own], of, {own: contrast} if contrast else {}, over)
        found[label] = [replace(change, variable=x) for change in each]
    return found


def moderation(fit: Posterior, x: Variable, by: Variable, of: Of = "link") -> float:
    """The chance of as clear an interaction in noise: about the p-value of the clearest contrast.

    A contrast sets a change in x at one value of `by` against the same change at another. They are
    corrected for their number by the largest that the posterior's own noise gives.
    """
    rows = Subgroups.training(fit).sample(PROBED_ROWS, own_stream(fit, "rows"))
    grid = (
        x.levels
        if x.levels is not None
        else np.unique(np.quantile(x.seen, PROBED_SHARES, method="nearest"))
    )
    groups, effort, found = default_groups(fit), REPORT._replace(draws=1000), []
    for own, over in _settings(fit, x, by, of, rows).values():
        averages = Averages.over_draws(fit, [predictions(own, grid)], over, groups, effort, of)
        found.append(next(averages.values())[1:].reshape(-1, len(outcomes(fit, of)), len(grid)))
    before, after = np.triu_indices(len(grid), 1)
    steps = [means[..., after] - means[..., before] for means in found]
    gaps = np.hstack([(b - a).reshape(len(a), -1) for a, b in combinations(steps, 2)] or [[[]]])
    gaps = gaps[:, gaps.std(axis=0) > 1e-9 * np.nanstd(found, axis=1).max(initial=0)]
    if not gaps.size:
        return 1.0
    scores = gaps / gaps.std(axis=0)
    noise = np.abs(scores - scores.mean(axis=0)).max(axis=1)
    return float(np.mean(noise >= np.abs(scores.mean(axis=0)).max()))


def _settings(
    fit: Posterior, x: Variable, by: Variable, of: Of, rows: Subgroups
) -> dict[str, tuple[Variable, Subgroups]]:
    """The rows with `by` set to each value, and x as a variable of those."""
    if by.levels is None:
        marks = np.unique(round_quantiles(by.seen, SHARES))
        values = {by.written(mark): mark for mark in (marks if len(marks) > 1 else by.bounds)}
    else:
        by = by.commonest(MOST_SETTINGS)
        values = {by.label(k): value for k, value in enumerate(by.levels)}
    found = {}
    for label, value in values.items():
        is_days = by.kind == "date" and isinstance(value, float)
        over = rows.with_values(fit, "own", {by.name: as_dates(value) if is_days else value})
        own = next(v for v in variables_of(fit, of, over) if v.name == x.name)
        found[label] = replace(own, levels=x.levels), over
    return found
