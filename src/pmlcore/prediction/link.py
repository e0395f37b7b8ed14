"""The linear predictor of new rows, eta = X @ beta + offset + Z @ effects, with its interval."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.design import DesignRows
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.predictive import describe_draws


def link_intervals(fit: Posterior, rows: DesignRows, ends: np.ndarray, plug_in: bool) -> np.ndarray:
    """For each row, the (estimate, sd, lower, upper) of each linear predictor, side by side."""
    spread, centre = PosteriorDraws(fit, plug_in), PosteriorDraws.of(fit, plug_in)
    at_estimate = PosteriorDraws(fit, plug_in=True)
    has_effects = any(term.Z.any() for term in rows.groups)
    is_normal = fit.result.closed_form is not None and not (plug_in or has_effects)

    def piece(rows: DesignRows) -> np.ndarray:
        if fit.family.cutpoints:  # The design's intercept stands for minus the first cutpoint.
            rows = replace(rows, X=np.multiply(rows.X, np.arange(rows.X.shape[1]) > 0))
        if spread.is_student:
            return spread.student(rows).expected(ends)
        if is_normal:
            eta = at_estimate.over_draws(rows).eta[..., 0].ravel()
            sd = spread.errors(rows.X).ravel()
            table = np.column_stack([eta, sd, *(eta + z * sd for z in special.ndtri(ends))])
        else:
            eta = spread.over_draws(rows).eta
            table = describe_draws(eta.reshape(-1, eta.shape[-1]), ends)
            if centre.plug_in and not plug_in:
                table[:, 0] = centre.over_draws(rows).eta.mean(axis=-1).ravel()
        return np.hstack(np.split(table, len(fit.family.linear_predictors) or 1))

    return np.vstack(spread.in_pieces(rows, piece))


def by_class(fit: Posterior, wide: pd.DataFrame) -> pd.DataFrame:
    """A table of `link_intervals` with a row for each row and class but the reference."""
    classes = pd.Index([*fit.family.scores][1:], name="class")
    repeated = wide.index.repeat(len(classes))
    index = repeated.rename("row") if repeated.names == [None] else repeated
    table = pd.DataFrame(wide.to_numpy().reshape(-1, len(COLUMNS)), index, COLUMNS)
    return table.set_index(classes[np.tile(np.arange(len(classes)), len(wide))], append=True)
