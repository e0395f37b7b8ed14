"""The change in each variable that a report states, and what it does to the mean prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from pmlcore.formula.expressions import calls_to, columns_of
from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.posterior.training import has_events_in_exposure
from pmlcore.prediction.approximation import Effort
from pmlcore.prediction.averages import REPORT, average, outcomes
from pmlcore.prediction.comparisons import between_levels, difference, slopes
from pmlcore.prediction.contrasts import Contrast, of_step, switches
from pmlcore.prediction.level_order import reading_order
from pmlcore.prediction.measuring import Quantities
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.quantities import Of
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.prediction.variables import Variable, variables_of

STEPS = Effort(1e7, 0.2, draws=200)
MOST_LEVELS, DRAWN_ROWS = 12, 10_000
BEND = 0.15  # the share by which a step's change may differ from the step times the mean slope


def in_ratios(fit: Posterior, of: Of = "mean") -> bool:
    """Whether a report gives the factors by which a mean changes, in place of differences.

    Survival times' exposures would change too. And a difference in counts over the population of
    groups mostly shows how far above the known groups the highest ones may lie.
    """
    varies = fit.family.log_link and default_groups(fit) == "population"
    return of == "mean" and (varies or has_events_in_exposure(fit))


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
        """The estimate's distance from zero, in sds.

        A probability's bound shrinks the sd, so the interval's side nearer zero counts too.
        """
        nearer = self.estimate - self.lower if self.estimate > 0 else self.upper - self.estimate
        return abs(self.estimate) / max(self.sd, nearer / 1.96) if self.sd > 0 else 0.0


def changes(
    fit: Posterior,
    variables: Sequence[Variable],
    of: Of = "mean",
    contrasts: Mapping[Variable, Contrast] | None = None,
    over: Subgroups | None = None,
) -> list[Change]:
    """Like `effects`, but a number moves by its contrast, or by a round step around each row.

    If the report is `in_ratios`, they are changes in the log mean.
    """
    if contrasts is None:
        contrasts = {v: of_step(v, step) for v, step in round_steps(fit, variables, of).items()}
    of = "log_mean" if in_ratios(fit, of) else of
    wanted = [difference(v, contrasts[v]) if v in contrasts else _switches(v) for v in variables]
    owners = [v for v, each in zip(variables, wanted, strict=True) for _ in each.names]
    table = average(fit, wanted, default_groups(fit), REPORT, of, over)
    pairs = zip(product(outcomes(fit, of), owners), table.itertuples(), strict=True)
    return [Change(outcome, variable, *row[:5]) for (outcome, variable), row in pairs]


def in_drawn_rows(
    fit: Posterior, numbers: Sequence[Variable], of: Of
) -> tuple[Subgroups, dict[Variable, Variable]]:
    """The `drawn_rows`, and for each number as a variable of those, the one that was given."""
    if fit.rows <= DRAWN_ROWS or not numbers:
        return Subgroups.training(fit), {v: v for v in numbers}
    over = drawn_rows(fit)
    own = {v.name: v for v in variables_of(fit, of, over)}
    return over, {own[v.name]: v for v in numbers}


def drawn_rows(fit: Posterior) -> Subgroups:
    """The training rows, or as many of them as a figure needs."""
    return Subgroups.training(fit).sample(DRAWN_ROWS, own_stream(fit, "rows"))


def round_steps(fit: Posterior, variables: Sequence[Variable], of: Of) -> dict[Variable, float]:
    """Each number's step, shortened until the change that it brings agrees with `effects`.

    A quarter of the change's sd is allowed too, or a slope near zero would never agree.
    """
    over, numbers = in_drawn_rows(fit, [v for v in variables if v.levels is None], of)
    of = "log_mean" if in_ratios(fit, of) else of
    steps, bent = {v: v.step for v in numbers}, [v for v in numbers if v.smooth]
    while bent := [v for v in bent if v.shorter(steps[v]) < steps[v]]:
        pairs = ((difference(v, of_step(v, steps[v])), slopes([v])) for v in bent)
        wanted = [each for pair in pairs for each in pair]
        table = average(fit, wanted, default_groups(fit), STEPS, of, over)
        found = table[["estimate", "sd"]].to_numpy().reshape(-1, len(bent), 2, 2)
        (change, slope), (sd, _) = found.transpose(3, 2, 0, 1)
        gaps = np.abs(slope * [steps[v] for v in bent] - change)
        allowed = (BEND * np.abs(change) + sd / 4).max(axis=0)
        bent = list(compress(bent, gaps.max(axis=0) > allowed))
        steps |= {v: v.shorter(steps[v]) for v in bent}
    return {numbers[v]: step for v, step in steps.items()}


def _switches(variable: Variable) -> Quantities:
    """A number with two values goes from one to the other, however far apart they are."""
    return replace(between_levels(replace(variable, is_factor=True)), names=switches(variable))


class Clearest(NamedTuple):
    """Some of a fit's `total` variables, each with the most sds that a term of it is from zero.

    `by_column` has those sds for each column of the design.
    """

    clarity: dict[Variable, float]
    total: int
    by_column: np.ndarray


def clearest_variables(
    fit: Posterior, most: int, of: Of = "mean", focus: str | None = None
) -> Clearest:
    """The `most` variables whose terms lie the most sds from zero, always with any `focus`."""
    errors, variables = fit.result.values.std(axis=(0, 1)), variables_of(fit, of)
    errors[fit.layout.listed] = fit.summary()["sd"]
    with np.errstate(invalid="ignore", divide="ignore"):
        sds = np.nan_to_num(np.abs(fit.centre / errors))
    by_column = fit.redundancy.expand(np.atleast_2d(fit.unpack(sds)[0]).max(axis=0))
    clarity = np.array([by_column[variable.columns].max(initial=0) for variable in variables])
    chosen = np.sort(np.lexsort(np.array([-clarity, [v.name != focus for v in variables]]))[:most])
    found = {_as_stated(fit, variables[j]): clarity[j] for j in chosen}
    return Clearest(found, len(variables), by_column)


def _as_stated(fit: Posterior, variable: Variable) -> Variable:
    """A factor with its common levels. A rare reference gives way, unless the formula names it."""
    calls = calls_to("C", *fit.encoder.parsed.variables) if fit.encoder.parsed else []
    named = columns_of(*(call for call in calls if call.options.get("ref") is not None))
    if variable.is_factor and len(variable.levels) > 2 and variable.name not in named:
        variable = variable.from_commonest()
    if (variable := variable.commonest(MOST_LEVELS)).levels is None:
        return variable
    others = [level for level in reading_order(variable) if level]
    return replace(variable, levels=variable.levels.take([0, *others]))
