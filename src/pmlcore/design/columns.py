"""Which columns each term becomes, and filling them in.

Factors get contrasts or a column per level, whichever adds just what earlier terms do
not span. This is the rule of patsy and formulaic, and gives their columns and names. A
logical variable is a factor whose one contrast has the variable's own name.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np

from pmlcore.design.evaluation import evaluate, refuse_undefined
from pmlcore.design.factors import as_numbers, contrasts_of, level_codes, reference_level
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.contrasts import indicator
from pmlcore.formula.expressions import Call, Column, Expression
from pmlcore.formula.limits import MAX_COLUMNS, MAX_TERM_COLUMNS
from pmlcore.formula.parsing import Formula, term_name
from pmlcore.formula.terms import Term
from pmlcore.formula.transforms import Basis, BSpline, Transform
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
    """All that is needed to turn rows into a design matrix."""

    terms: tuple[TermColumns, ...]
    names: tuple[str, ...]
    levels: Levels
    learned: dict[str, Transform]
    logicals: tuple[str, ...]

    def fill(self, rows: Selection) -> np.ndarray:
        """The design matrix of the rows, in Fortran order."""
        size, available = 8 * len(rows) * len(self.names), memory_bytes()
        if size > available:
            raise DataError(
                f"A design of {len(rows):,} rows and {len(self.names):,} columns needs "
                f"{size / 1e9:,.1f} GB, and this process may use {available / 1e9:,.1f} GB. "
                f"The widest term is {_widest(self.terms)}; if it is an ID, use a group effect."
            )
        X = np.empty((len(rows), len(self.names)), order="F")
        for place, block in rows.blocks():
            for term in self.terms:
                try:
                    self._fill_term(term, block, X[place, term.start : term.columns.stop])
                except DataError:
                    # The same error again, but counting the faulty rows of the whole table.
                    for variable in term.term:
                        self._values(variable, rows)
                    raise
        require_moderate(X, self.names, rows, rows.training)
        return X

    def _values(self, variable: Expression, rows: Selection) -> np.ndarray:
        values = evaluate(variable, rows, self.learned)
        if variable.name in self.levels:
            return level_codes(variable, values, rows, self.levels[variable.name])
        numbers = as_numbers(values, variable, "The model")
        return numbers if variable.name in self.logicals else numbers.reshape(len(rows), -1)

    def _fill_term(self, term: TermColumns, rows: Selection, out: np.ndarray) -> None:
        values = [self._values(variable, rows) for variable in term.term]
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
        start, picks = len(names), []
        for part in parts:
            for backwards in product(*reversed(part.values())):
                picks.append(dict(zip(part, backwards[::-1], strict=True)))
                names.append(":".join(choice.name for choice in backwards[::-1]) or "Intercept")
        terms.append(TermColumns(term, start, tuple(picks)))
    for group in (names, [variable.name for variable in formula.variables]):
        if repeated := [name for name, times in Counter(group).items() if times > 1]:
            raise FormulaError(f"Two terms would be named {repeated[0]!r}. Rename the column.")
    return ColumnPlan(tuple(terms), tuple(names), levels, learned, logicals)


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
