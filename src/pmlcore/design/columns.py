"""Which columns each term becomes, and filling them in.

Factors get contrasts or a column per level, whichever adds just what earlier terms do
not span. This is the rule of patsy and formulaic, and gives their columns and names. A
logical variable is a factor whose one contrast has the variable's own name.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, product
from math import prod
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
from pmlcore.design.factors import as_numbers, contrasts_of, level_codes, reference_level
from pmlcore.design.indexed import WIDE_CELLS, WIDE_LEVELS, IndexedMatrix
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.selection import Selection
from pmlcore.design.smooths import Curve, curve_labels, require_few_curves
from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.contrasts import indicator
from pmlcore.formula.expressions import Call, Column, Expression
from pmlcore.formula.limits import MAX_COLUMNS, MAX_TERM_COLUMNS
from pmlcore.formula.parsing import Formula, term_name
from pmlcore.formula.smooths import Smooth
from pmlcore.formula.terms import Term
from pmlcore.formula.transforms import Basis, BSpline, PenalizedSpline, SmoothBasis, Transform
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


_Part = frozenset[tuple[int, bool]]
"""A set of variables, by their place in a term, each with whether it omits its reference."""


@dataclass(frozen=True)
class TermColumns:
    """A term's place in the design. `picks` has, per column, the choice from each variable."""

    term: Term
    start: int
    picks: tuple[dict[int, Choice], ...]

    @property
    def columns(self) -> range:
        return range(self.start, self.start + len(self.picks))


@dataclass(frozen=True)
class ColumnPlan:
    """All that is needed to turn rows into a design matrix.

    The `curves` have the last columns. The factors that are `indexed` are kept as indices.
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

    def wide_factors(self, rows: int) -> tuple[str, ...]:
        """Those that stand by themselves as indicators, and have many levels for so many rows."""
        return tuple(
            term.term[0].name
            for term in self.terms
            if len(term.term) == 1 and len(term.picks) >= max(WIDE_LEVELS, WIDE_CELLS / rows)
            if term.term[0].name in self.levels and term.picks[0][0].coding is indicator
        )

    def is_indexed(self, term: TermColumns) -> bool:
        return len(term.term) == 1 and term.term[0].name in self.indexed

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
        """As `fill` gives it, or a `ColumnMatrix` if it is large and few columns need storing.

        Those are the interactions' and the transforms'. The others are read from the table.
        """
        stored = tuple(term for term in self.terms if not self._is_direct(term))
        places = [j for term in stored for j in term.columns]
        is_small = len(rows) < max(LEAST_ROWS, LEAST_CELLS / len(self.names))
        if self.indexed or is_small or len(places) > MOST_STORED * len(self.names):
            return self.fill(rows)
        _require_memory(self.terms, len(rows))
        lines = {k: v.lines() for k, v in self.learned.items() if isinstance(v, PenalizedSpline)}
        filled = replace(self, terms=stored, learned=self.learned | lines).fill(rows)
        columns = dict(zip(places, filled.T, strict=True))
        for term in filter(self._is_direct, self.terms):
            columns |= zip(term.columns, self._direct_columns(term, rows), strict=True)
        return ColumnMatrix(tuple(columns[j] for j in range(len(self.names))), len(rows))

    def _is_direct(self, term: TermColumns) -> bool:
        is_bare = len(term.term) < 2 and all(isinstance(each, Column) for each in term.term)
        return is_bare or term.start >= self.unpenalized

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
            f"The widest term is {_widest(terms)}; if it is an ID, use a group effect."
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


def lay_out(
    formula: Formula, levels: Levels, learned: dict[str, Transform], logicals: tuple[str, ...]
) -> ColumnPlan:
    """Decide the columns, refusing too many before they are listed."""
    coding_of = cache(partial(_coding, levels=levels, learned=learned, logicals=logicals))
    spanned: set[frozenset[str]] = set()
    terms: list[TermColumns] = []
    names: list[str] = []

    def add(term: Term, parts: list[dict[int, list[Choice]]]) -> range:
        start, picks = len(names), []
        for part in parts:
            for backwards in product(*reversed(part.values())):
                picks.append(dict(zip(part, backwards[::-1], strict=True)))
                names.append(":".join(choice.name for choice in backwards[::-1]) or "Intercept")
        terms.append(TermColumns(term, start, tuple(picks)))
        return terms[-1].columns

    for term in formula.terms:
        coding = [coding_of(variable) for variable in term]
        optional = [i for i, (full, reduced) in enumerate(coding) if reduced is not full]
        parts = [
            {i: coding[i][omits] for i, omits in sorted(part)}
            for part in _merge(_new_parts(term, optional, spanned))
        ]
        count = sum(prod(map(len, part.values())) for part in parts)
        if count > MAX_TERM_COLUMNS or len(names) + count > MAX_COLUMNS:
            raise _too_wide(term, count, terms)
        add(term, parts)
    penalized = []
    for smooth in formula.smooths:
        basis, labels = _basis(smooth, learned), curve_labels(smooth, levels, logicals)
        written = enumerate(basis.column_names(smooth.inputs))
        own = [Choice(f"{smooth.name}[{label}]", k) for k, label in written]
        by = [{1: [choice]} for choice in coding_of(smooth.by)[0]] if smooth.by else [{}]
        if len(by) > max(len(labels), 1):
            raise FormulaError(f"In {smooth.name}, by must be one column.")
        first = Curve(smooth.name, smooth, basis, 0 if labels else None, range(0))
        lines = own[basis.unpenalized - first.lines : basis.unpenalized]
        add(smooth.term, [{0: lines, **level} for level in by])
        for k, level in enumerate(by if basis.size > basis.unpenalized else []):
            curve = replace(first, name=f"{smooth.name}: {labels[k]}", level=k) if labels else first
            penalized.append((curve, {0: own[basis.unpenalized :], **level}))
    if not names:
        raise FormulaError("A model of these smooths needs an intercept. Leave the 0 out.")
    curves: list[Curve] = []
    for curve, part in penalized:
        curves.append(replace(curve, columns=add(curve.smooth.term, [part])))
        require_few_curves(curves)
    for group in (names, [variable.name for variable in formula.variables]):
        if repeated := [name for name, times in Counter(group).items() if times > 1]:
            raise FormulaError(f"Two terms would be named {repeated[0]!r}. Rename the column.")
    return ColumnPlan(tuple(terms), tuple(names), levels, learned, logicals, tuple(curves))


def _basis(smooth: Smooth, learned: Mapping[str, Transform]) -> SmoothBasis:
    basis = learned[smooth.name]
    assert isinstance(basis, SmoothBasis)
    return basis


def _coding(
    variable: Expression, levels: Levels, learned: Mapping[str, Transform], logicals: Sequence[str]
) -> tuple[list[Choice], list[Choice]]:
    """A variable's columns, and those it keeps beside an intercept: one list if nothing differs."""
    name = variable.name
    if name in logicals:
        return [Choice(f"{name}[False]", 0), Choice(f"{name}[True]", 1)], [Choice(name, 1)]
    if name in levels:
        own, (prefix, omitted, coding) = levels[name], contrasts_of(variable)
        full = [Choice(f"{name}[{level}]", k) for k, level in enumerate(own)]
        reduced = [Choice(f"{name}[{prefix}.{v}]", k, coding, len(own)) for k, v in enumerate(own)]
        del reduced[reference_level(variable, own) or omitted]
        # A single level keeps its constant column, for the model to drop and name as redundant.
        return full, reduced or full
    while isinstance(variable, Call) and variable.function == "I":
        variable = variable.arguments[0]
    basis = learned.get(variable.name) if isinstance(variable, Call) else None
    if not isinstance(basis, Basis):
        return (single := [Choice(name, 0)]), single
    full = [Choice(f"{name}[{label}]", k) for k, label in enumerate(basis.labels)]
    return full, full[1:] if isinstance(basis, BSpline) and basis.include_intercept else full


