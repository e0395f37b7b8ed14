"""The table's columns as a model sees them: what happens to the design when one of them changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.cells import two_values
from pmlcore.design.columns import ColumnPlan, TermColumns
from pmlcore.design.evaluation import evaluate, is_missing
from pmlcore.design.factors import is_factor, level_codes, reference_level
from pmlcore.design.gaps import typical_for_missing
from pmlcore.design.groups import GroupEncoder
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import Call, Column, Expression, calls_to, columns_of, walk
from pmlcore.posterior import Posterior
from pmlcore.prediction.days import as_dates
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.report.digits import round_number

Fill = Callable[[np.ndarray, Any], np.ndarray]
JUMPS = {"Eq", "NotEq", "Lt", "LtE", "Gt", "GtE", "FloorDiv", "Mod", "Not", "cut"}
RARE = 0.25  # of the commonest level's rows
SHORTEST = 1e-4  # of a variable's usual step


@dataclass(frozen=True, eq=False)
class Variable:
    """A predictor. Dates count as days.

    Attributes:
        values: in each row. A typical one stands in where it is missing.
        training: its values in the training rows, or its levels there, if either is known.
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
    training: Any = None

    @property
    def seen(self) -> Any:
        """The values that its steps and grids are scaled by."""
        return self.values if self.training is None else self.training

    def varying(self, rows: np.ndarray, values: Any) -> dict[int, np.ndarray]:
        """Z by group term, given other values for the variable."""
        return {term: fill(rows, values) for term, fill in self.slopes.items()}

    @cached_property
    def bounds(self) -> tuple[float, float]:
        return min(self.values.min(), self.seen.min()), max(self.values.max(), self.seen.max())

    @cached_property
    def spread(self) -> float:
        """The sd or, if a long tail inflates that, what the quartiles would make it."""
        sd, (low, high) = self.seen.std(), np.quantile(self.seen, [0.25, 0.75])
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
        return bool(np.all(self.seen == self.seen.round()))

    def label(self, level: int) -> str:
        return self.written(self.levels[level])

    def written(self, value: Any) -> str:
        if self.kind == "date":
            date = as_dates(value) if isinstance(value, float) else pd.Timestamp(value)
            return str(date).removesuffix(" 00:00:00")
        return f"{value:z.12g}" if isinstance(value, float) else str(value)

    def commonest(self, most: int) -> Variable:
        """The variable with only its reference and its most frequent levels."""
        if self.levels is None or len(self.levels) <= most:
            return self
        others = 1 + np.argsort(-self.counts[1:], kind="stable")[: most - 1]
        return replace(self, levels=self.levels.take([0, *np.sort(others)]))

    def from_commonest(self) -> Variable:
        """The variable with its commonest level for a reference, if its own is rare beside that."""
        if not self.is_factor or self.counts[0] >= RARE * self.counts.max():
            return self
        first = self.counts.argmax()
        return replace(
            self, levels=self.levels.take([first, *np.delete(range(len(self.levels)), first)])
        )

    @property
    def absence_of(self) -> str | None:
        """The column of which it says whether that is missing, if it is such a variable."""
        is_flag = self.kind == "yes/no" and self.name.startswith("is.na(")
        return self.name.removeprefix("is.na(")[:-1] if is_flag else None

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows at each of its levels."""
        codes = pd.Index(self.levels).get_indexer(self.seen)
        return np.bincount(codes[codes >= 0], minlength=len(self.levels))


def variables_of(
    fit: Posterior, of: Of = "mean", over: Subgroups | None = None, with_strata: bool = False
) -> list[Variable]:
    """The columns that have a part in a `Quantity` and that vary, in the formula's order.

    Their values are those of the rows to average `over`, which by default are the training rows.
    A column of the strata has no effect to state, but `with_strata` keeps it if a term has it too.
    """
    over, layout = over or Subgroups.training(fit), fit.encoder.layout
    added, constant = int(fit.encoder.adds_intercept), fit.redundancy.dropped[:0]
    if design := fit.design:
        constant = fit.redundancy.dropped[np.ptp(design.X[:, fit.redundancy.dropped], axis=0) == 0]
    if layout is None:
        found = [_of_array(fit, j, over.inputs.X) for j in range(added, fit.encoder.width)]
    else:
        table, terms = over.table, defaultdict(list)
        seen = table.columns if over.is_training else _seen(fit, table)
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
            if (name in terms or name in sloped) and (with_strata or name not in strata)
            for variable in _from_terms(name, terms[name], layout, table, seen, added, groups)
        ]
    active = (v for v in found if v.slopes or not np.isin(v.columns, constant).all())
    return [v for v in active if v.levels is None or len(v.levels) > 1]


def _of_array(fit: Posterior, column: int, X: np.ndarray) -> Variable:
    name, x = fit.encoder.terms[column], X[:, column]
    seen = fit.design.X[:, column] if fit.design else _known_values(fit).get(name)
    variable = Variable(name, "number", x, np.array([column]), lambda _, values: values[:, None])
    return _number(replace(variable, training=None if seen is None else np.asarray(seen)))


def _seen(fit: Posterior, table: Selection) -> Mapping[str, Any]:
    """The training rows' columns. Without them, the levels stand in for those that have any."""
    if fit.design:
        return Selection.of(fit.design.table).columns
    return {
        name: pd.Categorical(x, x)
        if isinstance(table.columns[name], pd.Categorical)
        else np.array(x)
        for name, x in _known_values(fit).items()
        if name in table.columns
    }


