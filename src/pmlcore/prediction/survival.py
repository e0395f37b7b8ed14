"""Predictions of a time to an event, none of which goes past the last follow-up in silence.

A Cox model has no answer there, and gives NaN. A time model goes on by its formula, with a warning.
"""

import warnings
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.design import DesignRows, Rows
from pmlcore.design.times import SAME_TIME
from pmlcore.errors import ExtrapolationWarning, ModelError
from pmlcore.io.files import row_error
from pmlcore.nonparametric import horizon
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS
from pmlcore.posterior.training import is_time_to_event, training_times
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws
from pmlcore.prediction.intervals import mean_intervals
from pmlcore.prediction.population import are_new
from pmlcore.prediction.quantities import Of, Timed

MOST_UNSEEN = 0.1  # of a row's distribution past the last follow-up, before its mean rests on that


def timed_intervals(
    fit: Posterior, rows: DesignRows, ends: np.ndarray, groups: str, plug_in: bool, of: Timed
) -> np.ndarray:
    """(estimate, sd, lower, upper) of each row's survival or restricted mean at a time."""

    def intervals(rows: DesignRows) -> np.ndarray:
        table = mean_intervals(fit, rows, ends, groups, plug_in, of)
        optimized = fit.result.estimate is not None and not plug_in
        if optimized:  # Before the first event the estimate is 1, which no draw is.
            table[:, 3] = np.maximum(table[:, 3], table[:, 0])
        if (
            optimized
            and groups != "population"
            and fit.family.has_baseline
            and of.name == "survival"
        ):
            error = _first_order_error(fit, rows, of.time, table[:, 0])
            table[:, 1] = np.where(error > 0, error, table[:, 1])
        return table

    return within_follow_up(fit, rows, of.time, intervals, len(COLUMNS))


def event_probabilities(fit: Posterior, rows: DesignRows, plug_in: bool, of: Timed) -> np.ndarray:
    """Each row's chances of no event by a time, and of one."""
    draws = PosteriorDraws.of(fit, plug_in)

    def chances(rows: DesignRows) -> np.ndarray:
        survival = _means(draws, rows, of)
        return np.column_stack([survival, 1 - survival])

    return within_follow_up(fit, rows, of.time, chances, 2)


