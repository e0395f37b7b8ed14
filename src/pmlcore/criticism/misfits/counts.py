"""The misfits of Poisson and negative binomial fits: their dispersion and their zeros."""

from collections.abc import Sequence

import numpy as np

from pmlcore.criticism.misfits import residuals
from pmlcore.criticism.misfits.candidates import standardized
from pmlcore.criticism.misfits.rival_families import GAIN, POISSON, Counts
from pmlcore.criticism.misfits.score_tests import (
    Candidate,
    Scores,
    rescaled,
    score_test,
)
from pmlcore.criticism.misfits.search import Misfit, Search

NARROW, WIDE = 0.8, 1.25  # variances over Poisson's


class CountSearch(Search):
    def misfit(self) -> Misfit:
        y, name, parameters = self.found.observed, self.fit.family.name, self.found.parameters
        means = np.maximum(self.found.fitted, 1e-12)
        means = rescaled(means, y, self.pattern) if self.pattern else means
        dispersion = np.maximum(1 / parameters[0], 2 * POISSON) if parameters else POISSON
        own = Counts(y, means, dispersion)
        if self.pattern and parameters:  # The fit's dispersion has absorbed the pattern.
            own = own.dispersed()
        best = own.best()
        if best.zero and not best.is_poisson:  # A spread that changes makes zeros too.
            best = self._uneven(own.dispersed(), best)
        family = "poisson" if best.is_poisson else "negative_binomial"
        if family == "poisson" and self.faults.get("spread") and not (best.zero or self.pattern):
            family = "negative_binomial"
        faults = {} if self.is_masked else dict(self.faults)
        faults = faults if family == name else {"spread": True}
        if best.zero:
            faults = {"zeros": True} | ({"spread": True} if family != name else {})
            zero = self.zero_terms(best.chance_of_zero)
            return Misfit(faults, self._beside(zero), (), zero, f"zero_inflated_{family}")
        # A pattern is fitted too roughly here to tell how many zeros it would give.
        lacks_zeros = best.excess_zeros < -((2 * GAIN) ** 0.5) and (y.all() or not self.pattern)
        if lacks_zeros or faults.get("spread") is False:
            return self._too_narrow(best)
        masked = self.pattern if self.is_masked else []
        even = own if family == name else own.dispersed()
        ranks = even.uniform_residuals(self.rng)
        spread = [] if best.is_poisson else self.spread_terms(ranks, masked)
        zero = [] if self.pattern else self.zero_terms(even.chance_of_zero)
        of_zeros = _surprise(residuals.zero_scores(y, even.chance_of_zero), zero)
        of_spread = _surprise(residuals.spread_scores(ranks), spread)
        if of_zeros > of_spread:
            return Misfit(faults, (), (), self.zero_terms() or zero, f"hurdle_{family}")
        return Misfit(faults, self.pattern, spread, family=None if family == name else family)

    def _uneven(self, even: Counts, rival: Counts) -> Counts:
        """The counts with a dispersion that follows some columns, unless the rival is likelier."""
        ranks = even.uniform_residuals(self.rng)
        if not (terms := self.spread_terms(ranks)):
            return rival
        scores = residuals.spread_scores(ranks)
        along = standardized(scores.values - scores.without(terms).values)
        return max(even.dispersed(along), rival, key=Counts.log_likelihood)

    def _beside(self, zero: Sequence[Candidate]) -> list[Candidate]:
        """The pattern, less what the zeros' terms would give the mean anyway."""
        names = {name for term in zero for name in term.names}
        return [term for term in self.pattern if not names.intersection(term.names)]

    def _too_narrow(self, counts: Counts) -> Misfit:
        """Too few zeros need a hurdle. No family of counts is narrower than Poisson otherwise."""
        spread = counts.spread_above_zero()
        if spread > NARROW and counts.excess_zeros < -2:
            family = "hurdle_negative_binomial" if spread > WIDE else "hurdle_poisson"
            zero = self.zero_terms()
            return Misfit({"zeros": False}, self._beside(zero), (), zero, family)
        family = "ordinal" if self.has_few_values else "gaussian"
        has_offset = "offset" in self.fit.encoder.expressions
        return Misfit({"spread": False}, self.pattern, family=None if has_offset else family)


def _surprise(scores: Scores, terms: Sequence[Candidate]) -> float:
    return max((score_test(scores, term).surprise for term in terms), default=-np.inf)
