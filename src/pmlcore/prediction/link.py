"""The linear predictor of new rows, eta = X @ beta + offset + Z @ effects, with its interval."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from pmlcore.design import DesignRows
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.streaming import Stream


def link_intervals(fit: Posterior, rows: DesignRows, ends: np.ndarray, plug_in: bool) -> np.ndarray:
    """For each row, the (estimate, sd, lower, upper) of the mean's linear predictor.

    Those of classes without an order are side by side.
    """
    spread, centre = PosteriorDraws(fit, plug_in), PosteriorDraws.of(fit, plug_in)
    rows = for_link(fit, rows)
    has_effects = any(term.Z.any() for term in rows.groups)
    count = len(fit.family.linear_predictors) or 1
    if (form := fit.result.closed_form) is None or plug_in or has_effects:
        table = Stream(spread, rows).links(ends)
        if centre.plug_in and not plug_in:
            table[..., 0] = Stream(centre, rows).links(ends[:0])[..., 0]
        return table[:, :count].reshape(len(rows), count * len(COLUMNS))
    at_estimate, scores = PosteriorDraws(fit, plug_in=True), special.stdtrit(form.tail_df, ends)

    def in_closed_form(rows: DesignRows) -> np.ndarray:
        if spread.is_student:
            return spread.student(rows).expected(ends)
        eta, sd = at_estimate.eta(rows)[..., 0].ravel(), spread.errors(rows.X).ravel()
        table = np.column_stack([eta, sd, *(eta + z * sd for z in scores)])
        return np.hstack(np.split(table[: count * len(rows)], count))

    return np.vstack(spread.in_pieces(rows, in_closed_form))


def for_link(fit: Posterior, rows: DesignRows) -> DesignRows:
    """The rows without the intercept, if cutpoints or a baseline hazard take its place."""
    if fit.layout.design_terms == fit.layout.terms:
        return rows
    X: Any = rows.X
    if isinstance(X, IndexedMatrix):
        X = replace(X, dense=X.dense * (X.places > 0))
    else:
        X = X * (np.arange(X.shape[1]) > 0)
    return replace(rows, X=X)
