"""How a fit misses its rows, along which columns, and the model that should do better."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism import residuals, rival_families
from pmlcore.criticism.candidates import Candidates, bends, standardized
from pmlcore.criticism.replicates import Replicates
from pmlcore.criticism.rival_families import GAIN, POISSON, Counts
from pmlcore.criticism.score_tests import (
    FALSE_ALARMS,
    Candidate,
    Scores,
    columns_of_terms,
    rescaled,
    select,
    solve,
)
from pmlcore.families import Gaussian, NegativeBinomial, Ordinal, Student
from pmlcore.families.amounts import Amount
from pmlcore.families.counts import Count
from pmlcore.families.default import default_family
from pmlcore.families.zeros import AmountHurdle
from pmlcore.formula.expressions import Call
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream

SPREADS = "sigma", "shape", "precision", "dispersion"  # A family has at most one of them.
# A pattern that holds this share of the residuals' variance distorts their other statistics.
MASKING = 0.1
HINTED = 0.2  # the level of a search for the cause of the one statistic that differs
LEAST_PILE = 0.02  # of the rows, for zeros to need a part of their own
FEW_VALUES, NARROW, WIDE = 12, 0.8, 1.25


@dataclass(frozen=True)
class Misfit:
    """What is wrong, and what should cure it.

    Attributes:
        faults: keys of `Replicates.differences`, each with whether the real table has more.
        mean, spread, zero: the terms that each of the three lacks.
        family: the name of a better one.
    """

    faults: dict[str, bool] = field(default_factory=dict)
    mean: Sequence[Candidate] = ()
    spread: Sequence[Candidate] = ()
    zero: Sequence[Candidate] = ()
    family: str | None = None

    def __bool__(self) -> bool:
        return bool(self.faults) or self.has_remedy

    @property
    def has_remedy(self) -> bool:
        return bool(self.mean or self.spread or self.zero or self.family)


class Analysis(NamedTuple):
    """Residuals on some scale: the terms they call for, and what is `left` in units of `scale`."""

    mean: Sequence[Candidate]
    spread: Sequence[Candidate]
    left: np.ndarray
    scale: np.ndarray

    def worth(self, log_likelihood: Callable[[np.ndarray], float]) -> float:
        columns = sum(term.columns.shape[1] for term in (*self.mean, *self.spread))
        return log_likelihood(self.left) - np.log(self.scale).sum() - columns


def find_misfit(fit: Posterior, replicates: Replicates, suspected: Collection[str] = ()) -> Misfit:
    """`suspected` are the faults that the family's cautions have found to be high."""
    faults = replicates.differences | dict.fromkeys(suspected, True)
    with np.errstate(all="ignore"):
        return _Search(fit, replicates, faults).misfit()


