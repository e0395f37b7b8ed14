"""From a formula and a partitioned table to a design that is never in memory as a whole."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from pmlcore import progress
from pmlcore.design.arrays import after_ones
from pmlcore.design.building import build_design, require_rows
from pmlcore.design.cells import Cells
from pmlcore.design.columns import ColumnPlan
from pmlcore.design.design import Design
from pmlcore.design.encoder import Encoder
from pmlcore.design.evaluation import evaluate, known_operand
from pmlcore.design.factors import as_numbers, is_declared_factor, level_codes
from pmlcore.design.first_pass import Digest, Quadrature, Witnesses, quadratures, require_one_scan
from pmlcore.design.gaps import usable_rows
from pmlcore.design.knots import splines_at_quantiles
from pmlcore.design.roles import occurring, role_values, split_roles
from pmlcore.design.selection import Selection
from pmlcore.design.times import observe
from pmlcore.errors import DataError
from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.formula.parsing import Formula, parse_formula
from pmlcore.formula.transforms import SmoothBasis
from pmlcore.io.digests import table_digest
from pmlcore.io.partitions import Partitions
from pmlcore.io.schema import Schema
from pmlcore.parallel import add

R = TypeVar("R")

RUN_CELLS = 2**20  # of the design at once, since factors can make it far wider than its partition


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedDesign(Design):
    """The rows at hand are only `Witnesses`, with their `weights`. `total` visits all `count`."""

    partitions: Partitions
    schema: Schema
    count: int
    given_count: int
    weights: np.ndarray
    digests: tuple[str, str]
    threads: int = 1
    # The lesser value of each number in a term of `cells`.
    floors: dict[Expression, float] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return self.count

    @property
    def given_rows(self) -> int:
        return self.given_count

    @property
    def digest(self) -> str:
        return self.digests[0]

    @property
    def response_digest(self) -> str:
        return self.digests[1]

    def row_weights(self, counts: np.ndarray | None) -> np.ndarray:
        return self.weights if counts is None else self.weights * counts

    def with_bases(self, bases: Mapping[str, SmoothBasis]) -> Self:
        """The bases are those of the rows at hand, so one more scan centres them on all rows."""
        formula = self.encoder.parsed
        assert formula is not None
        if centred := {s.call: bases[s.name] for s in formula.smooths if s.name in bases}:
            work = partial(_on_used_rows, formula, self.schema, partial(_column_sums, centred))
            sums = self.partitions.scan(work, formula.columns, self.threads)
            bases = {c.name: basis.centred(sums[c] / self.count) for c, basis in centred.items()}
        return super().with_bases(bases)

    def total(self, work: Callable[[Design], R]) -> R:
        reader = _Reader(self.schema, self.encoder, self.floors)
        return self.partitions.scan(partial(reader.total, work), [*self.schema.types], self.threads)


def first_pass(
    formula: str, table: Partitions, roles: Mapping[str, Any], threads: int
) -> PartitionedDesign:
    """Learn the formula from all partitions, in one scan, and more for labels or knots."""
    texts, arrays = split_roles(roles)
    if given := [role for role, text in texts.items() if text in arrays]:
        raise DataError(
            f"For a partitioned table `{given[0]}` must name a column, not be an array."
        )
    parsed = parse_formula(formula, table.header, roles=texts)
    require_one_scan(parsed)

    progress.stage("Reading the labels")
    schema = Schema.learn(table, parsed.columns, threads)
    progress.stage("Looking over the rows")
    found = table.scan(partial(_first_look, parsed, schema), parsed.columns, threads)
    total, complete, missing, used = found or (0, 0, dict[str, int](), None)
    dropped = {name: missing[name] for name in [*parsed.columns, *missing] if name in missing}
    require_rows(total, complete, dropped)
    if used is None:
        raise DataError("The frequency or trials are 0 in every row, so there is nothing to fit.")
    count, witnesses, moments, digests = used

    sample = witnesses.table.reindex(
        columns=[name for name in table.header if name in (*parsed.columns, *parsed.mentioned)]
    )
    sample.attrs["conventions"] = schema.conventions
    learned = {call.name: rule.teach(call) for call, rule in moments.items()}

    def scan(work: Callable[[Selection], Any]) -> Any:
        return table.scan(partial(_on_used_rows, parsed, schema, work), parsed.columns, threads)

    learned |= splines_at_quantiles(parsed, Selection.of(witnesses.table), scan)
    design = build_design(formula, sample, roles=texts, learned=learned, indexed=())
    encoder = replace(design.encoder, source=table.source)
    partitioned = PartitionedDesign(
        **vars(replace(design, dropped=dropped, encoder=encoder)),
        partitions=table,
        schema=schema,
        count=count,
        given_count=total,
        weights=witnesses.weights,
        digests=tuple(digest.text for digest in digests),
        threads=threads,
        floors=_floors(design),
    )
    curves = design.encoder.curves
    return (
        partitioned.with_bases({c.smooth.name: c.basis for c in curves}) if curves else partitioned
    )


def may_be_numbers(formula: str, table: Partitions) -> bool:
    """Whether the response may be numbers, as far as that shows before any row is read."""
    response = parse_formula(formula, table.header).response
    assert response is not None
    if isinstance(response, Column):
        return table.select([response.name]).dtypes.iloc[0].kind in "iuf"
    return not is_declared_factor(response)


def _first_look(formula: Formula, schema: Schema, partition: pd.DataFrame, number: int) -> tuple:
    """The counts of all rows, of the complete and of the missing, and what the used rows show."""
    table = schema.read(partition)
    rows, complete, dropped = usable_rows(table, formula.needs, {})
    rows, kept = occurring(formula.roles, rows, complete)
    used: tuple[int, Witnesses, dict[Any, Quadrature], tuple[Digest, ...]] | None = None
    if len(rows):
        keys = np.random.default_rng(number).random(len(rows))
        shown = table if kept.all() else table[kept]
        response = shown[columns_of(formula.response)]
        digests = Digest(table_digest(shown)), Digest(table_digest(response))
        witnesses = Witnesses.among(formula, table, rows, keys)
        used = len(rows), witnesses, quadratures(formula, rows), digests
    return len(table), int(complete.sum()), dropped, used


def _on_used_rows(
    formula: Formula,
    schema: Schema,
    work: Callable[[Selection], R],
    partition: pd.DataFrame,
    _: int,
) -> R | None:
    rows = _used_rows(formula, schema.read(partition))
    return work(rows) if len(rows) else None


def _column_sums(bases: Mapping[Call, SmoothBasis], rows: Selection) -> dict[Call, np.ndarray]:
    return {call: basis.sums(known_operand(call, rows, {})) for call, basis in bases.items()}


def _used_rows(formula: Formula, table: pd.DataFrame) -> Selection:
    return occurring(formula.roles, *usable_rows(table, formula.needs, {})[:2])[0]


def _floors(design: Design) -> dict[Expression, float]:
    layout, rows = design.encoder.layout, Selection.of(design.table)
    assert layout is not None
    discrete = {cells.columns for cells in design.cells}
    return {
        variable: as_numbers(evaluate(variable, rows, layout.learned), variable, "The model").min()
        for term in layout.terms
        if tuple(term.columns) in discrete
        for variable in term.term
        if variable.name not in layout.levels
    }


@dataclass(frozen=True, eq=False)
class _Reader:
    """All that a worker needs to turn a partition into designs."""

    schema: Schema
    encoder: Encoder
    floors: dict[Expression, float]

    def total(self, work: Callable[[Design], Any], partition: pd.DataFrame, number: int) -> Any:
        table = self.schema.read(partition)
        assert self.encoder.parsed is not None
        rows = _used_rows(self.encoder.parsed, table)
        size = max(1024, RUN_CELLS // self.encoder.width)
        starts = range(0, len(rows), size)
        runs = ((rows.take(slice(k, k + size)), k) for k in starts)
        return reduce(add, (work(self._design(table, run, (number, k))) for run, k in runs), None)

    def _design(self, table: pd.DataFrame, rows: Selection, place: tuple[int, int]) -> Design:
        encoder, formula, layout = self.encoder, self.encoder.parsed, self.encoder.layout
        assert formula is not None and formula.response is not None and layout is not None
        X = layout.matrix(rows)
        beside: dict[str, Any] = role_values(formula.roles, rows, layout.learned)
        return Design(
            after_ones(X) if encoder.adds_intercept else X,
            observe(formula, rows, layout.learned),
            np.ones(len(X), dtype=bool),
            {},
            encoder,
            tuple(self._cells(layout, rows)),
            partial(table.take, rows.positions),
            place=place,
            **beside,
        )

    def _cells(self, layout: ColumnPlan, rows: Selection) -> Iterator[Cells]:
        """A cell has the same code in every partition, and only the intercept's is 0."""
        shift = self.encoder.adds_intercept
        if shift:
            yield Cells((0,), np.zeros(len(rows), dtype=np.int8))
        for term in layout.terms:
            if term.columns and all(v in self.floors or v.name in layout.levels for v in term.term):
                codes = np.zeros(len(rows), dtype=np.int64)
                for variable in term.term:
                    values = evaluate(variable, rows, layout.learned)
                    if levels := layout.levels.get(variable.name):
                        codes = codes * len(levels) + level_codes(variable, values, rows, levels)
                    else:
                        numbers = as_numbers(values, variable, "The model")
                        codes = 2 * codes + (numbers > self.floors[variable])
                yield Cells(tuple(j + shift for j in term.columns), codes + bool(term.term))
