"""Which columns each term becomes.

Factors get contrasts or a column per level, whichever adds just what earlier terms do
not span. This is the rule of patsy and formulaic, and gives their columns and names. A
logical variable is a factor whose one contrast has the variable's own name.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, product
from math import prod

from pmlcore.design.columns import Choice, ColumnPlan, Levels, TermColumns, widest_term
from pmlcore.design.factors import contrasts_of, reference_level
from pmlcore.design.smooths import Curve, curve_labels, curves_of, require_few_curves
from pmlcore.errors import FormulaError
from pmlcore.formula.expressions import Call, Expression
from pmlcore.formula.limits import MAX_COLUMNS, MAX_ORDER, MAX_TERM_COLUMNS
from pmlcore.formula.owners import Owner
from pmlcore.formula.parsing import Formula, term_name
from pmlcore.formula.smooths import Smooth
from pmlcore.formula.terms import Term
from pmlcore.formula.transforms import Basis, BSpline, SmoothBasis, Transform
from pmlcore.io.labels import Label

_Choices = dict[int, list[Choice]]
"""Columns that are the products of one choice for each of some variables, by their places."""

_Part = frozenset[tuple[int, bool]]
"""A set of variables, by their place in a term, each with whether it omits its reference."""


def lay_out(
    formula: Formula, levels: Levels, learned: dict[str, Transform], logicals: tuple[str, ...]
) -> ColumnPlan:
    """Decide the columns, refusing too many before they are listed."""
    coding_of = cache(partial(_coding, levels=levels, learned=learned, logicals=logicals))
    terms: list[TermColumns] = []
    names: list[str] = []

    def add(owner: Owner, term: Term, parts: list[_Choices]) -> range:
        start, picks = len(names), []
        for part in parts:
            for backwards in product(*reversed(part.values())):
                picks.append(dict(zip(part, backwards[::-1], strict=True)))
                name = ":".join(choice.name for choice in backwards[::-1]) or "Intercept"
                names.append(owner.named(name))
        terms.append(TermColumns(term, start, tuple(picks), owner))
        return terms[-1].columns

    penalized = []
    for owner, own_terms in formula.terms_by_owner.items():
        start, spanned = len(names), set() if owner.position else _absorbed(formula)
        for term in own_terms:
            parts = _term_parts(term, list(map(coding_of, term)), spanned)
            count = sum(prod(map(len, part.values())) for part in parts)
            if count > MAX_TERM_COLUMNS or len(names) + count > MAX_COLUMNS:
                raise _too_wide(term, count, terms)
            add(owner, term, parts)
        for smooth in (smooth for smooth in formula.smooths if smooth.owner == owner):
            by = [{1: [choice]} for choice in coding_of(smooth.by)[0]] if smooth.by else [{}]
            labels = curve_labels(smooth, levels, logicals)
            lines, bends = _smooth_parts(smooth, _basis(smooth, learned), by, labels)
            add(owner, smooth.term, lines)
            penalized += bends
        if len(names) == start:
            raise FormulaError("A model of these smooths needs an intercept. Leave the 0 out.")
    curves: list[Curve] = []
    for curve, part in penalized:
        curves.append(replace(curve, columns=add(curve.smooth.owner, curve.smooth.term, [part])))
        require_few_curves(curves)
    for group in (names, [variable.name for variable in formula.variables]):
        if repeated := [name for name, times in Counter(group).items() if times > 1]:
            raise FormulaError(f"Two terms would be named {repeated[0]!r}. Rename the column.")
    return ColumnPlan(tuple(terms), tuple(names), levels, learned, logicals, tuple(curves))


def _absorbed(formula: Formula) -> set[frozenset[str]]:
    """What the strata's baselines span."""
    names = [factor.name for factor in formula.strata]
    sizes = range(1, min(len(names), MAX_ORDER) + 1)
    return {frozenset(some) for size in sizes for some in combinations(names, size)}


def _term_parts(
    term: Term, coding: list[tuple[list[Choice], list[Choice]]], spanned: set[frozenset[str]]
) -> list[_Choices]:
    optional = [i for i, (full, reduced) in enumerate(coding) if reduced is not full]
    return [
        {i: coding[i][omits] for i, omits in sorted(part)}
        for part in _merge(_new_parts(term, optional, spanned))
    ]


def _smooth_parts(
    smooth: Smooth, basis: SmoothBasis, by: list[_Choices], labels: tuple[Label, ...]
) -> tuple[list[_Choices], list[tuple[Curve, _Choices]]]:
    """The unpenalized columns for each of `by`, and each curve with its penalized ones."""
    if len(by) > max(len(labels), 1):
        raise FormulaError(f"In {smooth.name}, by must be one column.")
    written = enumerate(basis.column_names(smooth.inputs))
    own = [Choice(f"{smooth.name}[{label}]", k) for k, label in written]
    curves = curves_of(smooth, basis, labels)
    lines = own[basis.unpenalized - curves[0].lines : basis.unpenalized]
    bends = own[basis.unpenalized :]
    penalized = [(curve, {0: bends, **level}) for curve, level in zip(curves, by, strict=True)]
    return [{0: lines, **level} for level in by], penalized if bends else []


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


def _too_wide(term: Term, count: int, earlier: Sequence[TermColumns]) -> FormulaError:
    problem = (
        f"{term_name(term)!r} expands to {count:,} columns, past the limit of "
        f"{MAX_TERM_COLUMNS:,} for one term."
        if count > MAX_TERM_COLUMNS
        else f"The formula expands past the limit of {MAX_COLUMNS:,} columns. "
        f"The widest term so far is {widest_term(earlier)}."
    )
    return FormulaError(
        f"{problem} Use fewer interactions, or a group effect for a factor with many levels."
    )