def median_intervals(
    fit: Posterior, rows: DesignRows, ends: np.ndarray, groups: str, plug_in: bool
) -> np.ndarray:
    """The interval of each row's median time.

    The estimate is the middle draw, and what a Cox model's curve does not reach is NaN.
    """
    spread, centre = PosteriorDraws(fit, plug_in), PosteriorDraws.of(fit, plug_in)

    def draws_of(draws: PosteriorDraws, rows: DesignRows) -> np.ndarray:
        return np.sort(draws.each(rows, groups, "median"), axis=1)

    def piece(rows: DesignRows) -> np.ndarray:
        drawn = draws_of(spread, rows)
        middle = drawn if centre.plug_in == plug_in else draws_of(centre, rows)
        with np.errstate(invalid="ignore"):
            sd = drawn.std(axis=1)
        places = np.maximum(np.ceil(ends * drawn.shape[1]) - 1, 0).astype(int)
        return np.column_stack([middle[:, (middle.shape[1] - 1) // 2], sd, drawn[:, places]])

    table = np.vstack(spread.in_pieces(rows, piece))
    return np.where(np.isfinite(table), table, np.nan)


def warn_of_medians(medians: np.ndarray) -> None:
    if (unreached := np.isnan(medians)).any():
        _warn(
            f"In {_some(unreached)} the survival curve stays above a half up to the last "
            'follow-up, so the median is NaN. Ask for of="restricted_mean" with a `time`.'
        )


def warn_of_tails(fit: Posterior, rows: DesignRows, of: str) -> None:
    """Say if a time model's mean, median or outcome rests on times that no row was watched for."""
    family, seen = fit.family.base, fit.follow_up
    if not (seen and seen.right and is_time_to_event(fit)):
        return
    has_new = are_new(rows.groups).any()  # Only a new group's effect needs many draws.
    at = PosteriorDraws(fit, plug_in=True) if has_new else ParameterPoints.at_estimate(fit)
    unseen = _means(at, rows, Timed("survival", seen.last))
    if (beyond := unseen > (0.5 if of == "median" else MOST_UNSEEN)).any():
        _warn(
            f"In {_some(beyond)} the {of} rests on times past the last follow-up, "
            f"{seen.last:,.6g}, and so on the shape of the {family.name} distribution alone. "
            'of="restricted_mean" with a `time` does not.'
        )


def usual_time(fit: Posterior) -> float:
    """A round time at which to state survival, up to which every stratum was followed."""
    design = fit.training_rows("a choice of `time`")
    times = training_times(fit, "a choice of `time`")
    time = horizon(times, design.weights)
    if design.strata is not None and (least := least_follow_up(fit)) < time:
        unit = 10 ** np.floor(np.log10(least)) if least else 1
        return float(least // unit * unit)
    return time


def require_average(fit: Posterior, of: Of, rows: DesignRows) -> None:
    """Refuse an average over rows that some of them have no part in, or warn."""
    if fit.family.has_baseline and of == "median":
        raise ModelError(
            "Under a cox fit some rows may never reach a median. Average "
            'of="restricted_mean" or "survival", with a `time`.'
        )
    if isinstance(of, Timed) and fit.family.has_baseline:
        _require_strata(fit, rows, pd.RangeIndex(len(rows)))
        if of.time > (least := _follow_up(fit, rows).min()) * (1 + SAME_TIME):
            where = " in one of the strata" * bool(fit.follow_up and fit.follow_up.strata > 1)
            raise ModelError(
                f"The last follow-up{where} is at {least:,.6g}, and a cox fit knows nothing after "
                f"it. Give a `time` up to that, not {of.time:,.6g}."
            )
    elif isinstance(of, Timed):
        _warn_of_time(fit, of.time)
    elif of in ("mean", "median", "outcome") and fit.follow_up and not fit.family.has_baseline:
        warn_of_tails(fit, fit.kept_columns(rows), str(of))


def check_follow_up(fit: Posterior, rows: Rows, wanted: Iterable[Of]) -> None:
    """Refuse the rows that have no baseline hazard, and warn of times past the last follow-up."""
    for of in wanted:
        if fit.family.has_baseline and of != "link":
            _require_strata(fit, rows.inputs, rows.index[rows.complete])
        if not isinstance(of, Timed):
            continue
        if not fit.family.has_baseline:
            _warn_of_time(fit, of.time)
        elif (past := of.time > (last := _follow_up(fit, rows.inputs)) * (1 + SAME_TIME)).any():
            alike = rows.inputs.known is None
            where = f", {last[0]:,.6g}" if alike else f" in the stratum of {_some(past)}"
            _warn(
                f"The time {of.time:,.6g} is past the last follow-up{where}. A cox fit knows "
                'nothing there, so the answer is NaN. To go on by assumption, use family="weibull".'
            )


def within_follow_up(
    fit: Posterior,
    rows: DesignRows,
    time: float,
    work: Callable[[DesignRows], np.ndarray],
    columns: int,
) -> np.ndarray:
    """The `work`, with NaN where a Cox fit knows nothing."""
    if not fit.family.has_baseline:
        return work(rows)
    if (known := time <= _follow_up(fit, rows) * (1 + SAME_TIME)).all():
        return work(rows)
    table = np.full((len(rows), columns), np.nan)
    table[known] = work(rows[known])
    return table


def _follow_up(fit: Posterior, rows: DesignRows) -> np.ndarray:
    """The last time in each row's stratum, or NaN."""
    return fit.baseline.follow_up(np.zeros(len(rows), int) if rows.known is None else rows.known)


def _require_strata(fit: Posterior, rows: DesignRows, index: pd.Index) -> None:
    if (unseen := np.isnan(_follow_up(fit, rows))).any():
        message = (
            f"In {_some(unseen)} the levels in strata() come in a combination that no training row "
            "had, so there is no baseline hazard for it."
        )
        raise row_error(message, index, unseen, "The fit has not seen this combination of strata")


def _warn_of_time(fit: Posterior, time: float) -> None:
    seen, family = fit.follow_up, fit.family.base
    if seen and time > seen.last and is_time_to_event(fit):
        _warn(
            f"The time {time:,.6g} is past the last follow-up, {seen.last:,.6g}, so the answer "
            f"rests on the shape of the {family.name} distribution alone."
        )


def _first_order_error(
    fit: Posterior, rows: DesignRows, time: float, survival: np.ndarray
) -> np.ndarray:
    """The standard error that R's survfit gives."""
    draws = PosteriorDraws(fit, plug_in=False)

    def variance(rows: DesignRows) -> np.ndarray:
        each = draws.hazards.by_stratum
        return each(
            lambda own, eta: own.log_hazard_variance(time, eta), draws.eta(rows), rows.known
        )[:, 0]

    return -special.xlogy(survival, survival) * np.sqrt(
        np.concatenate(draws.in_pieces(rows, variance))
    )


def _means(draws: PosteriorDraws, rows: DesignRows, of: Timed) -> np.ndarray:
    return np.concatenate(draws.in_pieces(rows, lambda x: draws.over_draws(x, of=of).mean()))


def least_follow_up(fit: Posterior) -> float:
    """The time up to which every stratum was followed."""
    design = fit.training_rows("an average over them")
    codes = np.zeros(design.rows) if design.strata is None else design.strata
    last = pd.Series(training_times(fit, "an average over them").last)
    return float(last.groupby(codes).max().min())


def _some(rows: np.ndarray) -> str:
    return "the row" if len(rows) == 1 else f"{rows.sum():,} of the {len(rows):,} rows"


def _warn(message: str) -> None:
    warnings.warn(message, ExtrapolationWarning, stacklevel=6)