def _known_values(fit: Posterior) -> dict[str, Any]:
    """All the values that some columns had, as a fit without its rows knows them."""
    flags = {name: [False, True] for name, kind in fit.encoder.types.items() if kind == "yes/no"}
    return flags | fit.profile.values | fit.encoder.levels


def _parts(terms: Sequence[TermColumns]) -> list[Expression]:
    return [part for term in terms for part in term.term]


def _from_terms(
    name: str,
    terms: list[TermColumns],
    layout: ColumnPlan,
    table: Selection,
    seen: Mapping[str, Any],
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
        own = typical_for_missing(raw)
        known = (
            own
            if seen.get(name) is raw
            else typical_for_missing(seen[name])
            if name in seen
            else None
        )
        yield _with_values(variable, own, known, parts, layout, table)
    if name in columns_of(*calls_to("is.na", *asking)) and (
        pd.isna(raw).any() or pd.isna(seen.get(name, raw)).any()
    ):
        absent = pd.Categorical(pd.isna(seen.get(name, raw)))
        yield _missingness(replace(variable, name=f"is.na({name})", training=absent), raw)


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
    variable: Variable,
    raw: Any,
    seen: Any,
    parts: list[Expression],
    layout: ColumnPlan,
    table: Selection,
) -> Variable:
    name = variable.name
    factors = [c for c in calls_to("C", *parts) if name in columns_of(c) and not _jumps(c)]
    if isinstance(raw, pd.Categorical) or factors:
        levels = pd.factorize(raw if seen is None else seen, sort=True)[1]
        coded = [p for p in parts if p.name in layout.levels and columns_of(p) == [name]]
        if coded:
            levels = _reference_first(levels, name, coded[0], layout, table)
        named = bool(factors) or is_factor(Column(name), raw)
        return replace(variable, values=raw, training=seen, levels=levels, is_factor=named)
    values = evaluate(Column(name), _rows({name: raw}, table), {})
    if seen is not None:
        seen = values if seen is raw else evaluate(Column(name), _rows({name: seen}, table), {})
    variable = replace(variable, values=values, training=seen)
    rooted = variable.bounds[0] == 0 and any(map(_takes_root, parts))
    return _number(replace(variable, smooth=not (rooted or any(map(_jumps, parts)))))


def _number(variable: Variable) -> Variable:
    """A number with only two values has no slope between them, so they are compared."""
    pair = None if variable.training is None else two_values(variable.training)
    return variable if pair is None else replace(variable, levels=pair)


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