def _new_parts(term: Term, optional: list[int], spanned: set[frozenset[str]]) -> list[_Part]:
    """Split a term into contrasts of each subset of its factors, and claim those not yet spanned.

    The smallest come first. Whatever is spanned has its subsets spanned, so the search can stop
    at the first size that brings nothing new.
    """
    always = [(i, False) for i in range(len(term)) if i not in optional]
    parts: list[_Part] = []
    for size in range(len(optional), -1, -1):
        subsets = (
            frozenset([*always, *((i, True) for i in subset)])
            for subset in combinations(optional, size)
        )
        keyed = {frozenset(term[i].name for i, _ in part): part for part in subsets}
        if not (new := [part for key, part in keyed.items() if key not in spanned]):
            break
        spanned.update(keyed)
        parts[:0] = new
    return parts


def _merge(parts: list[_Part]) -> list[_Part]:
    """Join a part and that part times a factor's contrasts into the part times all its levels."""
    merged: dict[_Part, int] = {}
    for rank, part in enumerate(parts):
        while partners := [i for i, omits in part if omits and part - {(i, True)} in merged]:
            _, i = min((merged[part - {(i, True)}], i) for i in partners)
            del merged[part - {(i, True)}]
            part = part - {(i, True)} | {(i, False)}
        merged[part] = rank
    return list(merged)


def _widest(terms: Sequence[TermColumns]) -> str:
    widest = max(terms, key=lambda term: len(term.picks))
    return f"{term_name(widest.term)!r}, with {len(widest.picks):,}"


def _too_wide(term: Term, count: int, earlier: Sequence[TermColumns]) -> FormulaError:
    problem = (
        f"{term_name(term)!r} expands to {count:,} columns, past the limit of "
        f"{MAX_TERM_COLUMNS:,} for one term."
        if count > MAX_TERM_COLUMNS
        else f"The formula expands past the limit of {MAX_COLUMNS:,} columns. "
        f"The widest term so far is {_widest(earlier)}."
    )
    return FormulaError(
        f"{problem} Use fewer interactions, or a group effect for a factor with many levels."
    )
