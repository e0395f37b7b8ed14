"""A regression's quadratic log likelihood as a linear model, which may be wider than it is tall."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from pmlcore.model import Model, RowBlocks
from pmlcore.model.curvature import row_curvatures


def as_linear_model(model: Model, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A' and aim of a Gaussian likelihood that has the real one's mean gradient and curvature.

    The linear predictors count as independent, and every class's borrows the first one's curvature.
    """
    rows, dense, density = model.likelihood, model.index.dense, model.likelihood.density()
    count, copies = rows.kernel.predictors, len(model.mixing)
    scores, curvatures = np.zeros((count, rows.count)), np.zeros((count // copies, rows.count))
    for point in points:
        _, every, first = density.derivatives(point)
        scores += every[:count]
        curvatures += np.einsum("kki->ki", row_curvatures(rows, point)) if rows.owners else first
    share, gradient = rows.frequencies() / len(points), rows.gradients(points).mean(axis=0)
    blocks, residuals = [], []
    for k, predictor in enumerate(model.predictors):
        own, used = slice(k, k + copies), predictor.columns
        part = replace(rows, x=np.ascontiguousarray(rows.x[:, used]), weights=None, owners=())
        pulls = gradient[rows.positions[own, used]]
        columns, residual = _factored(part, share * curvatures[k], share * scores[own], pulls)
        blocks += [columns] * copies
        residuals.append(residual)
    columns, gaps = block_diag(*blocks), points.mean(axis=0)[dense] - model.prior.mean
    return columns, gaps @ columns + np.concatenate(residuals, axis=None)


def _factored(
    rows: RowBlocks, curvature: np.ndarray, scores: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A' and the residuals, for linear predictors that share their columns and their curvature."""
    # A row that is fitted all but surely may lie far out, where a floor would outweigh the rest.
    floor = 1e-4 * np.abs(curvature).mean()
    misfit = np.abs(scores).max(axis=0) / (np.abs(scores).mean() + 1e-100)
    curvature = np.maximum(curvature, floor * np.minimum(misfit, 1) + 1e-100)
    if rows.count < rows.x.shape[1]:
        root = np.sqrt(curvature)
        return np.hstack(list(rows.x))[:, : rows.count] * root, scores / root
    squares, axes = np.linalg.eigh(rows.weighted(curvature).gram())
    lengths = np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
    return axes * lengths, gradient @ axes / lengths
