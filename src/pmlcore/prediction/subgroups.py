"""The rows that an average is over: their weights, and the subgroups that they fall into."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design import DesignRows, Rows
from pmlcore.design.completed import CompletedDesign
from pmlcore.design.joint import COMPLETIONS
from pmlcore.design.roles import ARRAY_COLUMNS, array_column, by_label, role_values
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FitWarning, ModelError, listing, shown
from pmlcore.formula.expressions import columns_of
from pmlcore.io import match_names
from pmlcore.io.partitions import is_partitioned
from pmlcore.io.reading import as_table, column_names
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import shares_in_averages
from pmlcore.prediction.rows import Given, apart, completed, encode_whole, recoded

WEIGHING = "frequency", "weights"  # the roles that weigh new rows too, if they have the columns
MOST_COMPLETED, FEWEST = 50_000, 5  # completions of all the rows with gaps, and the least of each


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Rows with all the design's columns. `members` has the positions of each subgroup's rows.

    `index` labels the subgroups, or is None if the rows are not divided. A member with gaps is the
    first of so many `completions` in a row, and any other has 1.
    """

    inputs: DesignRows
    read: Callable[[], Selection]
    weights: np.ndarray
    members: Sequence[np.ndarray]
    index: pd.Index | None = None
    is_training: bool = False
    completions: np.ndarray | None = None

    @cached_property
    def table(self) -> Selection:
        """The rows' columns, if the fit has a formula."""
        return self.read()

    @classmethod
    def training(cls, fit: Posterior, by: Any = None, weights: Any = None) -> Self:
        """The training rows, which by default count as they did in the fit."""
        if (design := fit.design) is None:
            advice = "Give some rows to average over, as in effects(data=table)"
            if fit.partitioned:
                raise ModelError(f"A fit of a partitioned table holds none of it. {advice}.")
            raise DataError(
                f"A saved fit holds none of its rows. {advice}, or use pml.load(path, data=...)."
            )
        inputs = design.inputs if fit.family.has_baseline else replace(design.inputs, known=None)

        def column(given: Any, what: str) -> pd.Series:
            table = design.table
            if not isinstance(given, str):
                is_whole = not isinstance(given, pd.Series) and np.size(given) == len(design.kept)
                return _beside(
                    np.ravel(given)[design.kept] if is_whole else given, table.index, what
                )
            try:
                return table[match_names([given], table.columns)[given]]
            except DataError as error:
                hint = "A fit keeps only the columns that it used. For another, give `data`."
                raise DataError(f"{error} {hint}") from None

        shares = (
            shares_in_averages(fit) if weights is None else _weights(column(weights, "weights"))
        )
        shares = np.ones(design.rows) if shares is None else shares
        keys = [column(each, "by") for each in as_list(by)]
        members, index = _divide(keys, shares)
        whole = cls(inputs, lambda: Selection.of(design.table), shares, members, index, True)
        if not isinstance(design, CompletedDesign):
            return whole
        table, sources = design.stacked(fixed=[key.name for key in keys])
        return whole._completed(recoded(fit, inputs[sources], table), table, sources)

    @classmethod
    def of(
        cls,
        fit: Posterior,
        data: Any,
        groups: str,
        by: Any,
        weights: Any,
        given: Given,
        known: bool = False,
        weighing: Collection[str] = WEIGHING,
    ) -> Self:
        """The complete rows of a table. `groups` is as in `predict`."""
        if is_partitioned(data):
            raise DataError(
                "An average needs its rows in memory. Give a sample of the partitioned table, or "
                "its distinct rows with their counts as `weights`."
            )
        rows = encode_whole(fit, data, groups, averaged=not known, known=known, given=given)
        if not rows.complete.any():
            raise DataError("No row has all the predictors, so there is nothing to average.")
        if not rows.complete.all():
            _warn(
                f"{np.sum(~rows.complete):,} of {len(rows.index):,} rows lack a predictor, and "
                "are left out of the average."
            )

        def column(given: Any, what: str) -> pd.Series:
            if isinstance(given, str):
                kinds = {given: fit.encoder.types[given]} if given in fit.encoder.types else {}
                given = as_table(
                    data, [given], kinds, factors=[given] * (what == "by"), **fit.encoder.reading
                ).iloc[:, 0]
            return _beside(given, rows.index, what)[rows.complete]

        shares = (
            _own_weights(fit, data, rows, weighing)
            if weights is None
            else _weights(column(weights, "weights"))
        )
        members, index = _divide([column(each, "by") for each in as_list(by)], shares)
        rows = replace(rows, inputs=apart(fit, rows, groups))
        whole = cls(rows.inputs, lambda: _kept(rows), shares, members, index)
        if known or not (gaps := rows.inputs.gaps):  # Outcomes are drawn row by row.
            return whole
        count = int(np.clip(MOST_COMPLETED // gaps.lacking.sum(), FEWEST, COMPLETIONS))
        every, sources = completed(fit, rows, count)
        return whole._completed(every.inputs, _kept(every), sources)

    def _completed(self, inputs: DesignRows, table: Selection, sources: np.ndarray) -> Self:
        """The same subgroups among completions, which come from the rows at `sources`."""
        members = [np.searchsorted(sources, own) for own in self.members]
        shares, sizes = self.weights[sources], np.bincount(sources)[sources]
        return type(self)(inputs, lambda: table, shares, members, self.index, completions=sizes)

    def with_values(self, fit: Posterior, groups: str, values: Mapping[str, Any]) -> Self:
        """The same subgroups, if every row had these values in some columns."""
        table = pd.DataFrame(dict(self.table.columns), self.table.labels, copy=False)
        rows = encode_whole(fit, table.assign(**values), groups, averaged=True)
        if not rows.complete.all() or (rows.inputs.gaps and any(map(pd.isna, values.values()))):
            raise ModelError(f"`at` cannot set a column to a missing value, as in {shown(values)}.")
        inputs = replace(apart(fit, rows, groups), gaps=None)
        return replace(self, inputs=inputs, read=lambda: _kept(rows), is_training=False)

    def sample(self, most: int, rng: np.random.Generator) -> Self:
        """The first subgroup, or if its rows are many, one from each run of equal weight."""
        if len(members := self.members[0]) <= most:
            return self
        ends = np.cumsum(self.weights[members])
        at = members[np.searchsorted(ends / ends[-1], (np.arange(most) + rng.random(most)) / most)]
        some = _compact(self.table.take(at))
        return type(self)(self.inputs[at], lambda: some, np.ones(most), [np.arange(most)])


def as_list(by: Any) -> list[Any]:
    return [] if by is None else [*by] if isinstance(by, list | tuple) else [by]


def _beside(values: Any, index: pd.Index, what: str) -> pd.Series:
    """A value for each row, from a Series that is matched by label or from an array."""
    if what == "weights":
        return pd.Series(array_column(what, values, index), index)
    values = by_label(values, index, what)
    if np.shape(values) != (len(index),):
        raise DataError(
            f"`by` takes columns' names, or a Series or array with a value for each of the "
            f"{len(index):,} rows, not {shown(values)}."
        )
    return pd.Series(values).set_axis(index)


def _weights(column: pd.Series) -> np.ndarray:
    values = array_column("weights", column, column.index)
    if (faulty := ~(np.isfinite(values) & (values >= 0))).any():
        raise DataError(
            f"`weights` must be numbers from 0 up, and are missing, negative or infinite in rows "
            f"{listing(column.index[faulty])}."
        )
    if not values.any():
        raise DataError("`weights` is 0 in every row, so there is nothing to average.")
    return values / values.max()


def _own_weights(fit: Posterior, data: Any, rows: Rows, roles: Collection[str]) -> np.ndarray:
    """New rows' weights by these roles of the fit, if they have the columns for that."""
    shares = pd.Series(1.0, rows.index[rows.complete])
    for role, expression in fit.encoder.expressions.items() if fit.formula else ():
        needed = columns_of(expression)
        if role == "weights" and needed == [ARRAY_COLUMNS[role]]:
            raise DataError(
                "The fit's weights were an array, so nothing tells how these rows count. Give "
                "their `weights`, or weights=1 to count them equally."
            )
        if role in roles and {*needed} <= {*column_names(data, **fit.encoder.reading)}:
            table = as_table(data, needed, **fit.encoder.reading)[rows.complete]
            shares *= role_values({role: expression}, Selection.of(table), {})[role]
    return _weights(shares)


def _divide(
    columns: list[pd.Series], weights: np.ndarray
) -> tuple[list[np.ndarray], pd.Index | None]:
    """The rows with any weight in each combination of the columns' values, and those in order."""
    if not columns:
        return [np.flatnonzero(weights)], None
    keys = pd.concat([column.reset_index(drop=True) for column in columns], axis=1)
    names = ["by" if column.name is None else column.name for column in columns]
    if len({*names}) < len(names):
        raise ModelError(f"The columns in `by` need different names, and have {listing(names)}.")
    grouped = keys.set_axis(names, axis=1).groupby(names, observed=True)
    codes, index = grouped.ngroup().fillna(-1).to_numpy(int), grouped.size().index
    if index.empty:
        raise DataError(f"No row has a value of {listing(names)}, so there is nothing to average.")
    if lacking := np.count_nonzero(codes < 0):
        _warn(f"{lacking:,} of {len(codes):,} rows lack {listing(names)}, and are in no subgroup.")
    codes = np.where(weights > 0, codes, -1)
    ends = np.cumsum(np.bincount(codes + 1, minlength=len(index) + 1))
    members = np.split(
        np.argsort(codes.astype(np.min_scalar_type(-len(index) - 1)), kind="stable"), ends[:-1]
    )[1:]
    if empty := [label for label, own in zip(index, members, strict=True) if not len(own)]:
        _warn(f"All the rows of {listing(empty)} have a weight of 0, so their average is NaN.")
    return members, index


def _kept(rows: Rows) -> Selection:
    assert rows.table is not None
    return _compact(rows.table)


def _compact(table: Selection) -> Selection:
    """The same rows, with no others in their columns."""
    at = np.asarray(table.positions)
    columns = {name: values[at] for name, values in table.columns.items()}
    return Selection(columns, table.kinds, table.index, range(len(at)), training=False)


def _warn(message: str) -> None:
    warnings.warn(message, FitWarning, stacklevel=6)
