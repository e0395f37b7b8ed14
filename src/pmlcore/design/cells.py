"""How each term sorts the rows into cells, which the default prior treats as exchangeable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Cells:
    """A term's columns of the design, and each row's cell, counting from 0.

    `sources` are the table's columns that the term is made from.
    """

    columns: tuple[int, ...]
    codes: np.ndarray
    sources: frozenset[str] = frozenset()

    def shifted(self, by: int = 1) -> Self:
        """The same term, once so many columns are put in front of the design."""
        return replace(self, columns=tuple(j + by for j in self.columns))


@dataclass(frozen=True, eq=False, kw_only=True)
class Slopes(Cells):
    """A term with a numeric variable. Its cells are those of its other variables, if it has any.

    `factors` are the sources of those others.
    """

    factors: frozenset[str] = frozenset()
    interaction: bool = False
    bare: bool = True  # whether its variables are the table's columns as they are


C = TypeVar("C", bound=Cells)


def within(terms: Sequence[C], span: slice) -> tuple[C, ...]:
    """The terms in some columns, as a design of those alone would have them."""
    return tuple(t.shifted(-span.start) for t in terms if span.start <= t.columns[0] < span.stop)


def two_valued_codes(x: np.ndarray) -> np.ndarray | None:
    """1 for the larger value and 0 for the smaller or only one; None if there are more than two."""
    if len(set(x[:16].tolist())) > 2:
        return None
    above = x > x.min()
    return above.view(np.int8) if np.all(~above | (x == x.max())) else None


def two_values(x: np.ndarray) -> np.ndarray | None:
    """The values in order, if there are no more than two."""
    return None if not len(x) or two_valued_codes(x) is None else np.unique([x.min(), x.max()])


def crossed_codes(codes: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Number the combinations of levels that occur."""
    crossed = codes[0] if codes else np.zeros(rows, dtype=np.int8)
    for other in codes[1:]:
        pairs = crossed.astype(np.int64) * (int(other.max()) + 1) + other
        crossed = compact(pd.factorize(pairs, sort=True)[0])
    return crossed


def compact(codes: np.ndarray) -> np.ndarray:
    """Codes in the narrowest signed type that also holds their count."""
    return codes.astype(np.min_scalar_type(-int(codes.max()) - 2), copy=False)
