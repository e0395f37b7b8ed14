"""The design's columns as products, each of whose factors comes from one variable."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pmlcore.design.columns import TermColumns
from pmlcore.design.encoder import Encoder
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import Expression, columns_of
from pmlcore.formula.owners import MEAN


class Product(NamedTuple):
    """A term of the mean's linear predictor: its design `columns`, and its `variables`.

    An expression in several columns, such as I(a / b) or s(a, b), is one variable.
    """

    columns: np.ndarray
    variables: tuple[str, ...]
    term: TermColumns | None = None

    def subsets(self) -> Iterator[tuple[str, ...]]:
        """The subsets of the variables, except the empty one."""
        for size in range(len(self.variables)):
            yield from combinations(self.variables, size + 1)

    def factors(
        self, subset: tuple[str, ...], encoder: Encoder, X: Any, table: Selection | None
    ) -> Any:
        """The product's columns in some rows, with 1 for the factors outside the subset."""
        if subset == self.variables:
            return X[:, self.columns]
        assert self.term is not None and encoder.layout is not None and table is not None
        kept = [_variable(part) in subset for part in self.term.term]
        picks = tuple({k: x for k, x in pick.items() if kept[k]} for pick in self.term.picks)
        return replace(encoder.layout, terms=(replace(self.term, picks=picks),)).fill(table)


def products(encoder: Encoder) -> list[Product]:
    first = int(encoder.adds_intercept)
    if encoder.layout is None:
        return [Product(np.array([j]), (x,)) for j, x in enumerate(encoder.predictors, first)]
    return [
        Product(
            first + np.array(term.columns), tuple(dict.fromkeys(map(_variable, term.term))), term
        )
        for term in encoder.layout.terms
        if term.owner == MEAN and term.term and term.picks
    ]


def _variable(part: Expression) -> str:
    columns = columns_of(part)
    return columns[0] if len(columns) == 1 else part.name
