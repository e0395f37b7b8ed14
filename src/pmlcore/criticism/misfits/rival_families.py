"""Rough log likelihoods of other families around given means, to choose which one to suggest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import special

from pmlcore.families import NegativeBinomial
from pmlcore.families.amounts import gamma_shape

GAIN = 6.0  # in log likelihood, for a parameter to be worth adding: 3.5 standard errors
POISSON = 1e-7  # a dispersion that counts as none


def normal(residuals: np.ndarray) -> float:
    return -len(residuals) / 2 * (1 + np.log(2 * np.pi * residuals.var()))


def student(residuals: np.ndarray) -> float:
    """Student's log likelihood at the best of a few degrees of freedom, with the scale by EM."""
    squares, found = (residuals - np.median(residuals)) ** 2, []
    for df in (1.5, 3, 6, 12):
        variance = np.median(squares) or squares.mean()
        for _ in range(10):
            variance = np.mean((df + 1) * squares / (df + squares / variance))
        constant = special.betaln(df / 2, 0.5) + np.log(df * variance) / 2
        found.append(-np.sum(constant + (df + 1) / 2 * np.log1p(squares / variance / df)))
    return max(found)


def log_gamma(residuals: np.ndarray) -> float:
    """The maximized log likelihood of residuals that are the logarithms of gamma noise."""
    gap = max(special.logsumexp(residuals) - np.log(len(residuals)) - residuals.mean(), 1e-8)
    shape = gamma_shape(gap)
    return len(residuals) * (shape * (np.log(shape) - gap - 1) - special.gammaln(shape))


@dataclass(frozen=True, eq=False)
class Counts:
    """Zero-inflated negative binomial counts y with given `means`. `dispersion` is 1 / shape."""

    y: np.ndarray
    means: np.ndarray
    dispersion: np.ndarray | float = POISSON
    zero: float = 0.0

    @property
    def is_poisson(self) -> bool:
        return bool(np.all(self.dispersion == POISSON))

    @property
    def chance_of_zero(self) -> np.ndarray:
        return self.zero + (1 - self.zero) * np.exp(-self._log_ratio / self.dispersion)

    @property
    def excess_zeros(self) -> float:
        """The observed less the expected number of zeros, in standard deviations."""
        chance = self.chance_of_zero
        return np.sum((self.y == 0) - chance) / np.sqrt(chance @ (1 - chance) + 1)

    def log_likelihood(self) -> float:
        """Less the part that depends on y alone."""
        y, shape, ratio = self.y, 1 / self.dispersion, self._log_ratio
        rising = special.gammaln(y + shape) - special.gammaln(shape) - y * np.log(shape)
        above = rising + y * np.log(self.means / (1 - self.zero)) - (y + shape) * ratio
        zeros = np.log(np.maximum(self.chance_of_zero, 1e-300))
        return np.where(y == 0, zeros, above + np.log1p(-self.zero)).sum()

    def uniform_residuals(self, rng: np.random.Generator) -> np.ndarray:
        """Randomized probability integral transforms, were there no `zero`."""
        shape, split = 1 / np.asarray(self.dispersion), rng.random(len(self.y))
        eta = np.log(self.means / (1 - self.zero))
        return NegativeBinomial().tails(self.y, split, eta, [shape])[0]

    def spread_above_zero(self) -> float:
        """The variance of the counts above 0, over that of a truncated Poisson with their means."""
        y, means = self.y[self.y > 0], self.means[self.y > 0]
        rates = means
        for _ in range(30):
            rates = rates * np.mean(y) / np.mean(rates / -np.expm1(-rates))
        means = rates / -np.expm1(-rates)
        return np.sum((y - means) ** 2) / max(means @ (1 + rates - means), 1e-9)

    def best(self) -> "Counts":
        """With more dispersion or structural zeros, or both, where they are worth their `GAIN`."""
        rivals = [self]
        if self.is_poisson and np.sum((self.y - self.means) ** 2) > self.y.sum():
            rivals.append(self.dispersed())
        if self.excess_zeros > 0:
            rivals += [_climb(lambda b: self._rival(-np.inf, b - 2), 1)] if self.is_poisson else []
            rivals.append(_climb(lambda a, b: self._rival(a, b - 2), 2))

        def worth(counts: Counts) -> float:
            added = [counts.zero > 0, self.is_poisson and not counts.is_poisson]
            return counts.log_likelihood() - GAIN * sum(added)

        return max(rivals, key=worth)

    def dispersed(self, along: np.ndarray | None = None) -> "Counts":
        """With the best dispersion, whose logarithm may follow a column."""
        if along is None:
            return _climb(self._rival, 1)
        return _climb(lambda a, b: self._rival(a + b * along), 2)

    def _rival(self, log_factor: np.ndarray | float, logit: float = -np.inf) -> "Counts":
        dispersion = (0.3 if self.is_poisson else self.dispersion) * np.exp(log_factor)
        return replace(self, dispersion=np.maximum(dispersion, POISSON), zero=special.expit(logit))

    @property
    def _log_ratio(self) -> np.ndarray:
        return np.log1p(self.dispersion * self.means / (1 - self.zero))


def _climb(make: Callable[..., Counts], size: int) -> Counts:
    """The likeliest that `make` gives within 8 of the origin, by a compass search."""
    moves = np.array([move for move in product((-1, 0, 1), repeat=size) if any(move)])
    point, step = np.zeros(size), 1.0
    height = make(*point).log_likelihood()
    while step > 0.05:
        points = np.clip(point + step * moves, -8, 8)
        heights = [make(*each).log_likelihood() for each in points]
        if max(heights) > height + 0.05:
            point, height = points[np.argmax(heights)], max(heights)
        else:
            step /= 3
    return make(*point)
