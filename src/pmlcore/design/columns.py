"""The columns of a design, and filling them in."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from pmlcore.design.column_matrix import (
    LEAST_CELLS,
    LEAST_ROWS,
    MOST_STORED,
    ColumnMatrix,
    Computed,
)
from pmlcore.design.evaluation import evaluate, refuse_undefined
from pmlcore.design.factors import as_numbers, level_codes
from pmlcore.design.indexed import WIDE_CELLS, WIDE_LEVELS, IndexedMatrix
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.selection import Selection
from pmlcore.design.smooths import Curve
from pmlcore.errors import DataError
from pmlcore.formula.contrasts import indicator
from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.formula.parsing import term_name
from pmlcore.formula.terms import Term
from pmlcore.formula.transforms import BASES, SmoothBasis, Transform
from pmlcore.io.labels import Label
from pmlcore.memory import memory_bytes

Levels = Mapping[str, tuple[Label, ...]]


class Choice(NamedTuple):
    """A column that a variable offers: that of a level, or of a basis function."""

    name: str
    position: int
    coding: Callable[[np.ndarray, int, int], np.ndarray] = indicator
    levels: int = 0

    def of(self, values: np.ndarray) -> np.ndarray:
        """The column, from the rows' codes or from a matrix of numbers."""
        if values.ndim == 1:
            return self.coding(values, self.position, self.levels)
        return values[:, self.position]


@dataclass(frozen=True)
class TermColumns:
    """A term's place in the design. `picks` has, per column, the choice from each variable."""

    term: Term
    start: int
    picks: tuple[dict[int, Choice], ...]
    owner: Owner = MEAN

    @property
    def columns(self) -> range:
        return range(self.start, self.start + len(self.picks))

    @property
    def is_bare(self) -> bool:
        """Whether the term is the intercept, or one column of the table as it is."""
        return len(self.term) < 2 and all(isinstance(each, Column) for each in self.term)


