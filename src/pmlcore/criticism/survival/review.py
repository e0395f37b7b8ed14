"""All the checks of a fit to a Surv(...) response."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmlcore.criticism.misfits import Misfit
from pmlcore.criticism.misfits.candidates import Candidates
from pmlcore.criticism.misfits.score_tests import FALSE_ALARMS, Scores, select
from pmlcore.criticism.survival import cohorts
from pmlcore.criticism.survival.agreement import agreement
from pmlcore.criticism.survival.cohorts import PURPOSE, Cohorts
from pmlcore.criticism.survival.curves import Comparison, Gap
from pmlcore.criticism.survival.martingales import martingales
from pmlcore.criticism.survival.proportional_hazards import (
    Drift,
    ProportionalHazards,
    without_hazard_ratios,
)
from pmlcore.nonparametric import concordance
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import checked_rows, sampling_units, training_times
from pmlcore.prediction.changes import clearest_variables
from pmlcore.prediction.quantities import Timed

MOST_VARIABLES = 20
MATERIAL_GAP = 0.05  # of the observed curves' whole fall
SEARCHED_EVENTS, MOST_SEARCHED = 2500, 50_000  # in a sample of the rows, and its size at most


class Miss(NamedTuple):
    """The curves that a fit misses, and where it misses them most."""

    comparison: Comparison
    gap: Gap


@dataclass(frozen=True, eq=False)
class Review:
    """Each check is made when it is first asked for. Curves are also found at the `marks`.

    Hazard ratios are stated for any `steps`, which go by the name of a number. Curves are drawn
    by the `focus` if it is a factor.
    """

    fit: Posterior
    marks: list[float] = field(default_factory=list)
    steps: dict[str, float] = field(default_factory=dict)
    focus: str | None = None
    _comparisons: dict[Cohorts, Comparison] = field(default_factory=dict)

    @cached_property
    def hazards(self) -> ProportionalHazards | None:
        if without_hazard_ratios(self.fit):
            return None
        return ProportionalHazards.of(self.fit, self.steps)

    @property
    def drifts(self) -> list[Drift]:
        """The terms whose hazards are not proportional."""
        return self.hazards.failures if self.hazards else []

    @cached_property
    def miss(self) -> Miss | None:
        """The clearest that is real and large. All rows together get half of the false alarms."""
        if self.fit.family.has_baseline:
            return None
        divisions = [self._everyone, *self._factors, *filter(None, [self._thirds])]
        tests = dict(zip(divisions, agreement(self.fit, divisions), strict=True))
        bounds = {c: FALSE_ALARMS / 2 / (c is self._everyone or len(tests) - 1) for c in tests}
        real = (c for c in divisions if tests[c].p_value < bounds[c])
        for each in sorted(real, key=lambda c: -tests[c].surprise):
            if (gap := self.compare(each).widest_gap()).share > MATERIAL_GAP:
                return Miss(self.compare(each), gap)
        return None

    @cached_property
    def misfit(self) -> Misfit:
        """The curves and interactions that the martingale residuals call for."""
        fit, seen = self.fit, self.fit.follow_up
        assert seen is not None
        most = min(SEARCHED_EVENTS * (seen.events + seen.right) // seen.events, MOST_SEARCHED)
        rows = checked_rows(fit, most)
        if not (candidates := Candidates.of(fit, rows).for_mean()):
            return Misfit()
        observed, expected = martingales(fit, rows)
        scores = Scores(observed - expected, expected, sampling_units(fit, rows))
        with np.errstate(all="ignore"):
            return Misfit(mean=[*select(scores, candidates)])

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """By what the fit misses, the strata or the clearest factor, and then by fitted risk."""
        if cohorts.has_sparse_strata(self.fit):
            return []
        drifting = [c for d in self.drifts for c in self._factors if d.columns_read == [c.name]]
        missed = [self.miss.comparison.cohorts] if self.miss else []
        first = [*filter(None, [cohorts.by_strata(self.fit)]), *drifting, *self._factors][:1]
        if missed and missed[0].kind == "factor":
            first = []
        is_settled = any(_follows(self._risk, each) for each in [*missed, *first])
        others = [self._thirds] if self._thirds and not is_settled else []
        chosen = dict.fromkeys([*missed, *first, *others]) or [self._everyone]
        return [self.compare(each) for each in chosen]

    def compare(self, division: Cohorts) -> Comparison:
        if division not in self._comparisons:
            self._comparisons[division] = Comparison.of(self.fit, division, self._risk, self.marks)
        return self._comparisons[division]

    @cached_property
    def concordance(self) -> float:
        """Harrell's concordance, within any strata and without any group effects."""
        design, times = self.fit.training_rows(PURPOSE), training_times(self.fit, PURPOSE)
        if not np.ptp(self._risk):
            return np.nan
        return concordance(times, self._risk, design.weights, design.strata)

    @cached_property
    def _risk(self) -> np.ndarray:
        return cohorts.fitted_risk(self.fit)

    @cached_property
    def _everyone(self) -> Cohorts:
        return cohorts.everyone(self.fit)

    @cached_property
    def _thirds(self) -> Cohorts | None:
        return cohorts.by_risk(self.fit, self._risk)

    @cached_property
    def _factors(self) -> list[Cohorts]:
        """Cohorts by the factors that a curve depends on: the focus, and then the clearest."""
        of = Timed("survival", 0)
        clarity = clearest_variables(self.fit, MOST_VARIABLES, of, self.focus).clarity
        ranked = sorted(clarity, key=lambda v: (v.name != self.focus, -clarity[v]))
        return cohorts.by_factors(ranked)


def _follows(risk: np.ndarray, division: Cohorts) -> bool:
    """Whether the cohorts alone settle the risk."""
    return all(len(np.unique(risk[division.codes == k])) < 2 for k in range(len(division.labels)))
