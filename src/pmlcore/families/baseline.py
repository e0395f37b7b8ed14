"""The posterior of a Cox model's baseline hazard, and the survival curves that follow from it.

Given the coefficients, the hazard jumps at each event by a gamma variable, whose mean is Efron's
estimate and whose variance is Aalen's (Kalbfleisch 1978). Half an event more is added at the time
that is asked about, as Jeffreys' prior for a rate would have it. So a stretch without events does
not pass for one without risk.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore._native.prediction.hazards import areas, medians
from pmlcore.design import Times
from pmlcore.design.times import SAME_TIME
from pmlcore.families.parameters import LARGEST_LOG

# Jumps are drawn together while the log of the variance so far grows by a KNOT. So many such runs
# make a piece, within which the coefficients change all jumps by one factor.
KNOT, KNOTS_IN_PIECE = 0.05, 16
# The growth in the log hazard within a panel of an area: for the estimate, and for many draws.
FINE_PANEL, PANEL = 0.001, 0.15
SLIGHT = 0.02  # Below this share of the last hazard, panels are even and no longer geometric.


@dataclass(frozen=True, eq=False)
class Baseline:
    """At each of the `times`, which are in order within their `strata`: the estimate's `jumps`.

    Those have `variances`, and `units` is the jump that one more event would make. `ratios`
    (piece, draw) give what each draw's coefficients multiply the jumps of the times' `pieces` by.
    `entries` has the stratum's first entry.
    """

    strata: np.ndarray
    times: np.ndarray
    entries: np.ndarray
    jumps: np.ndarray
    variances: np.ndarray
    units: np.ndarray
    pieces: np.ndarray
    ratios: np.ndarray
    seed: int

    def span(self, stratum: int) -> slice:
        """Its places among the times. It has none if no training row was in it."""
        return slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))

    def follow_up(self, strata: np.ndarray) -> np.ndarray:
        """The last time in each of these strata, or NaN."""
        last = np.searchsorted(self.strata, strata, "right") - 1
        return np.where(self.strata[last] == strata, self.times[last], np.nan)


def knot_numbers(variances: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For one stratum's times: numbers that never fall, and are equal within a run."""
    so_far = np.maximum.accumulate(variances.cumsum() + units**2 / 2)
    return np.floor(np.log(np.maximum(so_far, 1e-300)) / KNOT)


