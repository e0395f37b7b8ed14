"""The table's columns as a model sees them: what happens to the design when one of them changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.columns import ColumnPlan, TermColumns
from pmlcore.design.evaluation import evaluate, is_missing
from pmlcore.design.factors import is_factor, level_codes, reference_level
from pmlcore.design.gaps import typical_for_missing
from pmlcore.design.groups import GroupEncoder
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import Call, Column, Expression, calls_to, columns_of, walk
from pmlcore.posterior import Posterior
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.report.digits import round_number

Fill = Callable[[np.ndarray, Any], np.ndarray]
JUMPS = {"Eq", "NotEq", "Lt", "LtE", "Gt", "GtE", "FloorDiv", "Mod", "Not", "cut"}
SHORTEST = 1e-4  # of a variable's usual step


@dataclass(frozen=True, eq=False)
class Variable:
    """A predictor. Dates count as days.

    Attributes:
        values: in each training row. A typical one stands in where it is missing.
        columns: those of the design that it has a part in, redundant ones too.
        design: those columns in some rows, given other values for it there, or one for them all.
        levels: the values that are compared, with the reference first, if it has no slope.
        is_factor: whether its terms are named by level.
        smooth: whether the design has a finite derivative in it.
        interacts: whether `design` depends on the rows' other columns.
        slopes: like `design`, for the components of each group term that it has a part in.
    """

    name: str
    kind: str
    values: Any
    columns: np.ndarray
    design: Fill
    levels: Any = None
    is_factor: bool = False
    smooth: bool = True
    interacts: bool = False
    slopes: dict[int, Fill] = field(default_factory=dict)

    def varying(self, rows: np.ndarray, values: Any) -> dict[int, np.ndarray]:
        """Z by group term, given other values for the variable."""
        return {term: fill(rows, values) for term, fill in self.slopes.items()}

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return self.values.min(), self.values.max()

    @cached_property
    def spread(self) -> float:
        """The sd or, if a long tail inflates that, what the quartiles would make it."""
        sd, (low, high) = self.values.std(), np.quantile(self.values, [0.25, 0.75])
        return min(sd, (high - low) / 1.35) or sd

    @cached_property
    def step(self) -> float:
        """A round change of about one spread, and a whole one if the values are."""
        return max(round_number(0.8 * self.spread), float(self.is_whole))

    def shorter(self, step: float) -> float:
        """The next round step down, unless it would split whole values or be next to nothing."""
        least = 1.0 if self.is_whole else SHORTEST * self.step
        return shorter if (shorter := round_number(0.45 * step)) >= least else step

    def around(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of a step that is centred on each row, as far as it then stays in `bounds`."""
        (least, most), back = self.bounds, step // 2 if self.is_whole else step / 2
        before = np.clip(self.values - back, least, most - step)
        return before, np.minimum(before + step, most)

    @cached_property
    def is_whole(self) -> bool:
        return bool(np.all(self.values == self.values.round()))

    def label(self, level: int) -> str:
        value = self.levels[level]
        if self.kind == "date":
            date = as_dates(value) if isinstance(value, float) else pd.Timestamp(value)
            return str(date).removesuffix(" 00:00:00")
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    def commonest(self, most: int) -> Variable:
        """The variable with only its reference and its most frequent levels."""
        if self.levels is None or len(self.levels) <= most:
            return self
        counts = np.bincount(pd.Index(self.levels).get_indexer(self.values))
        others = 1 + np.argsort(-counts[1:], kind="stable")[: most - 1]
        return replace(self, levels=self.levels.take([0, *np.sort(others)]))


def as_dates(days: Any) -> Any:
    return pd.to_datetime(np.rint(days * 86_400), unit="s")


