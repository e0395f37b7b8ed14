"""The results that several sections of a fit's report share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from pmlcore.criticism.meta_analysis import Studies, is_meta_analysis
from pmlcore.criticism.misfits import Misfit, find_misfit
from pmlcore.criticism.replicates import Calibration, Replicates
from pmlcore.criticism.sensitivity import sensitivity
from pmlcore.criticism.survival.review import Review
from pmlcore.errors import PmlError
from pmlcore.io.labels import Label
from pmlcore.pages import smooths, wording
from pmlcore.pages.focus import with_effects
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.posterior import Posterior
from pmlcore.prediction.quantities import Timed
from pmlcore.prediction.smooths import PartialEffect
from pmlcore.priors import Jeffreys
from pmlcore.report import Text

# The prior's influence is measured for so many parameters. Where that takes fresh draws, or a
# pass over the design for each draw, it is measured for designs of so many cells.
MOST_SCALED, MOST_CELLS = 1000, 500_000
MOST_PENALIZED = 120  # columns of smooths, where it takes fresh draws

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
    simulated table, `time` is when survival is stated, and `focus` is the column of interest.
    """

    fit: Posterior
    truth: Mapping[str, float]
    time: float | None = None
    focus: str | None = None

    @cached_property
    def effects(self) -> StatedEffects:
        """The effects on the mean, which need the rows."""
        return StatedEffects(self.fit, "mean", self.time, self.focus)

    @cached_property
    def further(self) -> list[StatedEffects]:
        """The effects on each parameter whose formula has a variable."""
        names = self.fit.encoder.modelled if self.has_rows else ()
        each = (replace(self.effects, of=name) for name in names)
        return [effects for effects in each if effects.variables.total]

    @cached_property
    def stated(self) -> list[StatedEffects]:
        """The effects that get findings: those with the focus, or else all with a variable."""
        every = [self.effects, *self.further] if self.has_rows else []
        return [x for x in every if x.focused] or [x for x in every if x.variables.total]

    @property
    def is_focused(self) -> bool:
        """Whether there is a focus, and this model has an effect of it."""
        if self.has_rows:
            return any(effects.focused for effects in self.stated)
        return self.focus in with_effects(self.fit)

    @cached_property
    def studies(self) -> Studies | None:
        return Studies(self.fit) if is_meta_analysis(self.fit) else None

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
        return wording.intervals(self.fit)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self.fit.summary()

    @cached_property
    def partial_effects(self) -> list[PartialEffect]:
        return smooths.first_effects(self.fit)

    @cached_property
    def replicates(self) -> Replicates:
        return Replicates.of(self.fit)

    @cached_property
    def review(self) -> Review | None:
        """The checks that take the place of the replicates, for a Surv(...) response."""
        if not (self.fit.follow_up and self.has_rows):
            return None
        of, steps = self.effects.quantity, self.effects.steps
        marks = [of.time] if isinstance(of, Timed) else []
        return Review(self.fit, marks, {v.name: step for v, step in steps.items()}, self.focus)

    @cached_property
    def misfit(self) -> Misfit:
        if self.review and not self.fit.result.failures:
            return self.review.misfit
        if not self.simulates or self.fit.result.failures:
            return Misfit()
        return find_misfit(self.fit, self.replicates, self.fit.suspicions)

    @cached_property
    def calibration(self) -> dict[Label, Calibration]:
        return Calibration.by_class(self.fit)

    @cached_property
    def sensitivity(self) -> pd.DataFrame | str:
        """The table of the prior's influence, or why there is none."""
        fit = self.fit
        if fit.design_df is not None:
            return "With weights, clusters or strata it is not measured. Try another prior to see."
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
