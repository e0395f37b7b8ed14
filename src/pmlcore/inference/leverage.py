"""A gaussian model's prediction of a row from the others, in closed form given its scales."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.gaussian.blocks import partition
from pmlcore.model import Model
from pmlcore.model.curvature import row_covariances
from pmlcore.model.row_blocks import BLOCK_ROWS, RowBlocks

CANCELLED = 1e-9  # A difference that is this small a share of its terms may be mostly rounding.
# With smooths each point needs a factorization. These are their multiply-adds, and their number.
EFFORT, POINTS = 2e10, (200, 1000)

# From some rows to their linear predictors' means and variances, as (row, point).
Moments = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def has_leverages(model: Model) -> bool:
    """Whether the posterior is normal given sigma and the scales of Ridge or of smooths."""
    shrinkage = model.prior.shrinkage
    smooth = model.family.quadratic and bool(model.smooths)
    if smooth and model.indexed:
        smooth = len(partition(model)) == 1 and POINTS[0] * _cost(model) <= EFFORT
    return (smooth or model.linear is not None) and (shrinkage is None or shrinkage.normal)


def affordable_points(model: Model, points: np.ndarray) -> np.ndarray:
    """The points (chain, draw, position), thinned until their leverages are affordable."""
    if model.is_regression:
        return points
    count = int(np.clip(EFFORT / _cost(model), *POINTS))
    return points[:, :: max(1, len(points) * points.shape[1] // count)]


def held_out_given_scales(model: Model, points: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For some rows, log p(y[row] | the rest, the scales at each point). It may be NaN.

    With the leverage h and the residual r at the conditional mean, r / (1 - h) is normal with the
    variance sigma^2 / (1 - h).
    """
    observed, sigma = model.rows.observed(), model.index.sigma
    moments = (_diagonal if model.is_regression else _factorized)(model, observed, points)
    density = observed.density()
    known = density.derivatives(model.start)[2] if sigma is None else None
    jacobians = np.zeros(observed.count)
    if not model.family.linear:  # The noise may be added to a transform of y.
        _, (scores, *_), weights = density.derivatives(model.start)
        normal = (np.log(weights / (2 * np.pi)) - scores**2 / weights) / 2
        jacobians = density.pointwise(model.start[None])[0] - normal

    def log_densities(rows: np.ndarray) -> np.ndarray:
        means, variances = moments(rows)
        weight = np.exp(-2 * points[:, sigma]) if known is None else known[rows, None]
        spare = 1 - weight * variances
        spare = np.where(spare > CANCELLED, spare, np.nan)
        squares = (observed.first_response()[rows, None] - means) ** 2 * weight / spare
        return (np.log(weight * spare / (2 * np.pi)) - squares) / 2 + jacobians[rows, None]

    return log_densities


def _diagonal(model: Model, observed: RowBlocks, points: np.ndarray) -> Moments:
    """The moments in a regression, where one basis makes the precision diagonal at every point."""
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
    return lambda rows: ((X := _at(observed.x, rows) @ basis) @ mean.T, X**2 @ (1 / precision).T)


def _factorized(model: Model, observed: RowBlocks, points: np.ndarray) -> Moments:
    """With smooths, each point has a precision of its own."""
    (block,), dense, density = partition(model), model.index.dense, observed.density()
    states = np.pad(points, [(0, 0), (0, model.index.size - model.size)])
    gaussian, z = ArrowGaussian.around(model, [block], states), np.zeros(len(block.members))
    states, _ = gaussian.states(points.take(block.scales, 1), np.tile(z, (len(points), 1)))

    def moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inverses = (gaussian.factorized(0, state).matrix.invert() for state in states)
        if model.indexed:  # The kernels that read the levels' entries take all rows.
            means = [density.derivatives(state)[0][0, rows] for state in states]
            variances = [row_covariances(observed, v, block.places)[0, 0, rows] for v in inverses]
            return np.transpose(means), np.transpose(variances)
        X, places = _at(observed.x, rows), np.ix_(*[block.places[dense]] * 2)
        variances = [np.vecdot(X @ v.arrays[2][places], X) for v in inverses]
        offset = 0 if observed.offset is None else _at(observed.offset, rows)
        return offset + X @ states[:, dense].T, np.transpose(variances)

    return moments


def _cost(model: Model) -> float:
    """The multiply-adds at one point, in a model with smooths."""
    rows = model.likelihood.count if model.indexed else 0
    return 6 * partition(model)[0].cost + rows * (model.index.dense.stop + 20) ** 2


def _at(packed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    blocks, places = np.divmod(rows, BLOCK_ROWS)
    return packed[blocks, :, places]
