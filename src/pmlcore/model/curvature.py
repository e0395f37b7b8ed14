"""The log likelihood's curvature, row by row, and its sum over the rows."""

from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pmlcore._native.algebra import matrix as products
from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore._native.likelihoods.curvature import Curvature, slot_covariances
from pmlcore.model.coupling import Coupling
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.model.row_blocks import BLOCK_ROWS, RowBlocks, as_blocks, from_blocks
from pmlcore.parallel import sum_threads

NUDGE = 1e-4  # of a linear predictor after the first
PARAMETER_NUDGE = 1e-5
MOST_EXPLAINED = 0.95  # of a row's curvature in one linear predictor, by the ones before
CURVATURES = 2**16  # rows x pairs of linear predictors that are held at once


def row_curvatures(rows: RowBlocks, state: np.ndarray, shift: Any = 0.0) -> np.ndarray:
    """Minus the unweighted second derivatives, as (predictor, predictor, row).

    They are taken with `shift` added to the linear predictors.
    """
    density, count = rows.density(), rows.kernel.predictors
    first = density.derivatives(state, shift)[2]
    if count == 1:
        return first[None, None]
    found = np.empty((count, count, rows.count))
    for k, step in enumerate(NUDGE * np.eye(count)[1:], 1):
        behind, ahead = (density.derivatives(state, shift + s)[1][:count] for s in (-step, step))
        found[k] = found[:, k] = _fall(behind, ahead)
    found[0, 0] = first
    return found


def with_parameters(rows: RowBlocks, state: np.ndarray) -> np.ndarray:
    """The `row_curvatures`, with a further row and column for each of the family's parameters."""
    density, count, others = rows.density(), rows.kernel.predictors, rows.kernel.parameters
    found = np.empty((count + others, count + others, rows.count))
    found[:count, :count] = row_curvatures(rows, state)
    for k, step in enumerate(NUDGE * np.eye(others, len(state), rows.coefficients), count):
        behind, ahead = (density.derivatives(state + s)[1] for s in (-step, step))
        found[k] = found[:, k] = _fall(behind, ahead)
    return found


