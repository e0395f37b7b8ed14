"""A large design matrix that is not copied together until something needs it whole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

LEAST_ROWS, LEAST_CELLS = 4096, 500_000  # of a design that is worth keeping apart
MOST_STORED = 0.2  # of its columns, which a copy of the whole would hold a second time
PIECE_CELLS = 2**19  # that are copied together at once


class Computed(NamedTuple):
    """The column pick(make(rows)), for any rows. Neighbours with the same `make` call it once."""

    make: Callable[[Any], np.ndarray]
    pick: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ColumnMatrix:
    """Each column is a vector, which may be the table's own, or is `Computed` when it is read.

    It is indexed and multiplied as an array is. A slice of its columns is another `ColumnMatrix`.
    """

    columns: tuple[np.ndarray | Computed, ...]
    count: int

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, len(self.columns)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, key: Any) -> Any:
        rows, chosen = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(key, tuple) and isinstance(rows, slice) and isinstance(chosen, slice):
            part = ColumnMatrix(self.columns[chosen], self.count)
            return part if rows == slice(None) else part[rows]
        rows = rows if isinstance(rows, slice) else np.ravel(rows)  # It may come from np.ix_.
        places = np.arange(len(self.columns))[chosen]
        count = len(range(self.count)[rows]) if isinstance(rows, slice) else len(rows)
        array = np.empty((count, places.size), order="F")
        self._fill(array, rows, places.ravel())
        return array if places.ndim else array[:, 0]

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return np.concatenate([self[rows] @ other for rows in self._pieces])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        array = np.empty(self.shape, order="F")
        for rows in self._pieces:
            self._fill(array[rows], rows, range(len(self.columns)))
        return array

    def after_ones(self) -> "ColumnMatrix":
        return ColumnMatrix((np.broadcast_to(1.0, self.count), *self.columns), self.count)

    def _fill(self, array: np.ndarray, rows: slice | np.ndarray, places: Iterable[int]) -> None:
        made = lru_cache(1)(lambda make: make(rows))
        for out, place in zip(array.T, places, strict=True):
            own = self.columns[place]
            out[:] = own.pick(made(own.make)) if isinstance(own, Computed) else own[rows]

    @property
    def _pieces(self) -> list[slice]:
        step = max(1024, PIECE_CELLS // max(len(self.columns), 1))
        return [slice(start, start + step) for start in range(0, self.count, step)]
