"""A linear model's prediction of a row from the others, in closed form given its scales."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.gaussian.blocks import partition
from pmlcore.model import Model
from pmlcore.model.row_blocks import BLOCK_ROWS

CANCELLED = 1e-9  # A difference that is this small a share of its terms may be mostly rounding.
# With smooths each point needs a factorization. These are their multiply-adds, and their number.
EFFORT, POINTS = 2e10, (200, 1000)

Moments = tuple[np.ndarray, np.ndarray]


def has_leverages(model: Model) -> bool:
    """Whether the posterior is normal given sigma and the scales of Ridge or of smooths."""
    shrinkage = model.prior.shrinkage
    smooth = model.family.linear and bool(model.smooths) and not model.indexed
    return (smooth or model.linear is not None) and (shrinkage is None or shrinkage.normal)


def affordable_points(model: Model, points: np.ndarray) -> np.ndarray:
    """Those of the points (chain, draw, position) at which to take the leverages."""
    if model.is_regression:
        return points
    count = int(np.clip(EFFORT / model.size**3, *POINTS))
    return points[:, :: max(1, len(points) * points.shape[1] // count)]


def held_out_given_scales(model: Model, points: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For some rows, log p(y[row] | the rest, the scales at each point). It may be NaN.

    With the leverage h and the residual r at the conditional mean, r / (1 - h) is normal with the
    variance sigma^2 / (1 - h).
    """
    observed, log_sigmas = model.rows.observed(), points[:, model.index.sigma]
    moments, weight = (
        (_diagonal if model.is_regression else _dense)(model, points),
        np.exp(-2 * log_sigmas),
    )

    def log_densities(rows: np.ndarray) -> np.ndarray:
        blocks, places = np.divmod(rows, BLOCK_ROWS)
        means, variances = moments(observed.x[blocks, :, places])
        spare = 1 - weight * variances
        spare = np.where(spare > CANCELLED, spare, np.nan)
        squares = (observed.y[blocks, :, places] - means) ** 2 * weight / spare
        return (np.log(spare / (2 * np.pi)) - squares) / 2 - log_sigmas

    return log_densities


def _diagonal(model: Model, points: np.ndarray) -> Callable[[np.ndarray], Moments]:
    """The means and variances (row, point) of some rows' linear predictors, in a regression."""
    prior, size = model.prior, model.coefficients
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

    weight = np.exp(-2 * points[:, model.index.sigma, None])
    prior_weight = weight if prior.noise_scaled else 1.0
    precision = weight * np.vecdot(data.T, data.T) + prior_weight * root**2
    mean = (weight * (model.linear.residual @ data) + prior_weight * root * target) / precision
    return lambda X: ((turned := X @ basis) @ mean.T, turned**2 @ (1 / precision).T)


def _dense(model: Model, points: np.ndarray) -> Callable[[np.ndarray], Moments]:
    """The same with smooths, where no one basis makes every precision diagonal."""
    (block,), dense = partition(model), model.index.dense
    gaussian = ArrowGaussian.around(model, [block], points)
    states, _ = gaussian.states(
        points.take(block.scales, 1), np.zeros((len(points), gaussian.size))
    )
    places = np.ix_(*[block.places[dense]] * 2)

    def moments(X: np.ndarray) -> Moments:
        inverses = (gaussian.factorized(0, state).matrix.invert() for state in states)
        variances = [np.vecdot(X @ inverse.arrays[2][places], X) for inverse in inverses]
        return X @ states[:, dense].T, np.transpose(variances)

    return moments
