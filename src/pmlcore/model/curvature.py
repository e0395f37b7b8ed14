"""The log likelihood's curvature, row by row, and its sum over the rows."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pmlcore._native.algebra import matrix as products
from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore._native.likelihoods.curvature import Curvature, slot_covariances
from pmlcore.model.row_blocks import BLOCK_ROWS, RowBlocks, as_blocks, from_blocks
from pmlcore.parallel import sum_threads

NUDGE = 1e-4  # of a linear predictor, where a family has several
PARAMETER_NUDGE = 1e-5
CURVATURES = 2**16  # rows x pairs of linear predictors that are held at once


def row_curvatures(rows: RowBlocks, state: np.ndarray, shift: Any = 0.0) -> np.ndarray:
    """Minus the unweighted second derivatives, as (predictor, predictor, row).

    They are taken with `shift` added to the linear predictors.
    """
    density, count = rows.density(), rows.kernel.predictors
    if count == 1:
        return density.derivatives(state, shift)[2][None, None]
    behind, ahead = (
        np.array([density.derivatives(state, shift + step)[1][:count] for step in steps])
        for steps in (-NUDGE * np.eye(count), NUDGE * np.eye(count))
    )
    falls = (behind - ahead) / (2 * NUDGE)
    return (falls + falls.swapaxes(0, 1)) / 2


class RowCurvature(NamedTuple):
    """Weighted curvatures as the kernel `Curvature` takes them."""

    rows: RowBlocks
    weights: np.ndarray
    own: np.ndarray

    @classmethod
    def of(cls, rows: RowBlocks, curvatures: np.ndarray, own: np.ndarray | None = None) -> Self:
        """From unweighted ones, as (predictor, predictor or parameter of the family, row)."""
        weights = as_blocks(curvatures.reshape(-1, rows.count).T)
        if rows.weights is not None:
            weights *= rows.weights
        shape = len(weights), *curvatures.shape[:2], BLOCK_ROWS
        return cls(rows, weights.reshape(shape), np.zeros((0, 0)) if own is None else own)

    def compiled(self) -> Curvature:
        return Curvature(self.rows.density(), self.weights, self.own)

    def add_to(self, matrix: BlockArrow, places: np.ndarray) -> None:
        """`places` gives each position of a state its row in the matrix, or -1."""
        self.compiled().add_slots(matrix, places)
        x, count, tail = self.rows.x, self.rows.kernel.predictors, matrix.arrays[2]
        used, dense = _dense_places(self.rows, matrix, places)
        first = self.rows.coefficients
        parameters = places[first : first + len(self.own)] - matrix.nodes
        for k in range(count if used.any() else 0):
            for m in range(k, count):
                lower = products.gram(x, np.ascontiguousarray(self.weights[:, k, m : m + 1]))
                block = (np.tril(lower) + np.tril(lower, -1).T)[np.ix_(used, used)]
                tail[np.ix_(dense[k], dense[m])] = tail[np.ix_(dense[m], dense[k])] = block
            mixed = (x @ self.weights[:, k, count:].mT).sum(axis=0)
            tail[np.ix_(dense[k], parameters)] = mixed[used]
        tail[np.ix_(parameters, parameters)] = self.own

    def in_slots(self, size: int) -> sparse.csr_array:
        """The matrix over a state of this size, with only the slots' rows filled."""
        rows, count = self.rows, self.rows.kernel.predictors
        X, Z = rows.dense(), [_slot_matrix(rows, k, size) for k in range(count)]
        weights = self.weights.transpose(1, 2, 0, 3).reshape(*self.weights.shape[1:3], -1)
        indexed, dense = sparse.csr_array((size, size)), 0
        for own, w in zip(Z, weights[..., : rows.count], strict=True):
            weighted = [own.T @ sparse.diags_array(by_row) for by_row in w[:count]]
            indexed += sum(left @ right for left, right in zip(weighted, Z, strict=True))
            dense += np.hstack([*(left @ X for left in weighted), own.T @ w[count:].T])
        columns = np.r_[: count * X.shape[1], rows.coefficients + np.arange(len(self.own))]
        return indexed + sparse.csr_array(dense) @ sparse.eye_array(size, format="csr")[columns]


def _slot_matrix(rows: RowBlocks, predictor: int, size: int) -> sparse.csr_array:
    """(row, position): what the slots add to one linear predictor."""
    assert rows.slots is not None
    own = rows.slots.owners == predictor
    positions, values = (from_blocks(part[:, own], rows.count).ravel() for part in rows.slots[:2])
    starts = np.arange(0, len(values) + 1, own.sum())
    return sparse.csr_array((values, positions, starts), (rows.count, size))


def coefficient_curvature(rows: RowBlocks, state: np.ndarray) -> np.ndarray:
    """The whole of it among the reported coefficients, as a dense matrix."""
    step = max(8, CURVATURES // rows.kernel.predictors**2 // BLOCK_ROWS) * BLOCK_ROWS
    if rows.count > step and not rows.slots:
        runs = [slice(k, min(k + step, rows.count)) for k in range(0, rows.count, step)]
        return sum_threads(lambda k: coefficient_curvature(rows.run(k), state), runs, rows.threads)
    size, dense = rows.coefficients, rows.kernel.predictors * rows.x.shape[1]
    places = np.full(len(state), -1)
    places[:size] = (np.arange(size) - dense) % size
    matrix = BlockArrow(np.arange(0), np.arange(0), size)
    RowCurvature.of(rows, row_curvatures(rows, state)).add_to(matrix, places)
    upper = np.triu(matrix.arrays[2])
    return (upper + np.triu(upper, 1).T)[np.ix_(places[:size], places[:size])]


def likelihood_expansion(rows: RowBlocks, point: np.ndarray) -> tuple[float, Any, Any]:
    """The value, gradient and curvature, at a point of coefficients and family's parameters."""
    (value, gradient, block), size = rows.expansion(point), rows.coefficients
    curvature = np.empty((len(point), len(point)))
    curvature[:size, :size] = block if len(block) == size else coefficient_curvature(rows, point)
    if len(steps := PARAMETER_NUDGE * np.eye(len(point) - size, len(point), size)):
        ahead, behind = np.split(rows.gradients(point + np.vstack([steps, -steps])), 2)
        curvature[size:] = (behind - ahead) / (2 * PARAMETER_NUDGE)
        curvature[:size, size:] = curvature[size:, :size].T
    return value, gradient, curvature


def row_covariances(rows: RowBlocks, covariance: BlockArrow, places: np.ndarray) -> np.ndarray:
    """Those of each row's linear predictors (predictor, predictor, row), from the coefficients'."""
    result, count = slot_covariances(rows.density(), covariance, places), rows.kernel.predictors
    used, dense = _dense_places(rows, covariance, places)
    own = np.zeros((len(used), len(used)))
    for k, m in np.ndindex(count, count) if used.any() else ():
        own[np.ix_(used, used)] = covariance.arrays[2][np.ix_(dense[k], dense[m])]
        for start in range(0, len(result), 64):
            x = rows.x[start : start + 64]
            result[start : start + 64, k, m] += np.einsum("bji,bji->bi", own @ x, x)
    by_row = from_blocks(result.reshape(len(result), -1, BLOCK_ROWS), rows.count)
    return by_row.T.reshape(count, count, -1)


def _dense_places(
    rows: RowBlocks, matrix: BlockArrow, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which dense columns the matrix has, and their places (predictor, column) in its tail."""
    count = rows.kernel.predictors
    dense = places[: count * rows.x.shape[1]].reshape(count, -1)
    return dense[0] >= 0, dense[:, dense[0] >= 0] - matrix.nodes