def as_days(values: pd.Index) -> np.ndarray:
    """The inverse of `as_dates`. Numbers stay as they are."""
    if isinstance(values, pd.DatetimeIndex):
        return ((values - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
    return values.to_numpy()


def variables_of(fit: Posterior, of: Of = "mean") -> list[Variable]:
    """The columns that have a part in a `Quantity` and that vary, in the formula's order."""
    design, layout = fit.training_rows("an average over them"), fit.encoder.layout
    added, dropped = int(fit.encoder.adds_intercept), fit.redundancy.dropped
    constant = dropped[np.ptp(design.X[:, dropped], axis=0) == 0]
    if layout is None:
        found = [
            _number(Variable(name, "number", x, np.array([j]), lambda _, values: values[:, None]))
            for j, (name, x) in enumerate(zip(fit.encoder.terms, design.X.T, strict=True))
            if j >= added
        ]
    else:
        table, terms = Selection.of(design.table), defaultdict(list)
        used = Quantity(fit.family, of).predictors
        for term in (term for term in layout.terms if term.owner.position in used):
            for name in columns_of(*term.term):
                terms[name].append(term)
        groups = {k: g for k, g in enumerate(fit.encoder.groups) if g.owner.position in used}
        sloped = columns_of(*(x for group in groups.values() for x in _parts(group.layout.terms)))
        strata = columns_of(*fit.encoder.parsed.strata) if fit.encoder.parsed else []
        found = [
            variable
            for name in fit.encoder.predictors
            if (name in terms or name in sloped) and name not in strata
            for variable in _from_terms(name, terms[name], layout, table, added, groups)
        ]
    active = (v for v in found if v.slopes or not np.isin(v.columns, constant).all())
    return [v for v in active if v.levels is None or len(v.levels) > 1]


def _parts(terms: Sequence[TermColumns]) -> list[Expression]:
    return [part for term in terms for part in term.term]


def _from_terms(
    name: str,
    terms: list[TermColumns],
    layout: ColumnPlan,
    table: Selection,
    first: int,
    groups: Mapping[int, GroupEncoder],
) -> Iterator[Variable]:
    """A column's value and, if the formula asks that, whether it is missing."""
    columns = np.array([j for term in terms for j in term.columns], dtype=int)
    starts = np.cumsum([0, *(len(term.picks) for term in terms)])
    own = replace(
        layout,
        terms=tuple(replace(term, start=int(at)) for term, at in zip(terms, starts, strict=False)),
        names=tuple(layout.names[j] for j in columns),
        curves=(),
    )
    everything, slopes = _parts(terms), {}
    for k, group in groups.items():
        if name in columns_of(*_parts(group.layout.terms)):
            everything += _parts(group.layout.terms)
            slopes[k] = _filler(group.layout, table, name, group.columns)
    parts = [part for part in everything if name in columns_of(part)]
    design = _filler(own, table, name, slice(None))
    variable = Variable(name, table.kinds[name], None, first + columns, design, slopes=slopes)
    variable = replace(variable, interacts=any(x != name for x in columns_of(*_parts(terms))))
    raw = table.columns[name]
    # The is.na within %in% is not the user's.
    asking = [p for p in parts if any(c.name in p.name for c in calls_to("is.na", p))]
    if any(_reads_value(part, name) for part in parts):
        yield _with_values(variable, typical_for_missing(raw), parts, layout, table)
    if name in columns_of(*calls_to("is.na", *asking)) and pd.isna(raw).any():
        yield _missingness(replace(variable, name=f"is.na({name})"), raw)


def _reads_value(expression: Expression, name: str) -> bool:
    if isinstance(expression, Call) and expression.function != "is.na":
        return any(_reads_value(argument, name) for argument in expression.arguments)
    return expression == Column(name)


def _missingness(variable: Variable, raw: Any) -> Variable:
    """The variable as True where it is missing. False gives a row its own or a typical value."""
    known = typical_for_missing(raw)

    def through(fill: Fill) -> Fill:
        def filled(rows: np.ndarray, missing: Any) -> np.ndarray:
            values = known[rows]
            values[np.broadcast_to(missing, len(rows))] = None
            return fill(rows, values)

        return filled

    slopes = {term: through(fill) for term, fill in variable.slopes.items()}
    flags = {"values": pd.Categorical(pd.isna(raw)), "levels": pd.Categorical([False, True])}
    design = through(variable.design)
    return replace(variable, kind="yes/no", design=design, interacts=True, slopes=slopes, **flags)


def _with_values(
    variable: Variable, raw: Any, parts: list[Expression], layout: ColumnPlan, table: Selection
) -> Variable:
    name = variable.name
    factors = [c for c in calls_to("C", *parts) if name in columns_of(c) and not _jumps(c)]
    if isinstance(raw, pd.Categorical) or factors:
        levels = pd.factorize(raw, sort=True)[1]
        coded = [p for p in parts if p.name in layout.levels and columns_of(p) == [name]]
        if coded:
            levels = _reference_first(levels, name, coded[0], layout, table)
        named = bool(factors) or is_factor(Column(name), raw)
        return replace(variable, values=raw, levels=levels, is_factor=named)
    values = evaluate(Column(name), _rows({name: raw}, table), {})
    rooted = values.min() == 0 and any(map(_takes_root, parts))
    return _number(replace(variable, values=values, smooth=not (rooted or any(map(_jumps, parts)))))


def _number(variable: Variable) -> Variable:
    """A number with only two values has no slope between them, so they are compared."""
    if np.isin(variable.values[:100], variable.bounds).all() and (
        np.isin(variable.values, variable.bounds).all()
    ):
        return replace(variable, levels=np.unique(variable.bounds))
    return variable


def _reference_first(
    levels: Any, name: str, factor: Expression, layout: ColumnPlan, table: Selection
) -> Any:
    rows, labels = _rows({name: levels}, table), layout.levels[factor.name]
    codes = level_codes(factor, evaluate(factor, rows, layout.learned), rows, labels)
    return levels.take(np.lexsort([codes, codes != reference_level(factor, labels)]))


def _filler(layout: ColumnPlan, table: Selection, name: str, kept: np.ndarray | slice) -> Fill:
    others = [other for other in columns_of(*_parts(layout.terms)) if other != name]
    parts = _parts(layout.terms)
    gappy = [other for other in others if pd.isna(table.columns[other]).any()]
    typical = {other: typical_for_missing(table.columns[other]) for other in gappy}

    def fill(rows: np.ndarray, values: Any) -> np.ndarray:
        if others and len(values) == 1:
            values = values.take(np.zeros(len(rows), dtype=int))
        columns = {name: values} | {other: table.columns[other][rows] for other in others}
        for other, filled in typical.items():
            # The change may call for a value that the row did not need, as in ifelse(f, x, 0).
            changed = _rows(columns, table)
            lacking = np.any([is_missing(part, changed, layout.learned) for part in parts], axis=0)
            columns[other][lacking] = filled[rows[lacking]]
        return layout.fill(_rows(columns, table))[:, kept]

    return fill


def _rows(columns: dict[str, Any], like: Selection) -> Selection:
    count = len(next(iter(columns.values())))
    return Selection(columns, like.kinds, pd.RangeIndex(count), range(count), training=False)


def _jumps(expression: Expression) -> bool:
    calls = (part for part in walk(expression) if isinstance(part, Call))
    return any(call.function in JUMPS or call.options.get("degree") == 0 for call in calls)


def _takes_root(expression: Expression) -> bool:
    return any(
        part.function == "sqrt"
        or (part.function == "Pow" and getattr(part.arguments[1], "value", 0.5) % 1 != 0)
        for part in walk(expression)
        if isinstance(part, Call)
    )
