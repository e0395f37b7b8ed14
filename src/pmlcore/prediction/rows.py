"""From a table to the rows of the design that are predicted, and back to a table."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import DesignRows, Rows
from pmlcore.design.arrays import after_ones
from pmlcore.design.completions import Completions
from pmlcore.design.groups import NEW
from pmlcore.design.selection import Selection
from pmlcore.posterior import Posterior
from pmlcore.prediction.novelty import novelties
from pmlcore.prediction.population import POOL, regrouped, require_choice

Given = Mapping[str, Any] | None  # numbers for the new rows' offset or trials
Work = Callable[..., np.ndarray | pd.DataFrame]  # of a fit and some `DesignRows`


def encode_whole(
    fit: Posterior, data: Any, groups: str, averaged: bool = False, **needs: Any
) -> Rows:
    """The complete rows, with warnings for those that go beyond the training rows."""
    require_choice(groups)
    rows = fit.encoder.encode(data, grouped=groups == "own", **needs)
    for warning in novelties(fit, rows, own_groups=groups == "own", averaged=averaged):
        warnings.warn(warning, stacklevel=6)
    formula, layout = fit.encoder.parsed, fit.encoder.layout
    if not (formula and formula.filled and layout and rows.table and fit.joint):
        return rows
    gaps = Completions.of(fit.joint, formula, layout, rows.table)
    return replace(rows, inputs=replace(rows.inputs, gaps=gaps))


def completed(fit: Posterior, rows: Rows, count: int) -> tuple[Rows, np.ndarray]:
    """The complete rows with `count` completions in place of each that has gaps.

    It also gives the position of the row that each came from.
    """
    if not (gaps := rows.inputs.gaps):
        return rows, np.arange(len(rows.inputs))
    table, sources = gaps.completed(count), gaps.sources(count)
    inputs = recoded(fit, replace(rows.inputs, gaps=None)[sources], table)
    return Rows(inputs, np.ones(len(table), bool), table.index, None, table), sources


def recoded(fit: Posterior, inputs: DesignRows, table: Selection) -> DesignRows:
    """The same rows in the same groups, with the predictors that they have in a table."""
    assert fit.encoder.layout is not None
    X = fit.encoder.layout.fill(table)
    pairs = zip(fit.encoder.groups, inputs.groups, strict=True)
    groups = tuple(replace(own, Z=term.encode(table, labelled=False).Z) for term, own in pairs)
    return replace(inputs, X=after_ones(X) if fit.encoder.adds_intercept else X, groups=groups)


def for_each_row(fit: Posterior, rows: Rows, work: Work, *more: np.ndarray) -> pd.DataFrame:
    """The table that `work` makes of the rows and of `more`, with NaN for the incomplete ones."""
    if not (gaps := rows.inputs.gaps):
        return on_all_rows(pd.DataFrame(work(fit, rows.inputs, *more)), rows)
    kinds = (fit, np.flatnonzero(~gaps.lacking)), (fit.for_gaps, np.flatnonzero(gaps.lacking))
    parts = (
        pd.DataFrame(work(own, rows.inputs[at], *(x[at] for x in more))).set_axis(at)
        for own, at in kinds
        if len(at)
    )
    return on_all_rows(pd.concat(parts).sort_index(), rows)


def encode(fit: Posterior, data: Any, groups: str, **needs: Any) -> Rows:
    """`encode_whole` with only the kept columns, and with the effects that `groups` asks for."""
    rows = encode_whole(fit, data, groups, **needs)
    return replace(rows, inputs=regrouped(fit.kept_columns(rows.inputs), groups))


def apart(fit: Posterior, rows: Rows, groups: str) -> DesignRows:
    """The rows' inputs, in which each gap and each new level that they name has draws of its own.

    A level's follow from its label, so that they are the same in every call.
    """
    inputs = replace(rows.inputs, gaps=rows.inputs.gaps and rows.inputs.gaps.apart())
    if groups != "own" or rows.table is None:
        return inputs
    terms = list(rows.inputs.groups)
    for k, term in enumerate(fit.encoder.groups):
        if (terms[k].codes == NEW).any():
            labels = pd.DataFrame({name: rows.table.column(name) for name in term.labels})
            hashes = pd.util.hash_pandas_object(labels.astype(str), index=False).to_numpy()
            terms[k] = replace(terms[k], new_levels=hashes % POOL)
    return replace(inputs, groups=tuple(terms))


def on_all_rows(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Put NaN in the rows that had a missing value."""
    if not rows.complete.all():
        table = table.set_axis(np.flatnonzero(rows.complete)).reindex(range(len(rows.index)))
    return table.set_axis(rows.index)


def ordered_index(keys: Sequence[pd.Index]) -> pd.MultiIndex:
    """A MultiIndex with levels in order of appearance, which pandas slices without a warning."""
    codes, labels = zip(*(key.factorize() for key in keys), strict=True)
    return pd.MultiIndex(labels, codes, names=[key.name for key in keys])


def stacked(wide: pd.DataFrame, kinds: pd.Index, columns: Any) -> pd.DataFrame:
    """From the `columns` of each kind side by side, a row for each row and kind."""
    repeated = wide.index.repeat(len(kinds))
    index = repeated.rename("row") if repeated.names == [None] else repeated
    table = pd.DataFrame(wide.to_numpy().reshape(-1, len(columns)), index, columns)
    return table.set_index(kinds[np.tile(np.arange(len(kinds)), len(wide))], append=True)
