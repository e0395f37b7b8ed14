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
    """A multivariate t over the linear predictors' intercepts.

    A `gap` is measured from its centre.
    """

    scale: float

    def value(self, gap: np.ndarray) -> float:
        half, knee = len(gap) / 2, DF * self.scale**2
        constant = gammaln(DF / 2 + half) - gammaln(DF / 2) - half * np.log(np.pi * knee)
        return constant - (DF / 2 + half) * np.log1p(gap @ gap / knee)

    def gradient(self, gap: np.ndarray) -> np.ndarray:
        return -(DF + len(gap)) * gap / (DF * self.scale**2 + gap @ gap)

    def sample(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        sds = self.scale * np.sqrt(DF / rng.chisquare(DF, (shape[0], 1)))
        return sds * rng.standard_normal(shape)