@dataclass(frozen=True, eq=False)
class Hazards:
    """A baseline at the `positions` among its draws, or at all. The position -1 is the estimate.

    A time that is asked about must lie within the follow-up of the rows' strata.
    """

    baseline: Baseline
    positions: np.ndarray | None
    _curves: dict[int, "Curve"] = field(default_factory=dict)

    def curve(self, stratum: int) -> "Curve":
        return self._curves.get(stratum) or self._curves.setdefault(stratum, Curve(self, stratum))

    def by_stratum(
        self, work: Callable[..., np.ndarray], eta: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        """What `work` makes of each stratum's curve and of its rows of eta (row, draw)."""
        return self._by_rows(lambda curve, rows: work(curve, eta[rows]), eta, strata)

    def log_likelihood(
        self, times: Times, eta: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        def work(curve: Curve, rows: np.ndarray) -> np.ndarray:
            return curve.log_likelihood(Times(*(part[rows] for part in times)), eta[rows])

        return self._by_rows(work, eta, strata)

    def _by_rows(
        self, work: Callable[..., np.ndarray], eta: np.ndarray, strata: np.ndarray | None
    ) -> np.ndarray:
        if strata is None:
            return work(self.curve(0), slice(None))
        found, codes = np.full(eta.shape, np.nan), strata.ravel()
        for stratum in np.unique(codes[~np.isnan(self.baseline.follow_up(codes))]).tolist():
            found[codes == stratum] = work(self.curve(stratum), codes == stratum)
        return found


class Runs(NamedTuple):
    """A stratum's jumps in runs: the mean and the variance of each, and its piece."""

    rises: np.ndarray
    variances: np.ndarray
    pieces: np.ndarray

    @classmethod
    def of(cls, baseline: Baseline, stratum: int) -> Self:
        jumps, variances = baseline.jumps[own := baseline.span(stratum)], baseline.variances[own]
        starts = np.unique(knot_numbers(variances, baseline.units[own]), return_index=True)[1]
        rises, squares = np.add.reduceat([jumps, variances], starts, axis=1)
        return cls(*(part[rises > 0] for part in (rises, squares, baseline.pieces[own][starts])))


@lru_cache(8)
def _drawn(baseline: Baseline, stratum: int, noisy: bool) -> np.ndarray:
    """The cumulative hazard as (draw, knot), and then the estimate's."""
    runs, count = Runs.of(baseline, stratum), baseline.ratios.shape[1]
    table = np.tile(np.append(0, runs.rises), (count + 1, 1))
    table[:-1, 1:] *= baseline.ratios[runs.pieces].T
    if noisy:
        rng, shapes = (
            np.random.default_rng([baseline.seed, stratum]),
            runs.rises**2 / runs.variances,
        )
        table[:-1, 1:] *= rng.standard_gamma(shapes, (count, len(shapes))) / shapes
    return table.cumsum(axis=1, out=table)


class Curve:
    """One stratum's cumulative hazard, which is drawn where the `estimate` equals the `knots`."""

    def __init__(self, hazards: Hazards, stratum: int) -> None:
        whole, own = hazards.baseline, hazards.baseline.span(stratum)
        self.baseline, self.stratum, count = whole, stratum, whole.ratios.shape[1]
        self.times, self.units, self.pieces = whole.times[own], whole.units[own], whole.pieces[own]
        self.jumps, self.variances = whole.jumps[own], whole.variances[own]
        self.entry, self.estimate = whole.entries[own][0], self.jumps.cumsum()
        self.knots = np.append(0, Runs.of(whole, stratum).rises.cumsum())
        self.chosen: Any = slice(count) if hazards.positions is None else hazards.positions
        self.is_estimate = hazards.positions is not None and (hazards.positions < 0).all()
        halves = np.random.default_rng([whole.seed, stratum, 1]).standard_gamma(0.5, count)
        self.half = np.append(halves, 0)[self.chosen]
        self._shared: dict[Any, Any] = {}

    def survival(self, time: float, eta: np.ndarray) -> np.ndarray:
        return np.exp(-self._once(Curve._hazard, time) * np.exp(np.minimum(eta, LARGEST_LOG)))

    def area(self, time: float, eta: np.ndarray) -> np.ndarray:
        return areas(*self._once(Curve._panels, time, eta.shape[1]), np.ascontiguousarray(eta))

    def median(self, eta: np.ndarray) -> np.ndarray:
        return medians(self.times, self.estimate, self.knots, self._table(), eta.copy())

    def log_hazard_variance(self, time: float, eta: np.ndarray) -> np.ndarray:
        """That of log H(time) + eta to first order, as a column. It is 0 before the first event."""
        if not (passed := self._passed([time])[0]):
            return np.zeros((len(eta), 1))
        own = self.variances[self.estimate <= passed].sum() / passed**2
        logs = eta + np.log(self._once(Curve._at, (passed,), False))
        return logs.var(axis=1, keepdims=True) + own

    def log_likelihood(self, times: Times, eta: np.ndarray) -> np.ndarray:
        """Under a hazard that is constant in each bin, and goes on so beyond the outer ones.

        Steps would give an event at a new time no density.
        """
        edges, rates, totals = self._histogram
        if len(rates[0]) not in (1, eta.shape[1]):  # Then eta is a grid, and no draws.
            rates, totals = rates.mean(axis=1, keepdims=True), totals.mean(axis=1, keepdims=True)

        def cumulative(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            k = np.searchsorted(edges[1:-1], time * (1 - SAME_TIME))
            return k, totals[k] + rates[k] * (time - edges[k])[:, None]

        k, hazard = cumulative(times.lower)
        if self.entry or (times.entry > 0).any():
            hazard -= cumulative(np.maximum(times.entry, 0))[1]
        logs = -hazard * np.exp(np.minimum(eta, LARGEST_LOG))
        logs[times.happened] += eta[times.happened] + np.log(rates)[k[times.happened]]
        return logs

    @cached_property
    def _histogram(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges of bins with equally many events, and by draw their rates and the sums before.

        As in any histogram, their number grows with the cube root of the events'. Half an event
        is spread over them all.
        """
        events = np.cumsum(self.jumps**2 / np.maximum(self.variances, 1e-300))
        count = int(np.ceil(1.5 * events[-1] ** (1 / 3)))
        inner = self.times[np.searchsorted(events, events[-1] * np.arange(1, count) / count)]
        edges = np.unique(np.r_[self.entry, inner, max(self.times[-1], self.entry + 1e-100)])
        shares, halves = (edges - edges[0]) / np.ptp(edges), np.where(self.half, self.half, 0.5)
        totals = self._at(np.append(0, self._passed(edges[1:])))
        totals += self._jumps(shares * self.units.min(), np.zeros(len(edges), int)) * halves
        return edges, np.diff(totals, axis=0) / np.diff(edges)[:, None] + 1e-300, totals[:-1]

    def _once(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """What all rows share is computed for the first of them."""
        if (key := (work, *arguments)) not in self._shared:
            self._shared[key] = work(self, *arguments)
        return self._shared[key]

    def _hazard(self, time: float) -> np.ndarray:
        coming = self._coming([time])
        extra = self._jumps(self.units[coming] * (time > self.entry), coming) * self.half
        return self._at(self._passed([time])) + extra

    def _panels(self, time: float, draws: int) -> tuple[np.ndarray, np.ndarray]:
        """The widths of stretches up to a time, and the mean cumulative hazard in each by draw."""
        edges = np.unique(np.r_[0, self.entry, self.times, time].clip(0, time))
        widths, passed, coming = np.diff(edges), self._passed(edges[:-1]), self._coming(edges[1:])
        units = self.units[coming] * (edges[1:] > self.entry)
        heights = np.array([passed, passed + units]) + SLIGHT * passed.max(initial=0) + 1e-300
        levels = np.log(heights) // (PANEL if draws > 1 else FINE_PANEL)
        starts = np.flatnonzero(np.diff(levels, prepend=np.inf).any(axis=0))
        width, *sums = np.add.reduceat([widths, widths * passed, widths * units], starts, axis=1)
        hazards = (
            self._at(sums[0] / width) + self._jumps(sums[1] / width, coming[starts]) * self.half
        )
        return width, np.ascontiguousarray(np.broadcast_to(hazards, (len(width), draws)))

    def _jumps(self, sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
        """What each draw's coefficients make of jumps at these places, as (place, draw)."""
        ratios = np.pad(
            self.baseline.ratios[self.pieces[places]], [(0, 0), (0, 1)], constant_values=1
        )
        return sizes[:, None] * ratios[:, self.chosen]

    def _table(self, noisy: bool = True) -> np.ndarray:
        """(draw, knot)."""
        if self.is_estimate:
            return self.knots[None]
        return _drawn(self.baseline, self.stratum, noisy)[self.chosen]

    def _passed(self, times: np.ndarray | list[float]) -> np.ndarray:
        """The estimate at these times."""
        places = np.searchsorted(self.times, np.multiply(times, 1 + SAME_TIME), "right")
        return np.where(places, self.estimate[places - 1], 0)

    def _coming(self, times: np.ndarray | list[float]) -> np.ndarray:
        """The places of the first listed times that are not before these."""
        return np.searchsorted(self.times[:-1], np.multiply(times, 1 - SAME_TIME))

    def _at(self, estimates: Any, noisy: bool = True) -> np.ndarray:
        """The cumulative hazard (value, draw) where the estimate has these values."""
        place = np.array(np.interp(estimates, self.knots, np.arange(len(self.knots))))
        below, above = self._table(noisy).T[np.array([np.floor(place), np.ceil(place)], int)]
        return below + (place % 1)[:, None] * (above - below)


@dataclass(frozen=True, eq=False)
class HazardLikelihood:
    """Some rows' log likelihoods, as functions of their linear predictors. Index it by rows."""

    hazards: Hazards
    y: np.ndarray
    strata: np.ndarray | None

    def __getitem__(self, rows: np.ndarray) -> Self:
        strata = None if self.strata is None else self.strata[rows]
        return type(self)(self.hazards, self.y[rows], strata)

    def at_draws(self, eta: np.ndarray) -> np.ndarray:
        return self.hazards.log_likelihood(
            Times.of(self.y), eta.reshape(eta.shape[-2:]), self.strata
        )

    at_estimate = at_draws
