"""What a fit remembers of its training rows as a whole, which a saved fit keeps too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design import Design, DesignRows
from pmlcore.design.cells import two_values
from pmlcore.design.products import products
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import Column, calls_to, columns_of
from pmlcore.formula.limits import BLOCK_ROWS
from pmlcore.parallel import add
from pmlcore.posterior.groups import MEAN, GroupDraws


@dataclass(frozen=True, eq=False)
class Profile:
    """Averages over the rows, and the few values of the numbers that are compared by level.

    `factors` has the mean of `Product.factors` for each product and subset in turn. `shifts` has
    the mean of each of the `shifts`, and `sizes` each design column's mean absolute value.
    """

    factors: np.ndarray
    shifts: np.ndarray
    sizes: np.ndarray
    values: dict[str, list[float]]

    @classmethod
    def of(cls, design: Design, groups: Sequence[GroupDraws]) -> Self:
        encoder, count = design.encoder, len(design.matrix)
        shares = design.row_weights(design.weights)
        shares = np.ones(count) if shares is None else shares
        shares, table = shares / shares.sum(), Selection.of(design.table)
        pairs, sums = [(x, subset) for x in products(encoder) for subset in x.subsets()], None
        for some in (slice(start, start + BLOCK_ROWS) for start in range(0, count, BLOCK_ROWS)):
            rows = encoder, design.matrix[some], table.take(some)
            whole = shares[some] @ rows[1]
            means = [
                whole[x.columns]
                if subset == x.variables
                else shares[some] @ x.factors(subset, *rows)
                for x, subset in pairs
            ]
            sums = add(sums, (np.concatenate([[], *means]), shares[some] @ abs(rows[1])))
        beside = shifts(DesignRows(design.matrix, design.offset, None, design.groups), groups)
        means = [each @ shares for each in beside.values()]
        assert sums is not None
        return cls(sums[0], np.array(means), sums[1], _few_values(design, table))


def shifts(rows: DesignRows, groups: Sequence[GroupDraws]) -> dict[str, np.ndarray]:
    """What each grouping and the offset add to the mean's linear predictors (..., row)."""
    found: dict[str, Any] = {}
    for draws, term in zip(groups, rows.groups, strict=True):
        if term.owner.position == 0:
            found[term.name] = add(
                found.get(term.name), draws.known(term, np.array([MEAN]))[..., 0]
            )
    if rows.offset is not None:
        found["offset"] = rows.offsets[:, 0]
    return found


def _few_values(design: Design, table: Selection) -> dict[str, list[float]]:
    parts = design.encoder.parsed.variables if design.encoder.parsed else ()
    whole = [c.arguments[0] for c in calls_to("C", *parts) if isinstance(c.arguments[0], Column)]
    found: dict[str, list[float]] = {}
    for name in design.encoder.predictors:
        if table.kinds[name] == "number":
            x = table.column(name)
            x = x[~pd.isna(x)]
            values = np.unique(x) if name in columns_of(*whole) else two_values(x)
            found |= {} if values is None else {name: values.tolist()}
    return found
