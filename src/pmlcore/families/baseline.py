"""The posterior of a Cox model's baseline hazard, and the survival curves that follow from it.

Given the coefficients, the hazard jumps at each event by a gamma variable, whose mean is Efron's
estimate and whose variance is Aalen's (Kalbfleisch 1978). Half an event more is added at the time
that is asked about, as Jeffreys' prior for a rate would have it. So a stretch without events does
not pass for one without risk.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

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
MOST_CURVES = 64  # that are kept once they are drawn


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
    """A baseline at the `positions` among its draws, or at all. The position -1 is the estimate."""

    baseline: Baseline
    positions: np.ndarray | None
    _curves: dict[int, "Curve"] = field(default_factory=dict)

    def curve(self, stratum: int) -> "Curve":
        curve = self._curves.get(stratum) or Curve(self, stratum)
        return self._curves.setdefault(stratum, curve) if len(self._curves) < MOST_CURVES else curve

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


class Curve:
    """One stratum's cumulative hazard. `table` (knot, draw) has it at the estimate's `knots`."""

    def __init__(self, hazards: Hazards, stratum: int) -> None:
        whole, own = hazards.baseline, hazards.baseline.span(stratum)
        self.times, self.units, self.entry = (
            whole.times[own],
            whole.units[own],
            whole.entries[own][0],
        )
        jumps, variances, pieces = whole.jumps[own], whole.variances[own], whole.pieces[own]
        self.estimate, self.variance = jumps.cumsum(), variances.cumsum()
        self.events = np.cumsum(jumps**2 / np.maximum(variances, 1e-300))
        starts = np.unique(knot_numbers(variances, self.units), return_index=True)[1]
        rises, squares = np.add.reduceat([jumps, variances], starts, axis=1)
        starts, rises, squares = np.array([starts, rises, squares])[:, rises > 0]
        self.knots, self.pieces = np.append(0, rises.cumsum()), pieces - pieces[0]

        rng, count = np.random.default_rng([whole.seed, stratum]), whole.ratios.shape[1]
        chosen = slice(count) if hazards.positions is None else hazards.positions
        shapes = np.append(0.5, rises**2 / squares)[:, None]
        gammas = np.append(0, shapes[1:])[:, None].repeat(count + 1, axis=1)
        if hazards.positions is None or (hazards.positions >= 0).any():
            gammas[:, :count] = rng.standard_gamma(shapes, (len(shapes), count))
        ratios = whole.ratios[pieces[0] : pieces[-1] + 1]
        self.ratios = np.pad(ratios, [(0, 0), (0, 1)], constant_values=1)[:, chosen].astype(float)
        self._areas: dict[tuple[float, int], tuple[np.ndarray, np.ndarray]] = {}
        self.half, noise = gammas[0, chosen], gammas[1:, chosen] / shapes[1:]
        steps = rises[:, None] * self.ratios[self.pieces[starts.astype(int)]]
        self.means, self.table = (
            np.pad(x.cumsum(0), [(1, 0), (0, 0)]) for x in (steps, steps * noise)
        )

    def survival(self, time: float, eta: np.ndarray) -> np.ndarray:
        if time > self.times[-1] * (1 + SAME_TIME):
            return np.full(eta.shape, np.nan)
        coming = self._coming([time])
        extra = self._extra(self.units[coming] * (time > self.entry), coming)
        hazard = self._at(self.table, self._passed([time])) + extra
        return np.exp(-hazard * np.exp(np.minimum(eta, LARGEST_LOG)))

    def log_hazard_variance(self, time: float, eta: np.ndarray) -> np.ndarray:
        """That of log H(time) + eta to first order, as a column. It is 0 before the first event."""
        if not (passed := self._passed([time])[0]):
            return np.zeros((len(eta), 1))
        logs = eta + np.log(self._at(self.means, [passed]))
        own = np.interp(passed, self.estimate, self.variance) / passed**2
        return logs.var(axis=1, keepdims=True) + own

    def area(self, time: float, eta: np.ndarray) -> np.ndarray:
        if time > self.times[-1] * (1 + SAME_TIME):
            return np.full(eta.shape, np.nan)
        if (key := (time, eta.shape[1])) not in self._areas:
            self._areas[key] = self._panels(*key)
        return areas(*self._areas[key], np.ascontiguousarray(eta))

    def median(self, eta: np.ndarray) -> np.ndarray:
        return medians(
            self.times, self.estimate, self.knots, self._by_draw, np.ascontiguousarray(eta)
        )

    @cached_property
    def _by_draw(self) -> np.ndarray:
        return np.ascontiguousarray(self.table.T)

    def _panels(self, time: float, draws: int) -> tuple[np.ndarray, np.ndarray]:
        """The widths of stretches up to a time, and the mean cumulative hazard in each by draw."""
        edges = np.unique(np.r_[0, self.entry, self.times, time].clip(0, time))
        widths, passed, coming = np.diff(edges), self._passed(edges[:-1]), self._coming(edges[1:])
        units = self.units[coming] * (edges[1:] > self.entry)
        heights = np.array([passed, passed + units]) + SLIGHT * passed.max(initial=0) + 1e-300
        levels = np.log(heights) // (PANEL if draws > 1 else FINE_PANEL)
        starts = np.flatnonzero(np.diff(levels, prepend=np.inf).any(axis=0))
        width, *sums = np.add.reduceat([widths, widths * passed, widths * units], starts, axis=1)
        hazards = self._at(self.table, sums[0] / width) + self._extra(
            sums[1] / width, coming[starts]
        )
        return width, np.ascontiguousarray(np.broadcast_to(hazards, (len(width), draws)))

    def _extra(self, units: np.ndarray, places: np.ndarray) -> np.ndarray:
        """What half an event adds (place, draw)."""
        return units[:, None] * self.half * self.ratios[self.pieces[places]]

    def log_likelihood(self, times: Times, eta: np.ndarray) -> np.ndarray:
        """Under a hazard that is constant between `_edges`, and goes on so beyond the outer ones.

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

        As in any histogram, their number grows with the cube root of the events'.
        """
        count = int(np.ceil(1.5 * self.events[-1] ** (1 / 3)))
        inner = self.times[
            np.searchsorted(self.events, self.events[-1] * np.arange(1, count) / count)
        ]
        last = max(self.times[-1], self.entry + 1e-100)
        edges = np.unique(np.r_[self.entry, inner, last])
        passed = np.append(0, self._passed(edges[1:]))
        spread = (edges - self.entry)[:, None] / (last - self.entry) * self.units.min()
        totals = (
            self._at(self.table, passed)
            + spread * np.where(self.half, self.half, 0.5) * self.ratios[0]
        )
        return edges, np.diff(totals, axis=0) / np.diff(edges)[:, None] + 1e-300, totals[:-1]

    def _passed(self, times: np.ndarray | list[float]) -> np.ndarray:
        """The estimate at these times."""
        places = np.searchsorted(self.times, np.multiply(times, 1 + SAME_TIME), "right")
        return np.where(places, self.estimate[places - 1], 0)

    def _coming(self, times: np.ndarray | list[float]) -> np.ndarray:
        """The places of the first listed times that are not before these."""
        return np.searchsorted(self.times[:-1], np.multiply(times, 1 - SAME_TIME))

    def _at(self, table: np.ndarray, estimates: np.ndarray | list[float]) -> np.ndarray:
        """Its rows where the estimate has these values."""
        place = np.interp(np.asarray(estimates), self.knots, np.arange(len(self.knots)))
        below, above = table[np.floor(place).astype(int)], table[np.ceil(place).astype(int)]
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
