"""Whether each term's hazard ratio stays the same over time (Grambsch and Therneau 1994).

It is the score test of a coefficient beta + gamma g(t), where g is Kaplan and Meier's share with
the event before t. The score is made orthogonal to that of beta, so that the test also holds at an
estimate that a prior has moved. Group effects stay at their estimates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism.misfits.score_tests import FALSE_ALARMS
from pmlcore.criticism.survival.risk_sets import PURPOSE, RiskSets
from pmlcore.criticism.survival.tested_terms import Tested, name_of, tested_terms
from pmlcore.design.survey import Survey, sum_by
from pmlcore.errors import ModelError
from pmlcore.formula.expressions import columns_of
from pmlcore.formula.terms import Term
from pmlcore.nonparametric.risk_sets import Counts, RiskSet, frequencies
from pmlcore.posterior import Posterior

MATERIAL = 1.3  # the factor between an early and a late hazard ratio that matters
MOST_TOGETHER = 300  # columns, beyond which each term is tested with the others held fixed
FEW_AT_RISK = 10
SINGULAR = 1e-9  # of the information that a standardized column can have
BINS, DOTS, BANDWIDTH = 120, 10, 0.15  # The last is a share of the events.
OVERALL = "all terms"


@dataclass(frozen=True, eq=False)
class Drift:
    """A term's test, and the log hazard ratio of the `contrast` that changes most clearly.

    `early` and `late` are those of the first and the second half of the events, by one Newton step.
    That ratio is `fitted` plus the coefficient of the column `columns @ recipe`.
    `size` is the gap between them, or for a number what that would be over two sds of it.
    """

    term: Term
    statistic: float
    df: int
    robust_statistic: float
    contrast: str
    fitted: float
    early: float
    late: float
    columns: np.ndarray
    recipe: np.ndarray
    size: float = 0.0

    @property
    def name(self) -> str:
        return name_of(self.term)

    @property
    def columns_read(self) -> list[str]:
        """The table's columns that the term reads."""
        return [*columns_of(*self.term)]

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan

    @property
    def is_material(self) -> bool:
        return self.size > np.log(MATERIAL)


class Course(NamedTuple):
    """A log hazard ratio's `estimate`, `lower` and `upper`, indexed by the share of events passed.

    The `dots` are means of scaled Schoenfeld residuals, and the `curve` smooths those residuals.
    `times` has the time by which each share had come.
    """

    dots: pd.DataFrame
    curve: pd.DataFrame
    times: pd.Series


