"""The misfits of Gaussian and Student fits, and the families that suit the response's range."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism.misfits import rival_families
from pmlcore.criticism.misfits.rival_families import GAIN
from pmlcore.criticism.misfits.score_tests import (
    Candidate,
    Scores,
    rescaled,
)
from pmlcore.criticism.misfits.search import Misfit, Search
from pmlcore.families import NegativeBinomial
from pmlcore.families.default import default_family
from pmlcore.formula.expressions import Call

LEAST_PILE = 0.02  # of the rows, for those at an end of the range to need a part of their own


class Analysis(NamedTuple):
    """Residuals on some scale: the terms they call for, and what is `left` in units of `scale`."""

    mean: Sequence[Candidate]
    spread: Sequence[Candidate]
    left: np.ndarray
    scale: np.ndarray

    def worth(self, log_likelihood: Callable[[np.ndarray], float]) -> float:
        columns = sum(term.columns.shape[1] for term in (*self.mean, *self.spread))
        return log_likelihood(self.left) - np.log(self.scale).sum() - columns


class NumberSearch(Search):
    def misfit(self) -> Misfit:
        y, family = self.found.observed, self.fit.family.name
        sigma = np.broadcast_to(self.found.parameters[0], y.shape)
        own = self._analysis(y - self.found.fitted, sigma, self.pattern)
        if not (self.faults or own.mean or own.spread):
            return Misfit()
        faults = self.faults
        if own.mean or own.spread:  # These alone can make the residuals lean, or their tails long.
            evened = self.found.fitted + own.left * sigma
            left = replace(self.found, observed=evened).differences
            faults = {k: x for k, x in faults.items() if left.get(k) == x}
        if self._may_change_link and y.min() == 0 and (better := self._from_zero()):
            return better
        if self.has_few_values and self._may_change_link and (self.faults or own.spread):
            return Misfit({"few": True}, family="ordinal")  # A density could collapse.
        if self._piles:  # They bend the mean and narrow the spread by themselves.
            return Misfit({"limit": True}, family="tobit", arguments=self._piles)
        worth = {"student": own.worth(rival_families.student)}
        worth["gaussian"] = own.worth(rival_families.normal)
        worth[family] += GAIN
        if family == "student" or self.has_heavy_ties or not faults.get("kurtosis"):
            worth = {family: worth[family]}
        rivals = dict.fromkeys(worth, own)
        if self._may_change_link and y.min() > 0:
            head_start = self._head_start()
            for name, (value, rivals[name]) in self._ranged(y.max() < 1).items():
                worth[name] = value - head_start
        best = max(worth, key=worth.__getitem__)
        if best == family and "student" in worth and not (own.mean or own.spread):
            best = "student"  # It gains little, but nothing else would explain the long tails.
        if rivals[best] is not own:
            shown = {k: x for k, x in self.faults.items() if k in ("skewness", "kurtosis")}
            faults = shown or {"scale": True}
        return Misfit(faults, *rivals[best][:2], family=None if best == family else best)

    @property
    def _may_change_link(self) -> bool:
        """Whether a log link may be suggested: not with an offset, or a response that is a log."""
        response = self.fit.encoder.parsed and self.fit.encoder.parsed.response
        is_log = isinstance(response, Call) and response.function.startswith("log")
        return not is_log and "offset" not in self.fit.encoder.expressions

    @cached_property
    def _piles(self) -> dict[str, float]:
        """The `lower` and `upper` ends of the response, where far more rows lie than between."""
        values, counts = np.unique(self.found.observed, return_counts=True)
        if len(values) < 4:
            return {}
        least = max(LEAST_PILE * counts.sum(), 2 * counts[1:-1].max())
        ends = {"lower": 0, "upper": -1}
        return {side: float(values[k]) for side, k in ends.items() if counts[k] > least}

    def _analysis(self, values: np.ndarray, sigma: np.ndarray, mean: list[Candidate]) -> Analysis:
        left = Scores(values / sigma**2, sigma**-2).without(mean).values * sigma
        spread = self.spread_terms(left)
        if mean and left.var() < np.var(values / sigma) / 2:  # The terms fit only roughly.
            spread = self.spread_terms(left, mean)
        factor = rescaled(np.full(len(left), np.abs(left).mean()), np.abs(left), spread)
        factor /= np.sqrt(np.mean(factor**2))
        size = (
            np.sqrt(np.mean((values / sigma) ** 2) / np.mean((left / factor) ** 2)) if mean else 1
        )
        return Analysis(mean, spread, size * left / factor, sigma * factor / size)

    def _head_start(self) -> float:
        """What `regressed` gains in log likelihood on the fit itself, on the same scale."""
        y, ones = self.found.observed, np.ones(len(self.found.observed))
        pair = self.regressed(y, y > 0), y - self.found.fitted
        rough, own = (Scores(values, ones).without(self.pattern).values for values in pair)
        return rival_families.normal(rough) - rival_families.normal(own)

    def _ranged(self, are_shares: bool) -> dict[str, tuple[float, Analysis]]:
        """The worth of each family for positive numbers. A logit-normal stands in for the beta."""
        y, ones = self.found.observed, np.ones(len(self.found.observed))
        values = self.regressed(special.logit(y) if are_shares else np.log(y), y > 0)
        scores, terms = Scores(values / values.std(), ones), self.candidates.for_mean()
        mean = self.select(scores, terms) if self.is_linear else self.pattern
        own, jacobian = self._analysis(values, ones, mean), np.log(y).sum()
        if are_shares:
            worth = own.worth(rival_families.normal) - jacobian - np.log1p(-y).sum()
            return {"beta": (worth, own._replace(mean=(), spread=()))}  # A beta's logits bend too.
        families = {"gamma": rival_families.log_gamma, "lognormal": rival_families.normal}
        return {name: (own.worth(each) - jacobian, own) for name, each in families.items()}

    def _from_zero(self) -> Misfit | None:
        """A family of counts, or of amounts with a pile of zeros, if the response is either."""
        y = self.found.observed
        if isinstance(default_family(pd.Series(y)), NegativeBinomial):
            return Misfit({"counts": True}, family="negative_binomial")
        if self._piles != {"lower": 0}:
            return None
        return Misfit(
            {"pile": True}, zero=self.zero_terms(), family=f"hurdle_{self.amount_family()}"
        )
