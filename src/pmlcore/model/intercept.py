"""A Student t prior on the intercept of centred columns, for families that can be separated.

A skewed column's mean lies far from most of its rows, so the linear predictor there can be in the
hundreds. A normal prior on it would hold that column's slope back.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

DF = 3.0


@dataclass(frozen=True, eq=False)
class HeavyIntercept:
    """theta[positions] is multivariate t about `centre`: one entry for each linear predictor."""

    positions: np.ndarray
    centre: np.ndarray
    scale: float

    def value(self, point: np.ndarray) -> float:
        gap, half = point[self.positions] - self.centre, len(self.positions) / 2
        knee = DF * self.scale**2
        constant = gammaln(DF / 2 + half) - gammaln(DF / 2) - half * np.log(np.pi * knee)
        return constant - (DF / 2 + half) * np.log1p(gap @ gap / knee)

    def gradient(self, point: np.ndarray) -> np.ndarray:
        gap, gradient = point[self.positions] - self.centre, np.zeros_like(point)
        gradient[self.positions] = -(DF + len(gap)) * gap / (DF * self.scale**2 + gap @ gap)
        return gradient

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        sds = self.scale * np.sqrt(DF / rng.chisquare(DF, (count, 1)))
        return self.centre + sds * rng.standard_normal((count, len(self.positions)))
