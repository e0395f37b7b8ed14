"""Randomized quantile residuals (Dunn and Smyth 1996): a response's normal score under the fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism.replicates import follows_its_rows
from pmlcore.design import DesignRows, Rows
from pmlcore.errors import DataError, ModelError
from pmlcore.posterior import Posterior
from pmlcore.posterior.baseline import are_sparse
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws
from pmlcore.prediction.rows import encode, on_all_rows

PURPOSE = "a residual for each row"
CELLS, LEAST_DRAWS, MOST_DRAWS = 2**21, 64, 1000  # that new rows are averaged over
LEAST_EVENTS = 10  # in a stratum, on average


def residuals(fit: Posterior, data: Any, given: Mapping[str, Any] | None = None) -> pd.Series:
    """The quantile residuals of `data`, or with None of the training rows."""
    _require_baseline(fit)
    if data is not None:
        rows = encode(fit, data, "own", response=True, given=given)
    elif given:
        raise ModelError(f"Without `data`, residuals() has no option `{next(iter(given))}`.")
    else:
        rows = _training_rows(fit)
    at = _points(fit, data, rows)

    def scores(part: DesignRows, y: np.ndarray, split: np.ndarray) -> np.ndarray:
        predictive = at.over_draws(part)
        eta, parameters = fit.family.of_rows(predictive.eta, predictive.parameters)
        return _normal_scores(fit.family.base.tails(y, split, eta, parameters).mean(axis=-1))

    assert rows.response is not None
    y = np.atleast_2d(fit.family.encode(rows.response).T).T
    split = own_stream(fit, "residuals").random((len(y), 1))
    values = np.concatenate(at.in_pieces(rows.inputs, scores, y, split))
    return on_all_rows(pd.DataFrame({"residual": values}), rows)["residual"]


def _points(fit: Posterior, data: Any, rows: Rows) -> ParameterPoints:
    """The estimate, unless that follows the training rows closely.

    Then those rows take one draw, under which they are standard normal again (Johnson 2007), and
    new rows take the predictive distribution.
    """
    if not follows_its_rows(fit, len(fit.estimate) + sum(fit.edf.values()), fit.rows):
        return ParameterPoints.at_estimate(fit)
    draws = PosteriorDraws(fit, plug_in=False)
    if data is None or _trained_on(fit, data, rows):
        return ParameterPoints.spread_over(draws, 1)
    count = np.clip(CELLS // max(len(rows.inputs), 1), LEAST_DRAWS, MOST_DRAWS)
    return ParameterPoints.spread_over(draws, count)


def _normal_scores(tails: np.ndarray) -> np.ndarray:
    """From the lesser of the two tails, which has the digits. They stop at about 37."""
    scores = special.ndtri(np.maximum(tails.min(axis=0), 1e-300))
    return np.where(tails[0] < tails[1], scores, -scores)


def _training_rows(fit: Posterior) -> Rows:
    design = fit.training_rows(PURPOSE)
    assert design.response is not None
    complete = np.ones(design.rows, dtype=bool)
    return Rows(fit.kept_columns(design.inputs), complete, design.response.index, design.response)


def _trained_on(fit: Posterior, data: Any, rows: Rows) -> bool:
    if len(rows.inputs) < fit.rows:
        return False
    try:
        fit.provenance.rebuild_design(fit.encoder, data)
    except DataError:
        return False
    return True


def _require_baseline(fit: Posterior) -> None:
    seen = fit.follow_up
    if seen and fit.family.has_baseline and are_sparse(seen.strata, seen.events, LEAST_EVENTS):
        raise ModelError(
            f"With {seen.events:,} events in {seen.strata:,} strata, each baseline hazard only "
            "repeats its own rows, so residuals would say nothing. Use a group term such as "
            "(1 | g) in place of strata(g), or check the fit with proportional_hazards()."
        )
