"""The misfits of amounts, shares, trials and the families with zeros of their own."""

from pmlcore.criticism.misfits.score_tests import (
    Candidate,
)
from pmlcore.criticism.misfits.search import SPREADS, Misfit, Search
from pmlcore.families.amounts import Gamma, Lognormal
from pmlcore.families.zeros import AmountHurdle


class OtherSearch(Search):
    def misfit(self) -> Misfit:
        base, masked = self.fit.family.base, self.pattern if self.is_masked else []
        faults, family = {} if masked else self.faults, None
        spread: list[Candidate] = []
        zero: list[Candidate] = []
        if set(SPREADS) & set(base.parameters):
            spread = self.spread_terms(self.ranks, masked)
        if "zero" in base.parameters:
            zeros = self.found.simulated == 0
            zero = self.zero_terms((zeros.sum(axis=0) + 0.1) / (len(zeros) + 0.2))
        if spread or zero:
            faults = {k: x for k, x in faults.items() if k == "spread" and not spread}
        if base.scores and faults.get("spread") and not base.parameters:
            faults, family = {"spread": True}, "beta_binomial"
        elif base.name.endswith("_poisson") and faults.get("spread"):
            faults, family = {"spread": True}, base.name.replace("poisson", "negative_binomial")
        elif base.name.startswith("zero_inflated") and faults.get("zeros") is False:
            family = base.name.replace("zero_inflated", "hurdle")
        elif not masked and isinstance(base, Gamma | Lognormal | AmountHurdle):
            current = base.name.removeprefix("hurdle_")
            if (better := self.amount_family(current)) != current:
                faults, family = {"tail": current == "gamma"}, base.name.replace(current, better)
        elif base.name == "tweedie" and "zeros" in faults:
            zero, family = self.zero_terms(), "hurdle_gamma"
        return Misfit(faults, self.pattern, spread, zero, family)