@dataclass(frozen=True, eq=False)
class _Search:
    fit: Posterior
    found: Replicates
    faults: dict[str, bool]

    def misfit(self) -> Misfit:
        family = self.fit.family.base
        if self.found.rates is not None or self.found.has_classes:
            misfit = Misfit(self.faults, self.pattern)
            if isinstance(family, Ordinal) and self.faults and not self.pattern:
                misfit = replace(misfit, family="multinomial")
        elif isinstance(family, Gaussian | Student) and family.parameters:
            misfit = self._of_numbers()
        elif isinstance(family, Count):
            misfit = self._of_counts()
        else:
            misfit = self._of_others()
        explained = {"pattern": misfit.mean, "unevenness": misfit.has_remedy, "zeros": misfit.zero}
        return replace(
            misfit, faults={k: x for k, x in misfit.faults.items() if not explained.get(k)}
        )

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
        return self._select(self.scores, self.candidates.for_mean(), "pattern")

    @cached_property
    def is_masked(self) -> bool:
        """Whether the pattern is so strong that the other faults may only be its shadow."""
        whole, left = (self.scores.without(terms).values for terms in ([], self.pattern))
        return bool(left @ left < (1 - MASKING) * (whole @ whole))

    def _select(self, scores: Scores, terms: list[Candidate], hint: str = "") -> list[Candidate]:
        """A curve takes the place of its line."""
        chosen = select(scores, terms, HINTED if [hint] == [*self.faults] else FALSE_ALARMS)
        curved = {term.names for term in chosen if term.is_curve}
        return [term for term in chosen if term.is_curve or term.names not in curved]

    def _spread(self, values: np.ndarray, masked: Sequence[Candidate] = ()) -> list[Candidate]:
        """The terms for the spread of residuals, apart from the columns of the `masked` ones."""
        parameter = next((name for name in SPREADS if name in self.fit.encoder.modelled), "none")
        names = {name for term in masked for name in term.names}
        terms = [t for t in self.candidates.for_parameter(parameter) if t.names[0] not in names]
        return self._select(residuals.spread_scores(values), terms, "unevenness")

    def _zero(self, chance: np.ndarray | None = None) -> list[Candidate]:
        """The terms for zeros that have this chance, or else one chance, as in a new hurdle."""
        y = self.found.observed
        chance = np.full(len(y), np.mean(y == 0)) if chance is None else chance
        scores = residuals.zero_scores(y, chance)
        return self._select(scores, self.candidates.for_parameter("zero"))

    # Gaussian and Student fits

    def _of_numbers(self) -> Misfit:
        y, family = self.found.observed, self.fit.family.name
        sigma = np.broadcast_to(self.found.parameters[0], y.shape)
        own = self._analysis(y - self.found.fitted, sigma, self.pattern)
        if not (self.faults or own.mean or own.spread):
            return Misfit()
        faults = self.faults
        if own.mean or own.spread:  # These alone can make the residuals lean, or their tails long.
            evened = self.found.fitted + own.left * sigma
            left = replace(self.found, observed=evened).differences
            faults = {k: x for k, x in faults.items() if left.get(k) == x and k != "spread"}
        if self._may_change_link and y.min() == 0 and (better := self._from_zero()):
            return better
        worth = {"student": own.worth(rival_families.student)}
        worth["gaussian"] = own.worth(rival_families.normal)
        worth[family] += GAIN
        if family == "student" or not faults.get("kurtosis"):
            worth = {family: worth[family]}
        rivals = dict.fromkeys(worth, own)
        if self._may_change_link and y.min() > 0:
            head_start = self._head_start()
            for name, (value, rivals[name]) in self._ranged(y.max() < 1).items():
                worth[name] = value - head_start
        best = max(worth, key=worth.__getitem__)
        if rivals[best] is not own:
            shown = {k: x for k, x in self.faults.items() if k in ("skewness", "kurtosis")}
            faults = shown or {"scale": True}
        return Misfit(faults, *rivals[best][:2], family=None if best == family else best)

    @property
    def _may_change_link(self) -> bool:
        """An offset is in the response's units, and a logarithm needs no second one."""
        response = self.fit.encoder.parsed and self.fit.encoder.parsed.response
        is_log = isinstance(response, Call) and response.function.startswith("log")
        return not is_log and "offset" not in self.fit.encoder.expressions

    def _analysis(self, values: np.ndarray, sigma: np.ndarray, mean: list[Candidate]) -> Analysis:
        left = Scores(values / sigma**2, sigma**-2).without(mean).values * sigma
        spread = self._spread(left)
        if mean and left.var() < np.var(values / sigma) / 2:  # The terms fit only roughly.
            spread = self._spread(left, mean)
        factor = rescaled(np.full(len(left), np.abs(left).mean()), np.abs(left), spread)
        factor /= np.sqrt(np.mean(factor**2))
        size = (
            np.sqrt(np.mean((values / sigma) ** 2) / np.mean((left / factor) ** 2)) if mean else 1
        )
        return Analysis(mean, spread, size * left / factor, sigma * factor / size)

    def _regressed(self, values: np.ndarray, used: np.ndarray) -> np.ndarray:
        """The residuals of a transformed response, roughly as if the formula were fitted to it."""
        parsed, lines = self.fit.encoder.parsed, [p.line for p in self.candidates.predictors]
        X = columns_of_terms(lines, len(values))
        is_wide = 5 * X.shape[1] > used.sum()
        has_more = parsed and (parsed.smooths or parsed.bars or len(parsed.terms) > 1 + len(lines))
        if is_wide or has_more:
            X = np.column_stack([X[:, :1] if is_wide else X, bends(self.found.fitted)])
        values = np.where(used, values, 0)
        return np.where(used, values - X @ solve(X, 1.0 * used, values), np.nan)

    def _head_start(self) -> float:
        """What `_regressed` gains in log likelihood on the fit itself, on the same scale."""
        y, ones = self.found.observed, np.ones(len(self.found.observed))
        pair = self._regressed(y, y > 0), y - self.found.fitted
        rough, own = (Scores(values, ones).without(self.pattern).values for values in pair)
        return rival_families.normal(rough) - rival_families.normal(own)

    def _ranged(self, are_shares: bool) -> dict[str, tuple[float, Analysis]]:
        """The worth of each family for positive numbers. A logit-normal stands in for the beta."""
        y, ones = self.found.observed, np.ones(len(self.found.observed))
        values = self._regressed(special.logit(y) if are_shares else np.log(y), y > 0)
        mean = self._select(Scores(values / values.std(), ones), self.candidates.for_mean())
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
        commonest = np.unique(y[y > 0], return_counts=True)[1].max()
        if np.sum(y == 0) <= max(LEAST_PILE * len(y), 2 * commonest):
            return None
        return Misfit({"pile": True}, zero=self._zero(), family=f"hurdle_{self._amount_family()}")

    def _amount_family(self, current: str = "") -> str:
        """The gamma or the lognormal, for the rows above zero. It takes some gain to change."""
        y = self.found.observed
        values = np.log(y / self.found.fitted) if current else np.log(y)
        values = self._regressed(values, y > 0)[y > 0]
        lead = rival_families.log_gamma(values) - rival_families.normal(values)
        margin = GAIN / 3 if self.faults else GAIN
        return (
            "gamma"
            if lead > {"gamma": -margin, "lognormal": margin}.get(current, 0)
            else "lognormal"
        )

    # Poisson and negative binomial fits

    def _of_counts(self) -> Misfit:
        y, name, parameters = self.found.observed, self.fit.family.name, self.found.parameters
        means = np.maximum(self.found.fitted, 1e-12)
        means = rescaled(means, y, self.pattern) if self.pattern else means
        dispersion = np.maximum(1 / parameters[0], 2 * POISSON) if parameters else POISSON
        best = (own := Counts(y, means, dispersion)).best()
        if best.zero and not best.is_poisson:  # A spread that changes makes zeros too.
            best = self._uneven(own.dispersed(), best)
        family = "poisson" if best.is_poisson else "negative_binomial"
        if family == "poisson" and self.faults.get("spread") and not (best.zero or self.pattern):
            family = "negative_binomial"
        faults = {} if self.is_masked else dict(self.faults)
        faults = faults if family == name else {"spread": True}
        if best.zero:
            faults = {"zeros": True} | ({"spread": True} if family != name else {})
            zero = self._zero(best.chance_of_zero)
            return Misfit(faults, self._beside(zero), (), zero, f"zero_inflated_{family}")
        if faults.get("spread") is False or best.excess_zeros < -((2 * GAIN) ** 0.5):
            return self._of_narrow_counts(best)
        masked = self.pattern if self.is_masked else []
        even = own if family == name else own.dispersed()
        spread = [] if best.is_poisson else self._spread(even.uniform_residuals(self.rng), masked)
        if not (spread or self.pattern) and (zero := self._zero(best.chance_of_zero)):
            return Misfit(faults, (), (), self._zero() or zero, f"hurdle_{family}")
        return Misfit(faults, self.pattern, spread, family=None if family == name else family)

    def _uneven(self, even: Counts, rival: Counts) -> Counts:
        """The counts with a dispersion that follows some columns, unless the rival is likelier."""
        ranks = even.uniform_residuals(self.rng)
        if not (terms := self._spread(ranks)):
            return rival
        scores = residuals.spread_scores(ranks)
        along = standardized(scores.values - scores.without(terms).values)
        return max(even.dispersed(along), rival, key=Counts.log_likelihood)

    def _beside(self, zero: Sequence[Candidate]) -> list[Candidate]:
        """The pattern, less what the zeros' terms would give the mean anyway."""
        names = {name for term in zero for name in term.names}
        return [term for term in self.pattern if not names.intersection(term.names)]

    def _of_narrow_counts(self, counts: Counts) -> Misfit:
        """Too few zeros need a hurdle. No family of counts is narrower than Poisson otherwise."""
        spread = counts.spread_above_zero()
        if spread > NARROW and counts.excess_zeros < -2:
            family = "hurdle_negative_binomial" if spread > WIDE else "hurdle_poisson"
            zero = self._zero()
            return Misfit({"zeros": False}, self._beside(zero), (), zero, family)
        family = "ordinal" if len(np.unique(counts.y)) <= FEW_VALUES else "gaussian"
        has_offset = "offset" in self.fit.encoder.expressions
        return Misfit({"spread": False}, self.pattern, family=None if has_offset else family)

    # The other families

    def _of_others(self) -> Misfit:
        base, masked = self.fit.family.base, self.pattern if self.is_masked else []
        faults, family = {} if masked else self.faults, None
        spread: list[Candidate] = []
        zero: list[Candidate] = []
        if set(SPREADS) & set(base.parameters):
            spread = self._spread(self.ranks, masked)
        if "zero" in base.parameters:
            zeros = self.found.simulated == 0
            zero = self._zero((zeros.sum(axis=0) + 0.1) / (len(zeros) + 0.2))
        if spread or zero:
            faults = {k: x for k, x in faults.items() if k == "spread" and not spread}
        if base.scores and faults.get("spread") and not base.parameters:
            faults, family = {"spread": True}, "beta_binomial"
        elif base.name.endswith("_poisson") and faults.get("spread"):
            faults, family = {"spread": True}, base.name.replace("poisson", "negative_binomial")
        elif base.name.startswith("zero_inflated") and faults.get("zeros") is False:
            family = base.name.replace("zero_inflated", "hurdle")
        elif not masked and isinstance(base, Amount | AmountHurdle):
            current = base.name.removeprefix("hurdle_")
            if (better := self._amount_family(current)) != current:
                faults, family = {"tail": current == "gamma"}, base.name.replace(current, better)
        elif base.name == "tweedie" and "zeros" in faults:
            zero, family = self._zero(), "hurdle_gamma"
        return Misfit(faults, self.pattern, spread, zero, family)
