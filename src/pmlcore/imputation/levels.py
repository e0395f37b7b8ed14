"""A factor, or a number with two values, given the other predictors: multinomial regression."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from pmlcore.design.margins import Margin
from pmlcore.imputation.numbers import Score

PRIOR_SD, LEVEL_SD = 1.5, 10.0  # of a feature's coefficient, and of an intercept
LONGEST_STEP, MOST_STEPS = 3.0, 50  # in any row's log odds
NEAR = 0.1  # of the coefficients' count: the squared step in sds that ends the search
CELLS = 2**18  # of an array that is made a piece at a time


@dataclass(eq=False)
class LevelModel:
    """A multinomial regression whose coefficients are drawn from a Laplace approximation.

    Few rows change between sweeps, so each starts from the last one's `mode` and curvature `root`.
    """

    margin: Margin
    mode: np.ndarray | None = None  # (class but the first, feature)
    root: np.ndarray | None = None

    def draw(
        self,
        x: np.ndarray,
        gaps: np.ndarray,
        features: np.ndarray,
        weights: np.ndarray | None,
        score: Score,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """New levels for the `gaps` of a completed column. The first feature is the constant."""
        margin, count = self.margin, len(self.margin.support)
        if count == 1:
            return x[gaps]
        mode, root = self._fit(margin.features(x).T, features, weights)
        noise = dtrtrs(root, rng.standard_normal(mode.size), lower=True, trans=1)[0]
        odds = features[gaps] @ (mode + noise.reshape(mode.shape)).T
        logs = np.column_stack([np.zeros(len(gaps)), odds])[:, margin.classes]
        logs += np.log(margin.shares_in_class) + rng.gumbel(size=logs.shape)
        step = max(CELLS // count, 1)
        for some in np.split(np.arange(len(gaps)), range(step, len(gaps), step)):
            logs[some] += score(some, np.tile(np.arange(float(count)), (len(some), 1)))
        return np.where(np.isfinite(logs).any(axis=1), logs.argmax(axis=1), x[gaps])

    def _fit(
        self, indicators: np.ndarray, features: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        precision = np.full((len(indicators), features.shape[1]), PRIOR_SD**-2)
        precision[:, 0] = LEVEL_SD**-2
        if self.mode is None:
            shares = np.bincount(self.margin.classes, self.margin.shares)
            self.mode = np.zeros_like(precision)
            self.mode[:, 0] = np.log(shares[1:] / shares[0])
        counts, eta = 1.0 if weights is None else weights, self.mode @ features.T
        for steps in range(MOST_STEPS):
            odds = np.exp(np.minimum(eta, 300))
            chances = odds / (1 + odds.sum(axis=0))
            if self.root is None or steps > 1:
                curvature = _curvature(chances, features, weights) + np.diag(precision.ravel())
                self.root = dpotrf(curvature, lower=True)[0]
            gradient = ((indicators - chances) * counts) @ features - precision * self.mode
            whitened = dtrtrs(self.root, gradient.ravel(), lower=True)[0]
            step = dtrtrs(self.root, whitened, lower=True, trans=1)[0].reshape(precision.shape)
            change = step @ features.T
            share = LONGEST_STEP / max(np.abs(change).max(), LONGEST_STEP)
            self.mode, eta = self.mode + share * step, eta + share * change
            if whitened @ whitened < NEAR * len(whitened):
                break
        assert self.root is not None
        return self.mode, self.root


def _curvature(chances: np.ndarray, features: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    (classes, rows), width = chances.shape, features.shape[1]
    scaled = features if weights is None else features * np.sqrt(weights)[:, None]
    total, step = np.zeros((classes * width,) * 2), max(CELLS // (classes * width), 1)
    for start in range(0, rows, step):
        own = scaled[start : start + step].T
        parts = chances[:, None, start : start + step] * own
        total -= (flat := parts.reshape(classes * width, -1)) @ flat.T
        for k, part in enumerate(parts):
            total[k * width : (k + 1) * width, k * width : (k + 1) * width] += part @ own.T
    return total
