"""The posterior of a Cox model's baseline hazard, and the survival curves that follow from it.

Given the coefficients, the hazard jumps at each event by a gamma variable, whose mean is Efron's
estimate and whose variance is Aalen's (Kalbfleisch 1978). Half an event more is added at the time
that is asked about, as Jeffreys' prior for a rate would have it. So a stretch without events does
not pass for one without risk.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore._native.prediction.hazards import areas, medians
from pmlcore.design.times import SAME_TIME, Times
from pmlcore.families.parameters import LARGEST_LOG

# A large table has too many jumps to draw singly. So neighbours are drawn as one run, during which
# the hazard's variance grows by 5%. The ends of the runs are the knots.
KNOT = 0.05
# The coefficients' effect on the jumps changes slowly with time, and is kept for pieces of 16 runs.
KNOTS_IN_PIECE = 16
LEAST_SHAPE = 0.05  # of an event: the finest split of a run
# An area is summed in panels, within which the hazard grows by this share: for the estimate, and
# for many draws. Hazards that are SLIGHT beside the last one need no such care.
FINE_PANEL, PANEL, SLIGHT = 0.001, 0.15, 0.02


@dataclass(frozen=True, eq=False)
class Baseline:
    """A Cox baseline hazard, by its estimated `jumps` at `times` that are sorted within `strata`.

    Those have `variances`, and `units` is the jump that one more event would make. `ratios`
    (piece, draw) give what each draw's coefficients multiply the jumps of the times' `pieces` by.
    `entries` has the stratum's first entry. `events` are those at the time, and `exposures` the
    time at risk since the one before, with each row's weighted by its exp(eta).
    """

    strata: np.ndarray
    times: np.ndarray
    entries: np.ndarray
    events: np.ndarray
    exposures: np.ndarray
    jumps: np.ndarray
    variances: np.ndarray
    units: np.ndarray
    pieces: np.ndarray
    ratios: np.ndarray
    seed: int

    def span(self, stratum: int) -> slice:
        """A stratum's slice of the times, which is empty if it had no training row."""
        return slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))

    def follow_up(self, strata: np.ndarray) -> np.ndarray:
        """The last time in each of these strata, or NaN."""
        last = np.searchsorted(self.strata, strata, "right") - 1
        return np.where(self.strata[last] == strata, self.times[last], np.nan)

    def members(self, strata: np.ndarray | None) -> list[tuple[int, Any]]:
        """Each stratum among some rows' that was trained on, with an index of its rows."""
        if strata is None:
            return [(0, slice(None))]
        known = np.unique(strata[~np.isnan(self.follow_up(strata))])
        return [(stratum, strata.ravel() == stratum) for stratum in known.tolist()]

    def ratios_at(self, pieces: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
        """The `ratios` of these pieces, at the draws that `positions` picks as in `Hazards`."""
        ratios = self.ratios[pieces]
        return ratios if positions is None else np.where(positions < 0, 1, ratios[:, positions])


def knot_numbers(variances: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For one stratum's times: numbers that never fall, and are equal within a run."""
    so_far = np.maximum.accumulate(variances.cumsum() + units**2 / 2)
    return np.floor(np.log(np.maximum(so_far, 1e-300)) / KNOT)


@dataclass(frozen=True, eq=False)
class Hazards:
    """A baseline at the `positions` among its draws, or at all. The position -1 is the estimate.

    A time that is asked about must lie within the follow-up of the rows' strata. Each
    stratum gets so many `added_events`.
    """

    baseline: Baseline
    positions: np.ndarray | None
    added_events: float = 0.5
    _curves: dict[int, "Curve"] = field(default_factory=dict)

    def curve(self, stratum: int) -> "Curve":
        return self._curves.get(stratum) or self._curves.setdefault(stratum, Curve(self, stratum))

    def by_stratum(
        self, work: Callable[..., np.ndarray], eta: np.ndarray, strata: np.ndarray | None = None
    ) -> np.ndarray:
        """What `work` makes of each stratum's curve and of its rows of eta (row, draw)."""
        found = np.full(eta.shape, np.nan)
        for stratum, rows in self.baseline.members(strata):
            found[rows] = work(self.curve(stratum), eta[rows])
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


@lru_cache(256)
def _bridge(baseline: Baseline, stratum: int, run: int, part: float) -> np.ndarray:
    """Each draw's share of a run's rise where the estimate has this `part` of it, and then that.

    A gamma process is split in halves by beta variables. Each split has its own stream, so that all
    times see the same path.
    """
    runs, count = Runs.of(baseline, stratum), baseline.ratios.shape[1]
    shape, node, left = runs.rises[run] ** 2 / runs.variances[run], 1, part
    low, width = np.zeros(count), np.ones(count)
    while (shape := shape / 2) > LEAST_SHAPE:
        split = np.random.default_rng([baseline.seed, stratum, 2, run, node]).beta(
            shape, shape, count
        )
        half, left = divmod(2 * left, 1)
        low, width = low + half * width * split, width * (1 - split if half else split)
        node = 2 * node + int(half)
    return np.append(low + left * width, part)


class Curve:
    """One stratum's cumulative hazard.

    `estimate` has it at every time, and `knots` at the ends of the runs. A draw is known at those
    ends. For areas and medians it rises between them in step with the estimate.
    """

    def __init__(self, hazards: Hazards, stratum: int) -> None:
        whole, own = hazards.baseline, hazards.baseline.span(stratum)
        self.baseline, self.stratum, count = whole, stratum, whole.ratios.shape[1]
        self.times, self.units, self.pieces = whole.times[own], whole.units[own], whole.pieces[own]
        self.variances, self.positions = whole.variances[own], hazards.positions
        self.entry, self.estimate = whole.entries[own][0], whole.jumps[own].cumsum()
        self.knots = np.append(0, Runs.of(whole, stratum).rises.cumsum())
        rng = np.random.default_rng([whole.seed, stratum, 1])
        added = rng.standard_gamma(hazards.added_events, count)
        self.added = added if self.positions is None else np.append(added, 0)[self.positions]
        self._shared: dict[Any, Any] = {}

    def survival(self, time: float, eta: np.ndarray) -> np.ndarray:
        return np.exp(-self._once(Curve._hazard, time) * np.exp(np.minimum(eta, LARGEST_LOG)))

    def area(self, time: float, eta: np.ndarray) -> np.ndarray:
        widths, hazards = self._once(Curve._panels, time, eta.shape[1])
        return areas(widths, hazards, np.ascontiguousarray(eta))

    def median(self, eta: np.ndarray) -> np.ndarray:
        return medians(self.times, self.estimate, self.knots, self._table(), eta.copy())

    def around(self, rows: Times) -> np.ndarray:
        """The cumulative hazard (3, row, draw) at entry, and at both ends of the event's step.

        An event takes the next jump. The step of a row that outlasts its follow-up has no end.
        """
        steps, entry = np.unique(np.append(0, self.estimate)), self._passed(rows.entry)
        before = self._passed(rows.lower * (1 - 2 * SAME_TIME * rows.happened))
        before = np.maximum(np.where(rows.happened & (rows.lower == 0), 0, before), entry)
        after = np.append(steps, np.inf)[np.searchsorted(steps, before, "right")]
        found = np.array([self._at(hazard, noisy=False) for hazard in (entry, before, after)])
        found[2, np.isinf(after) | ~rows.happened] = np.inf
        return found

    def log_hazard_variance(self, time: float, eta: np.ndarray) -> np.ndarray:
        """The first-order variance of log H(time) + eta, as a column: 0 before any event."""
        if not (passed := self._passed([time])[0]):
            return np.zeros((len(eta), 1))
        own = self.variances[self.estimate <= passed].sum() / passed**2
        logs = eta + np.log(self._once(Curve._at, (passed,), False))
        return logs.var(axis=1, keepdims=True) + own

    def _once(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """What all rows share is computed for the first of them."""
        if (key := (work, *arguments)) not in self._shared:
            self._shared[key] = work(self, *arguments)
        return self._shared[key]

    def _hazard(self, time: float) -> np.ndarray:
        coming = self._coming([time])
        extra = self._jumps(self.units[coming] * (time > self.entry), coming) * self.added
        return self._bridged(self._passed([time])[0]) + extra

    def _bridged(self, estimate: float) -> np.ndarray:
        """`_at` for one value, with the noise within its run, which close times need."""
        run, part = divmod(float(np.interp(estimate, self.knots, np.arange(len(self.knots)))), 1)
        if not part or self._table().shape[0] == 1:
            return self._at([estimate])
        start, end = self._at(self.knots[int(run) : int(run) + 2])
        shares = _bridge(self.baseline, self.stratum, int(run), part)
        return (
            start
            + (end - start) * shares[None, slice(-1) if self.positions is None else self.positions]
        )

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
            self._at(sums[0] / width) + self._jumps(sums[1] / width, coming[starts]) * self.added
        )
        return width, np.ascontiguousarray(np.broadcast_to(hazards, (len(width), draws)))

    def _jumps(self, sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
        """What each draw's coefficients make of jumps at these places, as (place, draw)."""
        return sizes[:, None] * self.baseline.ratios_at(self.pieces[places], self.positions)

    def _table(self, noisy: bool = True) -> np.ndarray:
        """(draw, knot)."""
        if self.positions is not None and (self.positions < 0).all():
            return self.knots[None]
        table = _drawn(self.baseline, self.stratum, noisy)
        return table[:-1] if self.positions is None else table[self.positions]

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
