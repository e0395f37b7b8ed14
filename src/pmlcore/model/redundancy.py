"""Columns that earlier ones already account for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag, solve_triangular

# A column is redundant when what is left of it is within rounding of the combination that explains
# it. Raw powers up to the tenth, or timestamps a second apart, stay a thousand times above this.
ROUNDING = 1e-13
CLEAR = 1e-3  # With this share of it left, a column is surely not.


@dataclass(frozen=True, eq=False)
class Redundancy:
    """The kept and dropped columns. In the training rows, X[:, dropped] = X[:, kept] @ recipes."""

    kept: np.ndarray
    dropped: np.ndarray
    recipes: np.ndarray
    sizes: np.ndarray  # the root mean square of each dropped column

    @classmethod
    def none(cls, columns: int) -> Self:
        return cls(np.arange(columns), np.arange(0), np.empty((columns, 0)), np.empty(0))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The redundancy of several sets of columns in turn, each judged by itself."""
        starts = np.cumsum([0, *(len(part.kept) + len(part.dropped) for part in parts)])
        placed = [(p.kept + at, p.dropped + at) for p, at in zip(parts, starts, strict=False)]
        kept, dropped = map(np.concatenate, zip(*placed, strict=True))
        recipes = block_diag(*(part.recipes for part in parts))
        return cls(kept, dropped, recipes, np.concatenate([part.sizes for part in parts]))

    def after(self, columns: int) -> Self:
        """The redundancy past the first `columns`, to which no recipe may link the rest."""
        kept, dropped = self.kept >= columns, self.dropped >= columns
        rest = self.recipes[np.ix_(kept, dropped)], self.sizes[dropped]
        return type(self)(self.kept[kept] - columns, self.dropped[dropped] - columns, *rest)

    @classmethod
    def find(cls, root: np.ndarray, rows: int) -> Self:
        """Go through the columns of X's triangle in order, keeping those that add something."""
        work, norms = root.copy(), np.linalg.norm(root, axis=0)
        if len(root) <= rows and (np.abs(np.diag(root)) > CLEAR * norms).all():
            return cls.none(len(root))
        kept: list[int] = []
        for j in range(len(work)):
            k = len(kept)
            left = np.linalg.norm(work[k : j + 1, j])
            if left <= CLEAR * norms[j]:
                recipe = solve_triangular(work[:k, kept], work[:k, j])
                if k == rows or left <= ROUNDING * (norms[j] + np.abs(recipe) @ norms[kept]):
                    continue
            if j > k:  # Reflect away what dropped columns left below the diagonal.
                mirror = work[k : j + 1, j].copy()
                mirror[0] += np.copysign(left, mirror[0])
                part = work[k : j + 1, j:]
                part -= np.outer(mirror, 2 * (mirror @ part) / (mirror @ mirror))
            kept.append(j)
        dropped = np.setdiff1d(np.arange(len(work)), kept)
        recipes = solve_triangular(work[: len(kept), kept], work[: len(kept), dropped])
        return cls(np.array(kept, dtype=int), dropped, recipes, norms[dropped] / rows**0.5)

    def select(self, X: np.ndarray) -> np.ndarray:
        """The kept columns of a design."""
        return X[:, self.kept] if len(self.dropped) else X

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        """Give the dropped columns coefficients of zero, along the first axis."""
        full = np.zeros((len(self.kept) + len(self.dropped), *coefficients.shape[1:]))
        full[self.kept] = coefficients
        return full

    def broken(self, X: np.ndarray) -> np.ndarray:
        """Where (row, dropped column) a new design departs from the training rows' pattern."""
        kept = self.select(X)
        tolerance = 1e-6 * self.sizes + abs(kept) @ np.abs(1e-9 * self.recipes)
        return np.abs(X[:, self.dropped] - kept @ self.recipes) > tolerance


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """The positions of the columns that add something to those before them."""
    padded = np.vstack([matrix, np.zeros((matrix.shape[1],) * 2)])
    return Redundancy.find(np.asarray(np.linalg.qr(padded, mode="r")), len(matrix)).kept
