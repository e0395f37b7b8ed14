"""The curvature and the corrected spread of a working likelihood.

Its posterior has the covariance S = (H + P)^-1, for the expected curvature H and the prior's
precision P. The estimate really varies by S (J + P) S, where J is the variance of the score
(Yang, Wang and He 2016). For a true likelihood J = H, and the two agree.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from pmlcore.model import Expansion, Model
from pmlcore.model.pilot import Pilot


class Whitening(NamedTuple):
    """Coordinates in which a curvature is the identity, so that a stretch there ignores units.

    `scores` takes a score to them, and `scores_back` is its inverse.
    """

    scores: np.ndarray
    scores_back: np.ndarray

    @classmethod
    def of(cls, curvature: np.ndarray) -> Self:
        units = np.sqrt(np.abs(np.diag(curvature)).clip(1e-300))
        sizes, axes = np.linalg.eigh(curvature / np.outer(units, units))
        sds = np.sqrt(np.abs(sizes).clip(1e-14))
        return cls((axes / sds).T / units, units[:, None] * axes * sds)

    def __call__(self, variance: np.ndarray) -> np.ndarray:
        """A score's variance in these coordinates."""
        return self.scores @ variance @ self.scores.T

    def steps(self, matrix: np.ndarray) -> np.ndarray:
        """A map in these coordinates, as one of the unknowns' own steps."""
        return self.scores.T @ matrix @ self.scores_back.T


def matrix_power(matrix: np.ndarray, power: float, most: float = np.inf) -> np.ndarray:
    """A power of a symmetric matrix, whose eigenvalues are held above 0 and at most `most`."""
    sizes, axes = np.linalg.eigh(matrix)
    return (axes * sizes.clip(1e-14, most) ** power) @ axes.T


def expected_expansion(model: Model, point: np.ndarray) -> Expansion:
    """The expansion whose curvature in theta is estimated from the residuals near the kink."""
    family, rows, theta = model.family.working, model.likelihood, model.index.coefficients
    assert family is not None
    residuals = rows.response() - rows.linear_predictor(point[theta])
    counts = None if rows.weights is None else rows.weights.ravel()[: rows.count]
    # One bandwidth for all rows would find no residuals near the kink where they spread widely.
    spreads = Pilot.of(rows).spreads(residuals)
    spreads /= spreads.min()
    parameters = list(np.exp(point[model.index.parameters]))
    weights = (
        family.curvature(residuals / spreads, counts, parameters, model.coefficients) / spreads
    )
    value, gradient, curvature = model.expansion(point)
    curvature[theta] = curvature[:, theta] = 0
    curvature[theta, theta] = rows.weighted(weights).gram() + np.diag(model.prior_precision(point))
    return Expansion(value, gradient, curvature)


def score_covariance(model: Model, point: np.ndarray) -> np.ndarray:
    """J, the covariance of the log likelihood's gradient.

    Where the formula misses a curve, rows beyond the quantile cluster, and that raises J.
    They are too few to be trusted to lower it.
    """
    family, rows, theta = model.family.working, model.likelihood, model.index.coefficients
    assert family is not None
    q, below = family.level, rows.response() < rows.linear_predictor(point[theta])
    gram, seen = rows.gram(), rows.weighted((q - below) ** 2 / (q * (1 - q))).gram()
    ridge = 1e-12 * np.trace(gram) * np.eye(len(gram))
    ratios, axes = linalg.eigh(seen, gram + ridge)
    excess = gram @ (axes * np.maximum(ratios - 1, 0)) @ axes.T @ gram
    return family.score_variance(np.exp(point[model.index.sigma])) * (gram + excess)


def stretch(
    model: Model,
    mean: np.ndarray,
    covariance: np.ndarray,
    other: np.ndarray | None = None,
    only_wider: bool = False,
) -> np.ndarray:
    """The A with A C A' = S (J + P) S that is symmetric where C is white, and so ignores units.

    S is the `covariance` C itself, unless an `other` one is given for theta. If `only_wider`,
    that serves only in the directions where it gives the wider result.
    """
    theta = model.index.coefficients
    variances, axes = np.linalg.eigh(covariance[theta, theta])
    varies = variances > 1e-14 * variances[-1]
    sds, axes = np.sqrt(variances[varies]), axes[:, varies]
    root, whiten = axes * sds, (axes / sds).T

    # A shrinkage prior's precision is only a typical one, and cannot exceed the posterior's.
    shares, turn = np.linalg.eigh((root.T * model.prior_precision(mean)) @ root)
    target = root.T @ score_covariance(model, mean) @ root + (turn * np.minimum(shares, 1)) @ turn.T
    if other is not None:
        own, other = target, whiten @ other @ whiten.T
        target = other @ own @ other
        if only_wider:
            ratios, axes = linalg.eigh(target, own)
            target = (own @ axes * np.maximum(ratios, 1)) @ (own @ axes).T
    scales, turn = np.linalg.eigh(target)
    matrix = np.eye(model.size)
    matrix[theta, theta] = root @ (turn * np.sqrt(np.maximum(scales, 0))) @ turn.T @ whiten
    return matrix
