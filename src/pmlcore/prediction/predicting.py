"""Predictions, densities and decisions for the rows of a table.

A fit that integrates averages over its posterior. One that optimizes predicts at its estimate,
though the intervals of `predict` still carry that estimate's uncertainty.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import DesignRows
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.losses import Loss
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.posterior.training import is_time_to_event
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.intervals import (
    class_intervals,
    class_probabilities,
    likeliest_class,
    mean_intervals,
    outcome_intervals,
    outcome_scale,
)
from pmlcore.prediction.link import link_intervals
from pmlcore.prediction.population import require_choice
from pmlcore.prediction.predictive import OneQuantile
from pmlcore.prediction.quantities import Quantity, Timed
from pmlcore.prediction.rows import Given, encode, for_each_row, stacked
from pmlcore.prediction.survival import (
    check_follow_up,
    event_probabilities,
    median_intervals,
    timed_intervals,
    warn_of_medians,
    warn_of_tails,
)


def predict(
    fit: Posterior,
    data: Any,
    of: str,
    level: float,
    groups: str,
    plug_in: bool,
    time: Any = None,
    given: Given = None,
) -> pd.DataFrame:
    if time is not None:
        return _at_times(fit, data, of, level, groups, plug_in, time, given)
    quantity, groups = asked(fit, of, groups)
    ends, rows = tails(level), encode(fit, data, groups, known=of == "outcome", given=given)
    is_pooled = groups == "population" and fit.groups and is_time_to_event(fit)
    from_curves = of == "median" and (fit.family.has_baseline or is_pooled)
    check_follow_up(fit, rows, [of])

    def intervals(fit: Posterior, inputs: DesignRows) -> np.ndarray | pd.DataFrame:
        if of == "link":
            return link_intervals(fit, inputs, ends, plug_in)
        if of == "probability":
            return class_intervals(fit, inputs, ends, groups, plug_in)
        if fit.family.linear_predictors:
            return likeliest_class(fit, inputs, ends, groups, plug_in)
        if from_curves:
            return median_intervals(fit, inputs, ends, groups, plug_in)
        if of == "outcome":
            return outcome_intervals(fit, inputs, ends, plug_in)
        return mean_intervals(fit, inputs, ends, groups, plug_in, of)

    table = for_each_row(fit, rows, intervals)
    if of in ("link", "probability") and quantity.classes:
        return stacked(table, pd.Index(quantity.classes, name="class"), COLUMNS)
    if fit.family.linear_predictors:
        return table
    if from_curves:
        warn_of_medians(table.to_numpy()[rows.complete, 0])
    if of in ("mean", "median", "outcome") and not fit.family.has_baseline:
        warn_of_tails(fit, rows.inputs, of)
    return table.set_axis(COLUMNS, axis=1)


def asked(fit: Posterior, of: str, groups: str) -> tuple[Quantity, str]:
    """What a user asks of each row, without a time, and the `groups` that give it."""
    quantity = Quantity.asked(fit.family, of, ("outcome", "link"))
    if of == "outcome":
        _require_outcome(fit.family)
    require_choice(groups)
    # The effects have a mean of zero.
    return quantity, "typical" if of == "link" and groups == "population" else groups


def asked_times(fit: Posterior, of: str, time: Any) -> tuple[list[Timed], pd.Index | None]:
    """The quantity at each time, and the times as an index if they came as several."""
    if not (times := [time] if np.ndim(time) == 0 else list(time)):
        raise ModelError("`time` is empty. Give one or more numbers.")
    index = pd.Index(times, name="time") if np.ndim(time) else None
    return [Timed.asked(fit.family, of, own) for own in times], index


def _at_times(
    fit: Posterior,
    data: Any,
    of: str,
    level: float,
    groups: str,
    plug_in: bool,
    time: Any,
    given: Given,
) -> pd.DataFrame:
    """Several times give a row for each row and time."""
    wanted, times = asked_times(fit, of, time)
    ends, rows = tails(level), encode(fit, data, groups, given=given)
    check_follow_up(fit, rows, wanted)

    def intervals(fit: Posterior, inputs: DesignRows) -> np.ndarray:
        return np.hstack([timed_intervals(fit, inputs, ends, groups, plug_in, x) for x in wanted])

    wide = for_each_row(fit, rows, intervals)
    return wide.set_axis(COLUMNS, axis=1) if times is None else stacked(wide, times, COLUMNS)


def _require_outcome(family: Family) -> None:
    if family.linear_predictors:
        raise ModelError(
            "Classes without an order are no numbers, and have no interval. Use predict_proba, "
            'or of="probability".'
        )
    if family.has_baseline:
        raise ModelError(
            "A cox fit knows nothing past the last follow-up, and so has no mean time and no "
            'outcomes. Ask for of="survival" with a `time`, or for "median".'
        )
    if family.working:
        raise ModelError(
            f"This fit knows only the {family.working.level:g} quantile of an outcome. For an "
            "interval, fit the quantile at each of its ends."
        )


def predict_proba(
    fit: Posterior, data: Any, groups: str, plug_in: bool, time: Any = None, given: Given = None
) -> pd.DataFrame:
    if time is not None or fit.follow_up:
        of = Timed.asked(fit.family, "survival", time)
        rows, classes = encode(fit, data, groups, given=given), fit.family.classes
        assert classes is not None
        check_follow_up(fit, rows, [of])
        chances = for_each_row(fit, rows, partial(event_probabilities, plug_in=plug_in, of=of))
        return chances.set_axis(list(classes.labels), axis=1)
    if not (scores := fit.family.scores):
        raise ModelError(
            f"The {fit.family.name} family has no classes. Use predict, or log_density."
        )

    def probabilities(fit: Posterior, inputs: DesignRows) -> np.ndarray:
        return class_probabilities(PosteriorDraws.of(fit, plug_in), inputs)

    rows = encode(fit, data, groups, given=given)
    return for_each_row(fit, rows, probabilities).set_axis(list(scores), axis=1)


def log_density(fit: Posterior, data: Any, plug_in: bool, given: Given = None) -> pd.Series:
    rows = encode(fit, data, "own", response=True, given=given)
    assert rows.response is not None
    check_follow_up(fit, rows, ["outcome"])

    def densities(fit: Posterior, inputs: DesignRows, y: np.ndarray) -> np.ndarray:
        return PosteriorDraws.of(fit, plug_in).log_density(inputs, y)

    table = for_each_row(fit, rows, densities, fit.family.encode(rows.response))
    return table[0].rename("log_density")


def decide(
    fit: Posterior,
    data: Any,
    loss: Loss,
    groups: str,
    plug_in: bool,
    time: Any = None,
    given: Given = None,
) -> pd.DataFrame:
    family = fit.family
    by_time = fit.follow_up and (family.has_baseline or loss.scores != "number")
    if family.scores or by_time or time is not None:
        chances = predict_proba(fit, data, groups, plug_in, time, given)
        return loss.at(data, **fit.encoder.reading).decide(chances, event=fit.event)
    rows = encode(fit, data, groups, known=True, given=given)

    def piece(draws: PosteriorDraws, inputs: DesignRows) -> np.ndarray:
        at = draws.at(inputs)
        if family.working:
            sigma = draws.values[:, fit.layout.sigma].mean()
            return loss.decide(OneQuantile(family.working.level, at.mean(), sigma)).to_numpy()
        return loss.decide(at).to_numpy()

    def decisions(fit: Posterior, inputs: DesignRows) -> np.ndarray:
        draws, scale = PosteriorDraws.of(fit, plug_in), outcome_scale(family)
        return np.vstack(draws.in_pieces(inputs, partial(piece, draws), scale=scale))

    table = for_each_row(fit, rows, decisions)
    warn_of_tails(fit, rows.inputs, "outcome")
    return table.set_axis(["action", "expected_loss"], axis=1)
