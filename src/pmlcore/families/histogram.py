"""A Cox model's density of times, for which its baseline hazard is made constant within bins.

The baseline's jumps would give an event at a new time no density. Given the coefficients, a bin's
rate has the gamma posterior of its events over its exposure. The outer bins go on beyond the data.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from pmlcore.design import Times
from pmlcore.design.times import SAME_TIME
from pmlcore.families.baseline import Baseline
from pmlcore.families.parameters import LARGEST_LOG


class Histogram(NamedTuple):
    """A piecewise constant hazard: its bins' `starts`, `rates`, and the `totals` before each."""

    starts: np.ndarray
    rates: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, baseline: Baseline, stratum: int, positions: np.ndarray | None) -> Self:
        """One stratum's histogram: about n^(1/3) bins, which share its n events equally."""
        own = baseline.span(stratum)
        times, events, entry = baseline.times[own], baseline.events[own], baseline.entries[own][0]
        count = max(int(np.ceil(events.sum() ** (1 / 3))), 1)
        ends = np.searchsorted(events.cumsum(), events.sum() * np.arange(1, count) / count)
        ends = np.unique(ends[(times[ends] > entry) & (events.cumsum()[ends] < events.sum())])
        bins, pieces = np.searchsorted(ends, np.arange(len(times))), baseline.pieces[own]
        exposures = np.zeros((len(ends) + 1, np.ptp(pieces) + 1))
        np.add.at(exposures, (bins, pieces - pieces[0]), baseline.exposures[own])
        ratios = baseline.ratios_at(np.arange(pieces[0], pieces[-1] + 1), positions)

        shapes = np.bincount(bins, events)[:, None] + 0.5 / len(exposures)
        rng = np.random.default_rng([baseline.seed, stratum, 2])
        gammas = rng.standard_gamma(shapes, (len(shapes), baseline.ratios.shape[1]))
        gammas = gammas if positions is None else np.hstack([gammas, shapes])[:, positions]
        rates = gammas / np.maximum(exposures @ (1 / ratios), 1e-100) + 1e-300
        starts = np.append(entry, times[ends])
        totals = np.cumsum(rates[:-1] * np.diff(starts)[:, None], axis=0)
        return cls(starts, rates, np.pad(totals, [(1, 0), (0, 0)]))

    def averaged(self) -> Self:
        return type(self)(self.starts, *(x.mean(axis=1, keepdims=True) for x in self[1:]))

    def log_likelihoods(self, times: Times, eta: np.ndarray) -> np.ndarray:
        bins, hazard = self._cumulative(times.lower)
        if self.starts[0] or (times.entry > 0).any():
            hazard -= self._cumulative(np.maximum(times.entry, 0))[1]
        logs, happened = -hazard * np.exp(np.minimum(eta, LARGEST_LOG)), times.happened
        logs[happened] += eta[happened] + np.log(self.rates)[bins[happened]]
        return logs

    def _cumulative(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bins = np.searchsorted(self.starts[1:], times * (1 - SAME_TIME))
        return bins, self.totals[bins] + self.rates[bins] * (times - self.starts[bins])[:, None]


@dataclass(frozen=True, eq=False)
class HazardLikelihood:
    """Some rows' log likelihoods, as functions of their linear predictors. Index it by rows.

    `positions` are as in `Hazards`.
    """

    baseline: Baseline
    positions: np.ndarray | None
    y: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    strata: np.ndarray | None = None
    _histograms: dict[int, Histogram] = field(default_factory=dict)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self, y=self.y[rows], strata=None if self.strata is None else self.strata[rows]
        )

    def at_draws(self, eta: np.ndarray) -> np.ndarray:
        return self._at(eta, averaged=False)

    def at_estimate(self, eta: np.ndarray) -> np.ndarray:
        return self._at(eta, averaged=True)

    def _at(self, eta: np.ndarray, averaged: bool) -> np.ndarray:
        logs = np.full((eta := eta.reshape(eta.shape[-2:])).shape, np.nan)
        for stratum, rows in self.baseline.members(self.strata):
            if stratum not in self._histograms:
                self._histograms[stratum] = Histogram.of(self.baseline, stratum, self.positions)
            own = self._histograms[stratum].averaged() if averaged else self._histograms[stratum]
            logs[rows] = own.log_likelihoods(Times.of(self.y[rows]), eta[rows])
        return logs
