"""Whether a censored family's curves miss the observed ones by more than chance.

Events are counted by cohort and period, and compared with those expected (Hjort 1990). At a draw
from the posterior, the deviance of the cells is chi-squared with a df for each (Johnson 2007). Its
mean over a few draws varies less than that, so the test errs towards silence. Under a survey's
design it is divided by the design effect (Rao and Scott 1981).
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from pmlcore.criticism.misfits.score_tests import Test
from pmlcore.criticism.survival.cohorts import PURPOSE, Cohorts
from pmlcore.criticism.survival.martingales import by_period
from pmlcore.design import Times
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import checked_rows, design_effect, responses, sampling_units
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws

ROWS, DRAWS = 50_000, 8
MOST_PERIODS, EVENTS_IN_PERIOD = 8, 15


def agreement(fit: Posterior, divisions: Sequence[Cohorts]) -> list[Test]:
    """A test for each way to divide the rows. Several cohorts have half as many periods as one."""
    rows = checked_rows(fit, ROWS)
    times = Times.of(responses(fit, PURPOSE)[rows])
    events = times.upper[times.happened]
    periods = 2 * int(np.clip(len(events) // (2 * EVENTS_IN_PERIOD), 2, MOST_PERIODS // 2))
    # Short periods at the two ends, where the shapes of distributions differ most.
    shares = (1 - np.cos(np.pi * np.arange(1, periods) / periods)) / 2
    cuts = np.quantile(events if len(events) else times.last, shares, method="nearest")
    at, totals = ParameterPoints.spread_over(PosteriorDraws(fit, False), DRAWS), []
    for found in by_period(at, rows, cuts):
        cells = [[_cells(x, cohorts.codes[rows]) for x in found] for cohorts in divisions]
        totals.append([_deviance(*pair) for pair in cells])
    effect = design_effect(np.subtract(*found).sum(axis=1), sampling_units(fit, rows))
    return [Test(statistic / effect, round(df)) for statistic, df in np.mean(totals, axis=0)]


def _cells(events: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Totals (period, cohort)."""
    cells = np.array([np.bincount(codes, period) for period in events.T])
    return cells if cells.shape[1] == 1 else cells[::2] + cells[1::2]


def _deviance(observed: np.ndarray, expected: np.ndarray) -> tuple[float, int]:
    used = expected > 0
    return 2 * special.kl_div(observed[used], expected[used]).sum(), used.sum()
