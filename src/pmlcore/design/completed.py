"""The design of a table whose gaps hold imputed values."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial

import numpy as np
import pandas as pd

from pmlcore.design.arrays import after_ones
from pmlcore.design.building import recoded_terms
from pmlcore.design.design import Design
from pmlcore.design.selection import Selection


@dataclass(frozen=True, eq=False, kw_only=True)
class CompletedDesign(Design):
    """Its `table` has the imputed values, and its `given_table` the gaps."""

    _make_given_table: Callable[[], pd.DataFrame] = field(repr=False)

    @property
    def given_table(self) -> pd.DataFrame:
        return self._make_given_table()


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
