"""The events that rows had, beside those that a fit expects over the time that they were at risk.

Under the model the difference has a mean of 0 and the expected number as its variance, however rows
enter and are censored. An event in an interval gets a time that is drawn from the fit.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmlcore.criticism.survival.risk_sets import PURPOSE, RiskSets
from pmlcore.families.censored import Censored, Continuous
from pmlcore.families.contract import Parameters
from pmlcore.nonparametric.risk_sets import frequencies, rows_of
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.posterior.training import training_times
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws

TINY = 1e-300


class Events(NamedTuple):
    """The observed and expected events per observation, as (row) or (row, period)."""

    observed: np.ndarray
    expected: np.ndarray


def martingales(fit: Posterior, rows: np.ndarray) -> Events:
    """The rows' observed and expected events at the estimate.

    Estimated group effects follow their own rows, so with groups a draw is used.
    """
    if fit.family.has_baseline:
        sets = RiskSets.of(fit, drawn=bool(fit.groups))
        counts = frequencies(sets.rows, fit.training_rows(PURPOSE).fitted_counts)
        return Events((sets.events / counts)[rows], (sets.expected() / counts)[rows])
    at = ParameterPoints.at_estimate(fit)
    if fit.groups:
        at = ParameterPoints.spread_over(PosteriorDraws(fit, plug_in=False), 1)
    observed, expected = next(by_period(at, rows, np.empty(0)))
    return Events(observed[:, 0], expected[:, 0])


def by_period(at: PosteriorDraws, rows: np.ndarray, cuts: np.ndarray) -> Iterator[Events]:
    """A censored family's events at each draw, in the periods that end at the `cuts` and after."""
    fit, family = at.fit, at.fit.family.base
    assert isinstance(family, Censored)
    times, rng = rows_of(training_times(fit, PURPOSE), rows), own_stream(fit, "events")
    predictive = at.over_draws(fit.kept_columns(fit.training_rows(PURPOSE).inputs[rows]))
    vague = times.happened & ~times.exact
    for k in range(predictive.eta.shape[-1]):
        eta, *parameters = (x[..., k : k + 1] for x in (predictive.eta, *predictive.parameters))
        survival = partial(_survival, family.inner, *fit.family.of_rows(eta, parameters))
        entry, leaving = survival(times.entry[:, None]), survival(times.lower[:, None])
        edges, period = survival(cuts[None]), np.searchsorted(cuts, times.last)
        if vague.any():
            lost = vague[:, None] * (leaving - survival(times.upper[:, None]))
            leaving = leaving - lost * rng.random(lost.shape)
            period = np.where(vague, np.sum(edges > leaving, axis=1), period)
        watched = np.hstack([entry, np.clip(edges, leaving, entry), leaving])
        observed = times.happened[:, None] & np.equal.outer(period, range(len(cuts) + 1))
        yield Events(1.0 * observed, -np.diff(np.log(np.maximum(watched, TINY))))


def _survival(
    family: Continuous, eta: np.ndarray, parameters: Parameters, times: np.ndarray
) -> np.ndarray:
    """Survival (row, time), at the rows' own times or at common ones, even outside the support."""
    low, high = family.support
    if not (inside := (low < times) & (times < high)).any():
        return np.broadcast_to(1.0 * (times <= low), (len(eta), times.shape[1]))
    safe: Any = np.where(inside, times, 0.5)
    return np.where(inside, family.survival(safe, eta, parameters), times <= low)
