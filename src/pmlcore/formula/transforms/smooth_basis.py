"""What the basis of every smooth term, such as s() or gp(), tells the design and the plots."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from pmlcore.formula.transforms.resolution import Resolution


@dataclass(frozen=True)
class SmoothBasis(ABC):
    """Functions of the inputs x (row, input), with a penalized coefficient each.

    A subclass's fields are what a saved fit keeps, so they are numbers, text and lists of those.
    """

    # Whether each column averages zero over the training rows. If so, give `sums` and `centred`.
    is_centred: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def learn(cls, x: np.ndarray) -> Self:
        """The basis for these training rows. Further parameters are the formula's options."""

    @abstractmethod
    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The columns (row, function) for any rows, the unpenalized ones first."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of columns."""

    @property
    @abstractmethod
    def extent(self) -> np.ndarray:
        """Each input's range as (lower or upper, input), for plotting a fit that has no rows."""

    @property
    def cycle(self) -> float | None:
        """The period of the first input, if the curve repeats."""
        return None

    @property
    def unpenalized(self) -> int:
        """The number of columns in the penalty's null space: a constant, then any lines."""
        return 0

    def lines(self) -> Self:
        """A basis that has the same unpenalized columns, and may leave out the others."""
        return self

    def column_names(self, inputs: list[str]) -> list[str]:
        return list(map(str, range(1, self.size + 1)))

    def sums(self, x: np.ndarray) -> np.ndarray:
        """The sums over these rows of the columns before centring."""
        return np.zeros(0)

    def centred(self, means: np.ndarray) -> Self:
        """The basis with these means taken from its columns."""
        return self

    def refined(self, x: np.ndarray, found: Resolution) -> Self | None:
        """A finer basis if a trial fit calls for one, or None if this one is fine enough.

        A basis that is too coarse but cannot grow returns itself, and the fit gets a caution.
        """
        return None
