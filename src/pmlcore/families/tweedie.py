"""Amounts with exact zeros, such as claims and rainfall (Jorgensen 1987)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore._native.likelihoods import tweedie
from pmlcore._native.prediction import compound, links
from pmlcore.design.response import refuse_values
from pmlcore.errors import DataError
from pmlcore.families.contract import Family, NullModel, Parameters
from pmlcore.families.katz import HUGE
from pmlcore.families.parameters import (
    LARGEST_LOG,
    Boundary,
    DistributionalParameter,
    Link,
    LinkNormal,
)
from pmlcore.families.statistics import LogTotal, Moments, Statistics

LIKE_COUNTS = "The response keeps to multiples of one amount, or varies in proportion to its mean"
# Nearer to 1 the density has a sharp mode at each multiple, and the likelihood many chance peaks.
POISSON = Boundary(-1, 1.01, LIKE_COUNTS, "poisson", firm=True)
GAMMA = Boundary(1, 1.999, "The response varies like gamma amounts, which have no zeros", "gamma")
DISPERSION = DistributionalParameter("dispersion", information=0.5, spike=-1)
POWER = DistributionalParameter("power", Link(1, 2), boundaries=(POISSON, GAMMA))
MIDDLE_POWER = 1.5
# Whole numbers are taken for counts below this mean, and this variance over the mean.
COUNT_MEAN, COUNT_SPREAD = 50, 10
FOR_DISCRETE = 'Use family="negative_binomial" or "poisson" for counts, "logit" for two values'
REACH, MOST_TERMS = 7, 60  # of a sum over a Poisson number, the first in sds
MANY_DRAWS = 100  # Their Monte Carlo error is far above that of an interpolated quantile.


@dataclass(frozen=True)
class Tweedie(Family):
    """Mean exp(eta), and variance dispersion * mean^power, with a power between 1 and 2.

    An outcome is the sum of a Poisson number of gamma amounts, and is zero if there are none.
    """

    name = "tweedie"
    ratio = "mean ratio"
    log_link = True
    unbounded = "The response is zero in all the rows that are set apart by {terms}"

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return DISPERSION, POWER

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for amounts with zeros: the terms add up to the logarithm of the mean"

    def learn(self, response: pd.Series, event: object = None) -> Self:
        """Refuse discrete amounts: as the power nears 1, the density on a lattice has no bound.

        That spike is out of reach where the amounts are far larger than their rounding.
        """
        self.refuse_event(event)
        if kind := discrete_kind(self.encode(response)):
            raise DataError(
                f"The response {response.name!r} holds {kind}, on which the tweedie likelihood "
                f"has no maximum. {FOR_DISCRETE}, or give the amounts with more digits."
            )
        return self

    def encode(self, response: pd.Series) -> np.ndarray:
        y = super().encode(response)
        advice = 'The tweedie family is for amounts from 0 up. Use family="gaussian".'
        refuse_values(response, y < 0, "negative", advice)
        return y

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return np.column_stack([y, np.log(np.where(y > 0, y, 1))])

    def kernel(self) -> tweedie.Tweedie:
        return tweedie.Tweedie()

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        exposure = LogTotal.of(np.zeros(len(y)) if offset is None else offset, frequency)
        return Moments.of(y[:, 0], frequency), exposure

    def null_model(self, statistics: Statistics) -> NullModel:
        """Centred on all the amounts over all the exposure.

        The dispersion has y's unit to the power 2 - power. Its prior is centred where the middle
        power would put it, and is wider by as much as another power could move that, so that the
        unit does not decide the power.
        """
        amounts, exposure = statistics
        mean = amounts.mean or 1.0
        varies = amounts.sd > 1e-14 * mean
        squared_cv = (amounts.sd / mean) ** 2 if varies else 1.0
        dispersion = squared_cv * mean ** (2 - MIDDLE_POWER)
        priors = LinkNormal(dispersion, np.hypot(3, np.log(mean) / 2)), LinkNormal(MIDDLE_POWER, 1)
        return NullModel(
            centre=np.log(mean * amounts.count) - exposure.value,
            unit=1.0,
            information=1 / squared_cv,
            parameters=(dispersion, MIDDLE_POWER),
            parameter_priors=priors,
            only_value=None if varies else float(amounts.mean),
        )

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta)[0]

    def mean_kernel(self) -> links.Link:
        return links.Exponential()

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return parameters[0] * self.mean(np.minimum(parameters[1] * eta, 2 * LARGEST_LOG), ())

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        """Sums over the number of amounts, which step over some numbers where those are many."""
        log_count, log_shape = _log_count_and_shape(eta, parameters)
        count, shape = np.exp(log_count.clip(-LARGEST_LOG, np.log(HUGE))), np.exp(log_shape)
        x = y * count * shape * np.exp(-eta.clip(-LARGEST_LOG, LARGEST_LOG))
        low = np.maximum(np.floor(count - REACH * count**0.5), 1)
        span = count + REACH * (1 + count**0.5) - low
        step, sums, total = np.ceil(span / MOST_TERMS), np.zeros((2, *x.shape)), 1e-300
        for k in range(int(np.max(span / step, initial=0)) + 1):
            n = low + k * step
            chance = np.exp(n * np.log(count) - count - special.gammaln(n + 1))
            sums += chance * [special.gammainc(n * shape, x), special.gammaincc(n * shape, x)]
            total = total + chance
        below, above = sums / total * -np.expm1(-count)
        zero, share = np.exp(-count), np.where(y > 0, 1, split)
        return np.array([below + zero * share, above + zero * (1 - share)])

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        arguments = np.broadcast_arrays(
            np.asarray(u, float), *_log_count_and_shape(eta, parameters)
        )
        shape = arguments[0].shape
        draws = shape[-1] if shape else 1
        shares, log_count, log_shape = (x.reshape(-1, max(draws, 1)) for x in arguments)
        multiples = compound.quantiles(shares, log_count, log_shape, draws >= MANY_DRAWS)
        return multiples.reshape(shape) * self.mean(np.minimum(eta, LARGEST_LOG), ())

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        log_count, log_shape = _log_count_and_shape(eta, parameters)
        count, shape = np.exp(log_count.clip(-LARGEST_LOG, np.log(HUGE))), np.exp(log_shape)
        sums = rng.standard_gamma(rng.poisson(count, (eta.shape[-2], draws)) * shape)
        return sums / (count * shape) * self.mean(np.minimum(eta, LARGEST_LOG), ())


def discrete_kind(y: np.ndarray) -> str | None:
    """What a response from 0 up holds, if its values are too coarse to pass for amounts."""
    values = np.unique(y[y > 0])
    if not (len(values) and np.ptp(y)):
        return None
    if (values % 1 == 0).all() and y.var() / COUNT_SPREAD < y.mean() < COUNT_MEAN:
        return "small whole numbers"
    return f"only 0 and {values[0]:g}" if len(values) == 1 else None


def _log_count_and_shape(eta: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the expected number of amounts, and of their gamma's shape."""
    dispersion, power = parameters[0], np.clip(parameters[1], 1 + 1e-12, 2 - 1e-12)
    rest = 2 - power
    return rest * eta - np.log(dispersion * rest), np.log(rest / (power - 1))
