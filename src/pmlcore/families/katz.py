"""The binomial, Poisson and negative binomial distributions as one, and mixtures of them.

They are the family of Katz (1965), in which a mean and a variance choose the member.
"""

from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
from scipy import special

POISSON = 1e-7  # A variance that is within this share of the mean is taken to equal it.
HUGE = 1e15  # A larger mean has no Poisson noise to speak of.
AIMED = 8  # steps of a search that aim for the answer, before the rest halve its range


@dataclass(frozen=True)
class Katz:
    """Counts whose variance is mean + dispersion * mean^2.

    The dispersion is 1 / shape, 0 for a Poisson count, or -1 / trials.
    """

    mean: np.ndarray
    dispersion: np.ndarray

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.mean[which], self.dispersion[which])

    @property
    def variance(self) -> np.ndarray:
        return self.mean * np.maximum(1 + self.dispersion * self.mean, 0)

    def distribution(self, k: np.ndarray) -> np.ndarray:
        """P(y <= k), for arrays of one shape."""
        excess, found = self.dispersion * self.mean, np.ones(k.shape)
        with np.errstate(divide="ignore", invalid="ignore"):
            size = np.abs(1 / self.dispersion)
        at = np.abs(excess) <= POISSON
        found[at] = special.pdtr(k[at], self.mean[at])
        at = excess > POISSON
        found[at] = special.betainc(size[at], k[at] + 1, 1 / (1 + excess[at]))
        at = (excess < -POISSON) & (k < size * (1 - 1e-12))
        found[at] = special.betainc(size[at] - k[at], k[at] + 1, np.maximum(1 + excess[at], 0))
        return np.where(k < 0, 0, found)

    @property
    def positive(self) -> np.ndarray:
        """P(y > 0), for a Poisson or negative binomial count."""
        excess = np.maximum(self.dispersion * self.mean, 1e-300)
        return np.maximum(-np.expm1(-self.mean * (np.log1p(excess) / excess)), 1e-300)

    def sample_positive(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Such counts, given that they are not 0.

        Each is a process over one unit of time, whose first event is drawn within it.
        """
        hazard = -np.log1p(-rng.random(shape) * self.positive)
        first = np.minimum(hazard * special.exprel(self.dispersion * hazard) / self.mean, 1)
        mean = self.mean * (1 + self.dispersion) / (1 + self.dispersion * self.mean * first)
        later = Katz(mean * (1 - first), self.dispersion / (1 + self.dispersion))
        return 1 + later.sample(rng, shape)

    def shortfall(self, k: np.ndarray) -> np.ndarray:
        """E max(y - k, 0) for whole numbers k, which follows from the recursion of P(y = k)."""
        below, before = self.distribution(k), self.distribution(k - 1)
        return (self.mean - k) * (1 - below) + (below - before) * self.mean * (
            1 + k * self.dispersion
        )

    def quantile(self, u: np.ndarray) -> np.ndarray:
        u, mean, dispersion = np.broadcast_arrays(u, self.mean, self.dispersion)
        each = Katz(mean.ravel(), dispersion.ravel())
        return (
            CountMixture(each, np.arange(u.size), np.ones(u.size))
            .quantile(u.ravel())
            .reshape(u.shape)
        )

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """For dispersions that all have one sign."""
        if np.any(self.dispersion < 0):
            trials = np.rint(-1 / self.dispersion)
            chances = np.minimum(self.mean / np.maximum(trials, 1), 1)
            return rng.binomial(trials.astype(np.int64), chances, shape).astype(float)
        rate = np.broadcast_to(self.mean, shape)
        if np.any(self.dispersion > 0):
            rate = rate * rng.gamma(1 / self.dispersion, self.dispersion, shape)
        return np.where(rate < HUGE, rng.poisson(np.fmin(rate, HUGE)), np.rint(rate))


@dataclass(frozen=True)
class CountMixture:
    """Each row's count comes from one of the `parts` whose `owners` name it, by their `weights`."""

    parts: Katz
    owners: np.ndarray
    weights: np.ndarray

    def quantile(self, q: np.ndarray | float) -> np.ndarray:
        """The least k with P(y <= k) >= q, to twelve digits.

        The search is the secant method on the normal scores of P(y <= k), against sqrt(k).
        """
        mean = np.minimum(self._total(self.parts.mean), 1e100)
        gaps = np.minimum(self.parts.mean, 1e100) - mean[self.owners]
        variance = np.minimum(self._total(np.minimum(self.parts.variance, 1e200) + gaps**2), 1e200)
        q, slope = np.broadcast_to(q, mean.shape), np.sqrt(variance / (4 * mean + 1))
        root, score, wanted = np.sqrt(np.maximum(mean - slope**2, 0)), 0 * mean, special.ndtri(q)
        low, high = np.full(len(mean), -1.0), np.full(len(mean), np.inf)
        for step in count():
            if not (left := (high * (1 - 1e-12) - low > 1) & (low < 1e250)).any():
                break
            k = np.maximum(root + slope * (wanted - score), 0) ** 2 - 1
            if step >= AIMED:
                k = np.where(high > 4 * (low + 2), _between(low + 2, high), (low + high) / 2)
            k = np.where(left, np.fmin(np.fmax(np.ceil(k), low + 1), high - 1), 0)
            at = left[self.owners]
            below = self._total(self.parts[at].distribution(k[self.owners[at]]), at)
            low = np.where(left & ~(below >= q), k, low)
            high = np.where(left & (below >= q), k, high)
            with np.errstate(divide="ignore", invalid="ignore"):
                moved = np.sqrt(k + 1), special.ndtri(below.clip(1e-300, 1 - 1e-16))
                secant = (moved[0] - root) / (moved[1] - score)
            slope = np.where((secant > 0) & (secant < 4 * slope) & (step > 0), secant, slope)
            root, score = moved
        return high

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        """E max(q (y - action), (q - 1) (y - action)), for whole actions."""
        k = action[self.owners]
        return self._total(self.parts.shortfall(k) - (1 - q) * (self.parts.mean - k))

    def _total(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        rows = self.owners.max(initial=-1) + 1
        return np.bincount(self.owners[at], self.weights[at] * values, rows).astype(float)


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Their geometric mean or, with no upper bound, far above `low`."""
    return np.where(np.isinf(high), 4 * low**1.1, np.sqrt(low) * np.sqrt(high))
