"""A linear model's prediction of a row from the others, in closed form given its scales."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from pmlcore.model import Model
from pmlcore.model.row_blocks import BLOCK_ROWS

CANCELLED = 1e-9  # A difference that is this small a share of its terms may be mostly rounding.


def has_leverages(model: Model) -> bool:
    """Whether the posterior is normal given sigma and, for Ridge, the slopes' scale."""
    shrinkage = model.prior.shrinkage
    return model.linear is not None and (shrinkage is None or shrinkage.normal)


def held_out_given_scales(model: Model, points: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For some rows, log p(y[row] | the rest, the scales at each point). It may be NaN.

    With the leverage h and the residual r at the conditional mean, r / (1 - h) is normal with the
    variance sigma^2 / (1 - h).
    """
    prior, observed, size = model.prior, model.rows.observed(), model.coefficients
    assert model.linear is not None
    basis, data, root, target = np.eye(size), model.linear.data, prior.root, prior.target
    if shrinkage := prior.shrinkage:
        # The slopes' prior is round, so turning them makes their columns orthogonal too.
        shrunk, order = shrinkage.shrunk, np.argsort(shrinkage.shrunk, kind="stable")
        axes = np.linalg.svd(data[:, shrunk], full_matrices=False).Vh.T
        basis = block_diag(np.eye(size - len(axes)), axes)[np.argsort(order)]
        scales = np.exp(shrinkage.log_scales(model.unpenalized, points))[:, None]
        root = np.where(shrunk @ basis**2 > 0.5, 1 / scales, root @ basis)
        data, target = data @ basis, target @ basis

    log_sigmas = points[:, model.index.sigma]
    weight = np.exp(-2 * log_sigmas)[:, None]
    prior_weight = weight if prior.noise_scaled else 1.0
    precision = weight * np.vecdot(data.T, data.T) + prior_weight * root**2
    mean = (weight * (model.linear.residual @ data) + prior_weight * root * target) / precision

    def log_densities(rows: np.ndarray) -> np.ndarray:
        blocks, places = np.divmod(rows, BLOCK_ROWS)
        X, y = observed.x[blocks, :, places] @ basis, observed.y[blocks, :, places]
        spare = 1 - X**2 @ (weight / precision).T
        spare = np.where(spare > CANCELLED, spare, np.nan)
        squares = (y - X @ mean.T) ** 2 * weight.T / spare
        return (np.log(spare / (2 * np.pi)) - squares) / 2 - log_sigmas

    return log_densities
