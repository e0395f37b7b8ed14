"""A design matrix that keeps a wide factor as one index for each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

# A factor is wide if it has so many levels, and its columns would have so many cells.
WIDE_LEVELS, WIDE_CELLS = 50, 200_000


@dataclass(frozen=True, eq=False)
class IndexedMatrix:
    """The columns at `places` are `dense`. Among the others, row i has a 1 at each ones[i] >= 0.

    It is indexed and multiplied as an array is. Any other use makes the array.
    """

    dense: np.ndarray
    places: np.ndarray
    ones: np.ndarray  # (row, factor)
    width: int

    __array_priority__ = 1.0
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.width

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        chosen = np.arange(self.width)[columns]
        if np.ndim(chosen) == 0:
            return np.asarray(self[rows, [chosen]])[:, 0]
        if len(chosen) == self.width and (chosen == np.arange(self.width)).all():
            return replace(self, dense=self.dense[rows], ones=self.ones[rows])
        moved = np.full(self.width + 1, -1, dtype=np.int32)
        moved[chosen] = np.arange(len(chosen))
        kept = np.flatnonzero(moved[self.places] >= 0)
        kept = kept[np.argsort(moved[self.places[kept]])]
        dense = self.dense[rows][:, kept]
        if len(kept) == len(chosen):
            return dense
        return IndexedMatrix(dense, moved[self.places[kept]], moved[self.ones[rows]], len(chosen))

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        if other.ndim > 2:
            return np.stack([self @ each for each in other])
        return self.dense @ other[self.places] + self.indicators @ other

    def __rmatmul__(self, other: np.ndarray) -> np.ndarray:
        result = other @ self.indicators
        result[..., self.places] = other @ self.dense
        return result

    def __abs__(self) -> "IndexedMatrix":
        return replace(self, dense=np.abs(self.dense))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        array = self.indicators.toarray(order="F")
        array[:, self.places] = self.dense
        return array

    def after_ones(self) -> "IndexedMatrix":
        dense = np.column_stack([np.ones(len(self)), self.dense])
        ones = self.ones + (self.ones >= 0)
        return IndexedMatrix(dense, np.append(0, self.places + 1), ones, self.width + 1)

    @cached_property
    def indicators(self) -> csr_array:
        """The matrix with zeros for its dense columns."""
        present = self.ones >= 0
        starts = np.append(0, np.cumsum(present.sum(axis=1)))
        return csr_array((np.ones(starts[-1]), self.ones[present], starts), self.shape)
