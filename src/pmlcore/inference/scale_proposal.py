"""A proposal for the scales, with each one's own skew and a Gaussian copula.

It is fitted to their marginal under the Gaussian approximation, from that along each axis and from
the curvature between the axes (after Rue, Martino and Chopin 2009).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from scipy.special import ndtr

from pmlcore._native.densities.warp import Warp
from pmlcore.inference.gaussian.dense import DenseGaussian

SCORES = np.linspace(-3, 3, 13)  # at which each axis's quantiles are kept
# Where an axis is tried: in its sds, but never further than REACH.
OFFSETS, REACH = np.array([0.9, 1.8, 2.8, 4.0, 6.0, 10.0, 20.0]), 12.0
MOST_CORRELATED = 30
LEAST_PRECISION = 0.03  # of any direction, where each axis has 1

LogDensity = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ScaleProposal:
    """Scale k has the values knots[k] where its score is SCORES. The scores follow `copula`."""

    knots: np.ndarray
    copula: DenseGaussian

    @classmethod
    def fit(cls, log_density: LogDensity, start: np.ndarray) -> Self:
        """`log_density` takes rows of scales. `start` lies within a few sds of their centre."""
        size = len(start)
        knots = axis_quantiles(log_density, start, SCORES)
        independent = cls(knots, DenseGaussian(np.zeros(size), np.eye(size)))
        return independent._correlated(log_density) if 1 < size <= MOST_CORRELATED else independent

    @cached_property
    def warp(self) -> Warp:
        return Warp(SCORES, self.knots, self.copula.mean, np.ascontiguousarray(self.copula.root))

    def scales(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scales with the standard scores w, and the log of the scores' Jacobian."""
        scales, stretch = self.warp.apply(w, False)
        return scales, -stretch - self.copula.log_determinant

    def scores(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `scales`."""
        w, stretch = self.warp.apply(np.ascontiguousarray(scales), True)
        return w, -stretch - self.copula.log_determinant

    def matched(self, scales: np.ndarray, weights: np.ndarray) -> Self:
        """The proposal moved towards these weighted draws, as far as they are many."""
        return replace(self, copula=self.copula.reweighted(self.scores(scales)[0], weights))

    def _correlated(self, log_density: LogDensity) -> Self:
        """One Newton step in the scores, from differences a whole sd long."""
        axes = np.eye(len(self.knots))
        first, second = np.transpose(list(combinations(range(len(axes)), 2)))
        steps = np.vstack([axes, axes[first] + axes[second]])
        scales, narrowness = self.scales(np.vstack([0 * axes[:1], steps, -steps]))
        heights = log_density(scales) - narrowness
        if not np.isfinite(heights).all():
            return self
        ahead, behind = np.split(heights[1:] - heights[0], 2)
        own, joint = np.split(-(ahead + behind), [len(axes)])
        precision = np.diag(own)
        precision[first, second] = precision[second, first] = (joint - own[first] - own[second]) / 2
        sizes, turn = np.linalg.eigh(precision)
        precision = (turn * np.maximum(sizes, LEAST_PRECISION)) @ turn.T
        shift = np.linalg.solve(precision, (ahead - behind)[: len(axes)] / 2)
        return replace(self, copula=DenseGaussian.from_precision(shift.clip(-3, 3), precision))


def axis_quantiles(log_density: LogDensity, start: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each scale's quantiles at normal `scores`, given the earlier scales at their medians."""
    centre, found = start.copy(), np.empty((len(start), len(scores)))
    for k in range(len(start)):
        found[k] = _quantiles(log_density, centre, k, scores)
        centre[k] = np.median(found[k])
    return found


def _quantiles(
    log_density: LogDensity, centre: np.ndarray, axis: int, scores: np.ndarray
) -> np.ndarray:
    """The signed root of twice the fall in log density is nearly linear, so it is interpolated."""

    def heights(offsets: np.ndarray) -> np.ndarray:
        scales = np.tile(centre, (len(offsets), 1))
        scales[:, axis] += offsets
        return np.fmax(log_density(scales), -1e300)

    behind, here, ahead = heights(np.array([-0.05, 0, 0.05]))
    curvature = np.clip((2 * here - behind - ahead) / 0.05**2, 1, 1e12)
    shift = np.clip((ahead - behind) / 0.1 / curvature, -1, 1)
    outward = np.unique(np.minimum(OFFSETS / np.sqrt(curvature), REACH))
    tried = shift + np.concatenate([-outward[::-1], [0], outward])
    found = heights(tried)
    sides = np.sign(tried - tried[found.argmax()])
    roots = sides * np.sqrt(2 * np.minimum(found.max() - found, 1e4))
    fine = np.interp(np.linspace(0, len(tried) - 1, 400), np.arange(len(tried)), tried)
    density = np.exp(-(np.interp(fine, tried, roots) ** 2) / 2) + 1e-30
    masses = np.append(0, np.cumsum(np.diff(fine) * (density[1:] + density[:-1])))
    return centre[axis] + np.interp(ndtr(scores), masses / masses[-1], fine) + 1e-9 * scores
