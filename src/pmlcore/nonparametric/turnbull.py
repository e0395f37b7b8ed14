"""The likeliest distribution of times that are known to lie in intervals (Turnbull 1976).

EM alone crawls, so each of its steps is followed by one of the iterative convex minorant algorithm
(Wellner and Zhan 1997). Both take time linear in the rows.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from pmlcore.design import Times
from pmlcore.errors import FitWarning

# The log likelihood for each observation is within this of its maximum.
TOLERANCE = 1e-7
MOST_STEPS, MOST_HALVINGS = 2000, 20


def turnbull(times: Times, frequency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times of the steps, and survival after each.

    The data do not say where in its interval a step lies. As in R, it is put in the middle.
    """
    left, right, first, after = _innermost(times)
    kinds, places = np.unique(first * (len(left) + 1) + after, return_inverse=True)
    shares = np.bincount(places, frequency) / frequency.sum()
    cdf = _Likelihood(kinds // (len(left) + 1), kinds % (len(left) + 1), shares).maximum(len(left))
    if left[0] == -np.inf:
        left[0] = 0 if right[0] > 0 else right[0]
    falls = (np.diff(cdf) > 1e-12) & np.isfinite(right)
    return (left + right)[falls] / 2, 1 - cdf[1:][falls]


def _innermost(times: Times) -> tuple[np.ndarray, ...]:
    """The ends of the intervals that can have mass, and the range of them that each row covers."""
    values, ranks = np.unique(np.append(times.lower, times.upper), return_inverse=True)
    # At one time, an exact row opens before any row closes, and the others open after that.
    opens, closes = 3 * ranks.reshape(2, -1) + [2 * ~times.exact, np.ones(len(times.lower), int)]
    ends = np.flatnonzero(np.bincount(np.append(opens, closes)))
    inner = np.flatnonzero((ends[:-1] % 3 != 1) & (ends[1:] % 3 == 1))
    left, right = ends[inner], ends[inner + 1]
    covered = np.searchsorted(left, opens), np.searchsorted(right, closes, side="right")
    return values[left // 3], values[right // 3], *covered


@dataclass(frozen=True, eq=False)
class _Likelihood:
    """The sum of shares * log(cdf[after] - cdf[first]), for a `cdf` that runs from 0 to 1."""

    first: np.ndarray
    after: np.ndarray
    shares: np.ndarray

    def maximum(self, intervals: int) -> np.ndarray:
        cdf = np.linspace(0, 1, intervals + 1)
        for _ in range(MOST_STEPS):
            gradient = self._gradient(cdf)
            by_mass = -gradient.cumsum()[:-1]
            if by_mass.max() < 1 + TOLERANCE:
                return cdf
            cdf = np.append(0, np.cumsum(np.diff(cdf) * np.maximum(by_mass, 0)))
            cdf = self._minorant_step(cdf / cdf[-1])
        warnings.warn(
            f"Turnbull's estimate is not exact: it had not settled in {MOST_STEPS:,} steps.",
            FitWarning,
            stacklevel=2,
        )
        return cdf

    def _minorant_step(self, cdf: np.ndarray) -> np.ndarray:
        """Newton's step with a diagonal Hessian, kept increasing, and halved until it gains."""
        from scipy.optimize import isotonic_regression

        chances = self._chances(cdf)
        curvature = np.add(*self._at_ends(self.shares / chances**2, len(cdf)))[1:-1]
        target = cdf[1:-1] + self._gradient(cdf)[1:-1] / curvature
        moved = np.r_[0, isotonic_regression(target, weights=curvature).x.clip(0, 1), 1]
        for _ in range(MOST_HALVINGS):
            ratios = self._chances(moved) / chances
            if ratios.min() > 0 and self.shares @ np.log(ratios) >= 0:
                return moved
            moved = (moved + cdf) / 2
        return cdf

    def _chances(self, cdf: np.ndarray) -> np.ndarray:
        return cdf[self.after] - cdf[self.first]

    def _gradient(self, cdf: np.ndarray) -> np.ndarray:
        return np.subtract(*self._at_ends(self.shares / self._chances(cdf), len(cdf)))

    def _at_ends(self, values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.bincount(self.after, values, size), np.bincount(self.first, values, size)
