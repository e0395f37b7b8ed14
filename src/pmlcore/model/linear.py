"""All that a linear model needs of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlcore.families import Family
from pmlcore.model.row_blocks import RowBlocks


@dataclass(frozen=True, eq=False)
class LinearSummary:
    """The residual sum of squares at theta is |residual - data @ theta|^2 + unexplained.

    `data` has orthogonal columns, so that is squares - 2 slope'theta + sum(curvature theta^2).
    Under a shrinkage prior it has not, and may be wide, so only `data` and `residual` serve.
    """

    data: np.ndarray
    residual: np.ndarray
    unexplained: float
    rows: int
    exact_fit: bool  # whether the predictors reproduce y to within rounding

    @cached_property
    def squares(self) -> float:
        return self.unexplained + self.residual @ self.residual

    @cached_property
    def slope(self) -> np.ndarray:
        return self.residual @ self.data

    @cached_property
    def curvature(self) -> np.ndarray:
        return np.vecdot(self.data.T, self.data.T)

    def as_rows(self, family: Family, threads: int) -> RowBlocks:
        """A few rows with exactly the likelihood of the real ones.

        One more row holds what is unexplained, and a last one makes up the number of rows.
        """
        size = len(self.data)
        X = np.vstack([self.data, np.zeros((2, size))])
        y = np.append(self.residual, [np.sqrt(self.unexplained), 0])
        weights = np.append(np.ones(size + 1), self.rows - size - 1)
        return RowBlocks.pack(family.kernel(), X, y, threads=threads).weighted(weights)
