"""A fit's survival curves for some cohorts, beside those that the rows give without a model.

A cohort's fitted curve is the mean of its rows' curves. Where rows enter late, change their
predictors or lie in strata that end at different times, it follows the mean hazard of the rows at
risk instead, as Kaplan and Meier's curve does.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism.survival.cohorts import PURPOSE, Cohorts
from pmlcore.design import Times
from pmlcore.nonparametric import SurvivalCurve, survival_curve
from pmlcore.nonparametric.risk_sets import Counts, RiskSet, frequencies, has_intervals, rows_of
from pmlcore.parallel import map_threads, serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event, training_times
from pmlcore.prediction.draws import AcrossStrata, ParameterPoints, PosteriorDraws
from pmlcore.prediction.quantities import Quantity, Timed

POINTS = 25  # So many times are evenly spaced, and as many follow the events.
DRAWS, MOST_DRAWS = 200, 4000  # A cohort of few rows gets more, at the same cost.
# More rows than this are stood for by some at their quantiles of risk, most densely in the tails.
ROWS = 300
ENOUGH, FAIR_SHARE = 10, 0.1  # rows at risk, and their share of the most that ever were
LAST_SHARE = 0.01  # A curve ends once fewer than this share are left.
TINY = 1e-300


class Curve(NamedTuple):
    """One cohort's `fitted` `estimate`, `lower` and `upper` by time, and its `observed` curve.

    `waiting` counts the rows that were at risk, or else were known not to have had the event.
    """

    label: str
    fitted: pd.DataFrame
    observed: SurvivalCurve
    waiting: RiskSet


class Gap(NamedTuple):
    """Where a fitted curve lies furthest from the observed one, as a `share` of that one's fall."""

    share: float
    label: str
    time: float
    fitted: float
    observed: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `curves` run from `start`, and are of those who reached it if they are `conditional`."""

    cohorts: Cohorts
    curves: list[Curve]
    start: float
    conditional: bool
    by_hazard: bool
    has_intervals: bool

    @classmethod
    def of(cls, fit: Posterior, cohorts: Cohorts, risk: np.ndarray, marks: list[float]) -> Self:
        """The fitted curves are also found at the times in `marks`."""
        design, times = fit.training_rows(PURPOSE), training_times(fit, PURPOSE)
        counts, order = frequencies(times, design.weights), np.argsort(risk, kind="stable")
        members = [order[cohorts.codes[order] == k] for k in range(len(cohorts.labels))]
        limits = np.concatenate([times.lower, times.upper])
        origin = 0.0 if is_time_to_event(fit) else limits[np.isfinite(limits)].min()
        is_late = bool(np.any(times.entry > (0 if is_time_to_event(fit) else -np.inf)))
        start = _start(times, counts, members) if is_late else origin
        is_mixed = design.strata is not None and cohorts.kind != "strata"
        by_hazard = is_late or is_mixed
        vague, curves = has_intervals(times), []
        for label, rows in zip(cohorts.labels, members, strict=True):
            if not len(rows := rows[times.last[rows] > start] if is_late else rows):
                continue
            own = rows_of(times, rows)
            observed = survival_curve(own, counts[rows])
            grid = _grid(own, observed.risk_set, start, marks)
            fitted = _Fitted(fit, rows, own, counts[rows], by_hazard).table(grid, is_mixed)
            cases = frequencies(times, design.frequency)[rows]
            waiting = RiskSet(Counts.of(own.entry, cases), Counts.of(own.lower, cases))
            curves.append(Curve(label, fitted, observed, waiting))
        return cls(cohorts, curves, start, is_late and start > origin, by_hazard, vague)

    def widest_gap(self) -> Gap:
        """The largest `Gap` at the times of events, while enough rows are at risk."""
        gaps = [Gap(0.0, "", np.nan, np.nan, np.nan)]
        fall = max(1 - curve.observed.survival.min(initial=1) for curve in self.curves)
        for label, fitted, observed, _ in self.curves:
            table = observed.at(fitted.index)
            kept = table["at_risk"] >= max(ENOUGH, FAIR_SHARE * table["at_risk"].max())
            kept &= self.has_intervals | fitted.index.isin(observed.times)
            pairs = zip(
                table.index[kept], fitted["estimate"][kept], table["survival"][kept], strict=True
            )
            gaps += [Gap(abs(a - b) / (fall or 1), label, time, a, b) for time, a, b in pairs]
        return max(gaps)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A cohort's training `rows` in order of risk, with their `times` and `counts`."""

    fit: Posterior
    rows: np.ndarray
    times: Times
    counts: np.ndarray
    by_hazard: bool

    def table(self, grid: np.ndarray, mixes_strata: bool) -> pd.DataFrame:
        """A Cox fit's estimates and intervals are formed as `predict` forms them."""
        fit, points = self.fit, AcrossStrata if mixes_strata else ParameterPoints
        count = min(DRAWS * max(1, ROWS // len(self.rows)), MOST_DRAWS)
        drawn = self._curves(points.spread_over(PosteriorDraws(fit, False), count), grid)
        ends = np.quantile(drawn, [0.5, 0.025, 0.975], axis=1)
        if fit.family.has_baseline and fit.result.estimate is None:
            ends[0] = drawn.mean(axis=1)
        elif fit.family.has_baseline:
            ends[0] = self._curves(ParameterPoints.at_estimate(fit), grid)[:, 0]
            ends[2] = np.maximum(ends[2], ends[0])
        return pd.DataFrame(ends.T, grid, ["estimate", "lower", "upper"])

    def _curves(self, at: PosteriorDraws, grid: np.ndarray) -> np.ndarray:
        """(time, draw)."""

        def through(period: tuple[float, float]) -> np.ndarray:
            middle = sum(period) / 2
            at_risk = (self.times.entry < middle) & (middle <= self.times.last)
            if not at_risk.any():
                return np.ones(1)
            weights, (before, after) = self._survival(at, np.flatnonzero(at_risk), period)
            return weights @ ((after + TINY) / (before + TINY))

        with serial_blas():
            if not self.by_hazard:
                weights, survival = self._survival(at, np.arange(len(self.rows)), grid)
                return weights @ survival
            steps = map_threads(through, [*pairwise(grid)], self.fit.specification.threads)
        return np.cumprod(np.broadcast_arrays(np.ones(1), *steps), axis=0).clip(0, 1)

    def _survival(
        self, at: PosteriorDraws, some: np.ndarray, times: tuple[float, float] | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights of rows that stand for `some`, and their survival as (time, row, draw)."""
        fit, weights = self.fit, self.counts[some] / self.counts[some].sum()
        if len(some) > ROWS:
            shares = special.ndtr(np.linspace(-3.5, 3.5, 2 * ROWS + 1))
            some = some[np.searchsorted(weights.cumsum(), shares[1::2])]
            weights = np.diff(shares[::2]) / np.ptp(shares)
        rows = fit.kept_columns(fit.training_rows(PURPOSE).inputs[self.rows[some]])
        predictive = at.over_draws(rows)
        quantities = (Quantity(fit.family, Timed("survival", time)) for time in times)
        return weights, np.array([of(predictive.eta, predictive.parameters) for of in quantities])


def _start(times: Times, counts: np.ndarray, members: list[np.ndarray]) -> float:
    """When each cohort first has enough rows at risk, unless half of the events come before."""

    def first(rows: np.ndarray) -> float:
        risk_set = RiskSet.of(rows_of(times, rows), counts[rows])
        sizes = risk_set.size(np.nextafter(risk_set.entries.times, np.inf))
        return float(risk_set.entries.times[np.argmax(sizes >= min(ENOUGH, sizes.max() / 2))])

    latest = max(first(rows) for rows in members if len(rows))
    is_early = latest < np.median(times.upper[times.happened])
    return latest if is_early else first(np.concatenate(members))


def _grid(times: Times, risk_set: RiskSet, start: float, marks: list[float]) -> np.ndarray:
    exits, events = risk_set.exits.times, times.upper[times.happened]
    sizes = risk_set.size(exits)
    end = exits[sizes >= LAST_SHARE * sizes.max()][-1]
    dense = np.quantile(events, np.linspace(0, 1, POINTS), method="nearest") if len(events) else []
    grid = np.r_[np.linspace(start, end, POINTS), dense]
    return np.union1d(grid[grid <= end], [x for x in marks if start < x <= exits[-1]])