@dataclass(frozen=True)
class ColumnPlan:
    """All that is needed to turn rows into a design matrix.

    Each linear predictor's unpenalized columns come in turn, and the `curves` have the last ones.
    The mean's factors that are `indexed` are kept as indices.
    """

    terms: tuple[TermColumns, ...]
    names: tuple[str, ...]
    levels: Levels
    learned: dict[str, Transform]
    logicals: tuple[str, ...]
    curves: tuple[Curve, ...] = ()
    indexed: tuple[str, ...] = ()

    @property
    def unpenalized(self) -> int:
        return len(self.names) - sum(len(curve.columns) for curve in self.curves)

    @property
    def places(self) -> np.ndarray:
        """The positions of the terms' columns in the design."""
        return np.array([j for term in self.terms for j in term.columns], dtype=int)

    @property
    def sources(self) -> list[str]:
        """The table's columns that its terms read."""
        return columns_of(*(variable for term in self.terms for variable in term.term))

    def reading(self, names: Collection[str]) -> "ColumnPlan":
        """The plan of only those terms that read any of these columns of the table."""
        own = (term for term in self.terms if any(x in names for x in columns_of(*term.term)))
        return replace(self, terms=tuple(own))

    def defined_in(self, variables: Iterable[Expression], rows: Selection) -> np.ndarray:
        """The rows in which the variables are finite numbers, or known levels."""
        defined, unchecked = np.ones(len(rows), dtype=bool), rows.needing(False)
        for variable in variables:
            if isinstance(variable, Call) and rows.columns.keys() >= set(columns_of(variable)):
                whole = variable.arguments if variable.function in BASES else [variable]
                for values in (self.values(part, unchecked) for part in whole):
                    valid = values >= 0 if values.dtype.kind == "i" else np.isfinite(values)
                    defined &= valid.reshape(len(rows), -1).all(axis=1)
        return defined

    def wide_factors(self, rows: int) -> tuple[str, ...]:
        """The factors that are terms by themselves, and have too many levels for dense columns."""
        return tuple(
            term.term[0].name
            for term in self.terms
            if len(term.term) == 1 and len(term.picks) >= max(WIDE_LEVELS, WIDE_CELLS / rows)
            if term.term[0].name in self.levels and term.picks[0][0].coding is indicator
            if term.owner == MEAN
        )

    def is_indexed(self, term: TermColumns) -> bool:
        return len(term.term) == 1 and term.term[0].name in self.indexed and term.owner == MEAN

    def fill(self, rows: Selection) -> Any:
        """The design matrix of the rows: an array in Fortran order, or an `IndexedMatrix`."""
        dense = [term for term in self.terms if not self.is_indexed(term)]
        places = np.array([j for term in dense for j in term.columns], dtype=int)
        _require_memory(dense, len(rows))
        X = np.empty((len(rows), len(places)), order="F")
        for place, block in rows.blocks():
            values, start = cache(partial(self.values, rows=block)), 0
            for term in dense:
                try:
                    out = X[place, start : (start := start + len(term.picks))]
                    _fill_term(term, list(map(values, term.term)), block, out)
                except DataError:
                    # The same error again, but counting the faulty rows of the whole table.
                    for variable in term.term:
                        self.values(variable, rows)
                    raise
        require_moderate(X, [self.names[j] for j in places], rows, rows.training)
        if not (ones := [self._ones(term, rows) for term in self.terms if self.is_indexed(term)]):
            return X
        return IndexedMatrix(X, places, np.column_stack(ones), len(self.names))

    def matrix(self, rows: Selection) -> Any:
        """The design as `fill` gives it or, if it is large and few columns need storing, lazily.

        A `ColumnMatrix` stores the interactions and the transforms, and reads the rest from the
        table.
        """
        stored = tuple(term for term in self.terms if not self._is_direct(term))
        places = [j for term in stored for j in term.columns]
        is_small = len(rows) < max(LEAST_ROWS, LEAST_CELLS / len(self.names))
        if self.indexed or is_small or len(places) > MOST_STORED * len(self.names):
            return self.fill(rows)
        _require_memory(self.terms, len(rows))
        lines = {k: v.lines() for k, v in self.learned.items() if isinstance(v, SmoothBasis)}
        filled = replace(self, terms=stored, learned=self.learned | lines).fill(rows)
        columns = dict(zip(places, filled.T, strict=True))
        for term in filter(self._is_direct, self.terms):
            columns |= zip(term.columns, self._direct_columns(term, rows), strict=True)
        return ColumnMatrix(tuple(columns[j] for j in range(len(self.names))), len(rows))

    def _is_direct(self, term: TermColumns) -> bool:
        return term.is_bare or term.start >= self.unpenalized

    def _direct_columns(self, term: TermColumns, rows: Selection) -> list[np.ndarray | Computed]:
        if not term.term:
            return [np.broadcast_to(1.0, len(rows))]
        if len(term.term) > 1:
            filled = partial(replace(self, terms=(term,))._fill_some, replace(rows, training=False))
            return [Computed(filled, Choice("", k).of) for k in range(len(term.picks))]
        (variable,) = term.term
        make: Callable[[Any], np.ndarray] = partial(self._values_in, variable, rows)
        if isinstance(variable, Column):
            values = self.values(variable, rows)
            if variable.name in self.levels:
                make = values.__getitem__
            elif variable.name not in self.logicals:
                require_moderate(values, [variable.name], rows, rows.training)
                if np.may_share_memory(values, rows.columns[variable.name]):
                    return [values[:, 0]]
        return [Computed(make, pick[0].of) for pick in term.picks]

    def _values_in(self, variable: Expression, rows: Selection, some: Any) -> np.ndarray:
        return self.values(variable, rows.take(some))

    def _fill_some(self, rows: Selection, some: Any) -> np.ndarray:
        return self.fill(rows.take(some))

    def _ones(self, term: TermColumns, rows: Selection) -> np.ndarray:
        """Each row's column of a factor, or -1 for its reference level."""
        columns = np.full(len(self.levels[term.term[0].name]), -1, dtype=np.int32)
        columns[[pick[0].position for pick in term.picks]] = term.columns
        return columns[self.values(term.term[0], rows)]

    def values(self, variable: Expression, rows: Selection) -> np.ndarray:
        """A factor's codes, or a matrix of numbers."""
        values = evaluate(variable, rows, self.learned)
        if variable.name in self.levels:
            return level_codes(variable, values, rows, self.levels[variable.name])
        numbers = as_numbers(values, variable, "The model")
        return numbers if variable.name in self.logicals else numbers.reshape(len(rows), -1)


def _require_memory(terms: Sequence[TermColumns], rows: int) -> None:
    columns, available = sum(len(term.picks) for term in terms), memory_bytes()
    if (size := 8 * rows * columns) > available:
        raise DataError(
            f"A design of {rows:,} rows and {columns:,} columns needs "
            f"{size / 1e9:,.1f} GB, and this process may use {available / 1e9:,.1f} GB. "
            f"The widest term is {widest_term(terms)}; if it is an ID, use a group effect."
        )


def _fill_term(
    term: TermColumns, values: list[np.ndarray], rows: Selection, out: np.ndarray
) -> None:
    for column, pick in zip(out.T, term.picks, strict=True):
        first, *others = [choice.of(values[i]) for i, choice in pick.items()] or [np.ones(1)]
        column[:] = first
        if others:
            with np.errstate(all="ignore"):
                for other in others:
                    column *= other
            refuse_undefined(~np.isfinite(column), Column(term_name(term.term)), rows)


def widest_term(terms: Sequence[TermColumns]) -> str:
    widest = max(terms, key=lambda term: len(term.picks))
    return f"{term_name(widest.term)!r}, with {len(widest.picks):,}"
