"""A variable's part in the design of some rows, and the rate at which that changes with it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from pmlcore.prediction.variables import Variable

NUDGE = 1e-4  # of a variable's spread, or of the linear predictor, to take a derivative


class Part(NamedTuple):
    """A variable's part in some rows: design `columns` and their values `X`, and Z by group term.

    One row stands for all if they are alike.
    """

    columns: np.ndarray
    X: np.ndarray
    Z: Mapping[int, np.ndarray]

    @classmethod
    def of(cls, variable: Variable, X: np.ndarray, Z: Mapping[int, np.ndarray]) -> Self:
        """Without the columns that are zero throughout, as nearly all of a factor's are."""
        used = (X := np.asarray(X)).any(axis=0)
        return cls(variable.columns[used], X[:, used], Z)

    def within(self, rows: slice) -> "Part":
        if len(self.X) == 1 and not self.Z:
            return self
        return Part(self.columns, _within(self.X, rows), _each_within(self.Z, rows))


NOTHING = Part(np.zeros(0, int), np.zeros((1, 0)), {})


class Nudge(NamedTuple):
    """The `rate` at which a variable's part changes, and Z at the ends of a short step."""

    rate: Part
    width: np.ndarray
    below: Mapping[int, np.ndarray]
    above: Mapping[int, np.ndarray]

    @classmethod
    def of(cls, variable: Variable, positions: np.ndarray) -> Self:
        """A central difference in the variable, within the values seen, where the design exists."""
        x, (least, most) = variable.values[positions], variable.bounds
        scale = np.minimum(variable.spread, x) if least > 0 else variable.spread
        nudge = np.maximum(NUDGE * scale, np.spacing(np.abs(x)))
        low, high = np.maximum(x - nudge, least), np.minimum(x + nudge, most)
        width = (high - low)[:, None]
        change = variable.design(positions, high) - variable.design(positions, low)
        below, above = variable.varying(positions, low), variable.varying(positions, high)
        rates = {term: (above[term] - below[term]) / width for term in above}
        return cls(Part.of(variable, change / width, rates), width, below, above)

    def within(self, rows: slice) -> "Nudge":
        ends = (_each_within(Z, rows) for Z in (self.below, self.above))
        return Nudge(self.rate.within(rows), self.width[rows], *ends)


def _within(values: np.ndarray, rows: slice) -> np.ndarray:
    return values if len(values) == 1 else values[rows]


def _each_within(Z: Mapping[int, np.ndarray], rows: slice) -> dict[int, np.ndarray]:
    return {term: _within(values, rows) for term, values in Z.items()}
