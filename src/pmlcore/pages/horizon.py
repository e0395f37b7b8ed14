"""The time at which a report or a plot states survival."""

from collections.abc import Iterable

import numpy as np

from pmlcore.criticism.survival.cohorts import has_sparse_strata
from pmlcore.errors import ModelError
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event, training_times
from pmlcore.prediction.quantities import Of, Timed
from pmlcore.prediction.survival import least_follow_up, usual_time

LEAST_EVENTS = 0.1  # Survival says little at a time by which a smaller share of them has come.


def require_times(fits: Iterable[Posterior], time: float | None) -> None:
    if time is not None and not any(map(is_time_to_event, fits)):
        raise ModelError(
            "`time` is for a model of times to an event, such as Surv(time, event) with the cox "
            "or the weibull family. Leave it out."
        )


def stated_quantity(fit: Posterior, time: float | None = None) -> Of:
    """The mean, or survival at a time. It is "link" for a cox fit that cannot give that."""
    if not is_time_to_event(fit):
        return "mean"
    asked = None if time is None else Timed.asked(fit.family, "survival", time)
    if fit.design is None or has_sparse_strata(fit):
        return "link"
    of = asked or Timed("survival", usual_time(fit))
    if not fit.family.has_baseline:
        return of
    if asked:
        return of if of.time <= least_follow_up(fit) else "link"
    times = training_times(fit, "a report")
    share = np.mean(times.upper[times.happened] <= of.time)
    return "link" if share < LEAST_EVENTS and fit.design.strata is not None else of
