"""Successes among trials that vary more than the binomial's do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore._native.likelihoods import shares
from pmlcore._native.prediction import links
from pmlcore.errors import DataError, ModelError
from pmlcore.families.beta import Beta
from pmlcore.families.binary import Logit
from pmlcore.families.bounds import LOGISTIC_THIRD, Bounds, Segment, softplus
from pmlcore.families.contract import Family, NullModel, Parameters, between
from pmlcore.families.inverses import (
    LOGISTIC,
    beta_binomial_quantile,
    beta_binomial_tails,
    beta_shapes,
)
from pmlcore.families.parameters import LARGEST_LOG, Boundary, DistributionalParameter, LinkNormal
from pmlcore.families.statistics import Moments, Statistics
from pmlcore.io.labels import Label

# Rare events among millions of trials can have a precision of millions, whatever the mean count.
BINOMIAL = Boundary(1, 1e10, "The counts vary no more than the binomial's do", "logit")
ALL_OR_NONE = Boundary(-1, 1e-6, "In every row either all the trials succeed or none does")
PRECISION = DistributionalParameter("precision", boundaries=(BINOMIAL, ALL_OR_NONE))
LOGIT = Logit(binomial=True)


@dataclass(frozen=True)
class BetaBinomial(Family):
    """A row's trials share a chance of success, which follows the beta family.

    Their correlation is 1 / (1 + precision). So the observations are the rows, and not the trials.
    """

    name = "beta_binomial"
    ratio = "odds ratio"

    has_trials: bool = field(default=False, kw_only=True)

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (PRECISION,)

    @property
    def scores(self) -> dict[Label, float]:
        return LOGIT.scores

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for successes among trials: the terms add up to the log odds"

    def with_trials(self) -> Self:
        return replace(self, has_trials=True)

    def learn(self, response: pd.Series, event: object = None) -> Self:
        if not self.has_trials:
            raise ModelError(
                "The beta_binomial family needs each row's number of trials. Give `trials`, or "
                'write cbind(successes, failures) ~ x. For shares alone, use family="beta".'
            )
        LOGIT.learn(response, event)
        return self

    def encode(self, response: pd.Series) -> np.ndarray:
        return LOGIT.encode(response)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return LOGIT.columns(y, known)

    def kernel(self) -> shares.BetaBinomial:
        return shares.BetaBinomial()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """The likelihood is (a)_successes (b)_failures / (a + b)_trials, in rising factorials."""
        precision = logs[0]
        total = _log_rising(y[:, 0] + y[:, 1], precision.highest).third * precision.cube
        for count, logit in ((y[:, 0], eta), (y[:, 1], -1 * eta)):
            highest = precision.highest + special.log_expit(logit.highest)
            log_shape = precision.bounds() + softplus(-1 * logit)
            total = total + log_shape.through(_log_rising(count, highest)).third
        return total

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        trials = y[:, 0] + y[:, 1]
        return tuple(Moments.of(x, frequency) for x in (y[:, 0] / trials, trials, offset))

    def null_model(self, statistics: Statistics) -> NullModel:
        """The prior spans precisions from below 1 to beyond the trials, where y is binomial.

        Where every trial ended one way, half a trial is taken to have ended the other.
        """
        seen, trials, offset = statistics
        if trials.mean == 1:
            raise DataError(
                "Every row has one trial, which says nothing of the beta_binomial family's "
                'precision. Use family="logit", or add up the rows that share a chance of success.'
            )
        size = trials.mean
        mean = np.clip(seen.mean, half := 0.5 / (size * seen.count), 1 - half)
        slope = mean * (1 - mean)
        correlation = np.clip(seen.sd**2 / slope - 1 / size, 1 / (1 + size), 0.5)
        information = slope * size / (1 + (size - 1) * correlation)
        prior = LinkNormal(4 * size**0.5, 2 + np.log(size) / 8)
        centre = special.logit(mean) - offset.mean
        return NullModel(centre, 1.0, information, (1 / correlation - 1,), (prior,))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return LOGIT.mean(eta, parameters[1:])

    def mean_kernel(self) -> links.Link:
        return LOGISTIC

    probability_kernel = mean_kernel

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        inflation = 1 + (_trials(parameters) - 1) / (1 + parameters[0])
        return LOGIT.variance(eta, parameters[1:]) * inflation

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        ends = (beta_binomial_tails(k, eta, parameters[0], _trials(parameters)) for k in (y - 1, y))
        return between(next(ends), next(ends), split)

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        """The logistic variance of one trial, plus the variance of the logit of a row's chance."""
        return LOGIT.noise + Beta().latent_variance(eta, parameters)

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return beta_binomial_quantile(u, eta, parameters[0], _trials(parameters))

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        chances = rng.beta(*beta_shapes(eta, parameters[0]), (len(eta), draws))
        return rng.binomial(_trials(parameters).astype(np.int64), chances).astype(float)


def _log_rising(count: np.ndarray, highest: np.ndarray) -> Bounds:
    """The derivatives of the sum of log(a + j) over j < count, in log a up to `highest`."""
    later, a = np.maximum(count - 1, 0), np.exp(np.clip(highest, -LARGEST_LOG, LARGEST_LOG))
    slope = a * np.log1p(later / a)
    bends = (np.minimum(slope, most * later) for most in (0.25, LOGISTIC_THIRD))
    return Bounds(np.inf, count - later + slope, *bends)


def _trials(parameters: Parameters) -> np.ndarray:
    return parameters[1] if len(parameters) > 1 else np.ones(())
