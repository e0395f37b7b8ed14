"""What the searches for a misfit share, whatever the family."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pmlcore.criticism.misfits import residuals, rival_families
from pmlcore.criticism.misfits.candidates import Candidates, bends
from pmlcore.criticism.misfits.rival_families import GAIN
from pmlcore.criticism.misfits.score_tests import (
    FALSE_ALARMS,
    Candidate,
    Scores,
    columns_of_terms,
    select,
    solve,
)
from pmlcore.criticism.replicates import Replicates
from pmlcore.formula.owners import MEAN
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.posterior.training import responses

SPREADS = "sigma", "shape", "precision", "dispersion"  # A family has at most one of them.
# A pattern that holds this share of the residuals' variance distorts their other statistics.
MASKING = 0.1
FEW_VALUES = 10  # of a response, which then suits the ordinal family
HEAVY_TIES = 0.2  # of the rows, at one value
HINTED = 0.2  # the level of a search for the cause of the one statistic that differs


@dataclass(frozen=True)
class Misfit:
    """What is wrong, and what should cure it.

    Attributes:
        faults: keys of `Replicates.differences`, each with whether the real table has more.
        mean, spread, zero: the terms that each of the three lacks.
        family: the name of a better one.
        arguments: what that family needs, such as a limit.
    """

    faults: dict[str, bool] = field(default_factory=dict)
    mean: Sequence[Candidate] = ()
    spread: Sequence[Candidate] = ()
    zero: Sequence[Candidate] = ()
    family: str | None = None
    arguments: dict[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.faults) or self.has_remedy

    @property
    def has_remedy(self) -> bool:
        return bool(self.mean or self.spread or self.zero or self.family)


@dataclass(frozen=True, eq=False)
class Search:
    """The `faults` that a predictive check has `found`, and tests along the columns."""

    fit: Posterior
    found: Replicates
    faults: dict[str, bool]

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates.of(self.fit, self.found.rows)

    @cached_property
    def rng(self) -> np.random.Generator:
        return own_stream(self.fit, "ties")

    @cached_property
    def ranks(self) -> np.ndarray:
        return residuals.quantile_residuals(self.fit.family.base, self.found, self.rng)

    @cached_property
    def scores(self) -> Scores:
        return residuals.mean_scores(self.fit.family.base, self.found, self.ranks)

    @cached_property
    def pattern(self) -> list[Candidate]:
        return self.select(self.scores, self.candidates.for_mean(), "pattern")

    @cached_property
    def is_masked(self) -> bool:
        """Whether the pattern is so strong that the other faults may only be its shadow."""
        whole, left = (self.scores.without(terms).values for terms in ([], self.pattern))
        return bool(left @ left < (1 - MASKING) * (whole @ whole))

    @property
    def has_few_values(self) -> bool:
        """Whether all the rows, and not only those sampled, have few values between them."""
        y = responses(self.fit, "a predictive check")
        return 2 < len(pd.unique(y)) <= min(FEW_VALUES, len(y) / 5)

    @cached_property
    def has_heavy_ties(self) -> bool:
        """Whether many rows share a value to which the family gives a density, and no chance.

        Student's t, or a spread with terms, could close in on that value without bound.
        """
        y = self.found.observed
        counts = np.unique(y[~np.isin(y, self.found.simulated[0])], return_counts=True)[1]
        return bool(counts.max(initial=0) > HEAVY_TIES * len(y))

    def select(self, scores: Scores, terms: list[Candidate], hint: str = "") -> list[Candidate]:
        """A curve takes the place of its line."""
        scores = scores._replace(units=self.found.units)
        chosen = select(scores, terms, HINTED if [hint] == [*self.faults] else FALSE_ALARMS)
        curved = {term.names for term in chosen if term.is_curve}
        return [term for term in chosen if term.is_curve or term.names not in curved]

    def spread_terms(self, values: np.ndarray, masked: Sequence[Candidate] = ()) -> list[Candidate]:
        """The terms for the spread of residuals, apart from the columns of the `masked` ones."""
        parameter = next((name for name in SPREADS if name in self.fit.encoder.modelled), "none")
        names = {name for term in masked for name in term.names}
        terms = [t for t in self.candidates.for_parameter(parameter) if t.names[0] not in names]
        return self.select(residuals.spread_scores(values), terms, "unevenness")

    def zero_terms(self, chance: np.ndarray | None = None) -> list[Candidate]:
        """The terms for zeros that have this chance, or else one chance, as in a new hurdle."""
        y = self.found.observed
        chance = np.full(len(y), np.mean(y == 0)) if chance is None else chance
        scores = residuals.zero_scores(y, chance)
        return self.select(scores, self.candidates.for_parameter("zero"))

    @property
    def is_linear(self) -> bool:
        """Whether the mean has no more than a plain term for each column."""
        if not (parsed := self.fit.encoder.parsed):
            return True
        others = MEAN in [s.owner for s in parsed.smooths] + [bar.owner for bar in parsed.bars]
        return not others and len(parsed.terms) <= 1 + len(self.candidates.predictors)

    def regressed(self, values: np.ndarray, used: np.ndarray) -> np.ndarray:
        """The residuals of a transformed response, roughly as if the formula were fitted to it."""
        X = columns_of_terms([p.line for p in self.candidates.predictors], len(values))
        if (is_wide := 5 * X.shape[1] > used.sum()) or not self.is_linear:
            X = np.column_stack([X[:, :1] if is_wide else X, bends(self.found.fitted)])
        values = np.where(used, values, 0)
        return np.where(used, values - X @ solve(X, 1.0 * used, values), np.nan)

    def amount_family(self, current: str = "") -> str:
        """The gamma or the lognormal, for the rows above zero. It takes some gain to change."""
        y = self.found.observed
        values = np.log(y / self.found.fitted) if current else np.log(y)
        values = self.regressed(values, y > 0)[y > 0]
        lead = rival_families.log_gamma(values) - rival_families.normal(values)
        margin = GAIN / 3 if self.faults else GAIN
        return (
            "gamma"
            if lead > {"gamma": -margin, "lognormal": margin}.get(current, 0)
            else "lognormal"
        )
