"""The design of a table whose gaps hold imputed values."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlcore.design.arrays import after_ones
from pmlcore.design.building import recoded_terms
from pmlcore.design.design import Design
from pmlcore.design.selection import Selection


class Filling(NamedTuple):
    """One imputation's values for each column's `gaps`, and the numbers of the `draws` it gave."""

    gaps: Mapping[str, Any]
    draws: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class CompletedDesign(Design):
    """A design whose `table` has imputed values where its `given_table` has gaps.

    The `fillings` that a fit pooled are kept if it has a baseline hazard, which depends on them.
    `draw_others` gives more `imputed` values, for the averages over its rows.
    """

    _make_given_table: Callable[[], pd.DataFrame] = field(repr=False)
    fillings: tuple[Filling, ...] = field(default=(), repr=False)
    draw_others: Callable[[], list[dict[str, Any]]] = field(default=list, repr=False)

    @property
    def given_table(self) -> pd.DataFrame:
        return self._make_given_table()

    def imputed(self) -> dict[str, Any]:
        """The values that are now in each column's gaps."""
        columns = Selection.of(self.table).columns
        return {name: columns[name][absent] for name, absent in self._absent.items()}

    def pooled(self) -> Iterator[tuple[Design, np.ndarray]]:
        """The design under each of the `fillings`, with the numbers of its draws."""
        rows = Selection.of(self.table)
        for gaps, draws in self.fillings:
            columns = {name: rows.columns[name].copy() for name in gaps}
            for name, absent in self._absent.items():
                columns[name][absent] = gaps[name]
            yield completed(self, replace(rows, columns={**rows.columns, **columns})), draws

    def stacked(self, fixed: Collection[str]) -> tuple[Selection, np.ndarray]:
        """The table with other completions after each row that had gaps, and their rows' positions.

        A row that lacked a `fixed` column gets no others.
        """
        lacking = np.any([*self._absent.values()], axis=0)
        for name in filter(self._absent.__contains__, fixed):
            lacking &= ~self._absent[name]
        rows, sizes = Selection.of(self.table), 1 + len(self._others) * lacking
        sources, starts = np.arange(self.rows).repeat(sizes), sizes.cumsum() - sizes
        table = rows.gathered(sources, rows.columns, {})
        for turn, gaps in enumerate(self._others, 1):
            for name, absent in self._absent.items():
                table.columns[name][starts[absent & lacking] + turn] = gaps[name][lacking[absent]]
        return table, sources

    @cached_property
    def _others(self) -> list[dict[str, Any]]:
        return self.draw_others()

    @cached_property
    def _absent(self) -> dict[str, np.ndarray]:
        return {name: self.given_table[name].isna().to_numpy() for name in self.encoder.gaps}


def completed(design: Design, rows: Selection) -> CompletedDesign:
    """The design of its own `rows`, in which the columns that had gaps have changed."""
    encoder, own = (
        design.encoder,
        {part.name: getattr(design, part.name) for part in fields(design)},
    )
    assert encoder.layout is not None
    gaps = list(encoder.gaps)
    given = own.setdefault("_make_given_table", own["_make_table"])
    if isinstance(design.matrix, np.ndarray):
        part, own["matrix"] = encoder.layout.reading(gaps), design.matrix.copy(order="F")
        own["matrix"][:, part.places + encoder.adds_intercept] = part.fill(rows)
    else:
        X = encoder.layout.matrix(rows)
        own["matrix"] = after_ones(X) if encoder.adds_intercept else X
    own["_make_table"] = partial(_with_columns, given, {name: rows.columns[name] for name in gaps})
    changed = recoded_terms(encoder, rows, gaps)
    for kind in "cells", "slopes":
        own[kind] = tuple(changed.get(term.columns, term) for term in own[kind])
    own["groups"] = tuple(
        replace(group, Z=term.encode(rows, False).Z) if term.layout.reading(gaps).terms else group
        for term, group in zip(encoder.groups, design.groups, strict=True)
    )
    return CompletedDesign(**own)


def _with_columns(table: Callable[[], pd.DataFrame], columns: dict) -> pd.DataFrame:
    filled = table().copy(deep=False)
    for name, values in columns.items():
        filled[name] = values
    return filled
