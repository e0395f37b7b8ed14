"""A number given the other predictors: some rising function of it is linear and normal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.special import ndtr, ndtri

# The log likelihoods (unit, candidate) of some units that lack a value, if they had these values.
Score = Callable[[np.ndarray, np.ndarray], np.ndarray]

KNOTS = ndtr(np.linspace(-3, 3, 13))  # the shares at which the function bends
FAR = 10.0  # the normal score at which it ends
TIED = 0.03  # A value with this share of the rows is a point mass.
EDGE = 1e-15  # of a probability
CANDIDATES, MOST_AT_ONCE, MOST_TRIES = 2000, 10, 60


class Scale(NamedTuple):
    """A piecewise linear map from normal `scores` to `values`. It is level at a point mass."""

    values: np.ndarray
    scores: np.ndarray

    def latent(
        self, x: np.ndarray, tied: np.ndarray, means: np.ndarray, sd: float, u: np.ndarray
    ) -> np.ndarray:
        """Each value's score. A `tied` one's is the quantile `u` of its truncated normal."""
        z = np.interp(x, self.values, self.scores)
        if len(tied):
            lowest = -np.interp(-x[tied], -self.values[::-1], -self.scores[::-1])
            low, high = (ndtr((end - means[tied]) / sd) for end in (lowest, z[tied]))
            z[tied] = np.clip(means[tied] + sd * ndtri(low + u * (high - low)), lowest, z[tied])
        return z


@dataclass(eq=False)
class NumberModel:
    """A transformation model: score(x) = features @ coefficients + sd * noise.

    The scale is learned with the regression, so a normal column is imputed as normal, a skewed one
    as skewed, and the zeros of an amount as zeros. It passes no point mass at either end, nor the
    `limits` that the observed values keep to.
    """

    masses: np.ndarray
    limits: tuple[float, float]
    whole: bool
    means: np.ndarray  # of the scores, at the last draw of the coefficients
    sd: float = 1.0

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        values, counts = np.unique(seen := x[~np.isnan(x)], return_counts=True)
        masses = values[counts >= max(3, TIED * len(seen))]
        least, most = values[[0, -1]]
        low = least if least in masses else 0 if least >= 0 else -np.inf
        high = most if most in masses else 0 if most <= 0 else np.inf
        high = min(high, 1) if least >= 0 and most <= 1 else high
        return cls(masses, (low, high), not (values % 1).any(), np.zeros(len(x)))

    def draw(
        self,
        x: np.ndarray,
        gaps: np.ndarray,
        features: np.ndarray,
        weights: np.ndarray | None,
        score: Score,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """New values for the `gaps` of a completed column."""
        scale = self._scale(x, self.means + self.sd * rng.standard_normal(len(x)))
        tied = np.flatnonzero(np.isin(x, self.masses)) if len(self.masses) else gaps[:0]
        z = scale.latent(x, tied, self.means, self.sd, rng.random(len(tied)))
        means, sd = regress(z, features, weights, rng)
        centre, unit = z.mean(), z.std() or 1.0
        self.means, self.sd, own = (means - centre) / unit, sd / unit, means[gaps]

        def values(some: np.ndarray, u: np.ndarray) -> np.ndarray:
            drawn = np.interp(own[some, None] + sd * ndtri(u), scale.scores, scale.values)
            return drawn.round() if self.whole else drawn

        return _slice_step(x[gaps], ndtr((z[gaps] - own) / sd), values, score, rng)

    def _scale(self, x: np.ndarray, simulated: np.ndarray) -> Scale:
        """Match the quantiles of the values with those of scores `simulated` from the model."""
        x, z, last = np.sort(x), np.sort(simulated), len(x) - 1
        edges = np.searchsorted(x, self.masses), np.searchsorted(x, self.masses, "right") - 1
        grid = np.rint(KNOTS * last).astype(int)
        ranks = np.unique(np.concatenate([[0, last], grid, *edges]).clip(0, last))
        inner, outer = grid[[5, -6]], grid[[2, -3]]
        slopes = (x[outer] - x[inner]) / 1.5
        ends = np.clip(x[[0, -1]] + slopes * (FAR - np.abs(z[[0, -1]])), *self.limits)
        return Scale(np.r_[ends[0], x[ranks], ends[1]], np.r_[-FAR, z[ranks], FAR])


def regress(
    z: np.ndarray, features: np.ndarray, weights: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The means and the sd at a posterior draw. A ridge matters only if the features are many."""
    weighted = features if weights is None else features * weights[:, None]
    (rows, width), gram = features.shape, weighted.T @ features
    count = rows if weights is None else weights.sum()
    gram.flat[:: width + 1] += width**2 / count
    root = dpotrf(gram, lower=True)[0]
    projected = dtrtrs(root, z @ weighted, lower=True)[0]
    squares = z @ (z if weights is None else weights * z) - projected @ projected
    sd = np.sqrt(max(squares, EDGE) / rng.chisquare(count))
    drawn = dtrtrs(root, projected + sd * rng.standard_normal(width), lower=True, trans=1)[0]
    return features @ drawn, sd


def _slice_step(
    current: np.ndarray,
    quantiles: np.ndarray,
    values: Callable[[np.ndarray, np.ndarray], np.ndarray],
    score: Score,
    rng: np.random.Generator,
) -> np.ndarray:
    """One step of slice sampling for each unit (Neal 2003), over the quantiles of its prior.

    The points that shrinkage would try do not depend on their scores, so many are scored at once.
    """
    drawn = current.copy()
    left = np.arange(len(current))
    levels = score(left, current[:, None])[:, 0] - rng.standard_exponential(len(left))
    low, high, tries = np.full(len(left), EDGE), np.full(len(left), 1 - EDGE), 0
    while len(left) and tries < MOST_TRIES:
        u = rng.random((min(CANDIDATES // len(left) + 1, MOST_AT_ONCE), len(left)))
        for point in u:
            point *= high - low
            point += low
            below = point < quantiles
            low, high = np.where(below, point, low), np.where(below, high, point)
        candidates, tries = values(left, u.T), tries + len(u)
        inside = score(left, candidates) > levels[:, None]
        done = inside.any(axis=1)
        drawn[left[done]] = candidates[done, inside[done].argmax(axis=1)]
        left, levels, quantiles = left[~done], levels[~done], quantiles[~done]
        low, high = low[~done], high[~done]
    return drawn
