"""The fits to many completed tables, as one result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore.design.completed import CompletedDesign, Filling
from pmlcore.diagnostics import Check
from pmlcore.inference import ClosedForm, Result
from pmlcore.model import Layout
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import standard_errors
from pmlcore.prediction.draws import paired_values

LEAST, MOST = 20, 200  # imputations
# The share of an estimate's variance that Monte Carlo error is to have, and the most that passes.
AIM, WORST = 0.01, 0.1
EXCUSED = 40  # One parameter in so many may miss the aim, as that of a rare level does.
GROWTH = 1.3, 3  # the least and the most by which too few are multiplied
NUDGE = 1e-6
CARRIED = (
    "cautions",
    "suspicions",
    "likelihood",
    "survey",
)  # the statistics that are the last imputation's
ADVICE = (
    "The rows say too little about what is missing. Leave out the columns that are mostly missing, "
    'or use missing="indicate".'
)


class Imputation(NamedTuple):
    """What is kept of one fit. `draws` has its values, effects and roots at draws in no order.

    `gaps` has the imputed values, if a baseline hazard will need them.
    """

    result: Result
    estimate: np.ndarray
    variance: np.ndarray
    draws: tuple[np.ndarray, ...]
    gaps: dict[str, Any]

    @classmethod
    def of(
        cls, fit: Posterior, pooled: tuple[int, int], run: int, rng: np.random.Generator
    ) -> Self:
        """Keep a fit's share of the `pooled` (chains, draws), supposing half of a `run` is kept."""
        result, shape = fit.result, paired_values(fit).shape[:2]
        total = shape[0] * shape[1]
        fewest = min(max(run // 2, LEAST), MOST) * result.effects_every
        wanted = min(-(-pooled[0] * pooled[1] // fewest), total)
        chain, draw = np.unravel_index(rng.choice(total, wanted, replace=False), shape)
        values, *roots = (
            x[chain, draw * result.effects_every] for x in (result.values, *result.roots)
        )
        draws = values, *(each[chain, draw] for each in result.effects), *roots
        statistics = result.statistics | {"log_likelihood": fit.log_likelihood}
        light = replace(
            result, values=values[None, :0], effects=(), roots=(), statistics=statistics
        )
        assert isinstance(fit.design, CompletedDesign)
        gaps = fit.design.imputed() if fit.family.has_baseline else {}
        return cls(light, fit.estimate, standard_errors(result, fit.layout) ** 2, draws, gaps)


@dataclass(frozen=True, eq=False)
class Pool:
    """Successive imputations of one chain. Its arrays have an entry for each listed parameter."""

    imputations: Sequence[Imputation]
    layout: Layout

    def __len__(self) -> int:
        return len(self.imputations)

    @cached_property
    def estimates(self) -> np.ndarray:
        return np.array([each.estimate for each in self.imputations])

    @cached_property
    def within(self) -> np.ndarray:
        return np.mean([each.variance for each in self.imputations], axis=0)

    @cached_property
    def between(self) -> np.ndarray:
        return self.estimates.var(axis=0, ddof=1)

    @cached_property
    def share(self) -> np.ndarray:
        """The fraction of missing information."""
        return _ratio(self.between, self.between + self.within)

    @cached_property
    def effective(self) -> np.ndarray:
        """How many independent imputations these are worth.

        Their autocorrelation is at least the `share` (Liu, Wong and Kong 1994).
        """
        centred = self.estimates - self.estimates.mean(axis=0)
        seen = _ratio((centred[1:] * centred[:-1]).sum(axis=0), (centred**2).sum(axis=0))
        seen += (1 + 3 * seen) / len(self)  # Kendall's correction of its bias
        correlation = np.maximum(self.share, seen)
        return np.maximum(len(self) * (1 - correlation) / (1 + correlation), 1)

    @property
    def noise(self) -> float:
        """Monte Carlo error's share in the variance of the worst estimate that is not excused."""
        shares = np.sort(np.append(0, self.share / self.effective))
        return float(shares[-1 - len(shares) // EXCUSED])

    @property
    def lacking(self) -> int:
        """How many more to make before judging again.

        Judging after each would stop the chain just when its imputations happened to agree.
        """
        growth = np.clip(self.noise / AIM, *GROWTH) if self.noise > AIM else 1
        needed = np.clip(np.ceil(len(self) * growth), LEAST, MOST)
        return max(int(needed) - len(self), 0)

    def settled(self) -> Self:
        """Without those that still drift from the start, by the rule of White (1997)."""
        sizes = np.arange(len(self), 0, -1)[:, None]
        z = _ratio(self.estimates - self.estimates[-1], np.sqrt(self.within))
        sums, squares = (x[::-1].cumsum(axis=0)[::-1] for x in (z, z**2))
        errors = ((squares - sums**2 / sizes) / sizes**2).sum(axis=1)
        start = max(int(errors[: len(self) // 2].argmin()), len(self) - MOST)
        return replace(self, imputations=self.imputations[start:])

    def deal(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """Numbers (chain, draw) in random order, whose remainders name the draws' imputations."""
        draws = min(shape[1], len(self) * self._fewest // shape[0]) or 1
        return rng.permutation(shape[0] * draws).reshape(shape[0], draws)

    def fillings(self, dealt: np.ndarray) -> tuple[Filling, ...]:
        """The imputed values of each imputation that kept them and that was dealt draws."""
        owners = dealt.ravel() % len(self)
        each = ((self.imputations[k].gaps, np.flatnonzero(owners == k)) for k in np.unique(owners))
        return tuple(Filling(gaps, draws) for gaps, draws in each if gaps)

    def result(self, dealt: np.ndarray, shape: tuple[int, int], rng: np.random.Generator) -> Result:
        """The mixture of the posteriors or, for an estimate, what Rubin's rules give.

        An estimate's draws stay mixed if group effects or a baseline hazard go with them.
        """
        last, terms = self.imputations[-1].result, len(self.imputations[0].draws) // 2
        values, *parts = self._mixed(dealt)
        result = Result(
            last.method,
            values,
            diagnostics=self._diagnostics(values.shape[0] * values.shape[1]),
            statistics=self._statistics(),
            checks=(*self._checks(), self._check()),
            advice=next((x.result.advice for x in self.imputations if x.result.failures), ADVICE),
            seconds_checking=sum(each.result.seconds_checking for each in self.imputations),
            effects=tuple(parts[:terms]),
            roots=tuple(parts[terms:]),
        )
        if last.estimate is None:
            return result
        estimate = np.array([x.result.estimate for x in self.imputations]).mean(axis=0)
        if last.closed_form is None:
            return replace(result, estimate=estimate)
        form = self._closed_form(estimate)
        if not (terms or self.imputations[0].gaps):
            values = self.layout.constrain(form.sample(rng, shape, None))
        return replace(result, values=values, estimate=estimate, closed_form=form)

    @property
    def _fewest(self) -> int:
        return min(len(x.draws[0]) for x in self.imputations)

    def _mixed(self, dealt: np.ndarray) -> list[np.ndarray]:
        """Equally many draws of each imputation."""
        each, (rank, owner) = self._fewest, np.divmod(dealt, len(self))
        picks = owner * each + rank % each
        parts = zip(*(x.draws for x in self.imputations), strict=True)
        return [np.concatenate([x[:each] for x in part])[picks] for part in parts]

    def _closed_form(self, estimate: np.ndarray) -> ClosedForm:
        """Rubin's rules on the natural scale, with the df of Barnard and Rubin (1999)."""
        layout, count = self.layout, len(self)
        forms: Any = [each.result.closed_form for each in self.imputations]
        location = layout.unconstrain(estimate)
        slope, within = _slopes(layout, location), np.zeros((len(location),) * 2)
        for form in forms:
            root = form.root * _ratio(_slopes(layout, form.location), slope)[:, None]
            within += root @ root.T / count
        if np.isfinite(forms[0].df):  # Its root leaves sigma out.
            within[layout.sigma, layout.sigma] = 1 / (2 * forms[0].df)
        naturals = layout.natural(np.array([each.result.estimate for each in self.imputations]))
        effective = np.full(len(location), float(count))
        effective[layout.listed] = self.effective
        # Correlated imputations also vary less about their own mean than about the true one.
        inflation = (effective + 1) / np.maximum(effective - 1, 1) * (count - 1) / count
        spread = _ratio(naturals - naturals.mean(axis=0), slope) * np.sqrt(inflation)
        total = within + (between := spread.T @ spread / (count - 1))
        share = _ratio(np.diag(between), np.diag(total))
        with np.errstate(divide="ignore"):
            inverse = np.mean([np.broadcast_to(1 / _df(form), share.shape) for form in forms], 0)
            observed = (1 + inverse) / (1 + 3 * inverse) * (1 - share) / inverse
            df = 1 / (share**2 / np.maximum(effective - 1, 1) + 1 / observed)
        sds = np.sqrt(np.diag(total))
        values, vectors = np.linalg.eigh(_ratio(total, np.outer(sds, sds)))
        root = sds[:, None] * vectors * np.sqrt(values.clip(0))
        return ClosedForm(location, root, own_df=df, design_df=forms[0].tail_df)

    def _diagnostics(self, draws: int) -> dict[str, np.ndarray]:
        """The worst ESS and R-hat of any imputation, and the `mcse` of the pooled estimate."""
        own, found = [each.result.diagnostics for each in self.imputations], {}
        if all(own):
            worst = {"ess_bulk": np.min, "ess_tail": np.min, "r_hat": np.max}
            found = {"mcse": np.sqrt(self.between / self.effective + self.within / draws)}
            found |= {key: pick([x[key] for x in own], axis=0) for key, pick in worst.items()}
        return found

    def _statistics(self) -> dict[str, Any]:
        """Measures for comparing models are left out: each model's imputations favour it."""
        own = [each.result.statistics for each in self.imputations]
        found = {key: own[-1][key] for key in CARRIED if key in own[-1]}
        found["log_likelihood"] = float(np.mean([x["log_likelihood"] for x in own]))
        if "edf" in own[-1]:
            found["edf"] = {k: float(np.mean([x["edf"][k] for x in own])) for k in own[-1]["edf"]}
        return found | {"imputations": len(self), "fmi": self.share.tolist()}

    def _checks(self) -> list[Check]:
        """The checks of the first imputation that fails, or else of the last."""
        failed = (k for k, each in enumerate(self.imputations, 1) if each.result.failures)
        number = next(failed, len(self))
        checks = self.imputations[number - 1].result.checks
        return [replace(check, name=f"{check.name} in imputation {number}") for check in checks]

    def _check(self) -> Check:
        detail = (
            f"{len(self)} leave a Monte Carlo error of {self.noise**0.5:.2f} sds "
            f"(should be at most {WORST**0.5:.2f}), and each was put to the other checks"
        )
        return Check("Imputations", self.noise <= WORST, detail)


def _df(form: ClosedForm) -> np.ndarray:
    return np.minimum(form.tail_df, form.own_df)


def _slopes(layout: Layout, free: np.ndarray) -> np.ndarray:
    """The derivative of each natural value in its free one."""
    ahead, behind = layout.natural(layout.constrain(np.add.outer([NUDGE, -NUDGE], free)))
    return np.where(layout.logged | layout.constrained, (ahead - behind) / (2 * NUDGE), 1)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where `bottom` is 0."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)
