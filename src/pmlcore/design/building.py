"""From a formula and a table, or from arrays, to a design matrix and its response."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlcore.design.arrays import (
    as_matrix,
    as_response,
    column_labels,
    complete_array_rows,
    row_labels,
)
from pmlcore.design.cells import Cells, Slopes, compact, crossed_codes, two_valued_codes
from pmlcore.design.coding import lay_out
from pmlcore.design.columns import ColumnPlan, TermColumns
from pmlcore.design.design import Design
from pmlcore.design.encoder import Encoder
from pmlcore.design.evaluation import evaluate, learn_transform
from pmlcore.design.factors import as_numbers, is_factor, is_logical, learn_levels, level_codes
from pmlcore.design.gaps import learn_gaps, require_defined, usable_rows, with_group_labels
from pmlcore.design.groups import group_encoders, learn_groups, read_with_ids
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.roles import LABELS, array_column, occurring, role_values, split_roles
from pmlcore.design.selection import Selection
from pmlcore.design.times import observe, require_outcomes, stratum_codes
from pmlcore.design.units import read_survey
from pmlcore.errors import DataError, FormulaError, listing
from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.formula.limits import MAX_TERM_COLUMNS
from pmlcore.formula.parsing import Formula, PinnedFormula, indicator, parse_formula
from pmlcore.formula.transforms import BASES, Transform
from pmlcore.io.columns import kind_of
from pmlcore.io.files import source_of
from pmlcore.io.labels import Label, present_labels
from pmlcore.io.reading import column_names


def formula_columns(
    formula: str, data: Any, *, roles: Mapping[str, Any] | None = None, **read_options: Any
) -> list[str]:
    """The columns of `data` that a formula and its `roles` use, the response's first."""
    named = {role: text for role, text in (roles or {}).items() if isinstance(text, str)}
    header = column_names(data, **read_options)
    return list(parse_formula(formula, header, response=None, roles=named).columns)


def build_design(
    formula: str,
    data: Any,
    *,
    response: bool = True,
    groups: bool = True,
    roles: Mapping[str, Any] | None = None,
    learned: Mapping[str, Transform] | None = None,
    indexed: tuple[str, ...] | None = None,
    missing: str = "drop",
    **read_options: Any,
) -> Design:
    """Evaluate a formula on a table's complete rows. `response=False` is for "~ a + b".

    `roles` may give any of `roles.ARRAY_COLUMNS`, such as "offset", each as text or an array.
    `groups=False` is for a model that cannot have group terms, smooths or an offset. Transforms
    that are already `learned` do not learn again. The factors that are `indexed` are by default
    the wide ones of a regression. Unless `missing` is "drop", a row that lacks a predictor is kept,
    and its row of the matrix is that of a typical value.
    """
    texts, arrays = split_roles(roles or {})
    header = list(dict.fromkeys([*column_names(data, **read_options), *arrays]))
    parsed = parse_formula(formula, header, response=response, roles=texts, missing=missing)
    if parsed.bars and not (groups and response):
        raise FormulaError(
            f"This model cannot have group terms such as (1 | {parsed.bars[0].name}). Use "
            f"pml.fit or, if the groups are few, a factor: C({parsed.bars[0].columns[0]})."
        )
    if parsed.smooths and not (groups and response):
        raise FormulaError(
            f"This model cannot learn how wiggly {parsed.smooths[0].name} is. Use pml.fit, or a "
            f"spline of a fixed size: ns({parsed.smooths[0].inputs[0]}, df=4)."
        )
    if parsed.survival and not groups:
        raise FormulaError(
            f"This model cannot have the response {parsed.survival.name}. Use pml.fit."
        )
    if parsed.further and not (groups and response):
        parameter = next(iter(parsed.further)).parameter
        raise FormulaError(f"This model cannot have a formula for {parameter}. Use pml.fit.")
    if "offset" in parsed.roles and not groups:
        raise FormulaError("This model cannot have an offset(...). Leave it out, or use pml.fit.")
    columns = [name for name in parsed.columns if name not in arrays]
    table = read_with_ids(parsed, data, columns, **read_options)
    for name, values in arrays.items():
        table[name] = array_column(name, values, table.index)
    table = table[list(parsed.columns)]
    require_outcomes(parsed, table)
    learned = dict(learned or {})
    rows, kept, dropped = usable_rows(table, parsed.needs, learned, True, parsed.spared)
    require_rows(len(kept), int(kept.sum()), dropped)
    rows, kept = occurring(parsed.roles, rows, kept)
    parsed, typical, gaps = learn_gaps(parsed, rows)
    rows, learned = with_group_labels(parsed, rows), learned | typical

    levels, logicals = _levels_of_operands(parsed, rows), list[str]()
    observed = observe(parsed, rows, learned) if parsed.response else None
    codes = {v: _learn(v, rows, levels, logicals, learned) for v in parsed.variables}
    beside: dict[str, Any] = role_values(parsed.roles, rows, learned)
    conventions = table.attrs.get("conventions", {})
    labels = learn_groups(parsed, rows)
    if parsed.indicated and () not in parsed.terms:  # As a factor, it would bring an intercept.
        logicals = [x for x in logicals if x not in (indicator(y).name for y in parsed.indicated)]
    coded = formula.logicals if isinstance(formula, PinnedFormula) else tuple(logicals)
    layout = lay_out(parsed, levels, learned, coded)
    if indexed is None and groups and response:
        indexed = layout.wide_factors(len(rows))
    layout = replace(layout, indexed=indexed or ())
    encoder = Encoder.for_formula(parsed, dict(rows.kinds), layout, conventions, labels)
    encoder = replace(encoder, roles=texts, source=source_of(table), gaps=gaps)
    require_defined(parsed, layout, rows)
    X = layout.matrix(rows)

    cells, beside["slopes"] = _cells_and_slopes(layout, codes, len(rows))
    make_table = partial(_kept_rows, table, kept)
    beside["left_out"] = partial(_kept_rows, table, ~kept)
    beside["groups"] = tuple(group.encode(rows) for group in encoder.groups)
    beside["strata"] = stratum_codes(parsed, layout, rows)
    sampling = beside.pop("weights", None), beside.get("frequency"), beside["groups"]
    beside["survey"] = read_survey(parsed.roles, rows, *sampling)
    return Design(X, observed, kept, dropped, encoder, cells, make_table, **beside)