def _fall(behind: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # A trial state may lie far out.
        return (behind - ahead) / (2 * NUDGE)


def semidefinite(curvatures: np.ndarray) -> np.ndarray:
    """Rows' matrices with their diagonals cut off at zero, and their correlations made possible.

    It is Cholesky's factorization, in which a row that is too long for its diagonal is shortened.
    """
    root = np.zeros_like(curvatures)
    for k, diagonal in enumerate(np.maximum(np.einsum("kki->ki", curvatures), 0)):
        for m in range(k):
            rest = curvatures[k, m] - np.einsum("ji,ji->i", root[k, :m], root[m, :m])
            np.divide(rest, root[m, m], out=root[k, m], where=root[m, m] > 1e-100)
        squares, room = np.einsum("ji,ji->i", root[k], root[k]), MOST_EXPLAINED * diagonal
        root[k] *= np.sqrt(np.divide(room, squares, out=np.ones_like(room), where=squares > room))
        root[k, k] = np.sqrt(diagonal - np.minimum(squares, room))
    return np.einsum("kji,mji->kmi", root, root)


class RowCurvature(NamedTuple):
    """Weighted curvatures as the kernel `Curvature` takes them."""

    rows: RowBlocks
    weights: np.ndarray
    own: np.ndarray

    @classmethod
    def of(cls, rows: RowBlocks, curvatures: np.ndarray, own: np.ndarray | None = None) -> Self:
        """Pack and weight the rows' curvatures (predictor, predictor or parameter, row)."""
        weights = as_blocks(curvatures.reshape(-1, rows.count).T)
        if rows.weights is not None:
            weights *= rows.weights
        shape = len(weights), *curvatures.shape[:2], BLOCK_ROWS
        return cls(rows, weights.reshape(shape), np.zeros((0, 0)) if own is None else own)

    @classmethod
    def of_whole(cls, rows: RowBlocks, curvatures: np.ndarray) -> Self:
        """Pack curvatures that cover the family's parameters, as `with_parameters` gives them."""
        count = rows.kernel.predictors
        return cls.of(rows, curvatures[:count], curvatures[count:, count:] @ rows.frequencies())

    def compiled(self) -> Curvature:
        return Curvature(self.rows.density(), self.weights, self.own)

    def add_to(self, matrix: BlockArrow, places: np.ndarray) -> None:
        """Add the sum over rows to a matrix. `places` gives each position's row in it, or -1."""
        self.compiled().add_slots(matrix, places)
        x, count, tail = self.rows.x, self.rows.kernel.predictors, matrix.arrays[2]
        dense, first = _dense_places(self.rows, matrix, places), self.rows.coefficients
        parameters = places[first : first + len(self.own)] - matrix.nodes
        for k, (used, at) in dense.items():
            for m, (other, there) in ((m, own) for m, own in dense.items() if m >= k):
                lower = products.gram(x, np.ascontiguousarray(self.weights[:, k, m : m + 1]))
                block = (np.tril(lower) + np.tril(lower, -1).T)[np.ix_(used, other)]
                tail[np.ix_(at, there)], tail[np.ix_(there, at)] = block, block.T
            mixed = (x @ self.weights[:, k, count:].mT).sum(axis=0)
            tail[np.ix_(at, parameters)] = mixed[used]
        tail[np.ix_(parameters, parameters)] = self.own

    def in_slots(self, size: int) -> sparse.csr_array:
        """The matrix over a state of this size, with only the slots' rows filled."""
        rows, count = self.rows, self.rows.kernel.predictors
        X, Z = rows.dense(), [rows.slot_matrix(k, size) for k in range(count)]
        weights = self.weights.transpose(1, 2, 0, 3).reshape(*self.weights.shape[1:3], -1)
        indexed, dense, is_own = sparse.csr_array((size, size)), 0, rows.positions >= 0
        for own, w in zip(Z, weights[..., : rows.count], strict=True):
            weighted = [own.T @ sparse.diags_array(by_row) for by_row in w[:count]]
            indexed += sum(left @ right for left, right in zip(weighted, Z, strict=True))
            crossed = (left @ X[:, used] for left, used in zip(weighted, is_own, strict=True))
            dense += np.hstack([*crossed, own.T @ w[count:].T])
        columns = np.r_[rows.positions[is_own], rows.coefficients + np.arange(len(self.own))]
        return indexed + sparse.csr_array(dense) @ sparse.eye_array(size, format="csr")[columns]


def coefficient_curvature(rows: RowBlocks, state: np.ndarray) -> np.ndarray:
    """Minus the log likelihood's Hessian in the reported coefficients, as a dense matrix."""
    step = max(8, CURVATURES // rows.kernel.predictors**2 // BLOCK_ROWS) * BLOCK_ROWS
    if rows.count > step and not (rows.slots or rows.coupled):
        runs = [slice(k, min(k + step, rows.count)) for k in range(0, rows.count, step)]
        return sum_threads(lambda k: coefficient_curvature(rows.run(k), state), runs, rows.threads)
    size, dense = rows.coefficients, rows.dense_count
    places = np.full(len(state), -1)
    places[:size] = (np.arange(size) - dense) % size
    matrix = BlockArrow(np.arange(0), np.arange(0), size)
    RowCurvature.of(rows, row_curvatures(rows, state)).add_to(matrix, places)
    if isinstance(rows, RiskBlocks):
        Coupling.of(rows, matrix, places).subtract(matrix, state[None], np.zeros(size))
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
    """The covariance of each row's linear predictors, as (predictor, predictor, row)."""
    result, count = slot_covariances(rows.density(), covariance, places), rows.kernel.predictors
    dense = _dense_places(rows, covariance, places)
    for (k, (used, at)), (m, (other, there)) in product(dense.items(), repeat=2):
        own = np.zeros((len(used), len(used)))
        own[np.ix_(used, other)] = covariance.arrays[2][np.ix_(at, there)]
        for start in range(0, len(result), 64):
            x = rows.x[start : start + 64]
            result[start : start + 64, k, m] += np.einsum("bji,bji->bi", own @ x, x)
    by_row = from_blocks(result.reshape(len(result), -1, BLOCK_ROWS), rows.count)
    return by_row.T.reshape(count, count, -1)


def _dense_places(
    rows: RowBlocks, matrix: BlockArrow, places: np.ndarray
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By linear predictor: which of its dense columns the matrix has, and where in its tail."""
    dense = np.where(rows.positions >= 0, places[rows.positions], -1)
    return {k: (at >= 0, at[at >= 0] - matrix.nodes) for k, at in enumerate(dense) if at.max() >= 0}
