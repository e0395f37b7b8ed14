"""One QR factorization of the design, and what follows from it. X'X is never formed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore._native.algebra import matrix
from pmlcore.errors import DataError
from pmlcore.model.row_blocks import pieces


@dataclass(frozen=True, eq=False)
class Factor:
    """The triangle R of the QR factorization of [X, 1, y], where `rows` counts every repeat."""

    triangle: np.ndarray
    rows: int

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray | None, counts: np.ndarray | None = None) -> Self:
        size = X.shape[1] + 2
        triangle = np.zeros((size, size))
        for part, beside in _weighted_pieces(X, y, counts, 4 * size**2):
            matrix.absorb_rows(triangle, part, beside)
        if not np.isfinite(triangle).all():
            raise DataError("Some values are too large to be squared. Use a larger unit.")
        return cls(triangle, len(X) if counts is None else round(counts.sum()))

    def __add__(self, other: Self) -> Self:
        """The factor of both sets of rows (Demmel, Grigori, Hoemmen and Langou 2012)."""
        triangle = self.triangle.copy()
        matrix.absorb_rows(triangle, other.triangle[:, :-2], other.triangle[:, -2:])
        return type(self)(triangle, self.rows + other.rows)

    @property
    def root(self) -> np.ndarray:
        """The triangle of X alone."""
        return self.triangle[:-2, :-2]

    @property
    def ones(self) -> np.ndarray:
        """Q'1."""
        return self.triangle[:-2, -2]

    @property
    def response(self) -> np.ndarray:
        """Q'y."""
        return self.triangle[:-2, -1]

    @property
    def squares(self) -> float:
        """The residual sum of squares of y on X."""
        return float(np.sum(self.triangle[-2:, -1] ** 2))

    @property
    def rounding(self) -> float:
        """The norm of the rounding errors in y itself."""
        return float(np.finfo(float).eps / 4 * np.linalg.norm(self.triangle[:, -1]))

    def residual_sd(self) -> float | None:
        """The residual sd of least squares, if there are more rows than columns."""
        spare = self.rows - len(self.root)
        return max(self.squares, self.rounding**2) ** 0.5 / spare**0.5 if spare > 0 else None

    def fits_exactly(self) -> bool:
        """Whether X leaves nothing of y but rounding, though there are rows to spare."""
        return self.rows > len(self.root) and self.squares**0.5 < 200 * self.rounding

    def spans_constant(self) -> bool:
        """Whether some combination of X's columns is 1 in every row."""
        return abs(self.triangle[-2, -2]) < 1e-6 * self.rows**0.5

    def spreads(self) -> np.ndarray:
        """The standard deviations of X's columns."""
        ones, columns, rows = self.triangle[:, -2], self.triangle[:, :-2], self.rows
        return np.linalg.norm(columns - np.outer(ones, ones @ columns / rows), axis=0) / rows**0.5

    def select(self, columns: np.ndarray) -> Self:
        """The factor with only some of X's columns."""
        if len(columns) == len(self.root):
            return self
        triangle = np.linalg.qr(self.triangle[:, [*columns, -2, -1]], mode="r")
        return type(self)(np.asarray(triangle), self.rows)

    def least_squares(
        self, X: np.ndarray, y: np.ndarray, counts: np.ndarray | None, columns: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The coefficients of those `columns` of X that were selected, and the residual squares.

        One refinement, from residuals kept in twice the precision, wins back the digits that a
        large residual costs an ill-conditioned design (Bjorck 1967).
        """
        beta = np.zeros(X.shape[1])
        beta[columns] = solve_triangular(self.root, self.response)
        sums = [
            matrix.normal_residual(part, beside[:, 1], beta)
            for part, beside in _weighted_pieces(X, y, counts, 20 * X.shape[1])
        ]
        gradient = [math.fsum(np.hstack([parts[j] for parts, _ in sums])) for j in columns]
        explained = solve_triangular(self.root, gradient, trans="T")
        squares = sum(squares for _, squares in sums) - explained @ explained
        return beta[columns] + solve_triangular(self.root, explained), max(squares, 0.0)


def _weighted_pieces(
    X: np.ndarray, y: np.ndarray | None, counts: np.ndarray | None, cost_per_row: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pieces of X and of [1, y], with each row scaled by the root of its count."""
    for rows in pieces(len(X), cost_per_row):
        beside = np.ones((rows.stop - rows.start, 2), order="F")
        beside[:, 1] = 0 if y is None else y[rows]
        if counts is None:
            yield X[rows], beside
        else:
            scale = np.sqrt(counts[rows, None])
            part, beside[:] = X[rows], scale * beside
            yield np.multiply(part, scale, out=part if part.flags.owndata else None), beside
