"""From new rows, as a table or arrays, to rows of a fit's design."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmlcore.design.arrays import (
    after_ones,
    as_matrix,
    as_response,
    complete_array_rows,
    in_fitted_order,
    row_labels,
)
from pmlcore.design.factors import only_answers
from pmlcore.design.gaps import require_defined, usable_rows, with_group_labels
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.roles import (
    ARRAY_COLUMNS,
    KNOWN,
    array_column,
    role_values,
    split_roles,
)
from pmlcore.design.rows import DesignRows
from pmlcore.design.selection import Selection
from pmlcore.design.times import Response, observe, stratum_codes
from pmlcore.errors import DataError, ModelError, near_miss
from pmlcore.formula.expressions import Column, Expression, columns_of
from pmlcore.io.labels import match_levels
from pmlcore.io.reading import as_table, column_names

if TYPE_CHECKING:
    from pmlcore.design.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows. `complete` and `index` cover all, and the rest only the complete ones."""

    inputs: DesignRows
    complete: np.ndarray
    index: pd.Index
    response: Response | None
    table: Selection | None = None  # None for arrays

    @property
    def X(self) -> np.ndarray:
        return self.inputs.X


def encode(
    encoder: Encoder,
    data: Any,
    response: bool,
    known: bool,
    grouped: bool,
    given: Mapping[str, Any],
    read_options: dict[str, Any],
) -> Rows:
    """Turn new rows into rows of the design. `Encoder.encode` describes the arguments."""
    offsets = encoder.parsed.offsets if encoder.parsed else ["offset"]
    needed = (*offsets, *(KNOWN if response or known else ()))
    roles, arrays = _roles(encoder, needed, given, data)
    if encoder.parsed is None:
        rows = _encode_arrays(encoder, data, response, roles, arrays)
    else:
        rows = _encode_table(encoder, data, response, grouped, roles, arrays, read_options)
    if encoder.adds_intercept:
        return replace(rows, inputs=replace(rows.inputs, X=after_ones(rows.X)))
    return rows


def _roles(
    encoder: Encoder, needed: tuple[str, ...], given: Mapping[str, Any], data: Any
) -> tuple[dict[str, Expression], dict[str, Any]]:
    """The expressions of the needed roles that the fit has, and the arrays that they read."""
    for role, values in given.items():
        if role not in ARRAY_COLUMNS:
            meant = near_miss(role, ["level", "groups", "time", "plug_in", *encoder.expressions])
            hint = f"Did you mean `{meant}`?" if meant else "Leave it out."
            raise ModelError(f"There is no option `{role}`. {hint}")
        if role not in encoder.expressions and values is not None:
            raise DataError(f"This fit was made without `{role}`. Leave it out.")
    texts, arrays = split_roles(given)
    for role, text in texts.items():
        if text not in arrays:
            raise DataError(f"For new rows `{role}` takes numbers, not the text {text!r}.")
    roles = {role: e for role, e in encoder.expressions.items() if role in needed}
    for role in filter(ARRAY_COLUMNS.__contains__, roles):
        was_array = (name := ARRAY_COLUMNS[role]) in columns_of(roles[role])
        if role in texts:
            # Numbers replace an array alone, if the formula has an offset(...) beside that.
            roles[role] = roles[role] if was_array else Column(name)
        elif was_array and (
            encoder.parsed is None or name not in column_names(data, **encoder.reading)
        ):
            raise DataError(
                f"The fit was given `{role}` as an array, so new rows need theirs too: pass "
                f"{role}=..., or fit with a column's name in place of the array."
            )
    return roles, {texts[role]: given[role] for role in roles if role in texts}


def _encode_table(
    encoder: Encoder,
    data: Any,
    response: bool,
    grouped: bool,
    roles: dict[str, Expression],
    arrays: dict[str, Any],
    read_options: dict[str, Any],
) -> Rows:
    assert encoder.parsed is not None and encoder.layout is not None
    left = encoder.parsed.response if response else None
    right = map(Column, encoder.parsed.predictors) if grouped else encoder.parsed.variables
    used = columns_of(left, *right, *roles.values())
    columns = [name for name in used if name not in arrays]
    # NA, and labels that differ in case, are settled against the fit's levels.
    options = {**read_options, **encoder.reading, "case": "keep", "na": "label"}
    options["types"] = {name: encoder.types[name] for name in columns}
    table = as_table(data, columns=list(columns), **options)
    levels = {
        name: tuple(dict.fromkeys(labels))
        for group in encoder.groups
        for name, labels in group.labels.items()
        if encoder.types[name] in ("factor", "yes/no")
    } | encoder.levels
    for name in columns:
        if name in levels or encoder.types[name] == "yes/no":
            table[name] = match_levels(table[name], levels.get(name, (False, True)))
        if encoder.types[name] == "yes/no" and name in columns_of(*encoder.parsed.variables):
            table[name] = only_answers(table[name])
    for name, values in arrays.items():
        table[name] = array_column(name, values, table.index)
    sides = filter(None, [left, *encoder.parsed.variables, *roles.values()])
    needs = [*sides, *map(Column, encoder.parsed.grouping_columns if grouped else ())]
    spared = encoder.parsed.sparing(left, *roles.values(), labels=True)
    rows, complete, _ = usable_rows(table, needs, encoder.layout.learned, spared=spared)
    rows = with_group_labels(encoder.parsed, rows)
    require_defined(encoder.parsed, encoder.layout, rows)
    observed = observe(encoder.parsed, rows, encoder.layout.learned) if left else None
    groups = tuple(group.encode(rows, grouped) for group in encoder.groups)
    values = role_values(roles, rows, encoder.layout.learned)
    inputs = DesignRows.of(encoder.layout.fill(rows), values, groups)
    if encoder.parsed.strata:
        inputs = replace(inputs, known=stratum_codes(encoder.parsed, encoder.layout, rows))
    return Rows(inputs, complete, table.index, observed, rows)


def _encode_arrays(
    encoder: Encoder,
    data: Any,
    response: bool,
    roles: dict[str, Expression],
    arrays: dict[str, Any],
) -> Rows:
    if response and not (isinstance(data, tuple) and len(data) == 2):
        raise DataError("This fit was made on arrays, so give the data as a pair (X, y).")
    given, y = data if response else (data, None)
    given = in_fitted_order(given, encoder.header, encoder.predictors)
    X, width = as_matrix(given), len(encoder.predictors)
    if X.shape == (width, 1) and np.ndim(given) == 1:
        X, given = X.T, None
    if X.shape[1] != width:
        raise DataError(f"X has {X.shape[1]:,} columns, but the fit has {width:,}.")
    labels = row_labels(given)
    index = pd.RangeIndex(len(X)) if labels is None else labels
    if response:
        y = as_response(y, len(X), labels, encoder.types["y"], encoder.conventions).set_axis(index)
    rows, complete, _ = complete_array_rows(X, y, arrays, labels)
    if not complete.all():
        X, y = X[complete], None if y is None else y[complete]
    require_moderate(X, encoder.predictors, index[complete], training=False)
    return Rows(DesignRows.of(X, role_values(roles, rows, {})), complete, index, y)
