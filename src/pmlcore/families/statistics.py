"""Summaries of a column that add: the sum of two is the summary of both sets of rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

Statistics = tuple[Any, ...]
"""What a family's null model needs of the rows. Each entry adds."""

MOST_RANKS = 2**16


@dataclass(frozen=True)
class Moments:
    """A count, a mean and a sum of squared deviations.

    They add by the update of Chan, Golub and LeVeque (1979), in which no digits cancel.
    """

    count: float
    mean: float
    squares: float

    @classmethod
    def of(cls, values: np.ndarray | None, counts: np.ndarray | None) -> Self:
        """No values, as of an absent offset, have a mean of zero."""
        if values is None or not len(values):
            return cls(0, 0.0, 0.0)
        count = len(values) if counts is None else counts.sum()
        mean = np.average(values, weights=counts)
        with np.errstate(over="ignore"):
            return cls(count, mean, count * np.average((values - mean) ** 2, weights=counts))

    def __add__(self, other: Self) -> Self:
        if not other.count:
            return self
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count
        squares = self.squares + other.squares + gap**2 * self.count * share
        return type(self)(count, self.mean + gap * share, squares)

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.squares / max(self.count - 1, 1)))


@dataclass(frozen=True)
class LogTotal:
    """The logarithm of a sum of exponentials."""

    value: float

    @classmethod
    def of(cls, logs: np.ndarray, counts: np.ndarray | None) -> Self:
        return cls(logsumexp(logs, b=counts))

    def __add__(self, other: Self) -> Self:
        return type(self)(np.logaddexp(self.value, other.value))


@dataclass(frozen=True, eq=False)
class Ranks:
    """Values and their counts. A sum of more than `MOST_RANKS` keeps that many quantiles."""

    values: np.ndarray
    counts: np.ndarray | None

    def __add__(self, other: Self) -> Self:
        values = np.concatenate([self.values, other.values])
        counts = np.concatenate(
            [np.ones(len(r.values)) if r.counts is None else r.counts for r in (self, other)]
        )
        both = type(self)(values, counts)
        if len(values) <= MOST_RANKS:
            return both
        kept = both.quantiles((np.arange(MOST_RANKS) + 0.5) / MOST_RANKS)
        return type(self)(kept, np.full(MOST_RANKS, counts.sum() / MOST_RANKS))

    def quantiles(self, q: Any) -> Any:
        """The quantiles of the values, each repeated as often as it counts."""
        return np.quantile(self.values, q, weights=self.counts, method="inverted_cdf")


def less_offset(y: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
    return y if offset is None else y - offset
