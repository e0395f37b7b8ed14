"""Who is being watched at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmlcore.design import Times


@dataclass(frozen=True, eq=False)
class Counts:
    """Distinct increasing `times`, and the number of observations at each."""

    times: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, frequency: np.ndarray) -> Self:
        distinct, places = np.unique(times, return_inverse=True)
        return cls(distinct, np.bincount(places, frequency, len(distinct)))

    def before(self, times: Any) -> np.ndarray:
        return np.append(0, self.counts.cumsum())[np.searchsorted(self.times, times)]

    def up_to(self, times: Any) -> np.ndarray:
        return self.before(np.nextafter(times, np.inf))


@dataclass(frozen=True, eq=False)
class RiskSet:
    """A row is at risk after its entry, up to and including the last time it was watched."""

    entries: Counts
    exits: Counts

    @classmethod
    def of(cls, times: Times, frequency: np.ndarray) -> Self:
        return cls(Counts.of(times.entry, frequency), Counts.of(times.last, frequency))

    def size(self, times: Any) -> np.ndarray:
        return self.entries.before(times) - self.exits.before(times)


def frequencies(times: Times, frequency: np.ndarray | None) -> np.ndarray:
    return np.ones(len(times.lower)) if frequency is None else np.asarray(frequency, dtype=float)


def rows_of(times: Times, rows: np.ndarray) -> Times:
    return Times(*(column[rows] for column in times))


def has_intervals(times: Times) -> bool:
    """Whether any row is left- or interval-censored."""
    return bool((times.happened & ~times.exact).any())
