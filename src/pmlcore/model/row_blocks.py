"""Rows packed for the kernels, and sums over them in pieces.

The pieces depend on the size of the job alone, and are added in order, so the number of threads
never changes a result.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse

from pmlcore._native.algebra import matrix
from pmlcore._native.algebra.matrix import BLOCK_ROWS
from pmlcore._native.likelihoods.indexed import IndexedRows
from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.likelihoods.rows import RowSum
from pmlcore._native.task import aligned_zeros
from pmlcore.model.index import Index
from pmlcore.parallel import map_threads, sum_threads

R = TypeVar("R")

# Multiply-adds in a piece: enough to be worth a thread, and few enough to answer Ctrl-C.
SMALLEST_PIECE, LARGEST_PIECE = 2e7, 1e9
# A row's log likelihood costs about as much as this many of them, and one of its slots.
LIKELIHOOD_COST, SLOT_COST = 40, 20


def pieces(rows: int, cost_per_row: float) -> list[slice]:
    """Split rows into runs of whole blocks."""
    cost = min(max(rows * cost_per_row / 32, SMALLEST_PIECE), LARGEST_PIECE)
    size = BLOCK_ROWS * max(1, round(cost / cost_per_row / BLOCK_ROWS))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


class Slots(NamedTuple):
    """Slot s adds multipliers[:, s] * state[positions[:, s]] to the linear predictor owners[s]."""

    positions: np.ndarray
    multipliers: np.ndarray
    owners: np.ndarray
    where: Index


@dataclass(frozen=True, eq=False)
class RowBlocks:
    """A likelihood and its rows. Each array is (block, column, row within the block).

    `owners` gives the linear predictor of each column of x, in whose order the coefficients then
    are. Without it each linear predictor in turn has a coefficient for every column. `slots` hold
    the indexed terms, if there are any. `place` tells the runs of a table apart.
    """

    coupled: ClassVar[bool] = False  # whether a row's likelihood depends on the others' eta

    kernel: Likelihood
    count: int
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    threads: int = 1
    slots: Slots | None = None
    place: tuple[int, ...] = ()
    owners: tuple[int, ...] = ()

    @classmethod
    def pack(
        cls,
        kernel: Likelihood,
        X: np.ndarray,
        y: np.ndarray,
        basis: np.ndarray | None = None,
        threads: int = 1,
        offset: np.ndarray | None = None,
        owners: tuple[int, ...] = (),
    ) -> Self:
        """Pack X @ basis, or X itself, without making that product in one piece."""
        x = as_blocks(X) if basis is None else _product_blocks(X, basis, threads)
        known = None if offset is None else as_blocks(offset)
        return cls(kernel, len(X), x, as_blocks(y), None, known, threads, owners=owners)

    @property
    def positions(self) -> np.ndarray:
        """Each coefficient's position in a state (linear predictor, column), or -1 for none."""
        return _dense_layout(self.kernel.predictors, self.x.shape[1], self.owners)[0]

    @property
    def runs(self) -> np.ndarray:
        """The `positions` as runs of columns, which is how `RowSum` takes them."""
        return _dense_layout(self.kernel.predictors, self.x.shape[1], self.owners)[1]

    @property
    def first_width(self) -> int:
        """The number of columns in the first of the `runs`."""
        return int(self.runs[0, 2])

    @property
    def dense_count(self) -> int:
        """The number of dense coefficients."""
        return len(self.owners) or self.kernel.predictors * self.x.shape[1]

    @property
    def cost(self) -> float:
        """Multiply-adds for one evaluation of the log likelihood."""
        dense = self.dense_count + self.kernel.predictors * LIKELIHOOD_COST
        return self.count * (dense + (SLOT_COST * len(self.slots.owners) if self.slots else 0))

    @property
    def coefficients(self) -> int:
        """The number of coefficients that come before the family's parameters in a state."""
        return self.slots.where.coefficients.stop if self.slots else self.dense_count

    def beside(self, columns: np.ndarray, owners: tuple[int, ...] = ()) -> Self:
        """The rows with more dense columns, which have `owners` if their own have."""
        if not columns.shape[1]:
            return self
        x = _empty_blocks(self.count, (own := self.x.shape[1]) + columns.shape[1])
        x[:, :own] = self.x
        map_threads(
            lambda rows: _copy_to_blocks(columns[rows], x[_blocks(rows), own:]),
            pieces(self.count, 40 * columns.shape[1]),
            self.threads,
        )
        return replace(self, x=x, owners=self.owners and self.owners + owners)

    def weighted(self, weights: np.ndarray) -> Self:
        """The same rows, not copied, each counting `weights` times as much."""
        packed = as_blocks(weights)
        return replace(self, weights=packed if self.weights is None else self.weights * packed)

    def run(self, rows: slice) -> Self:
        """One of the `pieces`, whose dense columns are not copied."""
        place = *self.place, rows.start
        return replace(self._each(lambda a: a[_blocks(rows)], rows.stop - rows.start), place=place)

    def select(self, rows: np.ndarray) -> Self:
        """A copy of some rows."""
        blocks, within = np.divmod(rows, BLOCK_ROWS)
        return self._each(lambda array: as_blocks(array[blocks, :, within]), len(rows))

    def thinned(self, step: int) -> Self:
        """A copy of one whole block in so many, weighted to stand for all rows."""
        count = BLOCK_ROWS * len(blocks := np.arange(0, self.count // BLOCK_ROWS, step))
        return self._each(lambda a: a[blocks], count).weighted(np.full(count, self.count / count))

    def _each(self, change: Callable[[np.ndarray], np.ndarray], count: int) -> Self:
        weights, offset = (None if a is None else change(a) for a in (self.weights, self.offset))
        x, y, slots = change(self.x), change(self.y), self.slots
        if slots:
            positions = change(slots.positions).astype(np.int32)
            slots = slots._replace(positions=positions, multipliers=change(slots.multipliers))
        return replace(self, count=count, x=x, y=y, weights=weights, offset=offset, slots=slots)

    def density(self, rows: slice | None = None) -> RowSum:
        """The compiled log likelihood of one piece, or of all rows. It serves one thread."""
        arguments = self._arguments(rows or slice(0, self.count))
        return IndexedRows(self.slots.where.size, *arguments) if self.slots else RowSum(*arguments)

    def _arguments(self, rows: slice) -> tuple[Any, ...]:
        x, y, weights, offset = (
            None if part is None else part[_blocks(rows)]
            for part in (self.x, self.y, self.weights, self.offset)
        )
        slots = self.slots and (
            *(part[_blocks(rows)] for part in self.slots[:2]),
            self.slots.owners,
        )
        count = rows.stop - rows.start
        return self.kernel, count, x, self.runs, y, weights, offset, self.coefficients, slots

    def total(self, work: Callable[[RowSum], R], evaluations: float) -> R:
        """The sum over all pieces of `work`, which costs about so many evaluations of a row."""
        parts = self._pieces(evaluations) or [slice(0, 0)]
        return sum_threads(lambda rows: work(self.density(rows)), parts, self.threads)

    def _pieces(self, evaluations: float) -> list[slice]:
        return pieces(self.count, evaluations * self.cost / max(self.count, 1) or 1)

    def values(self, points: np.ndarray) -> np.ndarray:
        if self.slots is None or not len(points):
            return self.total(lambda rows: rows.values(points), len(points))
        # A state can be as long as a column, so it is the states that are shared out.
        step = 8 * int(np.clip(10 * SMALLEST_PIECE / max(self.cost, 1) / 8, 1, 16))
        parts = [points[start : start + step] for start in range(0, len(points), step)]
        return np.concatenate(map_threads(lambda p: self.density().values(p), parts, self.threads))

    def profile(self, point: np.ndarray) -> float:
        """The log likelihood as it is reported, with any baseline hazard at its best."""
        return float(self.values(point[None])[0])

    def gradients(self, points: np.ndarray) -> np.ndarray:
        return self.total(lambda rows: rows.gradients(points), 2 * len(points))

    def expansion(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, the gradient, and the curvature in the first of the `runs`."""
        columns = self.x.shape[1]
        evaluations = 4 + columns**2 / (columns + 40) / 2
        value, gradient, lower = self.total(lambda rows: rows.expansion(point), evaluations)
        return value, gradient, np.tril(lower) + np.tril(lower, -1).T

    def log_mean(self, points: np.ndarray) -> np.ndarray:
        """Each row's log likelihood, averaged over the points before the logarithm is taken."""
        parts = self._pieces(len(points))
        means = map_threads(lambda rows: self.density(rows).log_mean(points), parts, self.threads)
        return np.concatenate([[], *means])

    def dense(self) -> np.ndarray:
        """x as (row, column)."""
        return from_blocks(self.x, self.count)

    def slot_matrix(self, predictor: int, size: int) -> sparse.csr_array:
        """(row, position): what the slots add to one linear predictor."""
        if not (self.slots and (own := self.slots.owners == predictor).any()):
            return sparse.csr_array((self.count, size))
        positions, values = (from_blocks(x[:, own], self.count).ravel() for x in self.slots[:2])
        starts = np.arange(0, len(values) + 1, own.sum())
        return sparse.csr_array((values, positions, starts), (self.count, size))

    def response(self) -> np.ndarray:
        """y as it was packed: a vector, or (row, column)."""
        columns = from_blocks(self.y, self.count)
        return columns[:, 0] if columns.shape[1] == 1 else columns

    def first_response(self) -> np.ndarray:
        """y without any columns that the family keeps beside it."""
        return self.y[:, 0].ravel()[: self.count]

    def frequencies(self) -> np.ndarray:
        """Each row's weight."""
        return np.ones(self.count) if self.weights is None else self.weights.ravel()[: self.count]

    def linear_predictor(self, coefficients: np.ndarray) -> np.ndarray:
        eta = coefficients @ self.x
        return (eta if self.offset is None else eta + self.offset[:, 0]).ravel()[: self.count]

    def gram(self) -> np.ndarray:
        """X' diag(weights) X."""
        weights = np.ones_like(self.x[:, :1]) if self.weights is None else self.weights
        lower = sum(
            matrix.gram(self.x[_blocks(rows)], weights[_blocks(rows)])
            for rows in pieces(self.count, self.x.shape[1] ** 2)
        )
        return np.tril(lower) + np.tril(lower, -1).T


@lru_cache(64)
def _dense_layout(
    predictors: int, columns: int, owners: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    if not owners:
        runs = [(k, 0, columns, k * columns) for k in range(predictors)]
        return np.arange(predictors * columns).reshape(predictors, -1), np.array(runs, np.intp)
    adjacent = ((k, [*own]) for k, own in groupby(range(columns), owners.__getitem__))
    runs = [(k, own[0], len(own), own[0]) for k, own in adjacent]
    is_own = np.equal.outer(range(predictors), owners)
    return np.where(is_own, np.arange(columns), -1), np.array(runs, np.intp)


def as_blocks(values: np.ndarray) -> np.ndarray:
    """Copy a vector or a matrix into blocks."""
    columns = values if values.ndim == 2 else values[:, None]
    row_blocks = _empty_blocks(*columns.shape)
    _copy_to_blocks(columns, row_blocks)
    return row_blocks


def from_blocks(row_blocks: np.ndarray, rows: int) -> np.ndarray:
    """The inverse of `as_blocks`, as (row, column)."""
    return row_blocks.transpose(0, 2, 1).reshape(-1, row_blocks.shape[1])[:rows]


def _copy_to_blocks(columns: np.ndarray, row_blocks: np.ndarray) -> None:
    whole, rest = divmod(len(columns), BLOCK_ROWS)
    by_row = row_blocks.transpose(0, 2, 1)
    by_row[:whole] = columns[: whole * BLOCK_ROWS].reshape(by_row[:whole].shape)
    by_row[whole:, :rest] = columns[whole * BLOCK_ROWS :]


def _product_blocks(X: np.ndarray, basis: np.ndarray, threads: int) -> np.ndarray:
    row_blocks, directions = _empty_blocks(len(X), basis.shape[1]), np.ascontiguousarray(basis.T)
    map_threads(
        lambda rows: matrix.pack(X[rows], directions, row_blocks[_blocks(rows)]),
        pieces(len(X), basis.size + 8 * X.shape[1]),
        threads,
    )
    return row_blocks


def _empty_blocks(rows: int, columns: int) -> np.ndarray:
    blocks = -(-rows // BLOCK_ROWS)
    return aligned_zeros(blocks * columns * BLOCK_ROWS).reshape(blocks, columns, BLOCK_ROWS)


def _blocks(rows: slice) -> slice:
    return slice(rows.start // BLOCK_ROWS, -(-rows.stop // BLOCK_ROWS))