@dataclass(frozen=True, eq=False)
class ProportionalHazards:
    """The `drifts` of the terms, and the statistic and df of all `together` if those were found."""

    sets: RiskSets
    drifts: list[Drift]
    together: tuple[float, int] | None

    @classmethod
    def of(cls, fit: Posterior, steps: Mapping[str, float] | None = None) -> Self:
        """Ratios are stated for any `steps` that are given, by the name of a number."""
        if reason := without_hazard_ratios(fit):
            raise ModelError(f"There are no proportional hazards to check, because {reason}.")
        sets, terms = RiskSets.of(fit), tested_terms(fit, steps or {})
        design = fit.training_rows(PURPOSE)
        scores_of = partial(_Scores, sets, *_clock(sets, design.fitted_counts), design.survey)
        if sum(len(term.beta) for term in terms) > min(MOST_TOGETHER, sets.events.sum()):
            return cls(sets, [scores_of([term]).drifts()[0] for term in terms], None)
        scores = scores_of(terms)
        return cls(sets, scores.drifts(), scores.test(slice(None))[:2])

    def is_real(self, drift: Drift) -> bool:
        """Whether it is beyond chance, given how many terms there are, and owed to no few rows."""
        is_widespread = special.chdtrc(drift.df, drift.robust_statistic) < FALSE_ALARMS
        return bool(is_widespread) and drift.p_value < FALSE_ALARMS / len(self.drifts)

    def may_fail(self, drift: Drift) -> bool:
        """Whether it would fail if it were the only term tested."""
        return drift.p_value < FALSE_ALARMS and drift.is_material

    def fails(self, drift: Drift) -> bool:
        return self.is_real(drift) and drift.is_material

    @cached_property
    def ranked(self) -> list[Drift]:
        """The drifts that could be tested, the worst first."""
        tested = (drift for drift in self.drifts if drift.df)
        return sorted(tested, key=lambda d: (not self.fails(d), d.p_value, -d.statistic))

    @property
    def failures(self) -> list[Drift]:
        return [drift for drift in self.ranked if self.fails(drift)]

    def table(self) -> pd.DataFrame:
        lines = {
            d.name: [d.statistic, d.df, d.p_value, d.contrast, *np.exp([d.early, d.late])]
            for d in self.drifts
        }
        failed = [*map(self.fails, self.drifts)]
        if self.together and len(self.drifts) > 1:
            statistic, df = self.together
            p_value = special.chdtrc(df, statistic) if df else np.nan
            lines[OVERALL] = [statistic, df, p_value, "", np.nan, np.nan]
            failed.append(any(failed))
        columns = ["statistic", "df", "p_value", "contrast", "early", "late"]
        table = pd.DataFrame([*lines.values()], pd.Index([*lines], name="term"), columns)
        return table.assign(fails=failed)

    def course(self, drift: Drift) -> Course:
        """Each residual is scaled by the information at its own time (Winnett and Sasieni 2001)."""
        sets, x = self.sets, drift.columns @ drift.recipe
        mean, square = sets.means(np.column_stack([x, x * x])).T
        events = Counts.of(sets.times, sets.shares)
        total = events.counts.sum()

        def passed(times: np.ndarray) -> np.ndarray:
            return (events.before(times) + events.up_to(times)) / (2 * total)

        def by_bin(times: np.ndarray, values: np.ndarray) -> np.ndarray:
            return np.bincount((BINS * passed(times)).astype(int).clip(0, BINS - 1), values, BINS)

        score = by_bin(sets.exits, sets.events * x) - by_bin(sets.times, sets.shares * mean)
        information = by_bin(sets.times, sets.shares * np.maximum(square - mean**2, 0))
        middles = (np.arange(BINS) + 0.5) / BINS

        def local(kernel: np.ndarray, places: np.ndarray) -> pd.DataFrame:
            known = kernel @ information > SINGULAR * information.sum()
            weights = kernel[known] / (kernel[known] @ information)[:, None]
            estimate, error = drift.fitted + weights @ score, np.sqrt(weights**2 @ information)
            ends = {"lower": estimate - 1.96 * error, "upper": estimate + 1.96 * error}
            return pd.DataFrame({"estimate": estimate, **ends}, places[known])

        count = int(np.clip(total // 10, 2, DOTS))
        runs = 1.0 * np.equal.outer(np.arange(count), (middles * count).astype(int))
        smooth = np.exp(-(np.subtract.outer(middles, middles) ** 2) / (2 * BANDWIDTH**2))
        dots = local(runs, runs @ middles / runs.sum(axis=1))
        return Course(dots, local(smooth, middles), pd.Series(events.times, passed(events.times)))


def without_hazard_ratios(fit: Posterior) -> str | None:
    """Why the fit has no such check, or None if it has."""
    if not fit.family.has_baseline:
        return f"its family is {fit.family.name}, and not cox"
    return None if fit.layout.terms or fit.encoder.curves else "it has no coefficients"


class _Scores:
    """The score of every column's gamma and its information, with the betas profiled out.

    g is given at each row's exit, and at each denominator. Under a `survey` the scores' variance is
    that of its units' totals.
    """

    def __init__(
        self,
        sets: RiskSets,
        at_exits: np.ndarray,
        g: np.ndarray,
        survey: Survey | None,
        terms: Sequence[Tested],
    ) -> None:
        self.terms, self.columns = terms, np.hstack([term.columns for term in terms])
        X, means = self.columns, sets.means(self.columns)
        self.least = SINGULAR * sets.shares.sum()
        self.moments = [
            X.T @ (sets.expected(g**k)[:, None] * X) - (means.T * sets.shares * g**k) @ means
            for k in range(3)
        ]
        happened, residuals = sets.rows.happened, sets.residuals(X, means)
        self.inverse, crossed = self._inverse(self.moments[0])[0], self.moments[1]
        self.counts = sets.events[happened]
        self.step = self.inverse @ (self.counts @ residuals)
        self.parts = at_exits[happened, None] * residuals - residuals @ (self.inverse @ crossed)
        self.score = self.counts @ self.parts
        self.information = self.moments[2] - crossed @ self.inverse @ crossed
        self.df = survey.df if survey else None
        if survey:  # A row at risk moves the means that the events are measured from.
            plain, timed = (
                sets.averages.spread(g[:, None] ** k * means) - sets.expected(g**k)[:, None] * X
                for k in range(2)
            )
            by_row = timed - plain @ (self.inverse @ crossed)
            by_row[happened] += self.counts[:, None] * self.parts
            self.variance = survey.covariance(sum_by(survey.unit_of_row, by_row))

    def test(self, own: slice) -> tuple[float, int, np.ndarray]:
        """The statistic and the df of some columns, and the covariance of their gammas."""
        covariance, df = self._inverse(self.information[own, own])
        if self.df is None or not df:
            return float(self.score[own] @ covariance @ self.score[own]), df, covariance
        if not (spare := self.df - df + 1) > 0:
            return np.nan, 0, covariance
        # Hotelling's statistic, as the chi-squared that has its p-value.
        statistic = self.score[own] @ self._inverse(self.variance[own, own])[0] @ self.score[own]
        p_value = special.fdtrc(df, spare, statistic * spare / (df * self.df))
        return float(special.chdtri(df, max(p_value, 1e-300))), df, covariance

    def robust_statistic(self, own: slice) -> float:
        """With the events' own variance, so that no one outlier can make it large."""
        if self.df is not None:
            return self.test(own)[0]
        parts = self.parts[:, own]
        return float(
            self.score[own] @ self._inverse(parts.T * self.counts @ parts)[0] @ self.score[own]
        )

    def drifts(self) -> list[Drift]:
        edges = pairwise(accumulate((len(term.beta) for term in self.terms), initial=0))
        return [self._drift(term, slice(*own)) for term, own in zip(self.terms, edges, strict=True)]

    def _drift(self, term: Tested, own: slice) -> Drift:
        statistic, df, covariance = self.test(own)
        if not df:
            return Drift(
                term.term, np.nan, 0, np.nan, "", np.nan, np.nan, np.nan, self.columns, self.step
            )
        gamma = covariance @ self.score[own]
        moves = np.array([*term.moves.values()])
        variances = np.maximum(np.sum(moves @ covariance * moves, axis=1), 1e-300)
        k = int(np.argmax((moves @ gamma) ** 2 / variances))
        words, move = [*term.moves][k], moves[k]
        total, first, second = (move @ moment[own, own] @ move for moment in self.moments)
        # The halves of a uniform variable have their means so far from its own.
        half = np.sqrt(0.75 * max(second / total - (first / total) ** 2, 0))
        middle, change = move @ (term.beta + self.step[own]), half * move @ gamma
        ratios = move @ term.beta, middle - change, middle + change
        recipe = move @ self.inverse[own] / (move @ self.inverse[own, own] @ move)
        size = 2 * abs(change * (2 / move[0] if term.is_one_number else 1))
        test = statistic, df, self.robust_statistic(own)
        return Drift(term.term, *test, words, *ratios, self.columns, recipe, size)

    def _inverse(self, information: np.ndarray) -> tuple[np.ndarray, int]:
        """The pseudo-inverse of the information, and its rank."""
        sizes, axes = np.linalg.eigh(information)
        kept = sizes > self.least
        return (axes[:, kept] / sizes[kept]) @ axes[:, kept].T, int(kept.sum())


def _clock(sets: RiskSets, frequency: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """g at the exits and at the denominators, from -1/2 to 1/2.

    Under delayed entry, the first few rows could take the curve to 0 before the others came.
    """
    events, rows = Counts.of(sets.times, sets.shares), sets.rows
    at_risk = RiskSet.of(rows, frequencies(rows, frequency)).size(events.times)
    most_to_come = np.maximum.accumulate(at_risk[::-1])[::-1]
    at_risk = np.maximum(at_risk, np.minimum(most_to_come, FEW_AT_RISK))
    fallen = 1 - np.append(1, np.cumprod(1 - events.counts / np.maximum(at_risk, events.counts)))
    g = fallen / (fallen[-2] or 1) - 0.5
    return g[np.searchsorted(events.times, sets.exits)], g[
        np.searchsorted(events.times, sets.times)
    ]
