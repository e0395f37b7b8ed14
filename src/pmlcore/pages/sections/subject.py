"""The results that several sections of a fit's report share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pmlcore.criticism.replicates import Calibration, Replicates
from pmlcore.criticism.sensitivity import sensitivity
from pmlcore.errors import PmlError
from pmlcore.io.labels import Label
from pmlcore.pages import wording
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import responses
from pmlcore.prediction import effects
from pmlcore.prediction.effects import Change, Curves
from pmlcore.prediction.variables import Variable
from pmlcore.priors import Jeffreys
from pmlcore.report import Text

MOST_VARIABLES, MOST_FINDINGS = 20, 6
# The prior's influence is measured for so many parameters. Where that takes fresh draws, or a
# pass over the design for each draw, it is measured for designs of so many cells.
MOST_SCALED, MOST_CELLS = 1000, 500_000

NEEDS_ROWS = Text(
    "This part needs the rows, and neither a saved fit nor a fit to a partitioned table holds "
    "them. To see it, load the fit with pml.load(path, data=...), or fit a sample in memory.",
    "quiet",
)


@dataclass(frozen=True, eq=False)
class Subject:
    """The fit that a report describes, and its effects, checks and sensitivity.

    Each result is computed once, when a section first asks for it. `truth` has the parameters of a
    simulated table.
    """

    fit: Posterior
    truth: Mapping[str, float]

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
        return effects.clearest_variables(self.fit, MOST_VARIABLES)

    @cached_property
    def changes(self) -> list[Change]:
        return effects.changes(self.fit, [*self.variables.clarity])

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
        if fit.family.scores or "offset" in fit.encoder.expressions or effects.in_ratios(fit):
            return np.inf
        return 1.01 * np.ptp(responses(fit, "a report")) or np.inf

    @cached_property
    def curves(self) -> dict[Variable, Curves]:
        return effects.curves(self.fit, [change.variable for change in self.leading])

    @cached_property
    def replicates(self) -> Replicates:
        return Replicates.of(self.fit)

    @cached_property
    def statistics(self) -> pd.DataFrame:
        return self.replicates.statistics()

    @cached_property
    def calibration(self) -> dict[Label, Calibration]:
        return Calibration.by_class(self.fit)

    @cached_property
    def sensitivity(self) -> pd.DataFrame | str:
        """The table, or why there is none."""
        fit = self.fit
        if fit.result.failures or wording.without_outcomes(fit):
            return "Measuring it needs a sound fit of the response's whole distribution."
        sampled = fit.specification.is_exact
        is_slow = fit.rows * len(fit.terms) > MOST_CELLS and (
            not sampled or isinstance(fit.specification.prior, Jeffreys)
        )
        if is_slow or len(self.summary) > MOST_SCALED:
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
