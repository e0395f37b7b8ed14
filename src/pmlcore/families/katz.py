"""The binomial, Poisson and negative binomial distributions as one, and mixtures of them.

They are the family of Katz (1965), in which a mean and a variance choose the member. With another
chance of a zero they are the (a, b, 1) class of Sundt and Jewell (1981).
"""

import math
from dataclasses import dataclass, field
from itertools import count
from typing import Self

import numpy as np
from scipy import special

from pmlcore._native.prediction.counts import count_up

POISSON = 1e-7  # A variance that is within this share of the mean is taken to equal it.
HUGE = 1e15  # A larger mean has no Poisson noise to speak of.
HEAVY = 1e6  # A larger weight would magnify the rounding of 1 - P(y <= k).
FAR = 1e-6  # A smaller tail is not found from the other one.
STEPS = 2000  # Up to this count, adding up probabilities is quicker than a search.
AIMED = 8  # steps of a search that aim for the answer, before the rest halve its range


@dataclass(frozen=True)
class Katz:
    """Counts whose variance is mean + dispersion * mean^2.

    The dispersion is 1 / shape, 0 for a Poisson count, or -1 / trials. The chance of each count
    above 0 is multiplied by the `weight`, and 0 takes what is left. The `mean` is that before.
    """

    mean: np.ndarray
    dispersion: np.ndarray
    weight: np.ndarray = field(default_factory=lambda: np.ones(()))

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.mean[which], self.dispersion[which], self.weight[which])

    def broadcast(self, *others: np.ndarray) -> tuple[np.ndarray, ...]:
        """The `others`, the mean, the dispersion and the weight, broadcast to one shape."""
        arrays = [np.asarray(x, float) for x in (*others, self.mean, self.dispersion, self.weight)]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        return tuple(np.broadcast_to(x, shape) for x in arrays)

    def survival(self, k: np.ndarray) -> np.ndarray:
        """P(y > k) for whole numbers k, and the weight below 0. The arrays have one shape."""
        excess, found = self.dispersion * self.mean, np.zeros(k.shape)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            size = np.abs(1 / self.dispersion)
        at = np.abs(excess) <= POISSON
        found[at] = special.pdtrc(k[at], self.mean[at])
        at = (excess > POISSON) & (excess <= 1)
        found[at] = special.betainc(k[at] + 1, size[at], excess[at] / (1 + excess[at]))
        at = excess > 1
        found[at] = 1 - special.betainc(size[at], k[at] + 1, 1 / (1 + excess[at]))
        if (at := at & (self.weight > HEAVY)).any():
            found[at] = special.betaincc(size[at], k[at] + 1, 1 / (1 + excess[at]))
        at = (excess < -POISSON) & (k < size * (1 - 1e-12))
        found[at] = special.betainc(k[at] + 1, size[at] - k[at], np.minimum(-excess[at], 1))
        return self.weight * np.where(k < 0, 1, found)

    def tails(self, k: np.ndarray) -> np.ndarray:
        """P(y <= k) and P(y > k), for whole numbers k from -1 up. Each keeps its digits."""
        k, mean, dispersion, weight = self.broadcast(k)
        above = np.where(k < 0, 1, Katz(mean, dispersion, weight).survival(k))
        below, excess = np.maximum(1 - above, 0), dispersion * mean
        far, share = (below < FAR) & (k >= 0) & (weight == 1), 1 / (1 + np.abs(excess))
        at = far & (np.abs(excess) <= POISSON)
        below[at] = special.pdtr(k[at], mean[at])
        at = far & (excess > POISSON)
        below[at] = special.betainc(1 / dispersion[at], k[at] + 1, share[at])
        at = far & (excess < -POISSON)
        below[at] = special.betainc(-1 / dispersion[at] - k[at], k[at] + 1, 1 + excess[at])
        at = (above < FAR) & (k >= 0) & (excess > 1)
        above[at] = weight[at] * special.betaincc(1 / dispersion[at], k[at] + 1, share[at])
        return np.array([below, above])

    @property
    def positive(self) -> np.ndarray:
        """P(y > 0) without the weight, for a Poisson or negative binomial count."""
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
        above, from_k = self.survival(k), self.survival(k - 1)
        return (self.mean - k) * above + (from_k - above) * self.mean * (1 + k * self.dispersion)

    def quantile(self, u: np.ndarray) -> np.ndarray:
        u, mean, dispersion, weight = self.broadcast(u)
        shape = math.prod(u.shape[:-1]), math.prod(u.shape[-1:])
        found = count_up(STEPS, *(x.reshape(shape) for x in (u, mean, dispersion, weight)))
        found = found.reshape(u.shape)
        if rows := int(np.sum(far := np.isnan(found))):
            each = Katz(mean, dispersion, weight)[far]
            found[far] = CountMixture(each, np.arange(rows), rows).quantile(u[far])
        return found

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """For dispersions that all have one sign, and without the weight."""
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
    """For each of some `rows`, P(y > k) is the sum over the `parts` whose `owners` name it."""

    parts: Katz
    owners: np.ndarray
    rows: int

    def quantile(self, q: np.ndarray | float) -> np.ndarray:
        """The least k with P(y <= k) >= q, to twelve digits.

        The search is the secant method on the normal scores of P(y <= k), against sqrt(k). It
        leaves aside the zeros that weights below 1 add.
        """
        parts, means = self.parts, np.minimum(self.parts.mean, 1e100)
        share = np.clip(self._total(parts.weight), 1e-300, 1)
        first = parts.weight * means / share[self.owners]
        second = first * np.minimum(1 + (1 + parts.dispersion) * means, 1e100)
        mean = np.minimum(self._total(first), 1e100)
        slope = np.sqrt(np.maximum(self._total(second) - mean**2, 1e-12 * mean) / (4 * mean + 1))

        def normal_score(above: np.ndarray) -> np.ndarray:
            return -special.ndtri(np.clip(above / share, 1e-16, 1 - 1e-16))

        beyond = np.broadcast_to(1 - q, mean.shape)
        root, score, wanted = (
            np.sqrt(np.maximum(mean - slope**2, 0)),
            0 * mean,
            normal_score(beyond),
        )
        low, high = np.full(self.rows, -1.0), np.where(share > beyond, np.inf, 0)
        for step in count():
            if not (left := (high * (1 - 1e-12) - low > 1) & (low < 1e250)).any():
                break
            k = np.maximum(root + slope * (wanted - score), 0) ** 2 - 1
            if step >= AIMED:
                k = np.where(high > 4 * (low + 2), _between(low + 2, high), (low + high) / 2)
            k = np.where(left, np.fmin(np.fmax(np.abs(np.ceil(k)), low + 1), high - 1), 0)
            at = left[self.owners]
            above = self._total(parts[at].survival(k[self.owners[at]]), at)
            low = np.where(left & ~(above <= beyond), k, low)
            high = np.where(left & (above <= beyond), k, high)
            with np.errstate(divide="ignore", invalid="ignore"):
                moved = np.sqrt(k + 1), normal_score(above)
                secant = (moved[0] - root) / (moved[1] - score)
            slope = np.where((secant > 0) & (secant < 4 * slope) & (step > 0), secant, slope)
            root, score = moved
        return high

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        """E max(q (y - action), (q - 1) (y - action)), for whole actions."""
        shortfall = self._total(self.parts.shortfall(action[self.owners]))
        return shortfall - (1 - q) * (self._total(self.parts.weight * self.parts.mean) - action)

    def _total(self, values: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(self.owners[at], values, self.rows).astype(float)


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The bounds' geometric mean or, with no upper bound, a point far above `low`."""
    return np.where(np.isinf(high), 4 * low**1.1, np.sqrt(low) * np.sqrt(high))
