"""Where each kind of unknown lies in a model's state."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Index:
    """The slices of a state, which is one vector of all the unknowns.

    A point is a state without its `effects`.

    Attributes:
        dense: the coefficients of the dense columns, for one linear predictor after another.
        levels: those of the wide factors.
        parameters: the family's parameters, on their links' scales.
        scales: the terms' hyperparameters, each without bounds.
        effects: the group effects.
        sigma: the position of the residual sd's logarithm, if the family has one.
    """

    dense: slice
    levels: slice
    parameters: slice
    scales: slice
    effects: slice
    sigma: int | None

    @property
    def coefficients(self) -> slice:
        """The reported coefficients: those of the dense columns and of the wide factors."""
        return slice(0, self.levels.stop)

    @property
    def point(self) -> slice:
        return slice(0, self.scales.stop)

    @property
    def size(self) -> int:
        return self.effects.stop


def positions(part: slice) -> np.ndarray:
    return np.arange(part.start, part.stop)
