"""Predictions, densities and decisions for the rows of a table.

A fit that integrates averages over its posterior. One that optimizes predicts at its estimate,
though the intervals of `predict` still carry that estimate's uncertainty.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import DesignRows, Rows
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.losses import Loss
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.intervals import (
    class_probabilities,
    likeliest_class,
    mean_intervals,
    outcome_intervals,
    outcome_scale,
)
from pmlcore.prediction.link import by_class, link_intervals
from pmlcore.prediction.novelty import novelties
from pmlcore.prediction.population import regrouped, require_choice
from pmlcore.prediction.predictive import OneQuantile
from pmlcore.prediction.quantities import Quantity

Given = Mapping[str, Any] | None  # numbers for the new rows' offset or trials


def predict(
    fit: Posterior,
    data: Any,
    of: str,
    level: float,
    groups: str,
    plug_in: bool,
    given: Given = None,
) -> pd.DataFrame:
    of = Quantity.asked(fit.family, of, ("outcome", "link")).of
    if of == "outcome":
        _require_outcome(fit.family)
    require_choice(groups)
    if of == "link" and groups == "population":  # The effects have a mean of zero.
        groups = "typical"
    ends, rows = tails(level), encode(fit, data, groups, known=of == "outcome", given=given)
    if of == "link":
        wide = on_all_rows(pd.DataFrame(link_intervals(fit, rows.inputs, ends, plug_in)), rows)
        return (
            by_class(fit, wide) if fit.family.linear_predictors else wide.set_axis(COLUMNS, axis=1)
        )
    if fit.family.linear_predictors:
        return on_all_rows(likeliest_class(fit, rows.inputs, ends, groups, plug_in), rows)
    if of == "outcome":
        table = outcome_intervals(fit, rows.inputs, ends, plug_in)
    else:
        table = mean_intervals(fit, rows.inputs, ends, groups, plug_in, of)
    return on_all_rows(pd.DataFrame(table, columns=COLUMNS), rows)


def _require_outcome(family: Family) -> None:
    if family.linear_predictors:
        raise ModelError("Classes without an order have no interval. Use predict_proba.")
    if family.working:
        raise ModelError(
            f"This fit knows only the {family.working.level:g} quantile of an outcome. For an "
            "interval, fit the quantile at each of its ends."
        )


def predict_proba(
    fit: Posterior, data: Any, groups: str, plug_in: bool, given: Given = None
) -> pd.DataFrame:
    if not (scores := fit.family.scores):
        raise ModelError(
            f"The {fit.family.name} family has no classes. Use predict, or log_density."
        )
    rows, draws = encode(fit, data, groups, given=given), PosteriorDraws.of(fit, plug_in)
    probabilities = class_probabilities(draws, rows.inputs)
    return on_all_rows(pd.DataFrame(probabilities, columns=list(scores)), rows)


def log_density(fit: Posterior, data: Any, plug_in: bool, given: Given = None) -> pd.Series:
    rows = encode(fit, data, "own", response=True, given=given)
    assert rows.response is not None
    y = fit.family.encode(rows.response)
    values = PosteriorDraws.of(fit, plug_in).log_density(rows.inputs, y)
    return on_all_rows(pd.DataFrame({"log_density": values}), rows)["log_density"]


def decide(
    fit: Posterior, data: Any, loss: Loss, groups: str, plug_in: bool, given: Given = None
) -> pd.DataFrame:
    family = fit.family
    if family.scores:
        return loss.decide(predict_proba(fit, data, groups, plug_in, given), event=fit.event)
    rows = encode(fit, data, groups, known=True, given=given)
    draws = PosteriorDraws.of(fit, plug_in)

    def piece(inputs: DesignRows) -> np.ndarray:
        at = draws.at(inputs)
        if family.working:
            sigma = draws.values[:, fit.layout.sigma].mean()
            return loss.decide(OneQuantile(family.working.level, at.mean(), sigma)).to_numpy()
        return loss.decide(at).to_numpy()

    table = np.vstack(draws.in_pieces(rows.inputs, piece, scale=outcome_scale(family)))
    return on_all_rows(pd.DataFrame(table, columns=["action", "expected_loss"]), rows)


def encode(fit: Posterior, data: Any, groups: str, **needs: Any) -> Rows:
    """The complete rows' kept columns, with warnings for rows that go beyond the training rows."""
    require_choice(groups)
    rows = fit.encoder.encode(data, grouped=groups == "own", **needs)
    for warning in novelties(fit, rows, own_groups=groups == "own"):
        warnings.warn(warning, stacklevel=5)
    return replace(rows, inputs=regrouped(fit.kept_columns(rows.inputs), groups))


def on_all_rows(table: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Put NaN in the rows that had a missing value."""
    if not rows.complete.all():
        table = table.set_axis(np.flatnonzero(rows.complete)).reindex(range(len(rows.index)))
    return table.set_axis(rows.index)
