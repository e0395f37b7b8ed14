"""The results that several sections of a fit's report share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from pmlcore.criticism.misfits import Misfit, find_misfit
from pmlcore.criticism.replicates import Calibration, Replicates
from pmlcore.criticism.sensitivity import sensitivity
from pmlcore.criticism.survival.review import Review
from pmlcore.errors import PmlError
from pmlcore.formula.expressions import columns_of
from pmlcore.io.labels import Label
from pmlcore.pages import ratios, smooths, wording
from pmlcore.pages.horizon import stated_quantity
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event, responses
from pmlcore.prediction import effects
from pmlcore.prediction.averages import outcomes
from pmlcore.prediction.contrasts import Contrast, of_bend, of_step
from pmlcore.prediction.effects import Change, Curves
from pmlcore.prediction.quantities import Of, Timed
from pmlcore.prediction.smooths import PartialEffect, smooths_of
from pmlcore.prediction.spans import Span, spans
from pmlcore.prediction.variables import Variable
from pmlcore.priors import Jeffreys
from pmlcore.report import Text

MOST_VARIABLES, MOST_FINDINGS = 20, 6
# The prior's influence is measured for so many parameters. Where that takes fresh draws, or a
# pass over the design for each draw, it is measured for designs of so many cells.
MOST_SCALED, MOST_CELLS = 1000, 500_000
MOST_PENALIZED = 120  # columns of smooths, where it takes fresh draws
FINEST_POINTS = 0.001  # of a share without the event
# How the families' cautions open, by the fault that they speak of.
CAUTIONS = {
    "The counts are overdispersed": "spread",
    "The amounts have a longer tail": "tail",
    "The residuals of the logarithms are skewed": "tail",
}

NEEDS_ROWS = Text(
    "This part needs the rows, and neither a saved fit nor a fit to a partitioned table holds "
    "them. To see it, load the fit with pml.load(path, data=...), or fit a sample in memory.",
    "quiet",
)


def is_dear_to_sample(fit: Posterior) -> bool:
    """Whether the fit has no draws from its posterior, and they would take long to make."""
    penalized = fit.encoder.width - len(fit.encoder.terms)
    return not fit.specification.is_exact and (_is_large(fit) or penalized > MOST_PENALIZED)


def _is_large(fit: Posterior) -> bool:
    return fit.rows * fit.encoder.width > MOST_CELLS


@dataclass(frozen=True, eq=False)
class Subject:
    """The fit that a report describes, and its effects, checks and sensitivity.

    Each result is computed once, when a section first asks for it. `truth` has the parameters of a
    simulated table. The effects are those on the mean, or on the parameter that `of` names.
    For times to an event, survival at a `time` takes the place of the mean.
    """

    fit: Posterior
    truth: Mapping[str, float]
    of: str = "mean"
    time: float | None = None
    focus: str | None = None

    @cached_property
    def quantity(self) -> Of:
        """What the effects are changes in."""
        return stated_quantity(self.fit, self.time) if self.of == "mean" else self.of

    @cached_property
    def further(self) -> list["Subject"]:
        """One for each parameter whose formula has a variable."""
        each = (replace(self, of=name) for name in self.fit.encoder.modelled if self.has_rows)
        return [subject for subject in each if subject.variables.total]

    @property
    def in_ratios(self) -> bool:
        return self.quantity == "link" or effects.in_ratios(self.fit, self.quantity)

    @property
    def in_points(self) -> bool:
        """Whether the effects are on a probability."""
        return wording.predicts_probability(self.fit, self.quantity)

    @property
    def finest(self) -> float:
        """The last place to print an effect to. Far out in time, a share is next to nothing."""
        return FINEST_POINTS if isinstance(self.quantity, Timed) else 0.0

    @property
    def has_rows(self) -> bool:
        return self.fit.design is not None

    @property
    def simulates(self) -> bool:
        """Whether there can be predictive checks."""
        return self.has_rows and not wording.without_outcomes(self.fit)

    @property
    def uses_prior(self) -> bool:
        return self.fit.specification.uses_prior

    @property
    def intervals(self) -> str:
        if not self.uses_prior:
            return "95% confidence intervals"
        exact = self.fit.specification.is_exact
        return f"{'' if exact else 'approximate '}95% credible intervals"

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.fit.summary()

    @cached_property
    def variables(self) -> effects.Clearest:
        """Those that the report has room for."""
        return effects.clearest_variables(self.fit, MOST_VARIABLES, self.quantity)

    @cached_property
    def changes(self) -> list[Change]:
        """A step in each variable or, where a smooth bends, its span from lowest to highest."""
        classes, variables = outcomes(self.fit), [*self.variables.clarity]
        return sorted(
            [*self._changes_in(self.quantity), *self._spans],
            key=lambda c: (classes.index(c.outcome), variables.index(c.variable)),
        )

    @cached_property
    def log_ratios(self) -> dict[str, Change]:
        """The log hazard or time ratio of each step in `changes` that has one, by its words."""
        if not is_time_to_event(self.fit) or self.of != "mean" or self.in_ratios:
            return {}
        found = (c for c in self._changes_in("link") if c.sd > 1e-12)
        return {c.words: c for c in found if not ratios.changes_shape(self.fit, c.variable)}

    def _changes_in(self, of: Of) -> list[Change]:
        steps = {variable: of_step(variable, step) for variable, step in self.steps.items()}
        found, bent = effects.changes(self.fit, self._straight, of, steps), self._bent
        return [*found, *effects.changes(self.fit, [*bent], of, bent)] if bent else found

    @cached_property
    def _bent(self) -> dict[Variable, Contrast]:
        """The numbers in which a step has no one hazard or time ratio, and what is used instead."""
        if not is_time_to_event(self.fit) or self.of != "mean":
            return {}
        curved = {span.variable for span in self._spans}
        return {v: c for v in self.variables.clarity if v not in curved and (c := of_bend(v))}

    @cached_property
    def _spans(self) -> list[Span]:
        return spans(self.fit, self._smooth_curves, self.quantity)

    @cached_property
    def _straight(self) -> list[Variable]:
        curved = {span.variable for span in self._spans} | {*self._bent}
        return [variable for variable in self.variables.clarity if variable not in curved]

    @cached_property
    def steps(self) -> dict[Variable, float]:
        """Of the numbers whose change is a step around each row's value."""
        return effects.round_steps(self.fit, self._straight, self.quantity)

    @cached_property
    def _smooth_curves(self) -> dict[Variable, Curves]:
        inputs = columns_of(*(smooth.call for smooth in smooths_of(self.fit, self.quantity)))
        variables = [v for v in self.variables.clarity if v.name in inputs and v.levels is None]
        return effects.curves(self.fit, variables, self.quantity)

    @cached_property
    def partial_effects(self) -> list[PartialEffect]:
        return smooths.first_effects(self.fit)

    @cached_property
    def leading(self) -> list[Change]:
        """The clearest change of each of the clearest variables.

        A variable's terms count too, since a curve that falls and rises may average to nothing.
        """
        best = {
            c.variable: c
            for c in sorted(self.changes, key=lambda c: (self.is_plausible(c), c.clarity))
        }
        by_term = self.variables.clarity
        ranked = sorted(best.values(), key=lambda c: -max(c.clarity, by_term[c.variable]))
        return ranked[:MOST_FINDINGS]

    def is_plausible(self, change: Change) -> bool:
        """Whether it is determined, and no larger than the difference between some two rows."""
        return change.is_determined and abs(change.estimate) <= self._widest_change

    @cached_property
    def _widest_change(self) -> float:
        """A probability or a score has bounds of its own, and offsets can hide a wide range."""
        fit = self.fit
        has_offset = "offset" in fit.encoder.expressions
        if fit.family.scores or fit.follow_up or has_offset or self.in_ratios or self.of != "mean":
            return np.inf
        return 1.01 * np.ptp(responses(fit, "a report")) or np.inf

    @cached_property
    def curves(self) -> dict[Variable, Curves]:
        variables, known = [change.variable for change in self.leading], self._smooth_curves
        others = [variable for variable in variables if variable not in known]
        found = known | effects.curves(self.fit, others, self.quantity)
        return {variable: found[variable] for variable in variables}

    @cached_property
    def replicates(self) -> Replicates:
        return Replicates.of(self.fit)

    @cached_property
    def suspicions(self) -> dict[str, str]:
        """The cautions that a predictive check can follow up, by fault."""
        pairs = product(CAUTIONS.items(), self.fit.cautions)
        return {fault: text for (opening, fault), text in pairs if text.startswith(opening)}

    @cached_property
    def review(self) -> Review | None:
        """The checks that take the place of the replicates, for a Surv(...) response."""
        if not (self.fit.follow_up and self.has_rows):
            return None
        marks = [self.quantity.time] if isinstance(self.quantity, Timed) else []
        return Review(self.fit, marks, {v.name: step for v, step in self.steps.items()})

    @cached_property
    def misfit(self) -> Misfit:
        if self.review and not self.fit.result.failures:
            return self.review.misfit
        if not self.simulates or self.fit.result.failures:
            return Misfit()
        return find_misfit(self.fit, self.replicates, self.suspicions)

    @cached_property
    def calibration(self) -> dict[Label, Calibration]:
        return Calibration.by_class(self.fit)

    @cached_property
    def sensitivity(self) -> pd.DataFrame | str:
        """The table, or why there is none."""
        fit = self.fit
        if fit.result.failures or fit.family.working:
            return "Measuring it needs a sound fit of the response's whole distribution."
        by_rows = isinstance(fit.specification.prior, Jeffreys) and _is_large(fit)
        if by_rows or is_dear_to_sample(fit) or len(self.summary) > MOST_SCALED:
            return "For a model of this size it takes too long here. fit.sensitivity() gives it."
        try:
            return sensitivity(fit)
        except PmlError as error:
            return str(error)

    @cached_property
    def holds_truth(self) -> pd.Series:
        """For each parameter with a known value, whether its interval holds that."""
        known = self.summary[self.summary.index.isin(list(self.truth))]
        true = pd.Series(self.truth, dtype=float)[known.index]
        return (known["lower"] <= true) & (true <= known["upper"])
