"""A `Survey` from a table's weights, clusters and strata."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.evaluation import evaluate
from pmlcore.design.groups import Grouping
from pmlcore.design.roles import LABELS, SURVEY
from pmlcore.design.selection import Selection
from pmlcore.design.survey import Survey, by_level
from pmlcore.errors import DataError, FormulaError, listing
from pmlcore.formula.expressions import Call, Column, Constant, Expression, columns_of, walk
from pmlcore.io.labels import plain


def read_survey(
    roles: Mapping[str, Expression],
    rows: Selection,
    weights: np.ndarray | None,
    counts: np.ndarray | None,
    groups: Sequence[Grouping] = (),
) -> Survey | None:
    """The sampling design of the used `rows`, which have `weights` and occurred `counts` times.

    The table's other rows still show which units were sampled, as a subpopulation's errors need.
    """
    if not roles.keys() & SURVEY:
        return None
    if counts is not None and "cluster" not in roles:
        raise DataError(
            "With `weights` or `strata` each row is a sampling unit, so it cannot have a "
            "`frequency`. Write each row out as often as it occurred, or give `cluster` too."
        )
    total = effective = float(len(rows) if counts is None else counts.sum())
    if weights is not None and np.ptp(weights) > 1e-12 * weights.max():
        weights = weights / weights.max()
        weights /= np.average(weights, weights=counts)
        effective /= np.average(weights**2, weights=counts)
    else:
        weights = None
    survey = Survey(weights, *_units(roles, rows), total, float(effective))
    return survey.with_implied_clusters(groups)


def _units(
    roles: Mapping[str, Expression], rows: Selection
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """The `clusters`, `strata` and `sizes` of a survey. A cluster's label is its stratum's own."""
    given = {role: roles[role] for role in LABELS if role in roles}
    known = np.ones(len(rows.labels), dtype=bool)
    for name in columns_of(*given.values()):
        known &= ~pd.isna(rows.columns[name])
    known[rows.indexer] = True
    sampled = replace(rows, positions=range(len(known)) if known.all() else np.flatnonzero(known))
    used = rows.indexer if known.all() else (known.cumsum() - 1)[rows.indexer]

    strata, names = np.zeros(len(sampled), dtype=np.intp), [None]
    if "strata" in given:
        strata, names = _codes("strata", given["strata"], sampled)
    clusters, sizes, own = None, np.bincount(strata), strata[used]
    if "cluster" in given:
        codes, labels = _codes("cluster", given["cluster"], sampled)
        if len(names) > 1 and (by_level(codes, strata)[codes] != strata).any():
            codes = pd.factorize(strata * len(labels) + codes)[0]
        sizes = np.bincount(by_level(codes, strata))
        clusters = _renumbered(codes[used])[0]
        own = by_level(clusters, own)
    own, met = _renumbered(own)
    _require_two_units(sizes[met], [names[k] for k in met], "cluster" in given)
    return clusters, own, sizes[met]


def _codes(role: str, expression: Expression, rows: Selection) -> tuple[np.ndarray, Any]:
    _require_uncrossed(role, expression)
    is_column = isinstance(expression, Column)  # As floats, long IDs would run together.
    values = rows.column(expression.name) if is_column else evaluate(expression, rows, {})
    if np.ndim(values) != 1:
        raise FormulaError(f"`{role}` must be one column of labels.")
    if isinstance(values, pd.Categorical):
        return values.codes.astype(np.intp), values.categories
    codes, labels = pd.factorize(values, use_na_sentinel=False)
    return codes, labels


def _require_uncrossed(role: str, expression: Expression) -> None:
    """Refuse firm + year, which in R names two kinds of unit and here would add their labels."""
    crosses = isinstance(expression, Call) and expression.function in ("Add", "Mult", "Div")
    if crosses and not any(isinstance(part, Constant) for part in walk(expression)):
        raise FormulaError(
            f"`{role}` takes one column, and {expression.name} would do arithmetic on labels. For "
            "a sample in stages give the first stage's units, and for a panel its subjects. For "
            "every combination of several columns, make a column that names those."
        )


def _renumbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes without gaps, and those that occur."""
    occurs = np.bincount(codes) > 0
    return codes if occurs.all() else (occurs.cumsum() - 1)[codes], np.flatnonzero(occurs)


def _require_two_units(sizes: np.ndarray, names: list[Any], clustered: bool) -> None:
    if not (lonely := [name for name, size in zip(names, sizes, strict=True) if size < 2]):
        return
    unit = "cluster" if clustered else "row"
    if lonely == [None]:
        raise DataError(f"There is only one {unit}, so nothing shows how {unit}s vary.")
    which = "The stratum {} has" if len(lonely) == 1 else "The strata {} each have"
    which = which.format(listing(repr(plain(name)) for name in lonely))
    raise DataError(
        f"{which} only one {unit}, so nothing shows how "
        f"{unit}s vary there. Merge each such stratum with a similar one, or leave `strata` out. "
        "To study a subpopulation, keep the other rows and give them a weight of 0."
    )
