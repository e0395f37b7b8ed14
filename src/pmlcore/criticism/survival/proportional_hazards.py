"""Whether each term's hazard ratio stays the same over time (Grambsch and Therneau 1994).

It is the score test of a coefficient beta + gamma g(t), where g is Kaplan and Meier's share with
the event before t. The score is made orthogonal to that of beta, so that the test also holds at an
estimate that a prior has moved. Group effects stay at their estimates.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism.misfits.score_tests import FALSE_ALARMS
from pmlcore.criticism.survival.risk_sets import PURPOSE, RiskSets
from pmlcore.errors import ModelError
from pmlcore.formula.expressions import Call, columns_of
from pmlcore.formula.parsing import term_name
from pmlcore.formula.terms import Term
from pmlcore.nonparametric.risk_sets import Counts, RiskSet, frequencies
from pmlcore.posterior import Posterior
from pmlcore.prediction.smooths import smooths_of

MATERIAL = 1.3  # the factor between an early and a late hazard ratio that matters
MOST_COLUMNS = 24  # A wider term is tested by its fitted effect, as a smooth is.
MOST_TOGETHER = 300  # columns, beyond which each term is tested with the others held fixed
FEW_AT_RISK = 10
SINGULAR = 1e-9  # of the information that a standardized column can have
BINS, DOTS, BANDWIDTH = 120, 10, 0.15  # The last is a share of the events.
OVERALL = "all terms"


class Tested(NamedTuple):
    """A term's standardized `columns` (row, column), and their coefficients.

    Each has a contrast in words, which moves it by so many `steps`.
    """

    term: Term
    columns: np.ndarray
    beta: np.ndarray
    contrasts: list[str]
    steps: np.ndarray


@dataclass(frozen=True, eq=False)
class Drift:
    """A term's test, and the log hazard ratio of the `contrast` that changes most clearly.

    `early` and `late` are those of the first and the second half of the events, by one Newton step.
    That ratio is `fitted` plus the coefficient of the column `columns @ recipe`.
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

    @property
    def name(self) -> str:
        return _name(self.term)

    @property
    def columns_read(self) -> list[str]:
        """Those of the table."""
        return [*columns_of(*self.term)]

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.df, self.statistic)) if self.df else np.nan

    @property
    def is_material(self) -> bool:
        return abs(self.late - self.early) > np.log(MATERIAL)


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
    def of(cls, fit: Posterior) -> Self:
        if reason := without_hazard_ratios(fit):
            raise ModelError(f"There are no proportional hazards to check, because {reason}.")
        sets, terms = RiskSets.of(fit), _tested_terms(fit)
        clock = _clock(sets, fit.training_rows(PURPOSE).frequency)
        if sum(len(term.beta) for term in terms) > min(MOST_TOGETHER, sets.events.sum()):
            return cls(sets, [_Scores(sets, *clock, [term]).drifts()[0] for term in terms], None)
        scores = _Scores(sets, *clock, terms)
        return cls(sets, scores.drifts(), scores.test(slice(None))[:2])

    def is_real(self, drift: Drift) -> bool:
        """Whether it is beyond chance, given how many terms there are, and owed to no few rows."""
        is_widespread = special.chdtrc(drift.df, drift.robust_statistic) < FALSE_ALARMS
        return bool(is_widespread) and drift.p_value < FALSE_ALARMS / len(self.drifts)

    def fails(self, drift: Drift) -> bool:
        return self.is_real(drift) and drift.is_material

    @cached_property
    def ranked(self) -> list[Drift]:
        """Those that could be tested, from the worst."""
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

    g is given at each row's exit, and at each denominator.
    """

    def __init__(
        self, sets: RiskSets, at_exits: np.ndarray, g: np.ndarray, terms: Sequence[Tested]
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

    def test(self, own: slice) -> tuple[float, int, np.ndarray]:
        """The statistic and the df of some columns, and the covariance of their gammas."""
        covariance, df = self._inverse(self.information[own, own])
        return float(self.score[own] @ covariance @ self.score[own]), df, covariance

    def robust_statistic(self, own: slice) -> float:
        """With the events' own variance, so that no one outlier can make it large."""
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
        k = int(np.argmax(gamma**2 / np.maximum(covariance.diagonal(), 1e-300)))
        j, step = own.start + k, term.steps[k]
        total, first, second = (moment[j, j] for moment in self.moments)
        # The halves of a uniform variable have their means so far from its own.
        half = np.sqrt(0.75 * max(second / total - (first / total) ** 2, 0))
        early, late = step * (term.beta[k] + self.step[j] + gamma[k] * np.array([-half, half]))
        ratios, recipe = (step * term.beta[k], early, late), self.inverse[j] / self.inverse[j, j]
        test = statistic, df, self.robust_statistic(own)
        return Drift(term.term, *test, term.contrasts[k], *ratios, self.columns, recipe / step)

    def _inverse(self, information: np.ndarray) -> tuple[np.ndarray, int]:
        """That within the directions that the events inform, and how many those are."""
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


def _tested_terms(fit: Posterior) -> list[Tested]:
    layout, dropped = fit.encoder.layout, set(fit.redundancy.dropped.tolist())
    assert layout is not None
    names: dict[Term, dict[int, str]] = defaultdict(dict)
    for each in filter(lambda each: each.term, layout.terms):
        for j in each.columns:
            if (place := j + fit.encoder.adds_intercept) not in dropped:
                names[each.term][place] = layout.names[j]
    return [_tested(fit, term, own) for term, own in names.items()]


def _tested(fit: Posterior, term: Term, names: dict[int, str]) -> Tested:
    """`names` are those of the term's columns, by their places in the design."""
    design, own = fit.training_rows(PURPOSE), [*names]
    beta = fit.redundancy.expand(fit.unpack(fit.centre)[0])
    as_one = len(own) > MOST_COLUMNS or term in (smooth.term for smooth in smooths_of(fit))
    picks = np.zeros((len(beta), 1 if as_one else len(own)))
    picks[own] = beta[own, None] if as_one else np.eye(len(own))
    X = design.X[:, own] @ picks[own] if isinstance(design.X, np.ndarray) else design.X @ picks
    centred = X - np.average(X, 0, design.frequency)
    sd = np.sqrt(np.average(centred**2, 0, design.frequency))
    sd = np.where(sd > 0, sd, 1)
    if as_one:
        return Tested(term, centred / sd, sd, [f"2 SDs more in {_name(term)}"], np.array([2.0]))
    contrasts, steps = zip(*map(_contrast, names.values(), X.T, sd), strict=True)
    return Tested(term, centred / sd, sd * beta[own], [*contrasts], steps / sd)


def _name(term: Term) -> str:
    """A smooth's own name has its `by`."""
    is_smooth = isinstance(term[0], Call) and term[0].function in ("s", "gp")
    return term[0].name if is_smooth else term_name(term)


def _contrast(name: str, x: np.ndarray, sd: float) -> tuple[str, float]:
    """A column with two values goes from one to the other, and a number moves by about 2 sds."""
    low, high = x.min(), x.max()
    if not np.all((x == low) | (x == high)):
        step = float(f"{2 * sd:.1g}")
        return f"{step:,.12g} more in {name}", step
    if "[" in name or ":" in name:
        return name, high - low
    return f"{name} = {high:.12g} rather than {low:.12g}", high - low
