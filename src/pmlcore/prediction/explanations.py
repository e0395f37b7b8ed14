"""What each variable adds to a row's linear predictor, against the average training row.

A term's part is its value less its training mean. An interaction's is shared among its variables
by their Shapley values (Lundberg and Lee 2017), which no choice of origin or reference changes.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from pmlcore.design import Rows
from pmlcore.design.joint import COMPLETIONS
from pmlcore.design.products import Product, products
from pmlcore.design.survey import sum_by
from pmlcore.formula.limits import BLOCK_ROWS
from pmlcore.posterior import Posterior
from pmlcore.posterior.profile import shifts
from pmlcore.prediction.quantities import Quantity
from pmlcore.prediction.rows import Given, completed, encode_whole, on_all_rows, stacked

WITH_GAPS = 256  # rows that are completed at once
TIED = 1e-7  # the least part that a column has in a redundant one, beyond rounding


def explain(fit: Posterior, data: Any, groups: str, given: Given = None) -> pd.DataFrame:
    """A column for each variable, grouping and offset. The parts are those at the estimate.

    A row with gaps has the mean of its completions' parts.
    """
    rows, classes = (
        encode_whole(fit, data, groups, given=given),
        Quantity(fit.family, "link").classes,
    )
    size = WITH_GAPS if rows.inputs.gaps else max(len(rows.inputs), 1)
    pieces = []
    for some in (slice(k, k + size) for k in range(0, max(len(rows.inputs), 1), size)):
        own = replace(rows, inputs=rows.inputs[some], table=rows.table and rows.table.take(some))
        own, sources = completed(fit, own, COMPLETIONS)
        names, values = _parts(fit, own, classes)
        if rows.inputs.gaps:
            values = sum_by(sources, values) / np.bincount(sources)[:, None]
        pieces.append(values)
    wide = on_all_rows(pd.DataFrame(np.vstack(pieces)), rows)
    if classes:
        return stacked(wide, pd.Index(classes, name="class"), names)
    return wide.set_axis(names, axis=1)


def _parts(fit: Posterior, rows: Rows, classes: Sequence[Any]) -> tuple[list[str], np.ndarray]:
    """The contributions' names, and their values in each row with any classes side by side."""
    profile = fit.profile
    beta = np.atleast_2d(fit.unpack(fit.centre)[0])[: len(classes) or 1]
    beta, count = fit.redundancy.expand(beta.T), len(rows.inputs)
    parts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((count, beta.shape[1])))
    names, start = _column_names(fit), 0
    for product in products(fit.encoder):
        means: dict[tuple, np.ndarray] = {(): np.ones(len(product.columns))}
        for subset in product.subsets():
            means[subset] = profile.factors[start : (start := start + len(product.columns))]
        for some in (slice(k, k + BLOCK_ROWS) for k in range(0, max(count, 1), BLOCK_ROWS)):
            for name, part in _shapley(fit, product, means, beta, rows, some).items():
                parts[names[name]][some] += part
    for (name, shift), mean in zip(
        shifts(rows.inputs, fit.groups).items(), profile.shifts, strict=True
    ):
        parts[name] += (shift.T - mean).reshape(count, beta.shape[1])
    values = np.stack([np.zeros((count, beta.shape[1])), *parts.values()], axis=-1)[..., 1:]
    return [*parts], values.reshape(count, beta.shape[1] * len(parts))


def _shapley(
    fit: Posterior,
    product: Product,
    means: dict[tuple, np.ndarray],
    beta: np.ndarray,
    rows: Rows,
    some: slice,
) -> dict[str, np.ndarray]:
    """A subset is worth the term's mean with its variables at the row's values."""
    variables, beta = product.variables, beta[product.columns]
    X, table, size = rows.X[some], rows.table and rows.table.take(some), len(variables)
    shares = dict.fromkeys(variables, -means[variables] @ beta / size)
    for subset in product.subsets():
        others = tuple(name for name in variables if name not in subset)
        worth = product.factors(subset, fit.encoder, X, table) @ (means[others][:, None] * beta)
        for name in variables:
            orders = size * comb(size - 1, len(subset) - (name in subset))
            shares[name] = shares[name] + worth / (orders if name in subset else -orders)
    return shares


def _column_names(fit: Posterior) -> dict[str, str]:
    """Each variable's column. Those whose parts the training rows cannot tell apart share one."""
    terms, redundancy = products(fit.encoder), fit.redundancy
    names = np.array([*dict.fromkeys(name for product in terms for name in product.variables)])
    if not (len(redundancy.dropped) and len(names)):
        return {str(name): str(name) for name in names}
    has = np.zeros((len(names), fit.encoder.width))
    for product in terms:
        has[np.ix_(np.isin(names, product.variables), product.columns)] = 1
    sizes = fit.profile.sizes[redundancy.kept, None]
    tied = redundancy.expand(np.abs(redundancy.recipes) * sizes > TIED * redundancy.sizes + 1e-300)
    tied[redundancy.dropped] = np.eye(len(redundancy.dropped))
    together = has @ tied
    labels = connected_components(together @ together.T)[1]
    return {
        str(name): " & ".join(names[labels == own]) for name, own in zip(names, labels, strict=True)
    }
