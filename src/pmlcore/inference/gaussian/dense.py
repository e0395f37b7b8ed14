"""A Gaussian with a dense covariance, and how to fit one to a regression's posterior."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaincinv

from pmlcore.model import Model

LONGEST_SHIFT = 2.0  # of the mean in one step, as the root mean square of its sds
STEEPEST = 1e8  # a slope in z, past which the rest of a curvature is rounding


@dataclass(frozen=True, eq=False)
class DenseGaussian:
    """point = mean + root @ z for standard normal z, with `root` upper triangular."""

    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def from_precision(cls, mean: np.ndarray, precision: np.ndarray) -> Self:
        factor = np.linalg.cholesky(precision, upper=True)
        return cls(mean, np.ascontiguousarray(solve_triangular(factor, np.eye(len(mean)))))

    @classmethod
    def from_points(cls, points: np.ndarray) -> Self:
        """The Gaussian with the points' mean and covariance."""
        precision = np.linalg.inv(np.atleast_2d(np.cov(points.T)))
        return cls.from_precision(points.mean(axis=0), precision)

    @classmethod
    def from_gaps(cls, mean: np.ndarray, gaps: np.ndarray) -> Self:
        """The Gaussian with the covariance gaps.T @ gaps."""
        root = np.asarray(np.linalg.qr(gaps[:, ::-1], mode="r")).T[::-1, ::-1]
        return cls(mean, np.ascontiguousarray(root * np.copysign(1, np.diag(root))))

    @property
    def size(self) -> int:
        return len(self.mean)

    @property
    def log_determinant(self) -> float:
        return np.log(np.diag(self.root)).sum()

    def points(self, z: np.ndarray) -> np.ndarray:
        return self.mean + z @ self.root.T

    def whiten(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        return solve_triangular(self.root, (points - self.mean).T).T

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """The log density of the points that belong to z."""
        return -(np.vecdot(z, z) + z.shape[-1] * np.log(2 * np.pi)) / 2 - self.log_determinant

    def refined(self, shift: np.ndarray, precision: np.ndarray) -> Self:
        """The approximation in which the present z has this mean and this precision."""
        inner = self.from_precision(shift, precision)
        return type(self)(self.points(shift), self.root @ inner.root)

    def matched(self, points: np.ndarray) -> Self:
        """Move towards the points' mean and covariance, the further the more points there are."""
        z = self.whiten(points.reshape(-1, size := len(self.mean)))
        trust = len(z) / (len(z) + 10 * size)
        covariance = trust * np.atleast_2d(np.cov(z.T)) + (1 - trust) * np.eye(size)
        return self.refined(z.mean(axis=0), np.linalg.inv(covariance))

    def reweighted(self, z: np.ndarray, weights: np.ndarray) -> Self:
        """Move towards the moments of weighted draws of z, by their effective number."""
        trust, mean = 1 / (1 + 2 * self.size * (weights @ weights)), weights @ z
        covariance = trust * (weights * (z - mean).T) @ (z - mean) + (1 - trust) * np.eye(self.size)
        return self.refined(trust * mean, np.linalg.inv(covariance))

    def states(self, scales: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, float]:
        """`ArrowGaussian.states` for a Gaussian that has no scales."""
        return self.points(z), -self.log_determinant

    def scores(self, states: np.ndarray) -> tuple[np.ndarray, float]:
        return self.whiten(states), -self.log_determinant


def cubature(size: int, rotations: int, rng: np.random.Generator) -> np.ndarray:
    """Points with exactly the first three moments of N(0, I): both ends of randomly turned axes.

    Each rotation has its own radius, a quantile of the chi distribution.
    """
    squares = gammaincinv(size / 2, (np.arange(rotations) + 0.5) / rotations)
    radii = np.sqrt(size * squares / squares.mean())
    axes = np.linalg.qr(rng.standard_normal((rotations, size, size))).Q
    half = (radii[:, None, None] * axes).reshape(-1, size)
    return np.vstack([half, -half])


def improve(
    model: Model, current: DenseGaussian, z: np.ndarray, rate: float = 1.0
) -> tuple[DenseGaussian, float]:
    """One natural-gradient step towards the Gaussian that maximizes the ELBO, and its squared size.

    At the optimum the mean gradient is zero and the precision is the mean curvature (Opper and
    Archambeau 2009). By Stein's lemma that is -E[z gradient'], so only gradients are needed.
    """
    gradients = model.gradients(current.points(z)) @ current.root
    if not (np.abs(gradients) < STEEPEST).all():  # Some points lie up a wall.
        return DenseGaussian(current.mean, current.root / 2), np.inf
    curvature = -z.T @ gradients / len(z)
    scales, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    scales = np.maximum(scales, 0.1)
    precision = (axes * scales**rate) @ axes.T
    shift = np.linalg.solve(precision, gradients.mean(axis=0))
    size = shift @ precision @ shift + np.sum(np.log(scales) ** 2) / 2
    # Where the slopes are exponential, a step could leave the posterior altogether.
    shift /= max(1, np.linalg.norm(shift) / (LONGEST_SHIFT * len(shift) ** 0.5))
    return current.refined(rate * shift, precision), size


def maximize_elbo(
    model: Model, current: DenseGaussian, z: np.ndarray, tolerance: float, steps: int
) -> tuple[DenseGaussian, float, float]:
    """Improve until a step's size is within `tolerance`. Give that last size and the ELBO too."""

    def elbo_of(candidate: DenseGaussian) -> float:
        return float(np.mean(model.log_posterior(candidate.points(z)) - candidate.log_density(z)))

    rate, change, elbo = 1.0, np.inf, elbo_of(current)
    for _ in range(steps):
        candidate, size = improve(model, current, z, rate)
        if (higher := elbo_of(candidate)) < elbo - 0.5:  # It stepped into a steep wall.
            rate /= 3
            continue
        rate = max(0.7 * rate, min(rate, 0.2)) if size > 0.8 * change else min(1.2 * rate, 1)
        current, change, elbo = candidate, size, higher
        if change < tolerance:
            break
    return current, change, elbo
