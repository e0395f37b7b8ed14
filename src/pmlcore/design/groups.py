"""Group terms on a table: each row's level, and the columns whose coefficients vary by level."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design.cells import crossed_codes
from pmlcore.design.coding import lay_out
from pmlcore.design.columns import ColumnPlan
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.limits import MAX_COMPONENTS
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.formula.parsing import Formula
from pmlcore.io.contents import is_file
from pmlcore.io.labels import Label, plain
from pmlcore.io.reading import as_table

NEW = -1  # the code of a level that the fit has not seen

GroupLevels = Mapping[str, Mapping[str, Sequence[Label]]]
"""By grouping and then by its columns, the label that each level has in that column."""

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group term on some rows: row i gains Z[i] @ effects[codes[i]]. Index it by rows.

    `new_levels` tells the `NEW` levels apart by number, where each is to have an effect of its own.
    """

    name: str
    components: tuple[str, ...]
    levels: tuple[Label, ...]
    codes: np.ndarray
    Z: np.ndarray
    owner: Owner = MEAN
    new_levels: np.ndarray | None = None

    def __getitem__(self, rows: Any) -> Self:
        new = None if self.new_levels is None else self.new_levels[rows]
        return replace(self, codes=self.codes[rows], Z=self.Z[rows], new_levels=new)


@dataclass(frozen=True)
class GroupEncoder:
    """What a fit remembers of a group term. Its components are among the columns of `layout`."""

    name: str
    components: tuple[str, ...]
    labels: Mapping[str, Sequence[Label]]
    layout: ColumnPlan
    owner: Owner = MEAN

    @property
    def title(self) -> str:
        return self.owner.named(self.name)

    @cached_property
    def levels(self) -> tuple[Label, ...]:
        """The labels, which for a:b are joined by a colon."""
        columns = list(self.labels.values())
        if len(columns) == 1:
            return tuple(columns[0])
        return tuple(":".join(map(str, parts)) for parts in zip(*columns, strict=True))

    @property
    def columns(self) -> np.ndarray:
        return np.array([self.layout.names.index(component) for component in self.components])

    def encode(self, rows: Selection, labelled: bool = True) -> Grouping:
        """Rows that are not `labelled` are in a new level."""
        codes = self._codes(rows) if labelled else np.full(len(rows), NEW)
        Z = np.ascontiguousarray(self.layout.fill(rows)[:, self.columns])
        codes = codes.astype(np.int32)
        return Grouping(self.name, self.components, self.levels, codes, Z, self.owner)

    def _codes(self, rows: Selection) -> np.ndarray:
        known, met = [], []
        for name, labels in self.labels.items():
            number = {label: i for i, label in enumerate(dict.fromkeys(labels))}
            codes, found = _factorized(rows, name)
            known.append(np.array([number[label] for label in labels]))
            met.append(np.array([number.get(label, NEW) for label in found], dtype=int)[codes])
        return pd.MultiIndex.from_arrays(known).get_indexer(pd.MultiIndex.from_arrays(met))


def learn_groups(formula: Formula, rows: Selection) -> GroupLevels:
    """The levels that occur, in the order of the categories or else sorted."""
    learned = {}
    for name, columns in {bar.name: bar.columns for bar in formula.bars}.items():
        parts = {column: _factorized(rows, column) for column in columns}
        crossed = crossed_codes([codes for codes, _ in parts.values()], len(rows))
        first = np.unique(crossed, return_index=True)[1]
        if len(first) < 2:
            raise DataError(
                f"The grouping {name!r} has one level in the rows used, so nothing can vary "
                "between its groups. Leave its term out."
            )
        learned[name] = {
            column: [labels[code] for code in codes[first].tolist()]
            for column, (codes, labels) in parts.items()
        }
    return learned


def group_encoders(
    formula: Formula, groups: GroupLevels, fixed: ColumnPlan
) -> tuple[GroupEncoder, ...]:
    """An encoder for each group term, or with || for each of its columns."""
    encoders = []
    for bar in formula.bars:
        layout = lay_out(
            replace(formula, terms=bar.terms, smooths=(), further={}),
            fixed.levels,
            fixed.learned,
            fixed.logicals,
        )
        if len(layout.names) > MAX_COMPONENTS:
            raise FormulaError(
                f"A group term of {bar.name!r} has {len(layout.names):,} columns, and the limit is "
                f"{MAX_COMPONENTS}. For a factor f with many levels, write (1 | {bar.name}:f)."
            )
        labels = {column: groups[bar.name][column] for column in bar.columns}
        blocks = [layout.names] if bar.correlated else [(name,) for name in layout.names]
        encoders += [GroupEncoder(bar.name, block, labels, layout, bar.owner) for block in blocks]
    uses = Counter((e.owner, e.name, each) for e in encoders for each in e.components)
    for (_, name, component), times in uses.items():
        if times > 1:
            raise FormulaError(
                f"{component!r} varies by {name!r} in {times} group terms. Keep it in one. "
                f"(x | {name}) includes the intercept, and (0 + x | {name}) does not."
            )
    return tuple(encoders)


def read_with_ids(
    formula: Formula, data: Any, columns: list[str], types: Any = None, **options: Any
) -> pd.DataFrame:
    """Read a table. A column that only names groups holds labels or dates, never quantities."""
    ids = [name for name in formula.id_columns if name in columns]
    kinds = dict.fromkeys(ids, "factor") | dict(types or {})
    quantities = set(formula.columns) - set(formula.label_columns)
    factors = [name for name in columns if name not in quantities]
    table = as_table(data, columns, kinds, factors=factors, **options)
    for name in (name for name in ids if table[name].dtype == "category"):
        if name not in (types or {}):
            with suppress(DataError):  # As dates, days match however new rows write them.
                sample = pd.DataFrame({name: table[name].cat.categories[:100]})
                if as_table(sample)[name].dtype.kind == "M":
                    table[name] = as_table(data, [name], {name: "date"}, **options)[name]
                    continue
        if is_file(data):
            table[name] = _numbered(table[name])
    return table


def _numbered(column: pd.Series) -> pd.Series:
    """A file's IDs as whole numbers, if that loses nothing: 7 and 7.0 are 7, but 007 is text."""
    texts = column.cat.categories
    if not all(isinstance(text, str) and _WHOLE.fullmatch(text) for text in texts):
        return column
    numbers, codes = np.unique([int(text.split(".")[0]) for text in texts], return_inverse=True)
    merged = pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], numbers)
    return pd.Series(merged, column.index)


def _factorized(rows: Selection, name: str) -> tuple[np.ndarray, list[Label]]:
    codes, uniques = pd.factorize(pd.Series(rows.column(name), copy=False), sort=True)
    return codes, [plain(label) for label in uniques.tolist()]
