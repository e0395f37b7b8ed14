"""The part of a design that one column of the table decides."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmlcore.design import Encoder
from pmlcore.design.columns import ColumnPlan
from pmlcore.design.margins import Margin
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError
from pmlcore.formula.expressions import Column


@dataclass(frozen=True, eq=False)
class Part:
    """The terms that read a margin's column, in a table whose columns are `like` these."""

    margin: Margin
    encoder: Encoder
    like: Selection

    @cached_property
    def plan(self) -> ColumnPlan:
        assert self.encoder.layout is not None
        return self.encoder.layout.reading([self.margin.name])

    @cached_property
    def columns(self) -> np.ndarray:
        """The part's column positions in the design. With a wide factor, that is every column."""
        is_whole = any(map(self.plan.is_indexed, self.plan.terms))
        own = np.arange(len(self.plan.names)) if is_whole else self.plan.places
        return own + self.encoder.adds_intercept

    @cached_property
    def slopes(self) -> list[int]:
        """The positions of the group terms that read the column."""
        groups = enumerate(self.encoder.groups)
        return [k for k, group in groups if self.margin.name in group.layout.sources]

    @cached_property
    def _sources(self) -> set[str]:
        sloped = (self.encoder.groups[k].layout for k in self.slopes)
        return {name for plan in (self.plan, *sloped) for name in plan.sources}

    def at(
        self, table: Selection, rows: np.ndarray, x: np.ndarray
    ) -> tuple[Any, list[np.ndarray], np.ndarray | None]:
        """The `columns` and each of the `slopes`' Z, if some rows had the values x.

        If the formula is undefined in some rows they are left out, and a mask marks the others.
        """
        if self._by_level is not None:
            return self._by_level[x.astype(int)], [], None
        if self._is_bare:
            return x[:, None].repeat(len(self.columns), axis=1), [], None
        changed = self._changed(table, rows, x)
        try:
            return *self._filled(changed), None
        except DataError:
            defined = self.encoder.defined_in(changed)
            return *self._filled(changed.take(np.flatnonzero(defined))), defined

    def _changed(self, table: Selection, rows: np.ndarray, x: np.ndarray) -> Selection:
        own = self.margin.column(x, table.columns[self.margin.name])
        return table.gathered(rows, self._sources, {self.margin.name: own})

    def _filled(self, rows: Selection) -> tuple[Any, list[np.ndarray]]:
        groups = (self.encoder.groups[k] for k in self.slopes)
        return self.plan.fill(rows), [group.encode(rows, labelled=False).Z for group in groups]

    @cached_property
    def _is_bare(self) -> bool:
        alone = (Column(self.margin.name),)
        is_number = not (self.slopes or self.margin.discrete)
        return is_number and all(term.term == alone for term in self.plan.terms)

    @cached_property
    def _by_level(self) -> Any:
        """The columns at each level, if they depend on nothing else."""
        if self.slopes or not (self.margin.discrete and len(self._sources) == 1):
            return None
        levels = np.arange(len(self.margin.support))
        return self.plan.fill(self._changed(self.like, 0 * levels, 1.0 * levels))
