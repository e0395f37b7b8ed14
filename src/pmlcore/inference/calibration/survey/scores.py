"""The rows of a weighted model at one state: their columns, scores and curvatures.

The unknowns are the coefficients and then the family's parameters.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pmlcore._native.algebra import matrix
from pmlcore.families import Gamma
from pmlcore.inference.calibration.multilevel import Residuals
from pmlcore.model import Model, RowBlocks
from pmlcore.model.curvature import with_parameters
from pmlcore.model.row_blocks import BLOCK_ROWS, as_blocks, from_blocks


class Columns(NamedTuple):
    """How a linear predictor moves with the unknowns: by `panels` @ `places`.

    The panels are packed as a `RowBlocks` is, and `places` (column, unknown) has ones and zeros.
    """

    panels: np.ndarray
    places: np.ndarray
    rows: int

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        """Pack an array (row, unknown)."""
        used = X.any(axis=0)
        return cls(as_blocks(X[:, used]), np.eye(X.shape[1])[used], len(X))

    def dense(self) -> np.ndarray:
        """(row, unknown)."""
        return from_blocks(self.panels, self.rows) @ self.places

    def select(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of `dense`."""
        return self.panels[rows // BLOCK_ROWS, :, rows % BLOCK_ROWS] @ self.places

    def cross(self, weights: np.ndarray, other: Self) -> np.ndarray:
        """X' diag(weights) Y."""
        if other.panels is self.panels:
            lower = np.tril(matrix.gram(self.panels, as_blocks(weights)))
            return self.places.T @ (lower + np.tril(lower, -1).T) @ other.places
        return (self.dense().T * weights) @ other.dense()

    def total(self, factors: np.ndarray) -> np.ndarray:
        """The sum of the rows times their factors."""
        return (self.panels @ as_blocks(factors).mT).sum(axis=(0, 2)) @ self.places

    def sums(self, factors: np.ndarray, codes: np.ndarray, levels: int) -> np.ndarray:
        """The `total` of each level."""
        if levels == 1:
            return self.total(factors)[None]
        codes = codes.astype(np.intp, copy=False)
        return matrix.level_sums(self.panels, factors, codes, levels) @ self.places

    def squares(self, scales: np.ndarray) -> np.ndarray:
        """X ** 2 @ scales."""
        return matrix.row_squares(self.panels, self.places @ scales)[: self.rows]


@dataclass(frozen=True, eq=False)
class RowScores:
    """The rows' weighted scores and curvatures at the `state`, around which `states` spread."""

    model: Model
    state: np.ndarray
    states: np.ndarray

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.model.index.parameters.stop

    @cached_property
    def rows(self) -> RowBlocks:
        return self.model.rows.observed()

    @cached_property
    def weights(self) -> np.ndarray:
        """The sampling weight of one repeat of each row."""
        weights = self.model.rows.source.at_hand.weights
        return np.ones(self.rows.count) if weights is None else weights

    @cached_property
    def columns(self) -> list[Columns]:
        """The columns of each linear predictor."""
        rows, size = self.rows, self.model.index.size
        places = 1.0 * np.equal.outer(rows.positions, np.arange(self.size))
        found = [Columns(rows.x, own, rows.count) for own in places]
        if len(self.model.indexed) == len(self.model.groups):
            return found
        wide = (rows.slot_matrix(k, size)[:, : self.size].toarray() for k in range(len(found)))
        return [Columns.of(own.dense() + more) for own, more in zip(found, wide, strict=True)]

    @cached_property
    def scores(self) -> np.ndarray:
        """(linear predictor or parameter, row)."""
        return self.rows.frequencies() * (self._of_loss or self._derivatives[1:])[0]

    @cached_property
    def curvatures(self) -> np.ndarray:
        """(linear predictor or parameter, the same, row)."""
        counts = self.rows.frequencies()
        if self._of_loss:
            return counts * self._of_loss[1]
        found = counts * with_parameters(self.rows, self.state)
        if self.model.noise is not None:  # On average sigma stands apart, even in a shrunk fit.
            found[0, 1] = found[1, 0] = 0
        return found

    @cached_property
    def variances(self) -> np.ndarray:
        """The scores' variances, as the draws assume.

        For a likelihood they are its `curvatures`.
        """
        return self.rows.frequencies() * self._of_loss[2] if self._of_loss else self.curvatures

    @cached_property
    def information(self) -> np.ndarray:
        """The `variances` of the linear predictors' own scores, as (linear predictor, row)."""
        if (count := len(self.columns)) == 1 and not self._of_loss:
            return (self.rows.frequencies() * self._derivatives[2]).clip(0)[None]
        return np.einsum("kki->ki", self.variances)[:count].clip(0)

    def fishers_excess(self) -> np.ndarray | None:
        """The expected less the observed curvature, where a generalized linear model has two."""
        family, (eta, _, observed) = self.model.family, self._derivatives
        if isinstance(family, Gamma):
            return -self.scores[0]
        if not family.has_information:
            return None
        counts = self.rows.frequencies()
        trials = family.observations(self.rows.response(), counts)
        return family.information(eta[0]) * trials - counts * observed

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows.density().derivatives(self.state)

    @cached_property
    def _of_loss(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """A working loss has a kink, which kernels cannot differentiate."""
        if not (loss := self.model.family.working):
            return None
        states = self.states if self.model.multilevel else self.state[None]
        return Residuals(self.model, loss, states).derivatives()
