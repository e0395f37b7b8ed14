"""A regression's quadratic log likelihood as a linear model, which may be wider than it is tall."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from pmlcore.model import Model


def as_linear_model(model: Model, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A' and aim of a Gaussian likelihood that has the real one's mean gradient and curvature.

    Every linear predictor borrows the first one's curvature.
    """
    rows, dense, density = model.likelihood, model.index.dense, model.likelihood.density()
    sums = np.zeros((rows.kernel.predictors + 1, rows.count))
    for point in points:
        _, scores, curvature = density.derivatives(point)
        sums += np.vstack([scores[: rows.kernel.predictors], curvature])
    scores, (curvature,) = np.vsplit(sums * rows.frequencies() / len(points), [-1])
    # A row that is fitted all but surely may lie far out, where a floor would outweigh the rest.
    floor = 1e-4 * np.abs(curvature).mean()
    misfit = np.abs(scores).max(axis=0) / (np.abs(scores).mean() + 1e-100)
    curvature = np.maximum(curvature, floor * np.minimum(misfit, 1) + 1e-100)
    if rows.count < rows.x.shape[1]:
        columns = np.hstack(list(rows.x))[:, : rows.count] * np.sqrt(curvature)
        residuals = scores / np.sqrt(curvature)
    else:
        plain = replace(rows, weights=None)
        squares, axes = np.linalg.eigh(plain.weighted(curvature).gram())
        lengths = np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
        gradient = rows.gradients(points).mean(axis=0)[dense].reshape(len(scores), -1)
        columns, residuals = axes * lengths, gradient @ axes / lengths
    columns = block_diag(*[columns] * len(scores))
    return columns, (points.mean(axis=0)[dense] - model.prior.mean) @ columns + residuals.ravel()