def recoded_terms(
    encoder: Encoder, rows: Selection, names: Collection[str]
) -> dict[tuple[int, ...], Cells]:
    """The cells of the terms that read some columns of the table, by their places in the design."""
    assert encoder.layout is not None
    layout, codes = encoder.layout.reading(names), dict[Expression, np.ndarray | None]()
    for variable in dict.fromkeys(variable for term in layout.terms for variable in term.term):
        if isinstance(variable, Call) and variable.function in BASES:
            codes[variable] = None
        elif variable.name in layout.levels:
            codes[variable] = compact(layout.values(variable, rows))
        else:
            numbers = layout.values(variable, rows).reshape(len(rows), -1)
            codes[variable] = two_valued_codes(numbers[:, 0]) if numbers.shape[1] == 1 else None
    terms = chain(*_cells_and_slopes(layout, codes, len(rows)))
    return {term.columns: term for term in (x.shifted(encoder.adds_intercept) for x in terms)}


def _cells_and_slopes(
    layout: ColumnPlan, codes: Mapping[Expression, np.ndarray | None], rows: int
) -> tuple[tuple[Cells, ...], tuple[Slopes, ...]]:
    unpenalized = (term for term in layout.terms if term.start < layout.unpenalized)
    one_cell = crossed_codes([], rows)
    terms = [_cells(term, codes, one_cell) for term in unpenalized if term.columns]
    cells = tuple(term for term in terms if not isinstance(term, Slopes))
    return cells, tuple(term for term in terms if isinstance(term, Slopes))


def _cells(
    term: TermColumns, codes: Mapping[Expression, np.ndarray | None], one_cell: np.ndarray
) -> Cells:
    discrete = {variable: c for variable in term.term if (c := codes[variable]) is not None}
    crossed = crossed_codes(list(discrete.values()), len(one_cell)) if discrete else one_cell
    place = tuple(term.columns), crossed, frozenset(columns_of(*term.term))
    if len(discrete) == len(term.term):
        return Cells(*place)
    factors, bare = frozenset(columns_of(*discrete)), all(isinstance(v, Column) for v in term.term)
    return Slopes(*place, factors=factors, interaction=len(term.term) > 1, bare=bare)


class Shape(NamedTuple):
    """The size of a design."""

    rows: int
    columns: int
    effects: int
    refinable: int  # the columns of smooths whose bases may grow
    wide: int  # those of the widest factor that could be indexed


def design_shape(formula: Formula, table: pd.DataFrame) -> Shape:
    """The size of a typed table's design, without allocating it."""
    learned, levels, logicals = dict[str, Transform](), dict[str, tuple[Label, ...]](), list[str]()
    rows, kept, dropped = usable_rows(table, formula.needs, learned, True, formula.spared)
    require_rows(len(kept), len(rows), dropped)
    formula, typical, _ = learn_gaps(formula, rows)
    rows, learned = with_group_labels(formula, rows), learned | typical
    for variable in formula.variables:
        _learn(variable, rows, levels, logicals, learned)
    layout = lay_out(formula, levels, learned, tuple(logicals))
    groups = group_encoders(formula, learn_groups(formula, rows), layout)
    effects = sum(len(group.levels) * len(group.components) for group in groups)
    refinable = sum(len(c.columns) for c in layout.curves if not c.smooth.call.options.get("k"))
    wide = max((len(levels[name]) - 1 for name in layout.wide_factors(len(rows))), default=0)
    return Shape(len(rows), len(layout.names), effects, refinable, wide)


