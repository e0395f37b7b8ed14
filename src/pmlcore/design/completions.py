"""New rows that lack predictors, each of which stands for many completions of itself."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design.columns import ColumnPlan
from pmlcore.design.groups import GroupEncoder
from pmlcore.design.joint import COMPLETIONS, Joint
from pmlcore.design.selection import Selection
from pmlcore.formula.parsing import Formula


@dataclass(frozen=True, eq=False)
class Completions:
    """Rows to be completed, with the cells (row, margin) that are `absent` and have no indicator.

    Their design has typical values there. The completions are made when they are needed, so that
    memory holds those of a few rows only. Rows that are alike take them in the same order, unless
    their `shifts` differ. Index it by rows.
    """

    joint: Joint
    formula: Formula
    layout: ColumnPlan
    table: Selection
    absent: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, joint: Joint, formula: Formula, layout: ColumnPlan, rows: Selection) -> Self | None:
        """The rows' completions, or None if no row has a gap to fill."""
        names = [margin.name for margin in joint.margins]
        absent = np.column_stack([pd.isna(rows.column(name)) for name in names])
        absent &= ~np.isin(names, formula.indicated)
        shifts = np.zeros(len(rows), int)
        return cls(joint, formula, layout, rows, absent, shifts) if absent.any() else None

    def apart(self) -> Self:
        """A copy whose gaps are filled independently, even in rows that are alike."""
        own, shifts = np.flatnonzero(self.lacking), self.shifts.copy()
        known = np.column_stack([x.read(self.table.take(own)) for x in self.joint.margins])
        repeats = own[pd.DataFrame(known).duplicated()]
        shifts[repeats] = np.random.default_rng(0).integers(COMPLETIONS, size=len(repeats))
        return replace(self, shifts=shifts)

    def __getitem__(self, rows: Any) -> Self | None:
        if not (absent := self.absent[rows]).any():
            return None
        some = rows if isinstance(rows, slice) else np.arange(len(self.absent))[rows]
        return replace(self, table=self.table.take(some), absent=absent, shifts=self.shifts[rows])

    @cached_property
    def lacking(self) -> np.ndarray:
        """Which rows have completions."""
        return np.count_nonzero(self.absent, axis=1) > 0

    def sources(self, count: int) -> np.ndarray:
        """The position of the row that each `completed` one comes from."""
        return np.arange(len(self.table)).repeat(np.where(self.lacking, count, 1))

    def completed(self, count: int = COMPLETIONS) -> Selection:
        """`count` rows for each that is `lacking`, and one for each other, in order.

        A completion at which the formula is undefined keeps its gaps, and so its typical values.
        """
        own, every = np.flatnonzero(self.lacking), self.sources(count)
        given = {name: self.table.column(name)[every] for name in self.table.columns}
        table, columns = self.table.gathered(every, given, given), dict(given)
        drawn = self.joint.complete(self.table.take(own), self.absent[own], self.shifts[own], count)
        for margin, values in drawn.items():
            gaps = self.absent[:, self.joint.margins.index(margin)]
            column = columns[margin.name] = given[margin.name].copy()
            column[gaps[every]] = margin.column(values[gaps[own]].ravel(), column)
        table = replace(table, columns=columns)
        if (undefined := ~self.layout.defined_in(self.formula.variables, table)).any():
            for margin in drawn:
                columns[margin.name][undefined] = given[margin.name][undefined]
        return table

    def departures(
        self, groups: tuple[GroupEncoder, ...]
    ) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
        """How the completions differ from the typical values, if every row is `lacking`.

        It gives some columns of the layout, their changes (row, completion, column), and those of
        Z by group term.
        """
        pairs = zip(self.joint.margins, self.absent.T, strict=True)
        names, table = [margin.name for margin, lacks in pairs if lacks.any()], self.completed()

        def change(plan: ColumnPlan) -> np.ndarray:
            X = plan.fill(table).reshape(len(self.table), COMPLETIONS, -1)
            return X - plan.fill(self.table)[:, None]

        slopes = {
            k: change(term.layout)[..., term.columns]
            for k, term in enumerate(groups)
            if term.layout.reading(names).terms
        }
        part = replace(self.layout.reading(names), indexed=())
        return part.places, change(part), slopes
