"""The mean prediction of some rows, as they are or with one variable changed, and its slope."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmlcore.design import DesignRows
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.prediction.parts import NOTHING, Nudge, Part
from pmlcore.prediction.pieces import ExpandedPoints, Piece, Tangent
from pmlcore.prediction.variables import Variable

CELLS = 2**16  # predictions in one piece, which then stays in cache
TANGENT_ROWS = 1024, 2**14  # in one piece, at least and at most
TANGENT_CELLS = 2**18  # rows x pairs of linear predictors


@dataclass(frozen=True, eq=False)
class AveragedRows:
    """The weighted mean prediction of some rows, and its derivatives.

    The `inputs` are those at `positions` among the rows that the variables know, and the `weights`
    sum to 1. Each answer has a value for each of the parameter values `at`: it is an array (point)
    or, if it is by class, (class, point). The design is changed once for all the rows, and they
    are then predicted a few at a time, exactly or to `first_order`.
    """

    at: ExpandedPoints
    inputs: DesignRows
    positions: np.ndarray
    weights: np.ndarray
    first_order: bool = False

    def mean(self) -> np.ndarray:
        """The mean prediction of the rows as they are, on a first axis of its own."""
        return self._means(self.inputs, [NOTHING])

    def means(self, variable: Variable, settings: Iterable[Any]) -> np.ndarray:
        """The mean prediction at each setting of a variable: one value, or one for each row."""
        at = self.positions
        parts = [
            Part.of(variable, variable.design(at, x), variable.varying(at, x)) for x in settings
        ]
        return self._means(without(self.inputs, variable.columns), parts)

    def means_at(self, variable: Variable, grid: Any) -> np.ndarray:
        """The `means` if every row had each of some values in turn."""
        # Unless its part depends on the row, one row stands for all.
        rows = self.positions if variable.interacts or variable.slopes else self.positions[:1]
        parts = [*_parts_at(variable, rows, grid)]
        return self._means(without(self.inputs, variable.columns), parts)

    def slopes(self, variables: Sequence[Variable]) -> np.ndarray:
        """The mean derivative in each variable."""
        nudges = [Nudge.of(variable, self.positions) for variable in variables]
        rates = np.hstack([x.rate.X for x in nudges])
        steepness, in_groups = 0.0, [0.0] * len(nudges)
        for rows, piece in self._pieces(self.inputs):
            steepness += piece.steepness_times(rates[rows])
            for k in (k for k, variable in enumerate(variables) if variable.slopes):
                in_groups[k] += piece.slope_in_groups(nudges[k].within(rows))
        beta = np.array(self.at.coefficients[0], ndmin=3, copy=None)[self.at.quantity.predictors]
        beta = beta[:, None] if self.at.quantity.classes else beta
        ends = np.cumsum([len(x.rate.columns) for x in nudges])
        each = zip(nudges, np.split(steepness, ends[:-1], axis=-2), in_groups, strict=True)
        return np.array(
            [
                more + np.sum(own * beta[..., x.rate.columns, :], axis=(0, -2))
                for x, own, more in each
            ]
        )

    def _means(self, inputs: DesignRows, parts: Sequence[Part]) -> np.ndarray:
        totals = [0.0] * len(parts)
        for rows, piece in self._pieces(inputs):
            for k, part in enumerate(parts):
                totals[k] += piece.mean(part.within(rows))
        return np.array(totals)

    def _pieces(self, inputs: DesignRows) -> Iterator[tuple[slice, Piece]]:
        count, quantity = len(self.positions), self.at.quantity
        size = max(4, CELLS // (len(self.at.values) * max(1, len(quantity.classes) // 2)))
        if self.first_order:
            size = int(np.clip(TANGENT_CELLS // len(quantity.predictors) ** 2, *TANGENT_ROWS))
        size, kind = count if self.at.is_linear else size, Tangent if self.first_order else Piece
        for rows in (slice(start, start + size) for start in range(0, count, size)):
            yield rows, kind(self.at, inputs[rows], self.weights[rows])


def _parts_at(variable: Variable, rows: np.ndarray, grid: Any) -> Iterator[Part]:
    """The variable's part in the rows at each value of the grid.

    Few rows are encoded for many values in one go.
    """
    together = max(1, CELLS // (len(rows) * max(1, len(variable.columns))))
    for some in np.split(np.arange(len(grid)), range(together, len(grid), together)):
        at = np.tile(rows, len(some)), grid.take(np.repeat(some, len(rows)))
        X, Z = np.asarray(variable.design(*at)), variable.varying(*at)
        for start in range(0, len(X), len(rows)):
            own = slice(start, start + len(rows))
            yield Part.of(variable, X[own], {term: z[own] for term, z in Z.items()})


def without(rows: DesignRows, columns: np.ndarray) -> DesignRows:
    """The rows with zeros in some columns."""
    X: Any = rows.X
    if not isinstance(X, IndexedMatrix):
        return replace(rows, X=X * ~np.isin(np.arange(X.shape[1]), columns))
    dense, ones = (
        X.dense * ~np.isin(X.places, columns),
        np.where(np.isin(X.ones, columns), -1, X.ones),
    )
    X = replace(X, dense=dense, ones=ones)
    return replace(rows, X=X)
