"""Shares of a whole, strictly between 0 and 1 (Ferrari and Cribari-Neto 2004)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmlcore._native.likelihoods import shares
from pmlcore._native.prediction import links
from pmlcore.design.response import refuse_values
from pmlcore.families.amounts import concentration_prior, is_constant
from pmlcore.families.bounds import Bounds, Segment, softplus, stirling_remainder
from pmlcore.families.censored import Continuous
from pmlcore.families.contract import NullModel, Parameters
from pmlcore.families.inverses import LOGISTIC, TINY, beta_quantile, beta_shapes
from pmlcore.families.parameters import DistributionalParameter
from pmlcore.families.statistics import Moments, Statistics, less_offset

PRECISION = DistributionalParameter("precision", information=0.5, spike=1)


@dataclass(frozen=True)
class Beta(Continuous):
    """Mean m = 1 / (1 + exp(-eta)), and variance m (1 - m) / (1 + precision).

    As in the linear model the response shows eta itself, so the priors' unit is the sd of logit y.
    """

    name = "beta"
    ratio = "odds ratio"
    separable = False
    support = (0, 1)

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (PRECISION,)

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for shares: the terms add up to the logit of the mean"

    def encode(self, response: pd.Series) -> np.ndarray:
        y, limit = super().encode(response), "The beta family is for shares between 0 and 1."
        refuse_values(response, y < 0, "negative", f'{limit} Use family="gaussian".')
        advice = 'For amounts, use family="gamma".'
        if (y <= 100).all():
            advice = f"If these are percentages, divide them by 100. {advice}"
        refuse_values(response, y > 1, "above 1", f"{limit} {advice}")
        advice = (
            "The beta family takes only what lies between. If the shares come from counts, model "
            'the successes, with family="beta_binomial" and `trials`.'
        )
        refuse_values(response, (y == 0) | (y == 1), "exactly 0 or 1", advice)
        return y

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        y = np.maximum(y, TINY)
        return np.column_stack([y, np.log(y) + np.log1p(-y)])

    def kernel(self) -> shares.Beta:
        return shares.Beta()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """By Stirling's formula, all that is not linear in the log likelihood is three remainders,

        log(m (1 - m)) / 2, and minus the precision times the Kullback-Leibler divergence of m from
        y. That divergence has the derivative m (1 - m) (eta - logit y).
        """
        share, precision, bend = y[:, 0], logs[0], softplus(eta)
        gap = np.abs(eta.start - special.logit(share)) + eta.reach
        slope = special.expit(eta.nearest) * special.expit(-eta.nearest)
        sides = (special.expit(eta.start), share), (special.expit(-eta.start), 1 - share)
        size = sum(special.kl_div(*side) for side in sides) + slope * gap * eta.reach
        outer = Bounds(size, slope * gap, slope * (gap + 1), slope * (gap + 2))
        total = (precision.exp() * eta.bounds().through(outer)).third + bend.third
        for logit in (eta, -1 * eta):
            lowest = precision.lowest + special.log_expit(logit.lowest)
            log_shape = precision.bounds() + softplus(-1 * logit)
            total += log_shape.through(stirling_remainder(lowest)).third
        return total + stirling_remainder(precision.lowest).third * precision.cube

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        logits = less_offset(special.logit(y[:, 0]), offset)
        return tuple(Moments.of(values, frequency) for values in (y[:, 0], logits, offset))

    def null_model(self, statistics: Statistics) -> NullModel:
        """Match the shares' mean and variance, with the centre near the logits less offsets."""
        seen, logits, offset = statistics
        if is_constant(logits):
            only_value = float(special.expit(logits.mean))
            return NullModel(logits.mean, 1.0, 1.0, (2.0,), (concentration_prior(2),), only_value)
        mean, unit = seen.mean, logits.sd
        centre = np.clip(special.logit(mean) - offset.mean, logits.mean - unit, logits.mean + unit)
        slope = mean * (1 - mean)
        matched = slope * seen.count / seen.squares - 1 if seen.squares else 0
        precision = max(matched, 1 / (slope * unit**2))
        information = 1 + precision * slope
        return NullModel(centre, unit, information, (precision,), (concentration_prior(precision),))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return LOGISTIC(eta)[0]

    def mean_kernel(self) -> links.Link:
        return LOGISTIC

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        lesser = LOGISTIC(-np.abs(eta))[0]
        return lesser * (1 - lesser) / (1 + parameters[0])

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        a, b = beta_shapes(eta, parameters[0])
        return np.array([special.betainc(a, b, y), special.betainc(b, a, 1 - y)])

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        """The variance of logit y."""
        return special.polygamma(1, beta_shapes(eta, parameters[0])).sum(axis=0)

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return _inside(beta_quantile(u, eta, parameters[0]))

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        return _inside(rng.beta(*beta_shapes(eta, parameters[0]), (len(eta), draws)))

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        a, b = beta_shapes(eta, parameters[0])
        return special.betainc(b, a, 1 - time)

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        a, b = beta_shapes(eta, parameters[0])
        before = special.expit(eta) * special.betainc(a + 1, b, time)
        return before + time * self.survival(time, eta, parameters)


def _inside(outcomes: np.ndarray) -> np.ndarray:
    """Rounding can put them on 0 or 1, which the family does not take."""
    return outcomes.clip(TINY, np.nextafter(1, 0))
