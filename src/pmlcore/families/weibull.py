"""Lifetimes whose hazard is a power of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pmlcore._native.likelihoods import weibull
from pmlcore._native.prediction.weibull import WeibullMean
from pmlcore.families.amounts import Amount, capped_exp, is_constant
from pmlcore.families.bounds import GUMBEL_THIRD, Bounds, Segment
from pmlcore.families.contract import NullModel, Parameters
from pmlcore.families.inverses import GUMBEL_VARIANCE
from pmlcore.families.parameters import SIGMA, DistributionalParameter
from pmlcore.families.statistics import Statistics


@dataclass(frozen=True)
class Weibull(Amount):
    """log y = eta + sigma W, where W has the smallest extreme value distribution, as in survreg.

    The Weibull's shape is 1 / sigma, and a log hazard ratio is minus a coefficient over sigma.
    The likelihood is that of y, and so can be compared with any other family's.
    """

    name = "weibull"
    mean_of_eta_alone = False

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SIGMA,)

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for amounts: the terms add up to the logarithm of the scale"

    def kernel(self) -> weibull.Weibull:
        return weibull.Weibull()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        return self.tail_third_derivative(y, np.zeros(len(y)), eta, logs)

    def tail_third_derivative(
        self, y: np.ndarray, side: np.ndarray, eta: Segment, logs: Sequence[Segment]
    ) -> np.ndarray:
        """With z = (log y - eta) / sigma, log P(Y > y) is -exp(z), and the log density adds z."""
        residual, scale = Segment(y) - eta, -1 * logs[0]
        z, highest = residual.bounds() * scale.exp(), residual.highest
        top = np.exp(highest * np.exp(np.where(highest > 0, scale.highest, scale.lowest)))
        third = z.through(Bounds(top, top, top, top)).third + (side == 0) * z.third
        if (below := side < 0).any():
            return np.where(below, z.through(Bounds(np.inf, 1.0, 0.5, GUMBEL_THIRD)).third, third)
        return third

    def null_model(self, statistics: Statistics) -> NullModel:
        """Match the mean and the sd of log y."""
        if is_constant(logs := statistics[0]):
            return NullModel(logs.mean, 1.0, 1.0, (1.0,), only_value=float(np.exp(logs.mean)))
        sigma = logs.sd * 6**0.5 / np.pi
        return NullModel(logs.mean + np.euler_gamma * sigma, logs.sd, sigma**-2, (sigma,))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta, parameters)[0]

    def mean_kernel(self) -> WeibullMean:
        return WeibullMean()

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        first, second = (special.gammaln(1 + k * parameters[0]) for k in (1, 2))
        return capped_exp(eta + second / 2) ** 2 * -np.expm1(2 * first - second)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        hazard = capped_exp((np.log(y) - eta) / parameters[0])
        return np.array([-np.expm1(-hazard), np.exp(-hazard)])

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        return GUMBEL_VARIANCE * parameters[0] ** 2

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return capped_exp(eta + parameters[0] * np.log(-np.log1p(-u)))

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.exp(-capped_exp((np.log(time) - eta) / parameters[0]))

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The events before `time` give the share P(1 + sigma, H) of the mean, at the hazard H."""
        sigma = parameters[0]
        hazard = capped_exp((np.log(time) - eta) / sigma)
        with np.errstate(divide="ignore"):
            share = np.log(special.gammainc(1 + sigma, hazard))
        return np.exp(eta + special.gammaln(1 + sigma) + share) + time * np.exp(-hazard)