def design_from_arrays(
    X: Any,
    y: Any,
    roles: Mapping[str, Any] | None = None,
    conventions: Mapping[str, Any] | None = None,
    terms: tuple[str, ...] = (),
) -> Design:
    """Use X as given, with no intercept added. The `terms` are by default x0, x1, and so on."""
    X, labels, names = as_matrix(X), row_labels(X), column_labels(X)
    if terms and len(terms) != X.shape[1]:
        raise DataError(f"X has {X.shape[1]:,} columns, but the fit has {len(terms):,}.")
    y = as_response(y, len(X), labels, conventions=conventions)
    texts, arrays = split_roles(roles or {})
    if named := [role for role, text in texts.items() if text not in arrays]:
        raise DataError(
            f"Arrays have no column {texts[named[0]]!r} for `{named[0]}`. Use a formula."
        )
    encoder = Encoder.for_arrays(X.shape[1], kind_of(y), terms)
    encoder = replace(encoder, roles=texts, header=terms or names)
    rows, kept, dropped = complete_array_rows(X, y, arrays, labels)
    require_rows(len(kept), int(kept.sum()), dropped)
    rows, kept = occurring(encoder.expressions, rows, kept)
    if not kept.all():
        X, y = X[kept], y[kept]
    require_moderate(X, encoder.terms, y)
    if y.dtype.kind == "f":
        require_moderate(y.to_numpy(), ["y"], y)
    beside: dict[str, Any] = role_values(encoder.expressions, rows, {})
    one_cell, codes = crossed_codes([], len(X)), list(map(two_valued_codes, X.T))
    sources = [frozenset([name]) for name in encoder.terms]
    cells = tuple(Cells((j,), c, sources[j]) for j, c in enumerate(codes) if c is not None)
    slopes = tuple(Slopes((j,), one_cell, sources[j]) for j, c in enumerate(codes) if c is None)
    make_table = partial(_array_table, X, y, encoder.terms, dict(beside))
    sampling = beside.pop("weights", None), beside.get("frequency")
    beside["survey"] = read_survey(encoder.expressions, rows, *sampling)
    return Design(X, y, kept, dropped, encoder, cells, make_table, slopes=slopes, **beside)


def _kept_rows(table: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    return table.copy(deep=False) if kept.all() else table[kept]


def _array_table(
    X: np.ndarray, y: pd.Series, terms: tuple[str, ...], beside: dict[str, np.ndarray]
) -> pd.DataFrame:
    table = pd.DataFrame(X, index=y.index, columns=list(terms), copy=False)
    table.insert(0, "y", y, allow_duplicates=True)
    return table.assign(**beside)


def require_rows(total: int, complete: int, dropped: dict[str, int]) -> None:
    if total == 0:
        raise DataError("The table has no rows.")
    if complete == 0:
        worst = sorted(dropped, key=lambda name: -dropped[name])
        counts = listing(f"{name!r} in {dropped[name]:,}" for name in worst)
        raise DataError(
            f"All {total:,} rows have a missing value: {counts}. "
            "Leave out the columns that are mostly missing."
        )


def _levels_of_operands(formula: Formula, rows: Selection) -> dict[str, tuple[Label, ...]]:
    """The labels in the response and within calls, so that new data can be respelled to match."""
    calls = [variable for variable in formula.variables if isinstance(variable, Call)]
    levels, roles = {}, (x for role, x in formula.roles.items() if role not in LABELS)
    for name in columns_of(*calls, formula.response, *roles):
        if is_factor(Column(name), rows.columns[name]):
            labels = present_labels(rows.column(name))
            if 0 < len(labels) <= MAX_TERM_COLUMNS:
                levels[name] = tuple(labels)
    return levels


def _learn(
    variable: Expression,
    rows: Selection,
    levels: dict[str, tuple[Label, ...]],
    logicals: list[str],
    learned: dict[str, Transform],
) -> np.ndarray | None:
    """Add what a variable learns from the rows. Give its codes if it sorts them into cells."""
    if isinstance(variable, Call) and variable.function in BASES:
        if variable.name not in learned:
            learn_transform(variable, rows, learned)
        return None
    values = evaluate(variable, rows, learned)
    if is_factor(variable, values):
        levels[variable.name] = learn_levels(variable, values, rows)
        return compact(level_codes(variable, values, rows, levels[variable.name]))
    if is_logical(variable, values):
        logicals.append(variable.name)
    numbers = as_numbers(values, variable, "The model")
    return two_valued_codes(numbers) if numbers.ndim == 1 else None
